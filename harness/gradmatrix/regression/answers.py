"""The answers of bisections, kept in the output folder for later reports."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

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
    """One file for each question, so that asking again replaces the answer."""
    question = json.dumps([answer.cell, answer.from_runtime]).encode()
    path = out / "bisections" / f"{hashlib.sha256(question).hexdigest()[:16]}.json"
    write_atomically(path, json.dumps(answer_to_json(answer), indent=2) + "\n")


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
    return tuple(
        answer
        for answer in read_answers(out)
        if (answer.cell, answer.kind) in shown
        or (answer.cell._replace(runtime=answer.from_runtime), answer.kind) in shown
    )


def _answer_from_json(data: Mapping[str, Any]) -> Bisection:
    fields = {key: value for key, value in data.items() if key not in (*Cell._fields, "format")}
    fields["others"] = tuple(PackageChange(**change) for change in data["others"])
    fields["skipped"] = tuple(Skipped(**one) for one in data["skipped"])
    return Bisection(Cell(*(data[axis] for axis in Cell._fields)), **fields)
