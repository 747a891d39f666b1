"""Further attempts at each new failure, to tell a flaky one from a real one."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Protocol

from gradmatrix.regression.baseline import Baseline
from gradmatrix.regression.comparison import UNJUDGED, compare
from gradmatrix.regression.marks import mark_of
from gradmatrix.results import Cell, Finding, Result, Run


class Rerun(Protocol):
    def __call__(self, cells: Sequence[Cell], /, *, in_order: bool = False) -> Run:
        """Runs the cells in fresh workers, or `in_order` in a single one."""


def retry(run: Run, baseline: Baseline | None, rerun: Rerun) -> Run:
    suspects = {
        change.cell: failing
        for change in compare(run, baseline).failures
        if (failing := [finding for finding in change.findings if finding.failing])
    }
    if not suspects or not run.complete:
        return run
    results = {result.cell: result for result in run.results}
    again = rerun(list(suspects))
    seconds = run.seconds + again.seconds
    cleared = {
        second.cell: second
        for second in again.results
        if second.cell in suspects and _clears(second, suspects[second.cell])
    }
    # What ran before a cell may have left the state that broke it, and would do so every time.
    for cells in list(_histories(results, cleared)):
        if again.complete:
            again = rerun(cells, in_order=True)
            seconds += again.seconds
        thirds = {third.cell: third for third in again.results} if again.complete else {}
        for cell in cleared.keys() & cells[1:]:
            if cell not in thirds or not _clears(thirds[cell], suspects[cell]):
                del cleared[cell]
            if cell in thirds and _repeats(thirds[cell], suspects[cell]):
                results[cell] = _order_dependent(results[cell], suspects[cell], cells)
    for cell, second in cleared.items():
        results[cell] = _flaky(results[cell], second, suspects[cell][0])
    return replace(run, results=tuple(results.values()), seconds=seconds)


def _repeats(attempt: Result, new: list[Finding]) -> bool:
    return bool(set(map(mark_of, new)) & set(map(mark_of, attempt.findings)))


def _clears(attempt: Result, new: list[Finding]) -> bool:
    # An attempt that reached no verdict is no evidence against the first.
    return attempt.status not in UNJUDGED and not _repeats(attempt, new)


def _histories(results: Mapping[Cell, Result], cells: Collection[Cell]) -> Iterator[list[Cell]]:
    """For each process that ran any of `cells`, all that it ran up to the last of them."""
    following = {result.follows: cell for cell, result in results.items() if result.follows}
    for first in (cell for cell, result in results.items() if result.follows not in results):
        history = [first]
        while history[-1] in following:
            history.append(following[history[-1]])
        while history and history[-1] not in cells:
            history.pop()
        if len(history) > 1:
            yield history


def _order_dependent(first: Result, new: list[Finding], history: list[Cell]) -> Result:
    place = history.index(first.cell)
    others = f" and the {place - 1:,} before it" if place > 1 else ""
    note = f"depends on order (not alone, but after {history[place - 1].case}{others})"
    findings = (
        replace(one, message=f"{note}: {one.message}") if one in new else one
        for one in first.findings
    )
    return replace(first, findings=tuple(findings))


def _flaky(first: Result, second: Result, new: Finding) -> Result:
    reason = f"flaky: the first attempt had {new.kind}: {new.message}"
    return replace(second, flaky=True, reason=reason, output=second.output or first.output)
