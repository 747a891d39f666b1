"""A second attempt at each new failure, to tell a flaky one from a real one."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from gradmatrix.regression.baseline import Baseline
from gradmatrix.regression.comparison import UNJUDGED, compare
from gradmatrix.regression.marks import mark_of
from gradmatrix.results import Cell, Finding, Result, Run

Rerun = Callable[[Sequence[Cell]], Run]


def retry(run: Run, baseline: Baseline | None, rerun: Rerun) -> Run:
    """`rerun` runs the cells that it is given in fresh workers."""
    suspects = {
        change.cell: failing
        for change in compare(run, baseline).failures
        if (failing := [finding for finding in change.findings if finding.failing])
    }
    if not suspects or not run.complete:
        return run
    again = rerun(list(suspects))
    second = {result.cell: result for result in again.results if result.cell in suspects}
    results = [
        _settled(first, second[first.cell], suspects[first.cell]) if first.cell in second else first
        for first in run.results
    ]
    return replace(run, results=tuple(results), seconds=run.seconds + again.seconds)


def _settled(first: Result, second: Result, new: list[Finding]) -> Result:
    repeated = set(map(mark_of, new)) & set(map(mark_of, second.findings))
    # A second attempt that reached no verdict is no evidence against the first.
    if repeated or second.status in UNJUDGED:
        return first
    reason = f"flaky: the first attempt had {new[0].kind}: {new[0].message}"
    return replace(second, flaky=True, reason=reason, output=second.output or first.output)
