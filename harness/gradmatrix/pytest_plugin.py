"""Plain `pytest cases/`: an item for each cell, in the current environment.

It loads in every project where gradmatrix is installed, so it imports little and does nothing
until it meets a case, or a test that asks for `xp`, `eltype` or `device`.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

from gradmatrix.results import Cell, Result
from gradmatrix.worker import stacks
from gradmatrix.worker.axes import Axes
from gradmatrix.worker.collection import CELL_FIXTURE, asked_axes, case_of_item
from gradmatrix.worker.outcome import Outcome
from gradmatrix.worker.plugin import HOST, OUTCOME, cells_of
from gradmatrix.worker.probe import probe

if TYPE_CHECKING:
    from gradmatrix.config import Matrix

pytest_plugins = ["gradmatrix.worker.plugin"]

_DEFINES_CASES = re.compile(rb"(?ms)^\W*(import|from) gradmatrix\b.*\bcase\(")


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("gradmatrix")
    for axis in ("stack", "device", "eltype", "variant"):
        group.addoption(f"--gm-{axis}", action="append", help=f"run cases with this {axis}")


def pytest_configure(config: pytest.Config) -> None:
    if HOST not in config.stash:  # else this is a worker
        config.stash[HOST] = host = PlainPytest(config)
        config.pluginmanager.register(host)


class PlainPytest:
    """Takes its axes from the flags, else from a matrix.yaml in the working folder."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._root = config.invocation_params.dir

    def axes(self) -> Axes:
        return _axes(self._config, self._root)

    def is_case_file(self, path: Path) -> bool:
        return path.is_file() and _DEFINES_CASES.search(path.read_bytes()) is not None

    def conclude(self, result: Result) -> Result:
        if result.status == "fail" and (matrix := _matrix(self._root)):
            from gradmatrix.runner import excuse

            result = excuse(matrix, result, _record(self.axes()))
        if result.status == "known":
            pytest.xfail(str(result.reason))
        if result.status in ("skipped", "inconclusive"):
            pytest.skip(f"{result.status}: {result.reason}")
        return result

    @pytest.hookimpl(trylast=True)
    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> None:
        test = metafunc.definition
        if case_of_item(test) or asked_axes(test):
            metafunc.parametrize(CELL_FIXTURE, cells_of(test, test.name), ids=_label)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Iterator[None]:
        cell = item.callspec.params.get(CELL_FIXTURE) if hasattr(item, "callspec") else None
        if isinstance(cell, Cell):
            label = _label(cell)
            name = item.name.removesuffix(f"[{label}]").replace(f"-{label}]", "]")
            item.stash[OUTCOME] = Outcome(cell._replace(case=name), self._root)
        yield


def _label(cell: Cell) -> str:
    return "-".join(filter(None, [cell.stack, cell.device, cell.eltype, cell.variant]))


@cache
def _axes(config: pytest.Config, root: Path) -> Axes:
    from gradmatrix.worker.stacks.base import Stack

    installed = [name for name in stacks.names() if name not in stacks.BUILT_IN or find_spec(name)]
    matrix = _matrix(root)
    defaults = matrix or Stack
    return Axes(
        runtime="here",
        stacks=tuple(config.option.gm_stack or (matrix.stacks if matrix else installed)),
        devices=tuple(config.option.gm_device or defaults.devices),
        eltypes=tuple(config.option.gm_eltype or defaults.eltypes),
        variants=tuple(config.option.gm_variant or defaults.variants),
    )


@cache
def _matrix(root: Path) -> Matrix | None:
    if not (root / "matrix.yaml").exists():
        return None
    from gradmatrix.config import load_matrix

    return load_matrix(root / "matrix.yaml")


_record = cache(probe)
