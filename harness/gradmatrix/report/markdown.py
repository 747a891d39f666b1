"""summary.md, for a job summary or a pull request.

Users' text goes in code spans and blocks alone, where it cannot become a link, a mention or HTML.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator

from gradmatrix.report.causes import Cause
from gradmatrix.report.overview import STATUSES, Overview, upgrades
from gradmatrix.report.text import brief, counted, visible

# These keep the file far below the 1 MiB that GitHub takes as a job summary.
MAX_CAUSES = 25
MAX_LINES = 200


def render_markdown(overview: Overview) -> str:
    return "\n\n".join(filter(None, _blocks(overview))) + "\n"


def _blocks(overview: Overview) -> Iterator[str]:
    yield f"## {overview.headline}"
    yield from (_fenced(problem[:4000]) for problem in overview.problems[:MAX_CAUSES])
    yield f"{overview.tally}. {overview.against_baseline}."
    yield _code(overview.scope)
    yield "\n".join(
        f"- Changed in {_code(runtime)} since the baseline: {_code(upgrades(changes))}"
        for runtime, changes in overview.comparison.packages.items()
        if changes
    )
    for cause in overview.failing[:MAX_CAUSES]:
        yield from _failure(overview, cause)
    left = overview.failing[MAX_CAUSES:]
    for standing, number in Counter(cause.standing for cause in left).items():
        yield f"And {counted(number, 'more cause')} ({standing}) in `index.html`."
    if overview.rows:
        yield "### Results"
        yield _capped(list(_grid(overview)))
    others = [_other(cause) for cause in overview.others]
    others += [f"- {_code(entry)}" for entry in overview.stale]
    if others:
        yield "### Not failing the run"
        yield _capped(others)


def _failure(overview: Overview, cause: Cause) -> Iterator[str]:
    example = cause.examples[0]
    yield f"### {cause.standing.capitalize()}: {_code(cause.title)} in {_code(cause.cases)}"
    facts = [(counted(len(cause.cells), "result"), cause.where), *overview.background(cause)]
    yield "\n".join(f"- {label}: {_code(fact)}" for label, fact in facts)
    lines = [brief(example.site), brief(example.source), brief(example.message, 1000)]
    yield _fenced("\n".join(filter(None, lines)))
    yield _fenced(example.command(overview.run.matrix), "sh")


def _other(cause: Cause) -> str:
    example = cause.examples[0]
    return (
        f"- **{cause.standing}** {_code(cause.title)} in {_code(cause.cases)}, "
        f"{_code(cause.where)} ({len(cause.cells):,}): {_code(example.excuse or example.message)}"
    )


def _grid(overview: Overview) -> Iterator[str]:
    statuses = [status for status in STATUSES if overview.counts[status]]
    yield _row("runtime", "stack", "device", *statuses, "note")
    yield _row("---", "---", "---", *["---:"] * len(statuses), "---")
    for place, row in overview.rows.items():
        counts = (f"{row.counts[status]:,}" if row.counts[status] else "" for status in statuses)
        yield _row(*map(_code, place), *counts, _code(row.note))


def _row(*cells: str) -> str:
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def _capped(lines: list[str]) -> str:
    left = len(lines) - MAX_LINES
    more = [f"\nAnd {left:,} more in `index.html`."] if left > 0 else []
    return "\n".join(lines[:MAX_LINES] + more)


def _code(text: str) -> str:
    text = brief(text, 600)
    ticks = _ticks(text, 1)
    pad = " " if "`" in text else ""
    return f"{ticks}{pad}{text}{pad}{ticks}" if text else ""


def _fenced(text: str, language: str = "text") -> str:
    text = visible(text)
    fence = _ticks(text, 3)
    return f"{fence}{language}\n{text}\n{fence}" if text else ""


def _ticks(text: str, least: int) -> str:
    """More backticks in a row than the text has."""
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])
