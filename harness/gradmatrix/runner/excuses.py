"""Applies the matrix's `known` and `allow` entries to results."""

from __future__ import annotations

from dataclasses import replace
from itertools import groupby

from gradmatrix.config import Known, Matrix
from gradmatrix.results import Finding, Result, Run, RuntimeRecord


def excuse(matrix: Matrix, result: Result, record: RuntimeRecord) -> Result:
    """Marks the findings that an entry covers. Any other failing finding still fails it."""
    if not result.findings:
        return result
    entries = [entry for entry in matrix.known if entry.matches(result.cell, record)]
    findings = []
    known_reasons = []
    for finding in result.findings:
        allowed = next((site.reason for site in matrix.allow if site.covers(finding)), None)
        known = next((entry.reason for entry in entries if covers(entry, finding)), None)
        findings.append(replace(finding, excuse=allowed or known or finding.excuse))
        if known and finding.failing and not allowed:
            known_reasons.append(known)
    result = replace(result, findings=tuple(findings))
    failing = [finding for finding in findings if finding.failing]
    if result.status != "fail" or not failing or not all(finding.excuse for finding in failing):
        return result
    if known_reasons:
        return replace(result, status="known", reason="; ".join(dict.fromkeys(known_reasons)))
    # Allowed fallbacks alone had failed it, so it goes back to the oracle's own verdict.
    return replace(result, status="inconclusive" if result.reason else "pass")


def covers(entry: Known, finding: Finding) -> bool:
    """An entry with no `kind` covers what fails, but not a later transfer or drift."""
    return finding.kind in entry.kind if entry.kind else finding.failing


def known_in_use(matrix: Matrix, run: Run) -> dict[str, bool]:
    """For each `known` entry and runtime whose cells were judged: did it cover a finding?"""
    judged = [result for result in run.results if result.status in ("pass", "fail", "known")]
    by_case = [(case, list(group)) for case, group in groupby(judged, lambda one: one.cell.case)]
    used: dict[str, bool] = {}
    for entry in matrix.known:
        if "drift" in entry.kind:  # found later, when runtimes are compared
            continue
        for result in (one for case, group in by_case if entry.names(case) for one in group):
            if entry.matches(result.cell, run.runtimes[result.cell.runtime]):
                name = f"{entry.describe()}, on {result.cell.runtime}"
                is_used = any(covers(entry, finding) for finding in result.findings)
                used[name] = used.get(name, False) or is_used
    chosen = run.selection
    is_partial = not run.complete or chosen.stacks or chosen.devices or chosen.eltypes
    # The cells that still fail may be among those that did not run.
    return {name: is_used for name, is_used in used.items() if is_used or not is_partial}
