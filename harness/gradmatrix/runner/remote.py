"""What the hosts of a Dask cluster do: unpack the project, build a runtime once, run cells."""

from __future__ import annotations

import asyncio
import hashlib
import io
import os
import shutil
import time
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from filelock import FileLock

from gradmatrix.results import Cell, Result, RuntimeRecord
from gradmatrix.runner.credentials import redact, redact_result
from gradmatrix.runner.plan import Plan, make_job, make_plan
from gradmatrix.runner.request import Request
from gradmatrix.runner.runtimes import BuildError, build_runtime
from gradmatrix.runner.runtimes.store import KEEP_SECONDS
from gradmatrix.runner.workers import Worker, WorkerError


@dataclass(frozen=True)
class Shipment:
    run: str
    files: bytes  # a zip of the matrix's folder
    request: Request


@dataclass
class _Visit:
    """A run's state in this process, kept between its tasks."""

    request: Request
    idle: dict[str, list[Worker]] = field(default_factory=dict)  # by runtime
    workers: list[Worker] = field(default_factory=list)


_visits: dict[str, _Visit] = {}


def plan(shipment: Shipment, name: str, no_gpu: str | None) -> Plan:
    request = _visit(shipment).request
    with ExitStack() as workers:
        return make_plan(request, name, no_gpu, lambda job: workers.enter_context(Worker(job)))


def execute(shipment: Shipment, record: RuntimeRecord, cells: list[Cell]) -> list[Result]:
    try:
        with _worker(_visit(shipment), cells[0].runtime, record) as worker:
            return [redact_result(result) for result in worker.execute(cells)]
    except WorkerError as error:
        raise BuildError(redact(str(error))) from None


async def finish(run: str) -> list[Result]:
    """The failed teardowns of this host's workers, awaited so that Dask's heartbeat goes on."""
    workers = _visits[run].workers if run in _visits else []
    failed = await asyncio.gather(*(asyncio.to_thread(worker.finish) for worker in workers))
    return [redact_result(result) for results in failed for result in results]


def end(run: str) -> None:
    if visit := _visits.pop(run, None):
        for worker in visit.workers:
            worker.close()


def _visit(shipment: Shipment) -> _Visit:
    if shipment.run not in _visits:
        matrix = shipment.request.matrix
        path = _unpack(shipment.files) / matrix.path.name
        request = replace(shipment.request, matrix=matrix.model_copy(update={"path": path}))
        _visits.setdefault(shipment.run, _Visit(request))
    return _visits[shipment.run]


@contextmanager
def _worker(visit: _Visit, name: str, record: RuntimeRecord) -> Iterator[Worker]:
    idle = visit.idle.setdefault(name, [])
    try:
        worker = idle.pop()
    except IndexError:
        worker = _start(visit.request, name, record)
        visit.workers.append(worker)
    yield worker
    idle.append(worker)


def _start(request: Request, name: str, record: RuntimeRecord) -> Worker:
    """A worker in a runtime with the versions that the results will be said to come from."""
    runtime = build_runtime(request.matrix, name, request.newer_than)
    if pins := _differences(runtime.packages, record):
        matrix = request.matrix.with_runtime(name, runtime.recipe.spec, constraints=pins)
        runtime = build_runtime(matrix, name)
    if pins := _differences(runtime.packages, record):
        raise BuildError(f"the cluster's hosts differ: one lacks {', '.join(pins)}")
    return Worker(make_job(request, runtime))


def _differences(packages: dict[str, str], record: RuntimeRecord) -> tuple[str, ...]:
    wanted = record.packages.items()
    return tuple(f"{name}=={one}" for name, one in wanted if packages.get(name, one) != one)


def _unpack(files: bytes) -> Path:
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "gradmatrix")
    home.mkdir(parents=True, exist_ok=True, mode=0o700)
    folder = home / f"project-{hashlib.sha256(files).hexdigest()[:16]}"
    with FileLock(home / ".lock"):
        if not folder.exists():
            draft = folder.with_suffix(".tmp")
            archive = zipfile.ZipFile(io.BytesIO(files))
            for entry in archive.infolist():  # `extractall` would leave scripts unable to run
                os.chmod(archive.extract(entry, draft), entry.external_attr >> 16 & 0o755)
            draft.rename(folder)
        os.utime(folder)
        for other in home.glob("project-*"):
            if time.time() - other.stat().st_mtime > KEEP_SECONDS:
                shutil.rmtree(other, ignore_errors=True)
    return folder
