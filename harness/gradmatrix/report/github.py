"""Annotations for GitHub Actions: one for each cause that fails the run, on its line."""

from __future__ import annotations

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from gradmatrix.report.causes import Symptom
from gradmatrix.report.overview import Overview
from gradmatrix.report.text import brief, counted, visible

MAX_ANNOTATIONS = 10  # GitHub shows no more of one level from a step

_MESSAGE_ESCAPES = str.maketrans({"%": "%25", "\r": "%0D", "\n": "%0A"})
_PROPERTY_ESCAPES = _MESSAGE_ESCAPES | str.maketrans({":": "%3A", ",": "%2C"})


@contextmanager
def annotated(overview: Overview) -> Iterator[None]:
    """In a workflow, keep what is printed inside from being read as commands, then annotate."""
    if os.environ.get("GITHUB_ACTIONS") != "true":
        yield
        return
    token = secrets.token_hex(16)
    print(f"::stop-commands::{token}")
    try:
        yield
    finally:
        print(f"::{token}::")
    errors = [_command("error", problem, title="Incomplete run") for problem in overview.problems]
    errors += _failures(overview)
    warnings = [_command("warning", entry, title="Stale known entry") for entry in overview.stale]
    for line in errors[:MAX_ANNOTATIONS] + warnings[:MAX_ANNOTATIONS]:
        print(line)


def _failures(overview: Overview) -> Iterator[str]:
    for cause in overview.failing[:MAX_ANNOTATIONS]:
        example = cause.examples[0]
        lines = [
            brief(example.message, 1000),
            brief(f"{counted(len(cause.cells), 'result')}: {cause.where}"),
            *(f"{label}: {fact}" for label, fact in overview.background(cause)),
            example.command(overview.run.matrix),
        ]
        title = brief(f"{cause.standing} {cause.title} in {cause.cases}")
        yield _command("error", "\n".join(lines), **_location(overview, example), title=title)


def _location(overview: Overview, symptom: Symptom) -> dict[str, str]:
    """The finding's line if it is in the repository, else the case's."""
    workspace = Path(os.environ.get("GITHUB_WORKSPACE", ".")).resolve()
    result = next((one for one in overview.run.results if one.cell == symptom.cell), None)
    for owner in (symptom.finding, result):
        if owner and owner.file and owner.file.isprintable():
            path = (Path(overview.run.matrix).parent / owner.file).resolve()
            if path.is_relative_to(workspace) and path.is_file():
                line = {"line": str(owner.line)} if owner.line else {}
                return {"file": path.relative_to(workspace).as_posix(), **line}
    return {}


def _command(level: str, message: str, **properties: str) -> str:
    settings = (f"{key}={value.translate(_PROPERTY_ESCAPES)}" for key, value in properties.items())
    return f"::{level} {','.join(settings)}::{visible(message).translate(_MESSAGE_ESCAPES)}"
