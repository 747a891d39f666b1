"""Gathers plans and results from any thread, and makes a Run of them."""

from __future__ import annotations

import threading
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime, timezone
from pathlib import Path
from typing import Protocol

from gradmatrix.config import UsageError
from gradmatrix.results import TEARDOWN, Cell, Result, Run
from gradmatrix.runner.commands import run_command
from gradmatrix.runner.credentials import redact_names, redact_result
from gradmatrix.runner.excuses import excuse, known_in_use
from gradmatrix.runner.plan import Plan
from gradmatrix.runner.problems import find_problems
from gradmatrix.runner.request import Request, is_whole_file
from gradmatrix.runner.teardowns import join_teardowns


class Progress(Protocol):
    def stage(self, runtime: str, doing: str) -> None: ...
    def plan(self, runtime: str, results: int) -> None: ...
    def advance(self, result: Result) -> None: ...


class Ledger:
    def __init__(self, request: Request, progress: Progress | None) -> None:
        self.request = request
        self.plans: dict[str, Plan] = {}
        self._progress = progress
        self._results: dict[Cell, Result] = {}
        self._lock = threading.Lock()
        self._started = datetime.now(timezone.utc)
        self._clock = time.monotonic()

    def stage(self, runtime: str, doing: str) -> None:
        if self._progress:
            self._progress.stage(runtime, doing)

    def add_plan(self, plan: Plan) -> None:
        with self._lock:
            self.plans[plan.runtime] = plan
            is_last = len(self.plans) == len(self.request.runtimes())
        if is_last and self.request.exactly is None:
            self._check_selectors()
        cells = plan.share(self.request.shard)
        if plan.record.error:
            self.stage(plan.runtime, "could not be built")
        elif self._progress:
            self._progress.plan(plan.runtime, len(cells))
        if plan.job is None:
            cause = next(iter(plan.record.unavailable.values()), None)
            for cell in cells:
                self.add(Result(cell, "unavailable", reason=cause))

    def fail(self, runtime: str, error: str) -> None:
        """A runtime that was planned turned out not to work."""
        plan = self.plans[runtime]
        self.plans[runtime] = replace(plan, record=replace(plan.record, error=error))

    def add(self, result: Result) -> None:
        record = self.plans[result.cell.runtime].record
        result = excuse(self.request.matrix, redact_result(result), record)
        is_teardown = result.cell.case.endswith(TEARDOWN)
        with self._lock:
            if is_teardown:
                result = join_teardowns(result, self._results.get(result.cell, result))
            self._results[result.cell] = result
        if self._progress and not is_teardown:  # which no plan counts
            self._progress.advance(result)

    def close(self, complete: bool, required: Sequence[str]) -> Run:
        request, matrix, asked = self.request, self.request.matrix, self.request.runtimes()
        with self._lock:
            # Only now, since the workers know a case by its real name.
            renamed = redact_names(cell.case for cell in self._planned_cells())
            results = [
                replace(result, cell=cell._replace(case=renamed[cell.case]))
                if cell.case in renamed
                else result
                for cell, result in self._results.items()
            ]
            names = [name for name in matrix.runtimes if name in self.plans]
        results.sort(key=lambda result: result.cell.sort_key())
        run = Run(
            runtimes={name: self.plans[name].record for name in names},
            results=tuple(results),
            started=self._started.isoformat(timespec="seconds"),
            seconds=round(time.monotonic() - self._clock, 2),
            complete=complete,
            matrix=str(matrix.path),
            selection=request.selection,
            left_out=tuple(name for name in matrix.runtimes if name not in asked),
            shard=request.shard,
            commit=_commit(matrix.root),
            required=tuple(required),
        )
        is_empty = complete and request.shard and not any(self._planned_cells())
        problems = (*find_problems(run), *["nothing ran"] * bool(is_empty))
        return replace(run, known=known_in_use(matrix, run), problems=problems)

    def _planned_cells(self) -> Iterator[Cell]:
        return (cell for plan in self.plans.values() for cell in plan.cells)

    def _check_selectors(self) -> None:
        cells = list(self._planned_cells())
        # A runtime that did not build, or a file that did not import, may have held the match.
        if any(plan.record.error for plan in self.plans.values()) or any(map(is_whole_file, cells)):
            return
        selection = self.request.selection
        labels = {cell.eltype for cell in cells if cell.eltype}
        labels |= {label.partition("+")[0] for label in labels}
        unmatched = [f"--case {name}" for name in self.request.unmatched_cases(cells)]
        if not cells and selection.keyword:
            unmatched.append(f"-k {selection.keyword!r}")
        unmatched += [f"--eltype {label}" for label in selection.eltypes if label not in labels]
        if not cells:
            unmatched += [f"--stack {name}" for name in selection.stacks]
            unmatched += [f"--device {name}" for name in selection.devices]
        if unmatched:
            raise UsageError(
                f"{self.request.matrix.path}: {' '.join(unmatched)} matches nothing; "
                "`gradmatrix list` shows what there is"
            )


def _commit(root: Path) -> str | None:
    try:
        done = run_command(["git", "rev-parse", "--verify", "HEAD"], root)
    except FileNotFoundError:
        return None
    return None if done.returncode else done.stdout.strip()
