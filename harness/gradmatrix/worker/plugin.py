"""The pytest plugin: it collects cases and runs each in a cell, in a worker or in plain pytest.

PYTEST_DONT_REWRITE, since a worker imports it before pytest could.
"""

from __future__ import annotations

import glob
import re
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

import pytest

from gradmatrix.results import Cell, Finding, Result
from gradmatrix.worker.axes import Axes, attempt
from gradmatrix.worker.collection import (
    REGISTRY,
    asked_axes,
    case_in,
    case_of_item,
    items_of,
)
from gradmatrix.worker.outcome import Outcome
from gradmatrix.worker.watch import Recorder, watch
from gradmatrix.worker.watch.tally import Site

if TYPE_CHECKING:
    from gradmatrix.cases import Case
    from gradmatrix.worker.stacks.base import Stack

_NOT_CASE_FILES = ("__init__.py", "__main__.py", "conftest.py", "noxfile.py", "setup.py")


class Host(Protocol):
    """What differs between a worker and plain pytest. It gives each item its OUTCOME, too."""

    def axes(self) -> Axes: ...

    def is_case_file(self, path: Path) -> bool: ...

    def conclude(self, result: Result) -> Result:
        """The last word on a case, before pytest hears of a failure."""


HOST = pytest.StashKey[Host]()
OUTCOME = pytest.StashKey[Outcome]()


@pytest.hookimpl(hookwrapper=True)
def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> Iterator[None]:
    called: Any = yield
    if called.excinfo or file_path.suffix != ".py" or file_path.name in _NOT_CASE_FILES:
        return
    collectors = called.get_result()
    taken = any(type(collector).__name__ == "Module" for collector in collectors)
    if not taken and parent.config.stash[HOST].is_case_file(file_path):
        if b"def test" in file_path.read_bytes():
            _explain_assertions(parent.config, file_path)
        module = parent.ihook.pytest_pycollect_makemodule(module_path=file_path, parent=parent)
        called.force_result([*collectors, module])


def _explain_assertions(config: pytest.Config, path: Path) -> None:
    """pytest does so only in the files that it would have collected itself."""
    hook: Any = config.pluginmanager.rewrite_hook
    hook.fnpats = [*getattr(hook, "fnpats", ()), glob.escape(str(path))]


@pytest.hookimpl(tryfirst=True)
def pytest_pycollect_makeitem(collector: Any, name: str, obj: Any) -> list[pytest.Item] | None:
    if not isinstance(collector, pytest.Module):
        return None
    if name == REGISTRY:
        return [item for case in obj for item in items_of(collector, case, _run_case)]
    if (case := case_in(obj)) is None:
        return None
    # A case that was imported runs here only if its own file is not collected.
    collected = (
        case.file == str(collector.path)
        or collector.config.stash[HOST].is_case_file(Path(case.file or ""))
        or case in getattr(collector.obj, REGISTRY, ())
    )
    return [] if collected else list(items_of(collector, case, _run_case))


def cells_of(item: pytest.Item, name: str) -> list[Cell]:
    axes = item.config.stash[HOST].axes()
    case = case_of_item(item)
    return list(axes.case_cells(name, case) if case else axes.test_cells(name, asked_axes(item)))


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item: pytest.Item) -> None:
    if outcome := item.stash.get(OUTCOME, None):
        outcome.obstacle = item.config.stash[HOST].axes().obstacle(outcome.cell)
        if outcome.obstacle:
            pytest.skip(outcome.obstacle.reason)


@pytest.fixture
def _gradmatrix_cell(request: pytest.FixtureRequest) -> Cell:
    """The cell of the matrix that the test is running in."""
    return request.node.stash[OUTCOME].cell


@pytest.fixture
def xp(_gradmatrix_cell: Cell) -> Iterator[Any]:
    """The namespace of each stack. With `device` or `eltype`, arrays are made to suit them."""
    cell = _gradmatrix_cell
    stack = _stack_of(cell)
    placed = cell.device or cell.eltype
    with stack.using(cell.device or stack.devices[0]) if placed else nullcontext():
        yield stack.xp


@pytest.fixture
def eltype(_gradmatrix_cell: Cell) -> str | None:
    """The name of each eltype, such as "float32"."""
    return _gradmatrix_cell.eltype


@pytest.fixture
def device(_gradmatrix_cell: Cell) -> str | None:
    """The name of each device, such as "cuda"."""
    return _gradmatrix_cell.device


def _stack_of(cell: Cell) -> Stack:
    stack = attempt(str(cell.stack))
    if isinstance(stack, Exception):
        raise ImportError(f"{cell.stack} is installed, but cannot be imported: {stack!r}")
    return stack


def _run_case(case: Case, request: pytest.FixtureRequest) -> None:
    from gradmatrix.worker.oracle import Verdict, judge

    __tracebackhide__ = True
    outcome = request.node.stash[OUTCOME]
    cell, stack = outcome.cell, _stack_of(outcome.cell)
    home = Site(case.file or str(request.path), case.line or 1, case.name)
    outcome.recorder = recorder = Recorder([stack], cell.device, home)
    with recorder.as_current():
        outcome.verdict = judge(case, stack, cell.device, cell.eltype, cell.variant, watch=watch)
    if cell.variant == "jit" and stack.untraceable:
        failing = [finding.message for finding in outcome.verdict.findings if finding.failing]
        if failing and all(re.search(stack.untraceable, message) for message in failing):
            outcome.verdict = Verdict("skipped", reason=failing[0].partition("\n")[0])
    # pytest is told as well, for its own report and so that xfail marks work.
    result = request.config.stash[HOST].conclude(outcome.result())
    if result.status == "fail":
        outcome.failure = pytest.fail.Exception("\n".join(map(_describe, result.findings)), False)
        raise outcome.failure


def _describe(finding: Finding) -> str:
    place = f"{finding.file}:{finding.line}: " if finding.file else ""
    return f"{place}{finding.kind}: {finding.message}"
