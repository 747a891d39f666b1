"""A worker's parent on Linux, which ends all that the worker started, in whatever session."""

from __future__ import annotations

import ctypes
import os
import resource
import signal
from contextlib import suppress
from typing import NoReturn

_PR_SET_CHILD_SUBREAPER = 36


def fork_worker() -> None:
    """Returns in the worker alone. The keeper passes on SIGUSR1, and takes SIGIO to mean kill."""
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0)))
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # if ignored, a child leaves no status
    blocked = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    if worker := os.fork():
        status = _wait_for(worker)
        while _end_children():  # their own children then become ours
            pass
        _leave_as(status)
    signal.pthread_sigmask(signal.SIG_SETMASK, blocked)


def _wait_for(worker: int) -> int:
    while True:
        ended, status = os.waitpid(-1, os.WNOHANG)
        if ended == worker:
            return os.waitstatus_to_exitcode(status)
        if not ended:
            number = signal.sigwait({signal.SIGCHLD, signal.SIGUSR1, signal.SIGIO})
            if number != signal.SIGCHLD:
                os.kill(worker, signal.SIGKILL if number == signal.SIGIO else number)


def _end_children() -> bool:
    found = False
    for process in map(int, filter(str.isdigit, os.listdir("/proc"))):
        # Only our own child can be waited for, and its id is not reused until it has been.
        with suppress(ChildProcessError, PermissionError):
            if not os.waitpid(process, os.WNOHANG)[0]:
                os.kill(process, signal.SIGKILL)
                os.waitpid(process, 0)
            found = True
    return found


def _leave_as(status: int) -> NoReturn:
    if status < 0:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # ours would replace the worker's
        with suppress(OSError):  # SIGKILL has no handler
            signal.signal(-status, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {-status})
        signal.raise_signal(-status)
    os._exit(status)
