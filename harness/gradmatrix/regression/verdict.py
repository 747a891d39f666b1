"""Gathers all that is known about a run."""

from __future__ import annotations

from pathlib import Path

from gradmatrix.config import Matrix
from gradmatrix.regression.answers import answers_for, forget_outdated, read_answers
from gradmatrix.regression.baseline import Baseline
from gradmatrix.regression.comparison import compare
from gradmatrix.regression.drift import with_drift, with_known_drift
from gradmatrix.regression.history import History, read_history, record
from gradmatrix.regression.records import Comparison, Review
from gradmatrix.regression.unmatched import with_unmatched_known
from gradmatrix.results import Run


def check_stored(out: Path) -> None:
    """Refuses a damaged history or answer before a run, when that costs no results."""
    read_history(out)
    read_answers(out)


def conclude(run: Run, out: Path, baseline: Baseline | None, matrix: Matrix | None) -> Review:
    """Finishes a run that has just ended: notes its drift and adds it to the history."""
    run = with_unmatched_known(with_known_drift(with_drift(run), matrix), matrix)
    comparison = compare(run, baseline)
    forget_outdated(run, out)
    return _review(run, comparison, record(run, comparison, out), out)


def review(run: Run, out: Path, baseline: Baseline | None) -> Review:
    """Looks at a finished run again, and writes nothing."""
    return _review(run, compare(run, baseline), read_history(out), out)


def _review(run: Run, comparison: Comparison, history: History, out: Path) -> Review:
    summaries = tuple(one for one in history.summaries if one.started <= run.started)
    onsets = {cell: one for cell, one in history.onsets.items() if one.since <= run.started}
    return Review(
        run,
        comparison,
        summaries,
        since={cell: onset.since for cell, onset in onsets.items()},
        bisections=answers_for(run, out),
        found_since={
            (cell, mark): since
            for cell, onset in onsets.items()
            for mark, since in onset.findings
            if since <= run.started
        },
    )
