"""The accepted outcome of every cell, and its file."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, get_args

from gradmatrix.config import UsageError
from gradmatrix.regression.marks import Mark, marks_of
from gradmatrix.regression.scope import expected_in, hindrance_in
from gradmatrix.regression.storage import locked, readable
from gradmatrix.regression.table import fold, unfold
from gradmatrix.results import Cell, Result, Run, RuntimeRecord, Status, run_from_json
from gradmatrix.runner import read_json, write_atomically

FORMAT = 1
FILE_NAME = "baseline.json"


class Outcome(NamedTuple):
    status: Status
    marks: frozenset[Mark] = frozenset()
    file: str | None = None  # tells a case that was deleted from one whose file is now skipped
    checked: tuple[str, ...] = ()  # the derivatives that were judged

    @classmethod
    def of(cls, result: Result) -> Outcome:
        derivatives = tuple(sorted(set(result.checked) - {"value"}))
        return cls(result.status, marks_of(result), result.file, derivatives)


@dataclass(frozen=True)
class Baseline:
    outcomes: Mapping[Cell, Outcome] = field(default_factory=dict)
    versions: Mapping[str, Mapping[str, str]] = field(default_factory=dict)  # by runtime

    @classmethod
    def of(cls, run: Run) -> Baseline:
        return cls({result.cell: Outcome.of(result) for result in run.results}, versions_of(run))


def versions_of(run: Run) -> dict[str, dict[str, str]]:
    """For each runtime that was built, the version of Python and of every package."""
    return {name: _versions(record) for name, record in run.runtimes.items() if record.python}


def _versions(record: RuntimeRecord) -> dict[str, str]:
    return {"python": record.python or "", **dict(sorted(record.packages.items()))}


def accept(run: Run, path: Path) -> Baseline | None:
    """Writes the run into the baseline at `path`, and returns that as it was before."""
    if not run.complete:
        raise UsageError("that run was interrupted; run it again before you accept it")
    if run.problems:
        raise UsageError(
            f"that run is not fit to be a baseline: {run.problems[0].splitlines()[0]}\n"
            "Mend that, or run the rest with --runtime and accept it."
        )
    with locked(path.parent):
        old = read_baseline(path) if path.exists() else None
        write_atomically(path, _text(_updated(old or Baseline(), run)))
    return old


def _updated(old: Baseline, run: Run) -> Baseline:
    """A run of a part of the matrix replaces that part alone."""
    expected, hindrance = expected_in(run), hindrance_in(run)
    outcomes = {
        cell: outcome
        for cell, outcome in old.outcomes.items()
        if not (expected(cell) or hindrance(cell, outcome.file))
    }
    for result in run.results:
        outcome = Outcome.of(result)
        # Drift against a runtime that did not run could not be seen, and still stands.
        unobserved = {
            mark
            for mark in old.outcomes.get(result.cell, outcome).marks
            if mark.runtime and result.cell._replace(runtime=mark.runtime) in outcomes
            if mark.runtime not in run.runtimes
        }
        outcomes[result.cell] = outcome._replace(marks=outcome.marks | unobserved)
    in_use = {cell.runtime for cell in outcomes}
    versions = {**old.versions, **versions_of(run)}
    return Baseline(outcomes, {name: versions[name] for name in sorted(in_use & versions.keys())})


def _text(baseline: Baseline) -> str:
    """One package or one row to a line, and no date: a diff shows what changed and no more."""
    rows = [{**axes, **_outcome_to_json(outcome)} for axes, outcome in fold(baseline.outcomes)]
    lines = ",\n".join(f"    {json.dumps(row, ensure_ascii=False)}" for row in rows)
    runtimes = json.dumps(baseline.versions, indent=2).replace("\n", "\n  ")
    return f'{{\n  "format": {FORMAT},\n  "runtimes": {runtimes},\n  "cells": [\n{lines}\n  ]\n}}\n'


def _outcome_to_json(outcome: Outcome) -> dict[str, Any]:
    findings = [mark.to_json() for mark in sorted(outcome.marks, key=Mark.sort_key)]
    data = {
        "status": outcome.status,
        "checked": outcome.checked,
        "findings": findings,
        "file": outcome.file,
    }
    return {key: value for key, value in data.items() if value}


def read_baseline(path: Path) -> Baseline:
    """Reads a baseline, or a run's results as one."""
    path = path / "results.json" if path.is_dir() else path
    data = read_json(path, "baseline", FORMAT)
    with readable(path, "baseline", "restore it from version control, or delete it and accept"):
        if "results" in data:
            return Baseline.of(run_from_json(data))
        outcomes: dict[Cell, Outcome] = {}
        for cells, row in unfold(data["cells"]):
            outcomes.update(dict.fromkeys(cells, _outcome_from_json(row)))
        return Baseline(outcomes, {name: dict(one) for name, one in data["runtimes"].items()})


def _outcome_from_json(row: Mapping[str, Any]) -> Outcome:
    if row["status"] not in get_args(Status):
        raise ValueError(f"{row['status']!r} is not a status")
    marks = frozenset(
        Mark(**{key: str(value) for key, value in finding.items()})
        for finding in row.get("findings", ())
    )
    return Outcome(row["status"], marks, row.get("file"), tuple(map(str, row.get("checked", ()))))


def load_baseline(out: Path, named: Path | None = None) -> Baseline | None:
    """The baseline that was named, or else the one in the output folder, if there is one."""
    path = named or out / FILE_NAME
    return read_baseline(path) if named or path.exists() else None
