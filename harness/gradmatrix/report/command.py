"""The command that reproduces a result, quoted for a POSIX shell."""

from __future__ import annotations

import os
import shlex
from collections.abc import Iterable
from functools import lru_cache

from gradmatrix.results import TEARDOWN, Cell, Finding


def reproduce(cell: Cell, matrix: str, findings: Iterable[Finding] = ()) -> str:
    # Drift shows only when the runtime that disagrees runs too.
    runtimes = dict.fromkeys([cell.runtime, *(finding.runtime for finding in findings)])
    options = [
        ("-m", None if matrix == "matrix.yaml" else matrix),
        ("--case", None if cell.case.endswith(TEARDOWN) else cell.case),
        *(("--runtime", runtime) for runtime in runtimes),
        ("--stack", cell.stack),
        ("--device", cell.device),
        ("--eltype", cell.eltype),
    ]
    words = (_option(flag, value) for flag, value in options if value is not None)
    return " ".join(["gradmatrix run", *words])


@lru_cache(maxsize=1024)
def _option(flag: str, value: str) -> str:
    # A value that starts with a dash would be read as another option.
    return flag + ("=" if value.startswith("-") else " ") + _quoted(value)


def _quoted(value: str) -> str:
    if value.isprintable():
        return shlex.quote(value)
    # A raw control character would not survive being shown and copied.
    return "$'" + "".join(f"\\x{byte:02x}" for byte in os.fsencode(value)) + "'"
