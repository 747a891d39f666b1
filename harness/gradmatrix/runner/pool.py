"""Runs the plan on this machine: a thread for each core, each with one worker at a time."""

from __future__ import annotations

import os
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial

from gradmatrix.results import Cell
from gradmatrix.runner.commands import kill_commands
from gradmatrix.runner.credentials import redact
from gradmatrix.runner.gpus import find_gpus
from gradmatrix.runner.ledger import Ledger
from gradmatrix.runner.plan import Plan, make_plan
from gradmatrix.runner.workers import Job, Worker, WorkerError

_TICK = 0.05
_GRACE = 2.0  # seconds that threads get to tidy up after their processes are killed


@dataclass
class _Lane:
    """The batches of one runtime that need a GPU, or those that do not."""

    job: Job
    batches: deque[list[Cell]]
    on_gpu: bool
    start_up: float  # seconds until a new worker is of use
    workers: int = 0
    taken: int = 0
    opened: float = field(default_factory=time.monotonic)

    def urgency(self) -> float:
        """Above 1 when the work that is left would outlast the start of another worker."""
        if not self.batches or not self.workers:
            return float("inf") if self.batches else 0.0
        seconds_per_batch = (time.monotonic() - self.opened) / max(self.taken, 1)
        return seconds_per_batch * len(self.batches) / self.start_up


class Pool:
    def __init__(self, ledger: Ledger, jobs: int | None = None, plan_only: bool = False) -> None:
        self._ledger = ledger
        self._jobs = jobs or _cores()
        self._plan_only = plan_only
        self._unplanned = deque(ledger.request.runtimes())
        self._lanes: list[_Lane] = []
        self._gpus = find_gpus()
        self._seats: deque[str | None] = deque(self._gpus.seats or [None])
        self._live: set[Worker] = set()
        self._busy = 0
        self._error: Exception | None = None
        self._stopped = False
        self._changed = threading.Condition()

    def run(self) -> None:
        threads = [threading.Thread(target=self._serve, daemon=True) for _ in range(self._jobs)]
        try:
            for thread in threads:
                thread.start()
            with self._changed:
                while self._has_work() and not self._error:
                    self._changed.wait(_TICK)
        finally:
            self._stop(threads)
        if self._error:
            raise self._error

    def _stop(self, threads: list[threading.Thread]) -> None:
        self._stopped = True
        deadline = time.monotonic() + _GRACE
        for thread in threads:
            while thread.is_alive() and time.monotonic() < deadline:
                if self._busy:  # again and again, as a thread may be about to start a process
                    kill_commands(threads)
                    for worker in self._live.copy():
                        worker.close()
                thread.join(_TICK)

    def _has_work(self) -> bool:
        return bool(self._unplanned or self._busy or any(lane.batches for lane in self._lanes))

    def _serve(self) -> None:
        while task := self._next_task():
            try:
                task()
            except Exception as error:
                self._error = self._error or error
            with self._changed:
                self._busy -= 1
                self._changed.notify_all()

    def _next_task(self) -> Callable[[], None] | None:
        with self._changed:
            while self._has_work() and not (self._stopped or self._error):
                if task := self._claim():
                    self._busy += 1
                    return task
                self._changed.wait(_TICK)
        return None

    def _claim(self) -> Callable[[], None] | None:
        if self._unplanned:
            return partial(self._plan, self._unplanned.popleft())
        lanes = [lane for lane in self._lanes if self._seats or not lane.on_gpu]
        lane = max(lanes, key=_Lane.urgency, default=None)
        if lane is None or lane.urgency() <= 1:
            return None
        if not lane.workers:
            lane.opened = time.monotonic()
        lane.workers += 1
        return partial(self._work, lane, self._seats.popleft() if lane.on_gpu else None)

    def _plan(self, name: str) -> None:
        with ExitStack() as closing:
            started: list[tuple[Worker, float]] = []

            def start(job: Job) -> Worker:
                self._ledger.stage(name, "collecting")
                started.append((closing.enter_context(self._worker(job)), time.monotonic()))
                return started[0][0]

            self._ledger.stage(name, "preparing")
            plan = make_plan(self._ledger.request, name, self._gpus.missing, start)
            if self._stopped:
                return
            self._ledger.add_plan(plan)
            if plan.job and not self._plan_only:
                [(worker, began)] = started
                self._open_lanes(plan, worker, start_up=time.monotonic() - began)

    def _open_lanes(self, plan: Plan, worker: Worker, start_up: float) -> None:
        shard = self._ledger.request.shard
        cpu, gpu = (
            _Lane(worker.job, deque(plan.batches(shard, on_gpu)), on_gpu, start_up)
            for on_gpu in (False, True)
        )
        # The worker that collected goes on, unless its probe left it holding a GPU.
        goes_on = not gpu.batches
        cpu.workers = int(goes_on)
        with self._changed:
            self._lanes += [cpu, gpu]
        if goes_on:
            self._drain(cpu, worker)

    def _work(self, lane: _Lane, seat: str | None) -> None:
        seated = {"CUDA_VISIBLE_DEVICES": seat} if seat else {}
        with self._worker(replace(lane.job, env={**seated, **lane.job.env})) as worker:
            self._drain(lane, worker)
        if lane.on_gpu:
            self._seats.append(seat)

    def _drain(self, lane: _Lane, worker: Worker) -> None:
        try:
            while batch := self._take(lane):
                for result in worker.execute(batch):
                    if not self._stopped:
                        self._ledger.add(result)
            for result in worker.finish():
                self._ledger.add(result)
        except WorkerError as error:
            lane.batches.clear()
            if not self._stopped:
                self._ledger.fail(lane.job.runtime, redact(str(error)))

    def _take(self, lane: _Lane) -> list[Cell]:
        with self._changed:
            lane.taken += 1
            return lane.batches.popleft() if lane.batches and not self._stopped else []

    @contextmanager
    def _worker(self, job: Job) -> Iterator[Worker]:
        self._live.add(worker := Worker(job))
        with worker:
            yield worker
        self._live.discard(worker)


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
