"""The difference between two runtimes that a search follows."""

from __future__ import annotations

import cmath
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from pathlib import PurePosixPath
from typing import Literal

from gradmatrix.regression.comparison import UNJUDGED
from gradmatrix.regression.drift import drift
from gradmatrix.regression.marks import Mark, mark_of
from gradmatrix.regression.trials import Trial, import_failure, one_line
from gradmatrix.results import ASSERTIONS, Cell, Finding, Result
from gradmatrix.runner.request import is_whole_file

# "alike": the same check fails, with another wrong answer.
# "hidden": it failed in another way before the finding could show.
# "unusable": it did not install or import.
Sighting = Literal["same", "alike", "clear", "hidden", "unusable"]

_ABORTS = ("error", "crash", "timeout")
_REWORDED = 0.5  # the share of their words that two messages of one error have in common


@dataclass(frozen=True)
class Symptom:
    cell: Cell
    finding: Finding
    shown: Result  # at the end that has the finding
    clear: Result  # at the other end
    appears: bool  # whether the end that has it is the one that the search goes to

    @property
    def change(self) -> Literal["regression", "fix", "drift"]:
        return "drift" if self.finding.kind == "drift" else "regression" if self.appears else "fix"

    def has_changed(self, trial: Trial) -> bool | None:
        """Whether the trial is like the end that the search goes to; None if it cannot show."""
        sighting = self.see(trial)
        return None if sighting in ("hidden", "unusable") else (sighting != "clear") == self.appears

    def see(self, trial: Trial) -> Sighting:
        result = result_for(self.cell, self.shown.file, trial)
        if result is None:
            return "unusable"
        if self.finding.kind == "drift" and result.digests:
            if not drift(result, self.clear):
                return "clear"
            return "alike" if drift(result, self.shown) else "same"
        kin = [one for one in _beyond(result, self.clear) if _is_kin(one, self.finding)]
        if any(_is_same(finding, self.finding) for finding in kin):
            return "same"
        if self.finding.kind != "drift" and _agree(result, self.clear):
            return "clear"
        if import_failure(result):
            return "unusable"
        return "alike" if kin else "hidden" if self._is_hidden(result) else "clear"

    def describe(self, trial: Trial) -> str:
        """What the trial did, in a few words."""
        sighting, result = self.see(trial), result_for(self.cell, self.shown.file, trial)
        if sighting == "unusable" or result is None:
            return trial.obstacle() or "does not have the case"
        if sighting == "hidden":
            said = [f"{found.kind}: {found.message}" for found in result.findings if found.failing]
            return f"fails another way ({one_line(said[0] if said else result.reason or '')})"
        which = {"same": "the", "alike": "another", "clear": "no"}[sighting]
        return f"has {which} {self.finding.kind}"

    def _is_hidden(self, result: Result) -> bool:
        if self.finding.kind == "drift" or result.status == "inconclusive":
            return True
        failing = [finding for finding in result.findings if finding.failing]
        was_reached = self.finding.check in result.checked
        stopped = any(finding.kind in _ABORTS for finding in failing)
        return stopped or (bool(failing and self.finding.check) and not was_reached)


def result_for(cell: Cell, file: str | None, trial: Trial) -> Result | None:
    """The cell's result or, where its file or a folder above did not import, that one's."""
    own = (r for r in trial.results if r.cell._replace(runtime=cell.runtime) == cell)
    files = [result for result in trial.results if is_whole_file(result.cell)]
    files.sort(key=lambda result: not PurePosixPath(file or "").is_relative_to(result.cell.case))
    found = next(own, None) or next(iter(files), None)
    if found and found.status == "known" and not found.findings:  # an xfail, which keeps no error
        return replace(found, findings=(Finding("error", f"xfail: {found.reason}", cause="xfail"),))
    return found


def find_symptoms(start: Trial, end: Trial) -> list[Symptom]:
    """One for each cell that differs, the most telling first."""
    files = {r.cell._replace(runtime=end.home): r.file for r in (*end.results, *start.results)}
    found = []
    for cell, file in files.items():
        before, after = result_for(cell, file, start), result_for(cell, file, end)
        if before and after and not is_whole_file(cell):
            found += sorted(_differences(cell, before, after), key=_rank)[:1]
    return sorted(found, key=_rank)


def _differences(cell: Cell, before: Result, after: Result) -> Iterator[Symptom]:
    for shown, clear in ((after, before), (before, after)):
        if clear.status not in UNJUDGED:
            for finding in _beyond(shown, clear):
                yield Symptom(cell, finding, shown, clear, shown is after)
    if drifted := drift(after, before):
        yield Symptom(cell, drifted, after, before, True)


def _rank(symptom: Symptom) -> tuple[bool, ...]:
    """A failure before a note, a regression before a fix, and a plain cell before a mixed one."""
    finding = symptom.finding
    return (
        finding.kind == "drift",
        not finding.failing or symptom.shown.status == "pass",
        not symptom.appears,
        symptom.clear.status != "pass",
        "+" in (symptom.cell.eltype or ""),
    )


def _mark(finding: Finding) -> Mark:
    return mark_of(finding).anywhere()


def _beyond(result: Result, other: Result) -> list[Finding]:
    """The findings of `result` that `other` lacks."""
    return [
        finding
        for finding in result.findings
        if finding.kind != "kink"
        if not any(_mark(one) == _mark(finding) and _is_kin(one, finding) for one in other.findings)
    ]


def _agree(first: Result, second: Result) -> bool:
    judged_alike = (first.status in UNJUDGED) == (second.status in UNJUDGED)
    return judged_alike and not _beyond(first, second) and not _beyond(second, first)


def _is_kin(first: Finding, second: Finding) -> bool:
    """Whether the same check fails. A release may reword an error, but seldom rewrites it."""
    if first.kind != "error":
        return _family(first) == _family(second)
    if _mark(first) != _mark(second):
        return False
    ours, theirs = (_gist(one.message).split()[1:] for one in (first, second))  # less the type
    return first.cause in ASSERTIONS or SequenceMatcher(None, ours, theirs).ratio() >= _REWORDED


def _family(finding: Finding) -> Mark:
    return mark_of(finding)._replace(file=None, function=None, source=None, statements=None)


def _is_same(first: Finding, second: Finding) -> bool:
    """Whether two findings of one family look like one fault."""
    if first.kind == "error":
        return _gist(first.message) == _gist(second.message)
    if _mark(first) != _mark(second) or first.cause != second.cause:
        return False
    if first.actual == second.actual or first.index != second.index:
        return True
    try:
        return cmath.isclose(
            complex(first.actual or ""), complex(second.actual or ""), rel_tol=0.01
        )
    except ValueError:  # dtypes and shapes
        return False


def _gist(message: str) -> str:
    """Without the paths, versions and addresses that change from one build to the next."""
    return re.sub(r"\S*[/\d]\S*", "", message.partition("\n")[0])
