"""What a run says of the cells for which it has no result."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import PurePosixPath

from _pytest.mark.expression import Expression

from gradmatrix.results import Cell, Result, Run
from gradmatrix.runner.request import is_whole_file


def expected_in(run: Run) -> Callable[[Cell], bool]:
    """Tells whether a cell would be among the run's results if it still existed."""
    # A keyword also matches marks, and a skipped file shows in one shard alone.
    if not run.complete or run.selection.keyword or run.shard:
        return lambda cell: False
    return lambda cell: cell.runtime not in run.left_out and run.selection.includes(cell)


def hindrance_in(run: Run) -> Callable[[Cell, str | None], Result | None]:
    """Given a selected cell and its file, finds the file, folder or test that gave no cells."""
    uncollected = {result.cell: result for result in run.results if is_whole_file(result.cell)}
    # Where a test's parameters were, pytest leaves a single item that it skips.
    emptied = {
        _test_of(result.cell): result
        for result in run.results
        if result.status == "skipped" and "got empty parameter set" in (result.reason or "")
    }

    def hindrance(cell: Cell, file: str | None) -> Result | None:
        path = PurePosixPath(file or "")
        places = (Cell(str(place), cell.runtime) for place in (path, *path.parents))
        found = next(filter(None, map(uncollected.get, places)), emptied.get(_test_of(cell)))
        if found and run.selection.includes(cell) and _matches(run.selection.keyword, cell, path):
            return found
        return None

    return hindrance


def _test_of(cell: Cell) -> tuple[str, str]:
    return cell.case.partition("[")[0], cell.runtime


def _matches(keyword: str | None, cell: Cell, file: PurePosixPath) -> bool:
    """As pytest's -k would, but for marks, which only collecting the file could tell."""
    if not keyword:
        return True
    names = " ".join([*file.parts, cell.case, *filter(None, cell[2:])]).lower()
    return Expression.compile(keyword).evaluate(lambda name, /, **_: name.lower() in names)
