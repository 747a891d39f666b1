"""Groups the results that went wrong in the same way, so that each fault is read once."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple, get_args

from gradmatrix.regression.records import Change, Review
from gradmatrix.report.command import reproduce
from gradmatrix.report.footprint import Footprint, footprint
from gradmatrix.report.text import brief, listed, site
from gradmatrix.results import ASSERTIONS, Cell, Finding, Result

# The most urgent first. "failing" is for runs with no baseline, where nothing can be called new.
Standing = Literal[
    "regressed", "new", "failing", "lost coverage", "still failing", "flaky", "known", "noted"
]
FAILS_THE_RUN = frozenset({"regressed", "new", "failing", "lost coverage"})
JUDGED = frozenset({"pass", "fail", "known"})
FALLBACK_KINDS = frozenset({"scalar-fallback", "host-transfer"})

# What differs between the messages of one fault: addresses, eltypes and numbers.
_VARYING = re.compile(r"0x[0-9a-f]+|\b(?:b?float|complex|u?int)\d+|(?<!\w)-?\d[\d.e+-]*")


class Symptom(NamedTuple):
    """One thing wrong with one result: a finding, or else the result's reason."""

    cell: Cell
    standing: Standing
    kind: str
    message: str
    finding: Finding | None = None

    @property
    def site(self) -> str:
        return site(self.finding.file, self.finding.line) if self.finding else ""

    def command(self, matrix: str) -> str:
        return reproduce(self.cell, matrix, [self.finding] if self.finding else [])

    @property
    def source(self) -> str:
        """The line at fault. A mismatch has none: its line is only where the case begins."""
        return (self.finding.source or "") if self.finding and not _is_mismatch(self) else ""

    @property
    def pattern(self) -> str | None:
        return self.finding.cause if self.finding else None

    @property
    def excuse(self) -> str | None:
        return self.finding.excuse if self.finding else None


@dataclass(frozen=True)
class Cause:
    standing: Standing
    title: str
    where: str
    cells: tuple[Cell, ...]
    examples: tuple[Symptom, ...]  # one for each case
    since: str | None  # the start of the first run that showed it

    @property
    def fails(self) -> bool:
        return self.standing in FAILS_THE_RUN

    @property
    def cases(self) -> str:
        names = [brief(example.cell.case, 120) for example in self.examples]
        return listed(names, 4 if sum(map(len, names[:4])) < 100 else 2)


def find_causes(review: Review) -> list[Cause]:
    """Every cause, the most urgent and then the widest first."""
    groups: defaultdict[Hashable, list[Symptom]] = defaultdict(list)
    for symptom in _symptoms(review):
        groups[symptom.standing, _signature(symptom)].append(symptom)
    judged: defaultdict[str, list[Result]] = defaultdict(list)
    for result in review.run.results:
        if result.status in JUDGED:
            judged[result.cell.case].append(result)

    def since(symptoms: list[Symptom]) -> str | None:
        dates = (review.first_seen(one.cell, one.finding) for one in symptoms)
        return min(filter(None, dates), default=None)

    # A mismatch names no faulty line, so two cases join only on other evidence of one fault:
    # the same pattern or the same spared cells, and the same first run.
    joined: defaultdict[Hashable, list[Symptom]] = defaultdict(list)
    for key, symptoms in groups.items():
        first = symptoms[0]
        if _is_mismatch(first) and not first.excuse:
            where, title = _place(symptoms, judged), _title(symptoms)
            if where.narrow or title != first.kind:
                key = (first.standing, title, where, since(symptoms))
        joined[key] += symptoms

    causes = [_cause(group, _place(group, judged).text, since(group)) for group in joined.values()]
    return sorted(causes, key=_urgency)


def symptoms_of(result: Result, change: Change | None, has_baseline: bool) -> list[Symptom]:
    """What is wrong with a result; where it fails the run, only what makes it do so."""
    standing: Standing
    findings = [finding for finding in result.findings if finding.failing]
    unexcused = [finding for finding in findings if not finding.excuse]
    if change and change.fails and change.reason:
        return [absent(change)]
    if change and change.fails:
        standing, findings = _failing_as(change, has_baseline), list(change.findings) or unexcused
    elif result.status == "fail":
        standing, findings = "still failing", unexcused
    elif result.flaky:
        standing, findings = "flaky", []
    elif result.status == "known":
        standing = "known"
    else:
        standing, findings = "noted", [one for one in result.findings if one.kind == "drift"]
    if not findings and standing != "noted":
        return [Symptom(result.cell, standing, result.status, result.reason or "")]
    return [Symptom(result.cell, standing, one.kind, one.message, one) for one in findings]


def _symptoms(review: Review) -> Iterator[Symptom]:
    has_baseline = review.comparison.has_baseline
    changes = {change.cell: change for change in review.comparison.changes}
    for result in review.run.results:
        yield from symptoms_of(result, changes.pop(result.cell, None), has_baseline)
    for change in changes.values():
        if change.fails:
            yield absent(change)


def absent(change: Change) -> Symptom:
    message = change.reason or f"The baseline has it as {change.before}, and this run lacks it."
    return Symptom(change.cell, "lost coverage", "missing", message)


def _failing_as(change: Change, has_baseline: bool) -> Standing:
    if change.category == "no-longer-run":
        return "lost coverage"
    if not has_baseline:
        return "failing"
    return "new" if change.category == "new" else "regressed"


def _place(symptoms: list[Symptom], judged: Mapping[str, list[Result]]) -> Footprint:
    cells = {symptom.cell for symptom in symptoms}
    sound, alike = [], []
    for case in {cell.case for cell in cells}:
        for result in judged.get(case, ()):
            if any(finding.kind == symptoms[0].kind for finding in result.findings):
                alike.append(result.cell)
            elif result.status == "pass":
                sound.append(result.cell)
    return footprint(cells, sound, alike)


def _is_mismatch(symptom: Symptom) -> bool:
    return symptom.kind.endswith("-mismatch") or symptom.kind == "drift"


def _signature(symptom: Symptom) -> Hashable:
    function = symptom.cell.case.partition("[")[0]
    if symptom.excuse:
        return symptom.kind, symptom.excuse
    if symptom.kind in FALLBACK_KINDS:
        return symptom.kind, symptom.site or function
    if _is_mismatch(symptom) or symptom.kind in ("crash", "timeout"):
        return symptom.kind, function
    # One failed assertion reads much like another, so its line tells them apart.
    vague = symptom.pattern in ASSERTIONS
    line = (symptom.site or function) if vague else None
    return symptom.kind, symptom.pattern, wording(symptom.message), line


def wording(message: str) -> str:
    return _VARYING.sub("#", brief(message))


def _title(symptoms: list[Symptom]) -> str:
    first = symptoms[0]
    if first.standing == "flaky":
        return "failed once"
    if first.kind == "known":
        return "xfail"
    patterns = sorted({symptom.pattern for symptom in symptoms if symptom.pattern})
    return f"{first.kind} ({listed(patterns)})" if patterns else first.kind


def _cause(symptoms: list[Symptom], where: str, since: str | None) -> Cause:
    symptoms.sort(key=lambda symptom: symptom.cell.sort_key())
    examples: dict[str, Symptom] = {}
    for symptom in symptoms:
        examples.setdefault(symptom.cell.case, symptom)
    cells = tuple(dict.fromkeys(symptom.cell for symptom in symptoms))
    standing = symptoms[0].standing
    return Cause(standing, _title(symptoms), where, cells, tuple(examples.values()), since)


def _urgency(cause: Cause) -> tuple[object, ...]:
    rank = get_args(Standing).index(cause.standing)
    return rank, -len(cause.cells), cause.cells[0].sort_key(), cause.title
