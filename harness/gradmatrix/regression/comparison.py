"""A run against the baseline: what changed, and what of that fails the run."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping

from gradmatrix.regression.baseline import Baseline, Outcome, versions_of
from gradmatrix.regression.marks import Mark, counted, mark_of, unseen
from gradmatrix.regression.records import Category, Change, Comparison, PackageChange
from gradmatrix.regression.scope import expected_in, hindrance_in
from gradmatrix.results import Cell, Finding, Result, Run, Status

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
    if after == "pass" and not worse and old and (reason := _lost_check(result, old)):
        return Change(result.cell, "no-longer-run", before, after, before == "pass", reason=reason)
    if category := _category(before, after, worse):
        lost_coverage = before == "pass" and after in UNJUDGED
        return Change(result.cell, category, before, after, worse or lost_coverage, findings)
    return None


def _lost_check(result: Result, old: Outcome) -> str | None:
    """Why a derivative that was judged cannot be now. One that the case gave up is not lost."""
    for check in old.checked:
        if check in result.not_checked and check not in result.checked:
            return f"the {check} check is no longer made: {result.not_checked[check]}"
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
    ran = {result.cell for result in run.results}
    expected, hindrance = expected_in(run), hindrance_in(run)
    for cell, old in baseline.outcomes.items():
        if cell in ran:
            continue
        after: Status = "unavailable"
        if whole_file := hindrance(cell, old.file):
            reason = _uncollected(whole_file)
            after = "skipped" if whole_file.status == "skipped" else after
        elif not expected(cell):
            continue
        elif not (reason := _unavailable(cell, run)):
            yield Change(cell, "removed", old.status, None)
            continue
        if old.status not in UNJUDGED:
            fails = old.status == "pass"
            yield Change(cell, "no-longer-run", old.status, after, fails, reason=reason)


def _uncollected(whole_file: Result) -> str:
    what = "is skipped" if whole_file.status == "skipped" else "does not import"
    said = whole_file.findings[0].message if whole_file.findings else whole_file.reason
    return f"{whole_file.cell.case} {what}: {said}"


def _unavailable(cell: Cell, run: Run) -> str:
    """Why the cell could not run, or "" if it could have."""
    record = run.runtimes.get(cell.runtime)
    if record and cell.device and cell.device in record.unavailable:
        return f"{cell.device} is unavailable: {record.unavailable[cell.device]}"
    return f"runtime {cell.runtime} was not built" if record and not record.python else ""
