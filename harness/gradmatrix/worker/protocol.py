"""What a supervisor and its worker say to each other: one JSON pair, [word, data], a line.

    supervisor              worker
    job                     importing PATH, for each file; then ready, or refused
    probe                   probed RUNTIME
    collect                 collected CELLS
    execute CELLS           for each cell: started, then result, or spent if it is the last
    finish                  finished, once all is torn down

Between cells, each teardown of what they share is announced: leaving NAME, then left. At any time,
teardown RESULT says that one has failed.
A worker leaves when its supervisor closes the pipe.
"""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

_TAIL_BYTES = 4000


@dataclass(frozen=True)
class Job:
    """A runtime, and what to collect in it."""

    runtime: str
    python: str
    root: Path  # the working folder, to which the files in results are relative
    cases: tuple[str, ...]
    stacks: tuple[str, ...]
    devices: tuple[str, ...]
    eltypes: tuple[str, ...]
    variants: tuple[str, ...] = ("eager",)
    pytest_args: tuple[str, ...] = ()
    keyword: str | None = None  # pytest's -k
    env: Mapping[str, str] = field(default_factory=dict)  # laid over the runner's
    timeout: float = 60.0  # seconds for one cell


def encode(word: str, data: Any = None) -> bytes:
    return json.dumps([word, data], default=os.fspath).encode() + b"\n"


def tail(descriptor: int, limit: int = _TAIL_BYTES) -> str:
    """The end of the file that a worker prints to."""
    start = max(0, os.fstat(descriptor).st_size - limit)
    return os.pread(descriptor, limit, start).decode(errors="replace")
