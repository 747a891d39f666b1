"""Stored files: written whole or not at all, and read with a clear refusal."""

from __future__ import annotations

import gzip
import json
import os
import uuid
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

from gradmatrix.config import UsageError
from gradmatrix.results import FORMAT, Kind, Result, Run, Status, run_from_json, to_json

_STATUSES, _KINDS = get_args(Status), get_args(Kind)


def write_atomically(path: Path, content: str | bytes | Iterable[bytes]) -> None:
    """A kill, a full disk or a second writer leaves the old file or the new one, never a mix."""
    if isinstance(content, str):
        content = content.encode(errors="replace")
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("wb") as file:
            file.writelines([content] if isinstance(content, bytes) else content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        draft.unlink(missing_ok=True)


def read_json(path: Path, what: str, format: int) -> dict[str, Any]:
    """The object in a stored file, of which `format` is the newest form that we can read."""
    try:
        content = path.read_bytes()
        data = json.loads(gzip.decompress(content) if path.suffix == ".gz" else content)
    except (ValueError, EOFError, RecursionError, zlib.error, gzip.BadGzipFile) as error:
        mend = "restore it or write it again"
        raise UsageError(f"{path}: the {what} is truncated or damaged ({error}); {mend}") from None
    except OSError as error:
        raise UsageError(f"{path}: cannot read the {what}: {error.strerror}") from None
    if not isinstance(data, dict) or not isinstance(data.get("format"), int):
        raise UsageError(f"{path}: format: missing, so this is no {what}; name another file")
    if data["format"] > format:
        raise UsageError(
            f"{path}: format: {data['format']} is newer than {format}, the last that this "
            "gradmatrix reads; upgrade gradmatrix"
        )
    return data


def read_run(path: Path) -> Run:
    """Reads a results file, or the one in an output folder."""
    path = path / "results.json" if path.is_dir() else path
    data = read_json(path, "results file", FORMAT)
    try:
        run = run_from_json(data)
        for result in run.results:
            _check(result)
    except (KeyError, TypeError, AttributeError, ValueError) as error:
        fault = f"{error.args[0]}: missing" if isinstance(error, KeyError) else str(error)
        mend = "name a results.json that `gradmatrix run` wrote"
        raise UsageError(f"{path}: {fault}; {mend}") from None
    return run


def _check(result: Result) -> None:
    if not all(isinstance(part, str) for part in (*result.cell[:2], *result.cell.sort_key())):
        raise ValueError(f"results: {tuple(result.cell)} does not name a cell")
    if result.status not in _STATUSES:
        raise ValueError(f"status: {result.status!r} is unknown")
    for finding in result.findings:
        if finding.kind not in _KINDS:
            raise ValueError(f"kind: {finding.kind!r} is unknown")


def write_run(run: Run, path: Path) -> None:
    """As JSON, compressed if the name ends in .gz."""
    lines = (line.encode() for line in _lines(run))
    write_atomically(path, _compressed(lines) if path.suffix == ".gz" else lines)


def _lines(run: Run) -> Iterator[str]:
    """One result a line, so that the file can be searched and is never in memory as a whole."""
    head = to_json(replace(run, results=()))
    del head["results"]
    yield json.dumps(head, indent=1).removesuffix("\n}") + ',\n "results": ['
    for index, result in enumerate(run.results):
        yield (",\n" if index else "\n") + json.dumps(to_json(result))
    yield "\n]}\n"


def _compressed(pieces: Iterable[bytes]) -> Iterator[bytes]:
    packer = zlib.compressobj(3, zlib.DEFLATED, 16 + zlib.MAX_WBITS)  # the 16 asks for gzip's form
    yield from map(packer.compress, pieces)
    yield packer.flush()
