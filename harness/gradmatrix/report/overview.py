"""The facts and sentences that the page, the Markdown and the terminal have in common."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import get_args

from gradmatrix.regression.records import Bisection, Category, Change, PackageChange, Review
from gradmatrix.report.causes import JUDGED, Cause, find_causes
from gradmatrix.report.text import brief, counted, listed
from gradmatrix.results import Cell, Status

STATUSES: tuple[Status, ...] = get_args(Status)
INCOMPLETE = "The run was interrupted. What had not finished is missing from this report."


@dataclass
class Row:
    """The results of one stack and device in one runtime."""

    counts: Counter[Status] = field(default_factory=Counter)
    unavailable: str = ""  # the first reason
    unwatched: int = 0
    kernels: int | None = None

    @property
    def note(self) -> str:
        notes = [brief(self.unavailable, 160)]
        if self.kernels is not None:
            notes.append(f"{counted(self.kernels, 'kernel')} compiled, none run on a GPU")
        if self.unwatched:
            notes.append(f"{self.unwatched:,} not watched for fallbacks")
        return "; ".join(filter(None, notes))


class Overview:
    def __init__(self, review: Review) -> None:
        self.review = review
        self.run = review.run
        self.comparison = review.comparison
        self.counts = Counter(result.status for result in review.run.results)
        self.judged = sum(self.counts[status] for status in STATUSES if status in JUDGED)

    @cached_property
    def causes(self) -> list[Cause]:
        return find_causes(self.review)

    @property
    def failing(self) -> list[Cause]:
        return [cause for cause in self.causes if cause.fails]

    @property
    def others(self) -> list[Cause]:
        return [cause for cause in self.causes if not cause.fails]

    @cached_property
    def changes(self) -> dict[Cell, Change]:
        return {change.cell: change for change in self.comparison.changes}

    @property
    def absences(self) -> list[Change]:
        """The cells of the baseline that have no result in this run."""
        ran = {result.cell for result in self.run.results}
        return [change for change in self.comparison.changes if change.cell not in ran]

    @property
    def tone(self) -> Status:
        """The status whose mark and colour suit the whole run."""
        if self.review.exit_status:
            return "fail"
        return "pass" if self.run.complete and self.judged else "inconclusive"

    @property
    def headline(self) -> str:
        failures = self.comparison.failures
        lost = sum(change.category == "no-longer-run" for change in failures)
        parts = []
        if len(failures) > lost:
            noun = "new failure" if self.comparison.has_baseline else "failure"
            parts.append(counted(len(failures) - lost, noun))
        if lost:
            parts.append(f"{counted(lost, 'result')} no longer checked")
        if not parts and not self.judged:
            parts.append("nothing was checked")
        verdict = ", ".join(parts)
        if not self.run.complete or self.run.problems:
            return f"Incomplete run: {verdict or 'nothing new failed in the part that ran'}"
        old_failures = self.counts["fail"] or self.counts["known"]
        return (verdict or ("nothing new failed" if old_failures else "no failures")).capitalize()

    @property
    def tally(self) -> str:
        total = counted(len(self.run.results), "result")
        parts = [f"{self.counts[status]:,} {status}" for status in STATUSES if self.counts[status]]
        failures = self.comparison.failures
        if noted := sum(change.after == "pass" for change in failures if change.findings):
            parts[0] += f" ({noted:,} of them with a new transfer or drift)"
        flaky = sum(result.flaky for result in self.run.results)
        aside = f"; {flaky:,} flaky" if flaky else ""
        return f"{total}: {', '.join(parts)}{aside}" if parts else total

    @property
    def problems(self) -> list[str]:
        """Why the run is incomplete."""
        return [*([] if self.run.complete else [INCOMPLETE]), *self.run.problems]

    @property
    def scope(self) -> str:
        """The part of the matrix that was asked for, or "" for all of it."""
        parts = [
            f"{axis} {value if isinstance(value, str) else listed(value)}"
            for axis, value in asdict(self.run.selection).items()
            if value
        ]
        if self.run.shard:
            parts.append("shard {} of {}".format(*self.run.shard))
        return brief(f"Part of the matrix: {'; '.join(parts)}") if parts else ""

    @property
    def categories(self) -> dict[str, list[Change]]:
        """The changes against the baseline, under the names that the reports use."""
        if not self.comparison.has_baseline:
            return {}
        found: dict[str, list[Change]] = {name: [] for name in get_args(Category)}
        for change in self.comparison.changes:
            found[change.category].append(change)
        return {name.replace("-", " "): changes for name, changes in found.items() if changes}

    @property
    def against_baseline(self) -> str:
        if not self.comparison.has_baseline:
            return "No baseline, so every failure counts"
        parts = [f"{len(changes):,} {name}" for name, changes in self.categories.items()]
        return f"Against the baseline: {', '.join(parts) or 'no change'}"

    @property
    def stale(self) -> list[str]:
        return [
            *(brief(f"Known, but no longer fails: {entry}") for entry in self.run.stale_known),
            *(brief(f"Known, but matches no case: {entry}") for entry in self.run.unmatched_known),
        ]

    @cached_property
    def rows(self) -> dict[tuple[str, str, str], Row]:
        """By runtime, stack and device. A runtime with no results still has a row."""
        rows: defaultdict[tuple[str, str, str], Row] = defaultdict(Row)
        for result in self.run.results:
            cell = result.cell
            row = rows[cell.runtime, cell.stack or "", cell.device or ""]
            row.counts[result.status] += 1
            row.unwatched += result.status in JUDGED and result.detector is None
            if result.status == "unavailable":
                row.unavailable = row.unavailable or result.reason or ""
            if result.kernels_compiled is not None:
                row.kernels = (row.kernels or 0) + result.kernels_compiled
        for name in self.run.runtimes.keys() - {key[0] for key in rows}:
            error = self.run.runtimes[name].error
            rows[name, "", ""].unavailable = f"not built: {error}" if error else "no results"
        order = {name: number for number, name in enumerate(self.run.runtimes)}
        return dict(sorted(rows.items(), key=lambda item: (order.get(item[0][0], 0), item[0])))

    def bisections(self, cells: Iterable[Cell]) -> list[Bisection]:
        cells = list(cells)
        return [answer for answer in self.review.bisections if any(map(answer.explains, cells))]

    def background(self, cause: Cause) -> list[tuple[str, str]]:
        """Labelled sentences: why it is excused, since when it fails, and what changed then."""
        facts = [("Known", cause.examples[0].excuse or "")]
        before = {self.changes[cell].before for cell in cause.cells if cell in self.changes}
        if cause.fails and before == {"known"}:
            facts.append(("Baseline", "it was known there, and no `known` entry covers this"))
        first = next((past for past in self.review.history if past.started == cause.since), None)
        if cause.since:
            commit = f", commit {first.commit[:10]}" if first and first.commit else ""
            now = cause.since == self.run.started
            # The fault may be older than the history.
            oldest = " (the first recorded)" if first in self.review.history[:1] else ""
            facts.append(("Since", ("this run" if now else moment(cause.since) + commit) + oldest))
        for runtime in sorted({cell.runtime for cell in cause.cells}):
            changed = first.packages.get(runtime) if first else None
            if changed:
                facts.append(("Changed then", f"{upgrades(changed, 6)} in {runtime}"))
        kind = cause.examples[0].kind
        facts += [
            ("Bisected", answer.message)
            for answer in self.bisections(cause.cells)
            if answer.kind == kind and answer.affected in cause.cells
        ]
        return [(label, brief(text, 400)) for label, text in facts if text]


def upgrades(changes: Iterable[PackageChange], limit: int = 20) -> str:
    steps = [f"{one.name} {one.before or 'absent'} → {one.after or 'absent'}" for one in changes]
    return listed(steps, limit)


def moment(started: str) -> str:
    return f"{started[:16].replace('T', ' ')} UTC" if started else "an unknown time"
