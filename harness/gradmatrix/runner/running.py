"""Runs a matrix, or a part of one."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from gradmatrix.config import Matrix, UsageError
from gradmatrix.results import Cell, Run, Selection
from gradmatrix.runner.files import write_atomically
from gradmatrix.runner.ledger import Ledger, Progress
from gradmatrix.runner.plan import Plan
from gradmatrix.runner.pool import Pool
from gradmatrix.runner.request import Request

_EVERYTHING = Selection()


def run_matrix(
    matrix: Matrix,
    selection: Selection = _EVERYTHING,
    *,
    progress: Progress | None = None,
    shard: tuple[int, int] | None = None,
    require: Sequence[str] = (),
    scheduler: str | None = None,
    recreate: bool = False,
    jobs: int | None = None,
) -> Run:
    """An interrupt ends it early, with what had finished and `complete` false."""
    request = Request(matrix, selection, shard, newer_than=time.time() if recreate else 0.0)
    return _run(request, progress, require, scheduler, jobs)


def rerun(
    matrix: Matrix,
    cells: Iterable[Cell],
    progress: Progress | None = None,
    *,
    in_order: bool = False,
    scheduler: str | None = None,
    jobs: int | None = None,
) -> Run:
    """These cells in fresh workers, or `in_order` in one. A cell that is gone is left out."""
    cells = tuple(cells)
    wanted = frozenset(cells)

    def axis(name: str) -> tuple[str, ...]:
        values = {getattr(cell, name) for cell in wanted}
        return () if None in values else tuple(sorted(values))

    selection = Selection(axis("runtime"), axis("stack"), axis("device"), cases=axis("case"))
    request = Request(matrix, selection, exactly=wanted, order=cells if in_order else ())
    return _run(request, progress, (), scheduler, jobs)


def plan_matrix(
    matrix: Matrix, selection: Selection, progress: Progress | None = None
) -> list[Plan]:
    """Builds the runtimes and collects their cells, but runs none."""
    request = Request(matrix, selection)
    request.check()
    ledger = Ledger(request, progress)
    Pool(ledger, plan_only=True).run()
    return [ledger.plans[name] for name in request.runtimes()]


def write_locks(run: Run, folder: Path) -> None:
    """Saves each runtime's versions as a requirements file, which `lock` accepts."""
    for name, record in run.runtimes.items():
        if record.packages:
            pins = {package: f"{package}=={found}" for package, found in record.packages.items()}
            lines = [line for _, line in sorted({**pins, **record.origins}.items())]
            head = f"# gradmatrix lock, format 1: runtime {name}, on Python {record.python}"
            head += f"\n# downstream commit: {record.commit}" if record.commit else ""
            write_atomically(folder / f"{name}.txt", "\n".join([head, *lines, ""]))


def _run(
    request: Request,
    progress: Progress | None,
    require: Sequence[str],
    scheduler: str | None,
    jobs: int | None,
) -> Run:
    request.check()
    ledger = Ledger(request, progress)
    try:
        if scheduler:
            _cluster_runner()(ledger, scheduler)
        else:
            Pool(ledger, jobs).run()
    except KeyboardInterrupt:
        return ledger.close(complete=False, required=require)
    return ledger.close(complete=True, required=require)


def _cluster_runner() -> Callable[[Ledger, str], None]:
    try:
        from gradmatrix.runner.cluster import run_on_cluster
    except ModuleNotFoundError as error:
        raise UsageError(f"--scheduler needs gradmatrix's `dask` extra ({error})") from None
    return run_on_cluster
