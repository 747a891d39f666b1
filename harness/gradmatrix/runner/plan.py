"""Plans one runtime: builds it, asks it what it holds, and divides its cells into batches."""

from __future__ import annotations

import itertools
import os
from collections.abc import Callable
from dataclasses import dataclass, replace

from gradmatrix.config import DEVICES, STACKS, UsageError, unknown
from gradmatrix.results import Cell, RuntimeRecord
from gradmatrix.runner.credentials import redact
from gradmatrix.runner.gpus import needs_gpu
from gradmatrix.runner.request import Request
from gradmatrix.runner.runtimes import BuildError, Runtime, build_runtime, read_recipe
from gradmatrix.runner.shards import in_shard
from gradmatrix.runner.workers import Job, UsageProblem, Worker, WorkerError

# Workers already fill the cores, and a sum's rounding must not depend on how many there are.
_ONE_THREAD = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


@dataclass(frozen=True)
class Plan:
    runtime: str
    record: RuntimeRecord
    cells: tuple[Cell, ...] = ()  # all that are selected, in every shard
    job: Job | None = None  # None when the runtime was not built
    unbroken: bool = False  # the cells make one batch

    def share(self, shard: tuple[int, int] | None) -> list[Cell]:
        return [cell for cell in self.cells if in_shard(cell.case, shard)]

    def batches(self, shard: tuple[int, int] | None, on_gpu: bool) -> list[list[Cell]]:
        """A case's cells stay together for its kernels, and a test file's for its fixtures."""
        if self.job is None:
            return []
        present = [device for device in self.job.devices if device not in self.record.unavailable]
        # An ordinary test that names no device may use any.
        gpu_devices = {device for device in present if needs_gpu(device)}

        def uses_gpu(cell: Cell) -> bool:
            return cell.device in gpu_devices if cell.device else bool(gpu_devices)

        if self.unbroken:
            is_wanted = self.cells and on_gpu == any(map(uses_gpu, self.cells))
            return [list(self.cells)] if is_wanted else []
        cells = [cell for cell in self.share(shard) if on_gpu == uses_gpu(cell)]
        groups = itertools.groupby(cells, lambda cell: cell.case.partition("::")[0])
        return [list(group) for _, group in groups]


def make_plan(
    request: Request, name: str, no_gpu: str | None, start: Callable[[Job], Worker]
) -> Plan:
    """`no_gpu` is why no GPU is there, if none is. The caller closes what `start` gave."""
    if error := request.matrix.runtimes[name].error:
        return Plan(name, RuntimeRecord(error=redact(error)))
    try:
        if no_gpu and all(map(needs_gpu, request.axis(name, "devices"))):
            return _plan_without_building(request, name, no_gpu, start)
        runtime = build_runtime(request.matrix, name, request.newer_than)
        _check_names(runtime)
        job = make_job(request, runtime)
        worker = start(job)
        record = worker.probe()
        causes = {device: redact(cause) for device, cause in record.unavailable.items()}
        commit = runtime.recipe.spec.commit
        record = replace(record, unavailable=causes, origins=runtime.origins, commit=commit)
        runtime.verify(record)
        cells = tuple(request.choose(worker.collect(), record))
        return Plan(name, record, cells, job, unbroken=bool(request.order))
    except UsageProblem as problem:
        raise UsageError(f"{request.matrix.path}: runtimes.{name}: {problem}") from None
    except (BuildError, WorkerError) as error:
        return Plan(name, RuntimeRecord(error=redact(str(error))))


def make_job(request: Request, runtime: Runtime) -> Job:
    matrix, spec = request.matrix, runtime.recipe.spec
    return Job(
        runtime=runtime.name,
        python=str(runtime.python),
        root=spec.folder or matrix.root,
        cases=spec.cases,
        stacks=request.axis(runtime.name, "stacks"),
        devices=request.axis(runtime.name, "devices"),
        eltypes=matrix.eltypes,
        variants=matrix.variants,
        pytest_args=spec.pytest_args,
        keyword=request.selection.keyword,
        env={name: os.environ.get(name, "1") for name in _ONE_THREAD} | runtime.env,
        timeout=matrix.timeout,
    )


def _check_names(runtime: Runtime) -> None:
    """Only now is it known which stacks the runtime's plugins add."""
    spec = runtime.recipe.spec
    added = [name for name in spec.stacks if name not in STACKS]
    for name in added:
        if name not in (plugins := runtime.plugin_stacks):
            raise UsageProblem(f"stacks: {unknown('stack', name, [*STACKS, *plugins])}")
    for name in spec.devices:
        if name not in DEVICES and not added:
            raise UsageProblem(f"devices: {unknown('device', name, DEVICES)}")


def _plan_without_building(
    request: Request, name: str, cause: str, start: Callable[[Job], Worker]
) -> Plan:
    """The current interpreter lists the cells, so that each can be shown as unavailable."""
    job = make_job(request, Runtime(name, read_recipe(request.matrix, name), folder=None))
    record = RuntimeRecord(unavailable=dict.fromkeys(job.devices, cause))
    try:
        collected = start(job).collect()
    except (WorkerError, UsageProblem):  # the suite needs what only its own runtime has
        collected = [Cell(path, name) for path in job.cases]
    return Plan(name, record, tuple(request.choose(collected, record)))
