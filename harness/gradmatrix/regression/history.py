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

from gradmatrix.regression.baseline import versions_of
from gradmatrix.regression.comparison import changed_packages
from gradmatrix.regression.onsets import Onset, onsets_after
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
    onsets: Mapping[Cell, Onset] = field(default_factory=dict)
    versions: Mapping[str, Mapping[str, str]] = field(default_factory=dict)  # as last seen


def read_history(out: Path) -> History:
    path = _index(out)
    if not path.exists():
        return History()
    data = read_json(path, "history", FORMAT)
    with readable(path, "history", "delete it to start a new one"):
        onsets: dict[Cell, Onset] = {}
        for cells, row in unfold(data["failing"]):
            onsets.update(dict.fromkeys(cells, Onset.from_json(row)))
        return History(tuple(map(_summary_from_json, data["runs"])), onsets, data["runtimes"])


def record(run: Run, comparison: Comparison, out: Path) -> History:
    """Adds the run. The index is replaced last, so a run is either recorded or it is not."""
    with locked(_index(out).parent):
        history = _extended(read_history(out), run, comparison)
        _archive(run, _index(out).parent)
        index = {
            "format": FORMAT,
            "runs": to_json(history.summaries),
            "failing": [{**axes, **onset.to_json()} for axes, onset in fold(history.onsets)],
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
        onsets_after(history.onsets, run, comparison),
        {**history.versions, **versions},
    )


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
