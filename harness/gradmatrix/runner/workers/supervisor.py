"""A worker that outlives its processes: a crash or a hang costs one result."""

from __future__ import annotations

import re
import threading
import time
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from gradmatrix.results import Cell, Finding, Result, RuntimeRecord, result_from_json, to_json
from gradmatrix.runner.workers.process import Died, Process
from gradmatrix.worker.protocol import Job
from gradmatrix.worker.sites import placed, portable_path

# A cell's timeout does not cover imports, which on a cold disk can take far longer.
IMPORT_SECONDS = 120.0
_TEARDOWN_SECONDS = 10.0
_BATCH = 1000  # so that a crash does not mean sending a long list again
_OUTPUT_CHARACTERS = 4000

_FRAME = re.compile(r'^  File "(.+)", line (\d+) in (.+)\n', re.M)
_HARNESS_FRAME = re.compile(
    r'^  File ".*/(_pytest|pluggy|gradmatrix/worker)/.*", line \d+ in .+\n|^Extension modules: .*',
    re.M,
)


class WorkerError(Exception):
    """A runtime cannot serve: its Python or its pytest does not start."""


class UsageProblem(WorkerError):
    """What was asked makes no sense, such as two cases with one name."""


class Worker:
    """Serves one job to one thread at a time, though any thread may close it."""

    def __init__(self, job: Job) -> None:
        self.job = replace(job, root=Path(job.root).resolve())
        self._process: Process | None = None
        self._last: Cell | None = None  # the latest that this process ran
        self._casualties: dict[str, Any] = {}  # results of files whose import killed a process
        self._teardowns: list[Result] = []  # that failed, and have not been handed over
        self._closed = False
        self._busy = threading.RLock()
        self._depth = 0

    def __enter__(self) -> Worker:
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        if kind is None and not self._closed:
            with self._turn():
                self._retire(_TEARDOWN_SECONDS)
        self.close()

    def probe(self) -> RuntimeRecord:
        return RuntimeRecord(**self._ask("probe"))

    def collect(self) -> list[Cell]:
        return [Cell(*cell) for cell in self._ask("collect")]

    def execute(self, cells: Iterable[Cell]) -> Iterator[Result]:
        """A result for each cell, in order, and each failed teardown. `close` ends it early."""
        waiting, sent = deque(cells), 0
        try:
            while waiting:
                with self._turn():
                    if sent == 0 or self._process is None:
                        sent = min(len(waiting), _BATCH)
                        self._ready().send("execute", [waiting[index] for index in range(sent)])
                    if (result := self._result(waiting[0])) is None:
                        continue
                    waiting.popleft()
                    sent -= 1
                if self._closed:
                    return
                yield result
                yield from self._failed_teardowns()
        except WorkerError:
            if not self._closed:
                raise
        finally:
            if sent:  # abandoned, and its results must not answer the next call
                with self._busy:
                    self._retire()

    def finish(self) -> list[Result]:
        """Ends the process in good order. The results are those of teardowns that failed."""
        with self._turn():
            self._finish()
        return [] if self._closed else self._failed_teardowns()

    def close(self) -> None:
        """Kill the process and all that it started."""
        self._closed = True
        if process := self._process:
            process.kill()
        with self._busy:
            if not self._depth:  # else this is a signal handler, above the call that will do it
                self._retire()

    @contextmanager
    def _turn(self) -> Iterator[None]:
        with self._busy:
            self._depth += 1
            try:
                yield
            except BaseException:
                self._retire()
                raise
            finally:
                self._depth -= 1
                if self._closed:
                    self._retire()

    def _ask(self, word: str) -> Any:
        with self._turn():
            process = self._ready()
            process.send(word)
            try:
                return process.receive(self._patience)[1]
            except (Died, TimeoutError) as end:
                raise self._failure(process, end) from None

    @property
    def _patience(self) -> float:
        return max(self.job.timeout, IMPORT_SECONDS)

    def _ready(self) -> Process:
        while self._process is None:
            self._start()
        return self._process

    def _start(self) -> None:
        try:
            process = self._process = Process(self.job)
        except OSError as error:
            raise WorkerError(f"the worker could not start: {error}") from None
        if self._closed:
            raise WorkerError("the worker was closed")
        process.send("job", [vars(replace(self.job, env={})), self._casualties, process.scratch])
        word, data = "", ""
        try:
            while word not in ("ready", "refused"):
                word, data = process.receive(self._patience)
        except (Died, TimeoutError) as end:
            if word != "importing" or data in self._casualties or self._closed:
                raise self._failure(process, end) from None
            name = portable_path(data, self.job.root)
            cell = Cell(name, self.job.runtime)
            self._casualties[data] = to_json(self._casualty(cell, end, self._patience, name))
        if word == "refused":
            # pytest's own complaint, without the banner of its session.
            raise UsageProblem(data.partition("ERROR: ")[2] or data)

    def _result(self, cell: Cell) -> Result | None:
        """None if the process ended in a teardown, before the cell had started."""
        process, place, limit = self._ready(), None, self._patience
        follows, self._last = self._last, cell
        start = time.monotonic()
        try:
            word, place = self._receive(process, limit)
            if word == "lost":
                return None
            start, limit = time.monotonic(), self.job.timeout
            word, data = self._receive(process, limit)
        except (Died, TimeoutError) as end:
            seconds = round(time.monotonic() - start, 4)
            casualty = self._casualty(cell, end, limit, *place or ())
            return replace(casualty, seconds=seconds, follows=follows)
        if word == "spent":
            self._finish()
        return replace(result_from_json(data), follows=follows)

    def _receive(self, process: Process, limit: float) -> tuple[str, Any]:
        """The next message that is not about a teardown, or "lost" if one ended the process."""
        leaving = None
        while True:
            try:
                word, data = process.receive(self.job.timeout if leaving else limit)
            except (Died, TimeoutError) as end:
                if not leaving or self._closed:
                    raise
                cell = Cell(leaving, self.job.runtime)
                self._teardowns.append(self._casualty(cell, end, self.job.timeout))
                return "lost", None
            if word == "teardown":
                self._teardowns.append(result_from_json(data))
            elif word in ("leaving", "left"):
                leaving = data
            else:
                return word, data

    def _finish(self) -> None:
        if process := self._process:
            process.send("finish")
            with suppress(Died, TimeoutError):  # as after a GPU fault, which has its result
                self._receive(process, self._patience)
        self._retire(_TEARDOWN_SECONDS)

    def _failed_teardowns(self) -> list[Result]:
        failed, self._teardowns = self._teardowns, []
        return failed

    def _casualty(
        self, cell: Cell, end: Exception, limit: float, file: str | None = None, line: Any = None
    ) -> Result:
        output = _HARNESS_FRAME.sub("", self._ready().output(16 * _OUTPUT_CHARACTERS))
        self._retire()
        if isinstance(end, Died):
            finding = Finding("crash", f"the worker {end}", file, line)
        else:
            finding = Finding("timeout", f"still running after {limit:g} s", file, line)
        # Python's last words list the main thread last, and each thread's newest call first.
        for path, number, function in _FRAME.findall(
            output.rpartition("most recent call first")[2]
        ):
            if Path(path).is_relative_to(self.job.root) and "-packages/" not in path:
                finding = replace(finding, file=path, line=int(number), function=function)
                break
        findings = (placed(finding, self.job.root),)
        tail = output.rstrip()[-_OUTPUT_CHARACTERS:] or None
        return Result(cell, "fail", findings, file=file, line=line, output=tail)

    def _failure(self, process: Process, end: Exception) -> WorkerError:
        what = end if isinstance(end, Died) else f"said nothing for {self._patience:g} s"
        return WorkerError(f"the worker {what}:\n{process.output(_OUTPUT_CHARACTERS)}".strip())

    def _retire(self, grace: float = 0.0) -> None:
        process, self._process, self._last = self._process, None, None
        if process:
            process.release(grace)
