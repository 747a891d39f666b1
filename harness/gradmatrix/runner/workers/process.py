"""One worker process and all that it starts: its pipes, its output and its end."""

from __future__ import annotations

import fcntl
import json
import os
import select
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections import deque
from contextlib import ExitStack, suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from gradmatrix.worker import protocol
from gradmatrix.worker.protocol import Job, encode

_BOOT = Path(protocol.__file__).with_name("boot.py")
_POLL_SECONDS = 0.2
_GRACE_SECONDS = 5.0
# Those of a pytest that started the runner are not meant for the worker's.
_UNINHERITED = ("PYTEST_CURRENT_TEST", "PYTEST_XDIST_WORKER", "PYTEST_XDIST_WORKER_COUNT")


class Died(Exception):
    """The worker ended without being asked to."""


class Process:
    def __init__(self, job: Job) -> None:
        self._lock = threading.RLock()  # so that a group is never signalled once its id is free
        self._lines: deque[bytes] = deque()
        self._partial = bytearray()
        self._killed = False
        with ExitStack() as ours, ExitStack() as theirs:
            self.scratch = ours.enter_context(
                tempfile.TemporaryDirectory(prefix="gradmatrix-", ignore_cleanup_errors=True)
            )
            self._log = ours.enter_context(open(Path(self.scratch, "output"), "a+b")).fileno()
            commands, self._commands = _pipe(theirs, ours)
            self._replies, replies = _pipe(ours, theirs)
            lifeline, _ = _pipe(theirs, ours)
            self._child = subprocess.Popen(
                [job.python, "-u", _BOOT, str(commands.fileno()), str(replies.fileno())],
                cwd=job.root,
                env=_environment(job),
                stdin=subprocess.DEVNULL,
                stdout=self._log,
                stderr=self._log,
                pass_fds=[pipe.fileno() for pipe in (commands, replies, lifeline)],
                start_new_session=True,
            )
            # However the runner ends, its end of this pipe closes, and the kernel then sends the
            # group a SIGIO, on which the worker's keeper kills it and all that it started.
            fcntl.fcntl(lifeline, fcntl.F_SETOWN, -self._child.pid)
            fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)
            self._resources = ours.pop_all()

    def send(self, word: str, data: Any = None) -> None:
        unsent = memoryview(encode(word, data))
        with suppress(BrokenPipeError):  # `receive` will say how it died
            while unsent:
                unsent = unsent[self._commands.write(unsent) :]

    def receive(self, seconds: float) -> tuple[str, Any]:
        """The next message. Raises TimeoutError or Died, once the process is gone."""
        deadline = time.monotonic() + seconds
        poller = select.poll()
        poller.register(self._replies, select.POLLIN)
        while not self._lines:
            ended = self._has_ended()  # a child of the worker's may hold the pipe open
            if poller.poll(0 if ended else _POLL_SECONDS * 1000):
                chunk = self._replies.read(1 << 16)
                if not chunk:
                    raise Died(self._end())
                self._partial += chunk
                if b"\n" in chunk:
                    *lines, self._partial = self._partial.split(b"\n")
                    self._lines.extend(map(bytes, lines))
            elif ended:
                raise Died(self._end())
            elif time.monotonic() > deadline:
                self._signal(signal.SIGUSR1, os.kill)  # it prints where it is, and dies
                self._end(grace=1.0)
                raise TimeoutError
        word, data = json.loads(self._lines.popleft())
        return word, data

    def output(self, limit: int) -> str:
        return protocol.tail(self._log, limit)

    def kill(self) -> None:
        """End it and all that it started. Any thread may call this."""
        with self._lock:
            if sys.platform == "linux" and not self._has_ended():
                self._signal(signal.SIGIO, os.kill)  # the keeper reaches those that left the group
                with suppress(subprocess.TimeoutExpired):
                    self._child.wait(_GRACE_SECONDS)
            self._signal(signal.SIGKILL, os.killpg)
            self._killed = True
            self._child.wait()

    def release(self, grace: float = 0.0) -> None:
        """Give it `grace` seconds to tear down its fixtures, then free all that it held."""
        self._commands.close()
        try:
            self._end(grace)
        finally:
            self._resources.close()

    def _end(self, grace: float = _GRACE_SECONDS) -> str:
        deadline = time.monotonic() + grace
        try:
            while not self._has_ended() and time.monotonic() < deadline:
                time.sleep(0.005)
        finally:
            self.kill()
        return _describe(self._child.returncode)

    def _has_ended(self) -> bool:
        with self._lock:
            return self._child.poll() is not None

    def _signal(self, number: int, deliver: Any) -> None:
        with self._lock, suppress(ProcessLookupError, PermissionError):
            if not self._killed:
                deliver(self._child.pid, number)


def _pipe(reader: ExitStack, writer: ExitStack) -> tuple[Any, Any]:
    read, write = os.pipe()
    return reader.enter_context(open(read, "rb", 0)), writer.enter_context(open(write, "wb", 0))


def _describe(status: int) -> str:
    if status >= 0:
        return f"exited with status {status}"
    names = {member.value: member.name for member in signal.Signals}
    hint = ", as when memory runs out" if -status == signal.SIGKILL else ""
    return f"was killed by {names.get(-status, f'signal {-status}')}{hint}"


def _environment(job: Job) -> dict[str, str]:
    inherited = {name: value for name, value in os.environ.items() if name not in _UNINHERITED}
    defaults = {
        "PYTHONHASHSEED": "0",  # parameters drawn from a set get the same names in every worker
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",  # or JAX takes most of a GPU that is shared
    }
    return {**defaults, **inherited, **job.env, "GRADMATRIX_PACKAGES": _our_packages()}


@cache
def _our_packages() -> str:
    specs = [find_spec(name) for name in ("gradmatrix", "dualcast")]
    folders = [folder for spec in specs if spec for folder in spec.submodule_search_locations or ()]
    return os.pathsep.join(map(os.path.abspath, folders))
