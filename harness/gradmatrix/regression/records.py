"""What comparing, remembering and bisecting runs find, as plain frozen data for the reports."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from gradmatrix.regression.marks import LOST_COVERAGE, Mark, mark_of
from gradmatrix.results import Cell, Finding, Kind, Run, Selection, Status

Category = Literal["regressed", "no-longer-run", "new", "still-failing", "fixed", "removed"]


@dataclass(frozen=True)
class Change:
    """A cell that differs from the baseline, or that fails as it did there."""

    cell: Cell
    category: Category
    before: Status | None  # None when the baseline lacks the cell
    after: Status | None  # None when the run lacks it
    fails: bool = False  # whether it fails the run
    findings: tuple[Finding, ...] = ()  # those that the baseline does not cover
    reason: str | None = None  # why the run has no result for it, or lacks one of its checks


@dataclass(frozen=True)
class PackageChange:
    name: str  # "python" for the interpreter
    before: str | None  # None when it was not installed
    after: str | None


@dataclass(frozen=True)
class Comparison:
    """With no baseline, `changes` holds the failures alone, each as "new"."""

    has_baseline: bool
    changes: tuple[Change, ...]  # sorted by cell
    packages: Mapping[str, tuple[PackageChange, ...]] = field(default_factory=dict)  # by runtime

    @property
    def failures(self) -> tuple[Change, ...]:
        return tuple(change for change in self.changes if change.fails)


@dataclass(frozen=True)
class Summary:
    """One run of the history."""

    started: str
    counts: Mapping[Status, int]
    new_failures: int
    seconds: float
    commit: str | None
    selection: Selection
    whole: bool  # False for a selection, a shard or an incomplete run, whose counts are lower
    packages: Mapping[str, tuple[PackageChange, ...]]  # by runtime, since its previous run


@dataclass(frozen=True)
class Skipped:
    """A release or commit that a search stepped over."""

    version: str
    reason: str


@dataclass(frozen=True)
class Bisection:
    """Where the outcome of `cell` changes on the way from one runtime to another."""

    cell: Cell  # on the runtime that the search went to
    from_runtime: str
    change: Literal["regression", "fix", "drift"]  # as seen from `before` to `after`
    kind: Kind  # of the finding that was followed
    cause: Literal["release", "commit", "together", "interpreter", "presence", "settings"]
    package: str | None  # "python" for the interpreter; None when no version explains the change
    before: str | None
    after: str | None
    message: str  # the answer in a sentence or two
    others: tuple[PackageChange, ...] = ()  # what else differs between `before` and `after`
    skipped: tuple[Skipped, ...] = ()
    commit: str | None = None  # with --git: the first commit that has the outcome of `after`
    builds: int = 0
    seconds: float = 0.0

    @property
    def affected(self) -> Cell:
        """The cell on the runtime that has the finding."""
        return self.cell._replace(runtime=self.from_runtime) if self.change == "fix" else self.cell

    def explains(self, cell: Cell) -> bool:
        """Whether this is an answer for the cell, on either of the two runtimes."""
        return cell in (self.cell, self.cell._replace(runtime=self.from_runtime))


@dataclass(frozen=True)
class Review:
    """A run with all that is known about it: the input of every report."""

    run: Run
    comparison: Comparison
    history: tuple[Summary, ...] = ()  # oldest first, and ending with this run if it was recorded
    since: Mapping[Cell, str] = field(default_factory=dict)  # `started` of a failure's first run
    bisections: tuple[Bisection, ...] = ()  # only those whose finding this run still shows
    found_since: Mapping[tuple[Cell, Mark], str] = field(default_factory=dict)

    def first_seen(self, cell: Cell, finding: Finding | None) -> str | None:
        """A finding may be younger than its cell's failure."""
        mark = mark_of(finding) if finding else LOST_COVERAGE
        return self.found_since.get((cell, mark)) or self.since.get(cell)

    @property
    def exit_status(self) -> int:
        return 3 if self.run.problems else 1 if self.comparison.failures else 0
