"""When two findings are the same one."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from gradmatrix.results import ANYWHERE, Finding, Result

ASSERTIONS = ("AssertionError", "Failed")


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

    def anywhere(self) -> Mark:
        """The same line of code, wherever it has been moved to."""
        if not self.source:
            return self
        code = re.sub(r"""\s#[^"']*$""", "", self.source)  # less a comment
        return self._replace(file=None, function=None, source="".join(code.split()))

    def covers(self, other: Mark) -> bool:
        """Whether this one, once accepted, stands for another that is not equal to it."""
        return self.input == ANYWHERE and self == other._replace(input=ANYWHERE)

    def sort_key(self) -> tuple[str, ...]:
        return tuple(part or "" for part in self)

    def to_json(self) -> dict[str, str]:
        return {key: part for key, part in self._asdict().items() if part is not None}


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
    if finding.kind == "error" and finding.cause in ASSERTIONS:
        # Every failed test raises one of these, so only the line says what it is that failed.
        source = finding.source and finding.source.strip()
        return Mark(finding.kind, finding.check, cause=finding.cause, source=source)
    if finding.kind in ("error", "drift"):
        return Mark(finding.kind, finding.check, cause=finding.cause, runtime=finding.runtime)
    return Mark(finding.kind, finding.check, finding.position or finding.input)


def counted(result: Result) -> list[Finding]:
    """The findings that could fail a run."""
    return [found for found in result.findings if found.kind != "kink" and not found.excuse]


def marks_of(result: Result) -> frozenset[Mark]:
    return frozenset(map(mark_of, counted(result)))


def unseen(marks: Iterable[Mark], accepted: Iterable[Mark]) -> set[Mark]:
    """The marks that are new. A line that left one place and appeared in another has moved."""
    present, before = set(marks), set(accepted)
    departed = Counter(mark.anywhere() for mark in before - present)
    new = set()
    for mark in sorted(present - before, key=Mark.sort_key):
        departed[mark.anywhere()] -= 1
        if departed[mark.anywhere()] < 0 and not any(old.covers(mark) for old in before):
            new.add(mark)
    return new
