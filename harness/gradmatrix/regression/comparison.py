"""A run against the baseline: what changed, and what of that fails the run."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from pathlib import PurePosixPath

from gradmatrix.regression.baseline import Baseline, Outcome, expected_in, versions_of
from gradmatrix.regression.marks import Mark, counted, mark_of, unseen
from gradmatrix.regression.records import Category, Change, Comparison, PackageChange
from gradmatrix.results import Cell, Finding, Result, Run, Status
from gradmatrix.runner.request import is_whole_file

FAILING = ("fail", "known")
UNJUDGED = ("skipped", "unavailable", "inconclusive")


def compare(run: Run, baseline: Baseline | None) -> Comparison:
    if baseline is None:
        # With nothing to compare with, no transfer and no drift is new.
        return Comparison(False, _sorted(_failure(r) for r in run.results if r.status == "fail"))
    new_sites = _new_transfer_sites(run, baseline)
    changes = [_change(r, baseline.outcomes.get(r.cell), new_sites) for r in run.results]
    return Comparison(
        True,
        _sorted([*filter(None, changes), *_absences(run, baseline)]),
        changed_packages(baseline.versions, versions_of(run)),
    )


def changed_packages(
    before: Mapping[str, Mapping[str, str]], after: Mapping[str, Mapping[str, str]]
) -> dict[str, tuple[PackageChange, ...]]:
    """By runtime, for the runtimes that both have."""
    changes = {name: differences(before[name], after[name]) for name in after if name in before}
    return {name: changed for name, changed in changes.items() if changed}


def differences(before: Mapping[str, str], after: Mapping[str, str]) -> tuple[PackageChange, ...]:
    return tuple(
        PackageChange(name, before.get(name), after.get(name))
        for name in sorted(before.keys() | after.keys())
        if before.get(name) != after.get(name)
    )


def _sorted(changes: Iterable[Change]) -> tuple[Change, ...]:
    return tuple(sorted(changes, key=lambda change: change.cell.sort_key()))


def _failure(result: Result) -> Change:
    findings = tuple(finding for finding in counted(result) if finding.failing)
    return Change(result.cell, "new", None, result.status, True, findings)


def _new_transfer_sites(run: Run, baseline: Baseline) -> set[Mark]:
    """A site is new when no cell of the baseline has it."""
    present = {
        mark_of(finding)
        for result in run.results
        for finding in counted(result)
        if finding.kind == "host-transfer"
    }
    # Only a site that this run could have seen again may have moved.
    ran, expected = {result.cell for result in run.results}, expected_in(run)
    accepted, movable = set[Mark](), set[Mark]()
    for cell, outcome in baseline.outcomes.items():
        accepted |= outcome.marks
        if outcome.marks and (cell in ran or expected(cell)):
            movable |= outcome.marks
    return unseen(present, movable) - accepted


def _new_findings(result: Result, old: Outcome | None, sites: set[Mark]) -> tuple[Finding, ...]:
    marked = [(mark_of(finding), finding) for finding in counted(result)]
    if not marked:
        return ()
    new = unseen((mark for mark, _ in marked), old.marks if old else ())
    return tuple(
        finding
        for mark, finding in marked
        if mark in (sites if finding.kind == "host-transfer" else new)
    )


def _change(result: Result, old: Outcome | None, new_sites: set[Mark]) -> Change | None:
    findings = _new_findings(result, old, new_sites)
    before, after = old.status if old else None, result.status
    worse = bool(findings) or (after == "fail" and before != "fail")
    if category := _category(before, after, worse):
        lost_coverage = before == "pass" and after in UNJUDGED
        return Change(result.cell, category, before, after, worse or lost_coverage, findings)
    return None


def _category(before: Status | None, after: Status, worse: bool) -> Category | None:
    if before is None:
        return "new"
    if worse:
        return "regressed"
    if after in UNJUDGED:
        return None if before in UNJUDGED else "no-longer-run"
    if before in FAILING:
        return "still-failing" if after in FAILING else "fixed"
    if before in UNJUDGED:
        return "new"
    return "regressed" if after == "known" else None


def _absences(run: Run, baseline: Baseline) -> Iterator[Change]:
    """Cells with no result: they are gone, or something kept them from being collected."""
    ran, expected = {result.cell for result in run.results}, expected_in(run)
    uncollected = {
        result.cell: result.status for result in run.results if is_whole_file(result.cell)
    }
    for cell, old in baseline.outcomes.items():
        if cell in ran or not expected(cell):
            continue
        file = PurePosixPath(old.file or "")
        places = (Cell(str(place), cell.runtime) for place in (file, *file.parents))
        hindrance = next(filter(None, map(uncollected.get, places)), None)
        if hindrance or _is_unavailable(cell, run):
            after: Status = "skipped" if hindrance == "skipped" else "unavailable"
            if old.status not in UNJUDGED:
                yield Change(cell, "no-longer-run", old.status, after, old.status == "pass")
        else:
            yield Change(cell, "removed", old.status, None)


def _is_unavailable(cell: Cell, run: Run) -> bool:
    record = run.runtimes.get(cell.runtime)
    return record is not None and (not record.python or cell.device in record.unavailable)
