"""When two findings are the same one."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from gradmatrix.results import ANYWHERE, ASSERTIONS, Finding, Result

_STATEMENT = re.compile(r"(?m)^(.+?)(?:  # (\d+) of (\d+))?$")


class Mark(NamedTuple):
    """What identifies a finding from run to run: no line number, count or computed value."""

    kind: str
    check: str | None = None
    input: str | None = None
    cause: str | None = None
    runtime: str | None = None
    phase: str | None = None
    file: str | None = None
    function: str | None = None
    source: str | None = None
    statements: str | None = None

    def anywhere(self) -> Mark:
        """The same line of code, wherever it has been moved to."""
        if not self.source:
            return self
        code = re.sub(r"""\s#[^"']*$""", "", self.source)  # less a comment
        return self._replace(file=None, function=None, source="".join(code.split()))

    def covers(self, other: Mark) -> bool:
        """Whether this one, once accepted, stands for another that is not equal to it."""
        input = ANYWHERE if self.input == ANYWHERE else other.input
        if self != other._replace(input=input, statements=self.statements):
            return False
        # Only as far as both go, since a statement may be moved into a helper or out of one.
        ours, theirs = (_STATEMENT.findall(mark.statements or "") for mark in (self, other))
        return bool(ours) == bool(theirs) and all(map(_is_same_statement, ours, theirs))

    def sort_key(self) -> tuple[str, ...]:
        return tuple(part or "" for part in self)

    def to_json(self) -> dict[str, str]:
        return {key: part for key, part in self._asdict().items() if part is not None}


def _is_same_statement(one: tuple[str, ...], other: tuple[str, ...]) -> bool:
    """Its place among identical ones says nothing once a twin has been added or removed."""
    (code, _, twins), (other_code, _, other_twins) = one, other
    return one == other or (code == other_code and twins != other_twins)


LOST_COVERAGE = Mark("lost-coverage")  # has a date in the history, as a finding does


def mark_of(finding: Finding) -> Mark:
    if finding.kind in ("scalar-fallback", "host-transfer"):
        return Mark(
            finding.kind,
            phase=finding.phase,
            file=finding.file,
            function=finding.function,
            source=finding.source and finding.source.strip(),
        )
    mark = Mark(finding.kind, finding.check, statements=finding.statements)
    if finding.kind == "error" and finding.cause in ASSERTIONS and not finding.statements:
        # Every failed test raises one of these, so only its code says what it is that failed.
        return mark._replace(cause=finding.cause, source=finding.source and finding.source.strip())
    if finding.kind in ("error", "drift"):
        return mark._replace(cause=finding.cause, runtime=finding.runtime)
    return mark._replace(input=finding.position or finding.input)


def counted(result: Result) -> list[Finding]:
    """The findings that could fail a run."""
    return [found for found in result.findings if found.kind != "kink" and not found.excuse]


def marks_of(result: Result) -> frozenset[Mark]:
    return frozenset(map(mark_of, counted(result)))


def unseen(marks: Iterable[Mark], accepted: Iterable[Mark]) -> set[Mark]:
    """The marks that are new. A line that left one place and appeared in another has moved."""
    present, before = set(marks), set(accepted)
    departed = Counter(mark.anywhere() for mark in before - present)
    # Another statement stands for this one only if it has itself stopped failing.
    loose = [
        old for old in before if old.input == ANYWHERE or (old.statements and old not in present)
    ]
    new = set()
    for mark in sorted(present - before, key=Mark.sort_key):
        departed[mark.anywhere()] -= 1
        if departed[mark.anywhere()] < 0 and not any(old.covers(mark) for old in loose):
            new.add(mark)
    return new
