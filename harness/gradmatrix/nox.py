"""The matrix as nox sessions. In a noxfile: `from gradmatrix.nox import add_sessions`."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from pathlib import Path

import nox

from gradmatrix.config import UsageError, load_matrix

__all__ = ["add_sessions", "run"]

_SECONDS_TO_REPORT = 60  # after Ctrl-C; nox alone would kill the run within a second


def add_sessions(matrix: str | Path = "matrix.yaml") -> None:
    """Adds the session `matrix`, which runs by default, and one named after each runtime."""
    try:
        names = list(load_matrix(matrix).runtimes)
    except UsageError:
        names = []  # the noxfile's other sessions still work, and `matrix` reports the fault
    _add("matrix", "Run the cases in every default runtime.", f"--matrix={matrix}")
    for name in names:
        _add(
            name, f"Run the cases in the runtime {name}.", f"--matrix={matrix}", f"--runtime={name}"
        )


def run(session: nox.Session, *arguments: str, success_codes: Sequence[int] = (0,)) -> None:
    """Runs `gradmatrix` under nox's own interpreter, which is what `inherit` then inherits."""
    command = [sys.executable, "-m", "gradmatrix", *arguments, *session.posargs]
    session.run(
        *command,
        external=True,
        success_codes=success_codes,
        interrupt_timeout=_SECONDS_TO_REPORT,
    )


def _add(name: str, description: str, *arguments: str) -> None:
    def session(session: nox.Session) -> None:
        run(session, "run", *arguments)

    session.__doc__ = description
    nox.session(name=name, venv_backend="none", default=name == "matrix")(session)
