"""The answers of bisections, kept in the output folder for later reports."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from gradmatrix.regression.comparison import UNJUDGED
from gradmatrix.regression.records import Bisection, PackageChange, Skipped
from gradmatrix.regression.storage import readable
from gradmatrix.results import Cell, Run
from gradmatrix.runner import read_json, write_atomically

FORMAT = 1


def answer_to_json(answer: Bisection) -> dict[str, Any]:
    data = asdict(answer)
    del data["cell"]
    return {"format": FORMAT, **answer.cell._asdict(), **data}


def save_answer(answer: Bisection, out: Path) -> None:
    write_atomically(_path(answer, out), json.dumps(answer_to_json(answer), indent=2) + "\n")


def _path(answer: Bisection, out: Path) -> Path:
    """One file for each question, so that asking again replaces the answer."""
    question = json.dumps([answer.cell, answer.from_runtime]).encode()
    return out / "bisections" / f"{hashlib.sha256(question).hexdigest()[:16]}.json"


def read_answers(out: Path) -> list[Bisection]:
    answers = []
    for path in sorted(out.glob("bisections/*.json")):
        data = read_json(path, "bisection", FORMAT)
        with readable(path, "bisection's answer", "delete it"):
            answers.append(_answer_from_json(data))
    return answers


def answers_for(run: Run, out: Path) -> tuple[Bisection, ...]:
    """The saved answers whose finding the run still shows."""
    shown = {(result.cell, found.kind) for result in run.results for found in result.findings}
    return tuple(one for one in read_answers(out) if (one.affected, one.kind) in shown)


def forget_outdated(run: Run, out: Path) -> None:
    """Once a finding has gone, its answer would blame a release for the cell's next fault."""
    judged = {r.cell: r for r in run.results if r.status not in UNJUDGED and not r.flaky}
    for answer in read_answers(out):
        result = judged.get(answer.affected)
        if not result or any(finding.kind == answer.kind for finding in result.findings):
            continue
        # Another failure may hide the finding, and drift shows only when both runtimes run.
        both_ran = answer.cell._replace(runtime=answer.from_runtime) in judged
        if result.status == "pass" and (both_ran or answer.kind != "drift"):
            _path(answer, out).unlink(missing_ok=True)


def _answer_from_json(data: Mapping[str, Any]) -> Bisection:
    fields = {key: value for key, value in data.items() if key not in (*Cell._fields, "format")}
    fields["others"] = tuple(PackageChange(**change) for change in data["others"])
    fields["skipped"] = tuple(Skipped(**one) for one in data["skipped"])
    return Bisection(Cell(*(data[axis] for axis in Cell._fields)), **fields)
