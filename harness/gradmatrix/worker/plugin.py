"""The pytest plugin: it collects cases and runs each in a cell, in a worker or in plain pytest.

PYTEST_DONT_REWRITE, since a worker imports it before pytest could.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from gradmatrix.results import Cell, Finding
from gradmatrix.worker import stacks
from gradmatrix.worker.axes import Axes, attempt
from gradmatrix.worker.collection import (
    CELL_FIXTURE,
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
_DEFINES_CASES = re.compile(rb"(?ms)^(import|from) gradmatrix\b.*\bcase\(")


@dataclass
class Settings:
    """What differs between a worker and plain pytest."""

    axes: Callable[[], Axes]
    is_case_file: Callable[[Path], bool]
    in_worker: bool = False  # a worker runs one item in many cells; plain pytest has one for each


SETTINGS = pytest.StashKey[Settings]()
OUTCOME = pytest.StashKey[Outcome]()


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("gradmatrix")
    for axis in ("stack", "device", "eltype", "variant"):
        group.addoption(f"--gm-{axis}", action="append", help=f"run cases on this {axis}")


def pytest_configure(config: pytest.Config) -> None:
    settings = Settings(cache(partial(_plain_axes, config)), _defines_cases)
    config.stash.setdefault(SETTINGS, settings)


def _plain_axes(config: pytest.Config) -> Axes:
    from gradmatrix.worker.stacks.base import Stack

    installed = [name for name in stacks.names() if name not in stacks.BUILT_IN or find_spec(name)]
    return Axes(
        runtime="here",
        stacks=tuple(config.option.gm_stack or installed),
        devices=tuple(config.option.gm_device or Stack.devices),
        eltypes=tuple(config.option.gm_eltype or Stack.eltypes),
        variants=tuple(config.option.gm_variant or Stack.variants),
    )


def _defines_cases(path: Path) -> bool:
    """The plugin loads in every project where it is installed, so it must not import at will."""
    return path.is_file() and _DEFINES_CASES.search(path.read_bytes()) is not None


@pytest.hookimpl(hookwrapper=True)
def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> Iterator[None]:
    called: Any = yield
    if called.excinfo or file_path.suffix != ".py" or file_path.name in _NOT_CASE_FILES:
        return
    collectors = called.get_result()
    taken = any(type(collector).__name__ == "Module" for collector in collectors)
    if not taken and parent.config.stash[SETTINGS].is_case_file(file_path):
        module = parent.ihook.pytest_pycollect_makemodule(module_path=file_path, parent=parent)
        called.force_result([*collectors, module])


@pytest.hookimpl(tryfirst=True)
def pytest_pycollect_makeitem(collector: Any, name: str, obj: Any) -> list[pytest.Item] | None:
    if not isinstance(collector, pytest.Module):
        return None
    if name == REGISTRY:
        return [item for case in obj for item in items_of(collector, case, _run_case)]
    if (case := case_in(obj)) is None:
        return None
    # An imported case runs here only if its own file is not collected.
    if collector.config.stash[SETTINGS].is_case_file(Path(case.file or "")) and (
        case.file != str(collector.path) or hasattr(collector.obj, REGISTRY)
    ):
        return []
    registered = case in getattr(collector.obj, REGISTRY, ())
    return [] if registered else list(items_of(collector, case, _run_case))


def cells_of(item: pytest.Item, name: str) -> list[Cell]:
    axes = item.config.stash[SETTINGS].axes()
    case = case_of_item(item)
    return list(axes.case_cells(name, case) if case else axes.test_cells(name, asked_axes(item)))


@pytest.hookimpl(trylast=True)
def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    test = metafunc.definition
    if not metafunc.config.stash[SETTINGS].in_worker and (case_of_item(test) or asked_axes(test)):
        cells = cells_of(test, test.name)
        ids = ["-".join(filter(None, cell[2:])) for cell in cells]
        metafunc.parametrize(CELL_FIXTURE, cells, ids=ids)


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item: pytest.Item) -> None:
    cell = item.callspec.params.get(CELL_FIXTURE) if hasattr(item, "callspec") else None
    if isinstance(cell, Cell):
        item.stash[OUTCOME] = Outcome(cell, item.config.rootpath)
    if outcome := item.stash.get(OUTCOME, None):
        outcome.obstacle = item.config.stash[SETTINGS].axes().obstacle(outcome.cell)
        if outcome.obstacle:
            pytest.skip(outcome.obstacle.reason)


@pytest.fixture
def gradmatrix_cell(request: pytest.FixtureRequest) -> Cell:
    """The cell of the matrix that the test is running in."""
    return request.node.stash[OUTCOME].cell


@pytest.fixture
def xp(gradmatrix_cell: Cell) -> Iterator[Any]:
    """The namespace of each stack. With `device` or `eltype`, arrays are made to suit them."""
    cell = gradmatrix_cell
    stack = _stack_of(cell)
    placed = cell.device or cell.eltype
    with stack.using(cell.device or stack.devices[0]) if placed else nullcontext():
        yield stack.xp


@pytest.fixture
def eltype(gradmatrix_cell: Cell) -> str | None:
    """The name of each eltype, such as "float32"."""
    return gradmatrix_cell.eltype


@pytest.fixture
def device(gradmatrix_cell: Cell) -> str | None:
    """The name of each device, such as "cuda"."""
    return gradmatrix_cell.device


def _stack_of(cell: Cell) -> Stack:
    stack = attempt(str(cell.stack))
    if isinstance(stack, Exception):
        raise ImportError(f"{cell.stack} is installed, but cannot be imported: {stack!r}")
    return stack


def _run_case(case: Case, request: pytest.FixtureRequest) -> None:
    from gradmatrix.worker.oracle import judge

    __tracebackhide__ = True
    outcome = request.node.stash[OUTCOME]
    cell, stack = outcome.cell, _stack_of(outcome.cell)
    home = Site(case.file or str(request.path), case.line or 1, case.name)
    outcome.recorder = recorder = Recorder([stack], cell.device, home)
    with recorder.as_current():
        outcome.verdict = judge(case, stack, cell.device, cell.eltype, cell.variant, watch=watch)
    # pytest is told as well, for its own report and so that xfail marks work.
    result = outcome.result()
    if result.status == "fail":
        outcome.failure = AssertionError("\n".join(map(_describe, result.findings)))
        raise outcome.failure
    if result.status != "pass" and not request.config.stash[SETTINGS].in_worker:
        pytest.skip(f"{result.status}: {result.reason}")


def _describe(finding: Finding) -> str:
    place = f"{finding.file}:{finding.line}: " if finding.file else ""
    return f"{place}{finding.kind}: {finding.message}"
