"""Runs the plan on a Dask cluster. This is the client's side; `remote` is the hosts'."""

from __future__ import annotations

import io
import os
import uuid
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from distributed import Client, KilledWorker, as_completed

from gradmatrix.config import UsageError
from gradmatrix.results import Cell, Finding, Result
from gradmatrix.runner import remote
from gradmatrix.runner.gpus import needs_gpu
from gradmatrix.runner.ledger import Ledger
from gradmatrix.runner.plan import Plan
from gradmatrix.runner.runtimes import BuildError
from gradmatrix.runner.runtimes.tree import project_files

CELLS_PER_TASK = 40
MAX_SHIPPED_BYTES = 200 * 2**20
WAIT_SECONDS = 30  # for the scheduler, and then for its first worker
NO_GPU = "no worker of the Dask cluster has a GPU resource"


def run_on_cluster(ledger: Ledger, address: str) -> None:
    files = _pack(ledger.request.matrix.root)
    with _connect(address) as client:
        run = _ClusterRun(client, ledger, files)
        try:
            run.gather()
        finally:
            with suppress(OSError):
                run.end()


class _ClusterRun:
    def __init__(self, client: Any, ledger: Ledger, files: bytes) -> None:
        self._client = client
        self._ledger = ledger
        self._id = uuid.uuid4().hex
        # A task, not scattered data, so that the scheduler can make it again when a worker dies.
        self._shipment = client.submit(remote.Shipment, self._id, files, ledger.request, pure=False)
        workers = client.run(lambda dask_worker: dask_worker.state.total_resources)
        self._no_gpu = None if any(has.get("GPU") for has in workers.values()) else NO_GPU
        self._tasks: dict[Any, tuple[str, list[Cell]]] = {}
        self._finished = as_completed(loop=client.loop)

    def gather(self) -> None:
        request = self._ledger.request
        for name in request.runtimes():
            self._ledger.stage(name, "preparing")
            on_gpu = not self._no_gpu and any(map(needs_gpu, request.axis(name, "devices")))
            self._submit(name, [], on_gpu, remote.plan, name, self._no_gpu)
        # Dask repeats a lost task under the same future, and each future is read once.
        for future in self._finished:
            name, cells = self._tasks.pop(future)
            if cells:
                self._take_results(future, name, cells)
            else:
                self._take_plan(future.result())
        for results in self._client.run(remote.finish, self._id).values():
            for result in results:
                self._ledger.add(result)

    def end(self) -> None:
        self._client.cancel(list(self._tasks))
        self._client.run(remote.end, self._id, on_error="ignore")

    def _submit(self, name: str, cells: list[Cell], on_gpu: bool, task: Any, *args: Any) -> None:
        resources = {"GPU": 1} if on_gpu else None
        future = self._client.submit(task, self._shipment, *args, resources=resources, pure=False)
        self._tasks[future] = name, cells
        self._finished.add(future)

    def _take_plan(self, plan: Plan) -> None:
        if self._no_gpu and plan.job:
            absent = dict.fromkeys(filter(needs_gpu, plan.job.devices), self._no_gpu)
            unavailable = {**absent, **plan.record.unavailable}
            plan = replace(plan, record=replace(plan.record, unavailable=unavailable))
        self._ledger.add_plan(plan)
        for on_gpu in (False, True):
            for cells in self._chunks(plan, on_gpu):
                self._submit(plan.runtime, cells, on_gpu, remote.execute, plan.record, cells)

    def _chunks(self, plan: Plan, on_gpu: bool) -> Iterator[list[Cell]]:
        chunk: list[Cell] = []
        for batch in plan.batches(self._ledger.request.shard, on_gpu):
            for cell in batch:
                if self._no_gpu and needs_gpu(device := cell.device or ""):
                    cause = plan.record.unavailable[device]
                    self._ledger.add(Result(cell, "unavailable", reason=cause))
                else:
                    chunk.append(cell)
            if len(chunk) >= CELLS_PER_TASK:
                yield chunk
                chunk = []
        if chunk:
            yield chunk

    def _take_results(self, future: Any, name: str, cells: list[Cell]) -> None:
        try:
            results = future.result()
        except BuildError as error:
            self._ledger.fail(name, str(error))
            return
        except KilledWorker:
            crash = Finding("crash", "each Dask worker that took this cell's batch died")
            results = [Result(cell, "fail", (crash,)) for cell in cells]
        for result in results:
            self._ledger.add(result)


def _connect(address: str) -> Any:
    try:
        client = Client(address, timeout=WAIT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise UsageError(
            f"--scheduler {address}: {error}; give a running scheduler's address"
        ) from None
    try:
        client.wait_for_workers(1, timeout=WAIT_SECONDS)
    except Exception:
        client.close()
        raise BuildError(f"the Dask scheduler at {address} has no workers") from None
    return client


def _pack(root: Path) -> bytes:
    """The matrix's folder. The same files give the same bytes, so hosts reuse their runtimes."""
    paths = sorted(path for path in project_files(root, follow_links=True) if path.is_file())
    if (size := sum(path.stat().st_size for path in paths)) > MAX_SHIPPED_BYTES:
        limit = f"{size >> 20} MiB, over the limit of {MAX_SHIPPED_BYTES >> 20} MiB"
        raise UsageError(f"--scheduler ships {root}, which holds {limit}; move large files out")
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for path in paths:
            entry = zipfile.ZipInfo(os.path.relpath(path, root))
            entry.external_attr = (0o755 if os.access(path, os.X_OK) else 0o644) << 16
            archive.writestr(entry, path.read_bytes(), zipfile.ZIP_DEFLATED)
    return content.getvalue()
