"""Past runs: their results, their summaries, and since when each failure has stood."""

from __future__ import annotations

import json
import re
import secrets
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from gradmatrix.regression.baseline import expected_in, versions_of
from gradmatrix.regression.comparison import FAILING, UNJUDGED, changed_packages
from gradmatrix.regression.records import Comparison, PackageChange, Summary
from gradmatrix.regression.storage import locked, readable
from gradmatrix.regression.table import fold, unfold
from gradmatrix.results import Cell, Run, Selection, to_json
from gradmatrix.runner import read_json, write_atomically, write_run

FORMAT = 1
SUMMARIES_KEPT = 200
RESULTS_KEPT = 20


@dataclass(frozen=True)
class History:
    summaries: tuple[Summary, ...] = ()  # oldest first
    since: Mapping[Cell, str] = field(default_factory=dict)
    versions: Mapping[str, Mapping[str, str]] = field(default_factory=dict)  # as last seen


def read_history(out: Path) -> History:
    path = _index(out)
    if not path.exists():
        return History()
    data = read_json(path, "history", FORMAT)
    with readable(path, "history", "delete it to start a new one"):
        since = {cell: row["since"] for cells, row in unfold(data["failing"]) for cell in cells}
        return History(tuple(map(_summary_from_json, data["runs"])), since, data["runtimes"])


def record(run: Run, comparison: Comparison, out: Path) -> History:
    """Adds the run. The index is replaced last, so a run is either recorded or it is not."""
    with locked(_index(out).parent):
        history = _extended(read_history(out), run, comparison)
        _archive(run, _index(out).parent)
        index = {
            "format": FORMAT,
            "runs": to_json(history.summaries),
            "failing": [{**axes, "since": since} for axes, since in fold(history.since)],
            "runtimes": history.versions,
        }
        write_atomically(_index(out), json.dumps(index))
    return history


def _index(out: Path) -> Path:
    return out / "history" / "index.json"


def _archive(run: Run, folder: Path) -> None:
    stamp = re.sub(r"[^0-9T]", "", run.started)[:15]
    write_run(run, folder / f"{stamp}-{secrets.token_hex(4)}.json.gz")
    newest_first = sorted(folder.glob("[0-9]*T*-*.json.gz"), reverse=True)
    for expired in newest_first[RESULTS_KEPT:]:
        expired.unlink()


def _extended(history: History, run: Run, comparison: Comparison) -> History:
    versions = versions_of(run)
    summary = Summary(
        started=run.started,
        counts=dict(Counter(result.status for result in run.results)),
        new_failures=len(comparison.failures),
        seconds=run.seconds,
        commit=run.commit,
        selection=run.selection,
        whole=run.complete and not (run.shard or run.problems) and run.selection == Selection(),
        packages=changed_packages(history.versions, versions),
    )
    summaries = sorted((*history.summaries, summary), key=lambda one: one.started)
    return History(
        tuple(summaries[-SUMMARIES_KEPT:]),
        _failing_since(history.since, run, comparison),
        {**history.versions, **versions},
    )


def _failing_since(
    earlier: Mapping[Cell, str], run: Run, comparison: Comparison
) -> dict[Cell, str]:
    """A failure stands until its cell passes or is removed: a run that skips it says nothing."""
    expected, ran = expected_in(run), {result.cell for result in run.results}
    unbuilt = {name for name, runtime in run.runtimes.items() if not runtime.python}
    since = {
        cell: started
        for cell, started in earlier.items()
        if cell in ran or cell.runtime in unbuilt or not expected(cell)
    }
    failures = {change.cell for change in comparison.failures}
    for result in run.results:
        if result.status in FAILING or result.cell in failures:
            since.setdefault(result.cell, run.started)
        elif result.status not in UNJUDGED:
            since.pop(result.cell, None)
    return since


def _summary_from_json(data: Mapping[str, Any]) -> Summary:
    selection: dict[str, Any] = {
        axis: tuple(names) if isinstance(names, list) else names
        for axis, names in data["selection"].items()
    }
    packages = {
        runtime: tuple(PackageChange(**change) for change in changes)
        for runtime, changes in data["packages"].items()
    }
    return Summary(**{**data, "selection": Selection(**selection), "packages": packages})
