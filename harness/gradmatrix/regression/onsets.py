"""Since when each failure, and each finding in it, has stood."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from gradmatrix.regression.comparison import FAILING, UNJUDGED
from gradmatrix.regression.marks import LOST_COVERAGE, Mark, mark_of
from gradmatrix.regression.records import Comparison
from gradmatrix.regression.scope import expected_in
from gradmatrix.results import Cell, Result, Run


class Onset(NamedTuple):
    since: str  # the start of the first run in which the cell went wrong
    findings: frozenset[tuple[Mark, str]] = frozenset()  # the same for each of its findings

    def to_json(self) -> dict[str, Any]:
        dated = sorted(self.findings, key=lambda pair: pair[0].sort_key())
        findings = [{**mark.to_json(), "since": since} for mark, since in dated]
        return {"since": self.since, "findings": findings}

    @classmethod
    def from_json(cls, row: Mapping[str, Any]) -> Onset:
        findings = frozenset(
            (Mark(**{key: part for key, part in one.items() if key != "since"}), one["since"])
            for one in row.get("findings", ())
        )
        return cls(row["since"], findings)


def onsets_after(
    earlier: Mapping[Cell, Onset], run: Run, comparison: Comparison
) -> dict[Cell, Onset]:
    """A failure stands until its cell passes or is removed: a run that skips it says nothing."""
    expected, results = expected_in(run), {result.cell: result for result in run.results}
    unbuilt = {name for name, runtime in run.runtimes.items() if not runtime.python}
    hindered = {one.cell for one in comparison.changes if one.category == "no-longer-run"}
    onsets = {
        cell: onset
        for cell, onset in earlier.items()
        if cell in results or cell in hindered or cell.runtime in unbuilt or not expected(cell)
    }
    failures = {change.cell for change in comparison.failures}
    for cell in failures & hindered:
        old = onsets.get(cell, Onset(run.started))
        dated = {LOST_COVERAGE: run.started, **dict(old.findings)}
        onsets[cell] = Onset(old.since, frozenset(dated.items()))
    for cell, result in results.items():
        if result.status in UNJUDGED or (cell in hindered and cell in failures):
            continue
        old = onsets.pop(cell, Onset(run.started))
        # Drift against a runtime that did not run could not be seen, and still stands.
        unobserved = {
            (mark, since)
            for mark, since in old.findings
            if mark.runtime and cell._replace(runtime=mark.runtime) not in results
            if not expected(cell._replace(runtime=mark.runtime))
        }
        if unobserved or result.status in FAILING or cell in failures:
            dated = _dated(result, dict(old.findings), run.started)
            onsets[cell] = Onset(old.since, frozenset({*dated.items(), *unobserved}))
    return onsets


def _dated(result: Result, earlier: Mapping[Mark, str], now: str) -> dict[Mark, str]:
    """A line that has moved keeps its date."""
    marks = {mark_of(finding) for finding in result.findings if finding.kind != "kink"}
    departed = {mark.anywhere(): since for mark, since in earlier.items() if mark not in marks}
    return {
        mark: earlier.get(mark) or departed.pop(mark.anywhere(), now)
        for mark in sorted(marks, key=Mark.sort_key)
    }
