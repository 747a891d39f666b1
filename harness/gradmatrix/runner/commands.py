"""Runs tools such as tox, uv and git, and leaves none behind when interrupted."""

from __future__ import annotations

import os
import shutil
import signal
import subprocess
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

_running: dict[subprocess.Popen[str], threading.Thread] = {}


def run_command(
    argv: Sequence[str | Path], cwd: Path | None = None, env: Mapping[str, str] | None = None
) -> subprocess.CompletedProcess[str]:
    with subprocess.Popen(
        argv,
        cwd=cwd,
        env=env,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        encoding="utf-8",
        errors="replace",
        start_new_session=True,
    ) as process:
        _running[process] = threading.current_thread()
        try:
            out, err = process.communicate()
        except BaseException:
            _kill(process)
            raise
        finally:
            del _running[process]
    return subprocess.CompletedProcess(argv, process.returncode, out, err)


def kill_commands(threads: Sequence[threading.Thread]) -> None:
    """Ends the commands that these threads are waiting for."""
    for process, thread in _running.copy().items():
        if thread in threads:
            _kill(process)


def _kill(process: subprocess.Popen[str]) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)


def find_uv() -> str:
    with suppress(ImportError, FileNotFoundError):
        from uv import find_uv_bin

        return find_uv_bin()
    return shutil.which("uv") or "uv"
