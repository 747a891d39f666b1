"""The summary of a run, and the view of a comparison, on standard output."""

from __future__ import annotations

from collections import Counter, defaultdict
from pathlib import Path

from rich.console import Console
from rich.table import Table
from rich.text import Text

from gradmatrix.regression.records import Change, Review
from gradmatrix.report.causes import Cause
from gradmatrix.report.github import annotated
from gradmatrix.report.overview import STATUSES, Overview, upgrades
from gradmatrix.report.text import brief, counted, visible

MAX_CAUSES = 20
MAX_ASIDES = 12
MAX_EXAMPLES = 3
MAX_CHANGES = 1000  # lines in each category of a comparison

_COLOURS = {"pass": "green", "fail": "red", "known": "magenta", "inconclusive": "yellow"}


def print_summary(review: Review, out: Path | None = None) -> None:
    """Print the grid, the causes and the verdict; `out` is the folder that holds the reports."""
    overview, screen = Overview(review), _Screen()
    with annotated(overview):
        screen.problems(overview)
        screen.grid(overview)
        screen.asides(overview.others)
        screen.failures(overview)
        screen.verdict(overview)
        if out is not None:
            screen.line(f"Report: {out / 'index.html'}")


def print_comparison(review: Review) -> None:
    """Print what differs from the baseline, and the causes of what is new."""
    overview, screen = Overview(review), _Screen()
    with annotated(overview):
        screen.problems(overview)
        for category, changes in overview.categories.items():
            screen.changes(category, changes)
        screen.failures(overview)
        screen.verdict(overview)


class _Screen:
    """Prints `Text` alone, so that nothing of a user's is read as markup."""

    def __init__(self) -> None:
        self._console = Console(highlight=False)

    def line(self, *parts: str | tuple[str, str]) -> None:
        styled = [(part, "") if isinstance(part, str) else part for part in parts]
        text = Text.assemble(*((visible(words), style) for words, style in styled))
        # The terminal wraps it, so that a command or a path can be copied in one piece.
        self._console.print(text, soft_wrap=True)

    def problems(self, overview: Overview) -> None:
        for problem in overview.problems:
            self.line(("Incomplete: ", "bold red"), problem.replace("\n", "\n  "))
        if overview.problems:
            self.line()

    def grid(self, overview: Overview) -> None:
        statuses = [status for status in STATUSES if overview.counts[status]]
        table = Table(box=None, pad_edge=False, header_style="bold")
        for axis in ("runtime", "stack", "device"):
            table.add_column(axis, overflow="fold")
        for status in statuses:
            table.add_column(status, justify="right", no_wrap=True)
        notes: dict[str, str] = {}
        for place, row in overview.rows.items():
            counts = [
                Text(f"{row.counts[status]:,}", _COLOURS.get(status, ""))
                if row.counts[status]
                else Text("-", "dim")
                for status in statuses
            ]
            mark = notes.setdefault(row.note, f"[{len(notes) + 1}]") if row.note else ""
            table.add_row(*(Text(brief(name) or "-") for name in place), *counts, Text(mark, "dim"))
        if overview.rows:
            self._console.print(table)
            for note, mark in notes.items():
                self.line((f"{mark} {note}", "dim"))
            self.line()

    def asides(self, causes: list[Cause]) -> None:
        """The causes that do not fail the run, a line each."""
        for cause in causes[:MAX_ASIDES]:
            example = cause.examples[0]
            self.line(
                (cause.standing, _COLOURS.get(cause.standing, "yellow")),
                f" {brief(cause.title)} in {cause.cases}: {brief(cause.where)} ",
                (f"({len(cause.cells):,}): {brief(example.excuse or example.message, 100)}", "dim"),
            )
        self._rest(causes[MAX_ASIDES:])
        if causes:
            self.line()

    def failures(self, overview: Overview) -> None:
        for cause in overview.failing[:MAX_CAUSES]:
            title = (brief(cause.title), "bold")
            self.line((cause.standing, "bold red"), " ", title, f" in {cause.cases}")
            self.line(
                f"  {brief(cause.where)} ", (f"({counted(len(cause.cells), 'result')})", "dim")
            )
            self._examples(cause)
            for label, fact in overview.background(cause):
                self.line((f"  {label}: ", "dim"), fact)
            self.line(("  $ ", "dim"), (cause.examples[0].command(overview.run.matrix), "cyan"))
            self.line()
        self._rest(overview.failing[MAX_CAUSES:])

    def _rest(self, causes: list[Cause]) -> None:
        for standing, number in Counter(cause.standing for cause in causes).items():
            self.line(f"... and {counted(number, 'more cause')} ({standing}) in the report")

    def _examples(self, cause: Cause) -> None:
        lines = {(one.site, one.message): one for one in cause.examples[:MAX_EXAMPLES]}
        for example in lines.values():
            place = f"{brief(example.site)}: " if example.site else ""
            self.line("  ", (place, "cyan"), brief(example.message, 400))
            if example.source:
                self.line((f"    | {brief(example.source)}", "dim"))

    def changes(self, category: str, changes: list[Change]) -> None:
        colour = "red" if any(change.fails for change in changes) else ""
        self.line((f"{category.capitalize()} ({len(changes):,})", f"bold {colour}"))
        alike: defaultdict[tuple[str, str], list[Change]] = defaultdict(list)
        for change in changes:
            step = f"{change.before or 'absent'} → {change.after or 'absent'}"
            kinds = ", ".join(sorted({finding.kind for finding in change.findings}))
            alike[change.cell.case, f"{step} ({kinds})" if kinds else step].append(change)
        for (case, step), (first, *others) in list(alike.items())[:MAX_CHANGES]:
            more = f" and {len(others):,} more" if others else ""
            self.line(
                f"  {brief(case)}  {step}  ",
                (brief(" ".join(filter(None, first.cell[1:]))) + more, "dim"),
            )
        left = sum(map(len, list(alike.values())[MAX_CHANGES:]))
        if left:
            self.line(f"  ... and {counted(left, 'more result')}")
        self.line()

    def verdict(self, overview: Overview) -> None:
        for runtime, changes in overview.comparison.packages.items():
            if changes:
                self.line(f"Changed in {runtime} since the baseline: {upgrades(changes)}")
        for entry in overview.stale:
            self.line((entry, "yellow"))
        if overview.scope:
            self.line(overview.scope)
        if overview.comparison.has_baseline:
            self.line(overview.against_baseline)
        colour = f"bold {_COLOURS[overview.tone]}"
        self.line((f"{overview.headline}.", colour), f" {overview.tally}")
