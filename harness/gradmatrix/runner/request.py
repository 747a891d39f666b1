"""What a run was asked for, and which runtimes and cells that comes to."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from gradmatrix.config import Matrix, UsageError, unknown
from gradmatrix.results import Cell, RuntimeRecord, Selection
from gradmatrix.runner.runtimes import read_recipe

MAX_CELLS = 1_000_000


@dataclass(frozen=True)
class Request:
    matrix: Matrix
    selection: Selection
    shard: tuple[int, int] | None = None
    exactly: frozenset[Cell] | None = None  # for a rerun
    order: tuple[Cell, ...] = ()  # of a rerun whose cells must follow each other in one worker
    newer_than: float = 0.0  # a runtime built before this time is built again

    def runtimes(self) -> list[str]:
        named = self.selection.runtimes
        names = named or [name for name, spec in self.matrix.runtimes.items() if spec.default]
        return [name for name in names if self.axis(name, "stacks") and self.axis(name, "devices")]

    def axis(self, runtime: str, axis: str) -> tuple[str, ...]:
        """The selected "stacks" or "devices" of a runtime."""
        chosen = getattr(self.selection, axis)
        names = getattr(self.matrix.spec(runtime), axis)
        return tuple(name for name in names if not chosen or name in chosen)

    def check(self) -> None:
        """Refuses what is plainly wrong, before anything is built."""
        names = self.runtimes()
        for axis in ("stacks", "devices"):
            for name in getattr(self.selection, axis):
                self._check_offered(axis, name, names)
        if not names:
            mend = "name one with --runtime, or select less"
            raise UsageError(f"{self.matrix.path}: runtimes: none is selected; {mend}")
        for name in names:
            if not self.matrix.runtimes[name].error:
                self._check_paths(name)

    def choose(self, collected: Sequence[Cell], record: RuntimeRecord) -> list[Cell]:
        """The selected cells that are not excluded."""
        if len(collected) > MAX_CELLS:
            raise UsageError(
                f"{self.matrix.path}: runtime {collected[0].runtime} has {len(collected):,} cells, "
                f"over the limit of {MAX_CELLS:,}; split the matrix"
            )
        chosen = [cell for cell in collected if self._wants(cell)]
        if self.order:
            return list(filter(set(chosen).__contains__, self.order))
        if self.selection.cases and self.unmatched_cases(chosen):
            # What was asked for may lie in a file that did not import.
            chosen += [cell for cell in collected if is_whole_file(cell) and not self._wants(cell)]
        exclude = self.matrix.exclude
        return [cell for cell in chosen if not any(one.matches(cell, record) for one in exclude)]

    def unmatched_cases(self, cells: Iterable[Cell]) -> list[str]:
        found = {name for cell in cells for name in (cell.case, cell.case.partition("[")[0])}
        return [name for name in self.selection.cases if name not in found]

    def _wants(self, cell: Cell) -> bool:
        return self.selection.includes(cell) if self.exactly is None else cell in self.exactly

    def _check_paths(self, runtime: str) -> None:
        for path in read_recipe(self.matrix, runtime).spec.cases:
            if not (self.matrix.root / path.partition("::")[0]).exists():
                mend = "a path starts from the matrix file's folder"
                raise UsageError(f"{self.matrix.path}: cases: {path} does not exist; {mend}")

    def _check_offered(self, axis: str, name: str, runtimes: list[str]) -> None:
        specs = {runtime: self.matrix.spec(runtime) for runtime in self.matrix.runtimes}
        offering = [runtime for runtime, spec in specs.items() if name in getattr(spec, axis)]
        if set(offering) & set(runtimes):
            return
        if offering:
            mend = f"the runtimes that have it are {', '.join(offering)}; name one with --runtime"
        else:
            choices = dict.fromkeys(one for spec in specs.values() for one in getattr(spec, axis))
            mend = unknown(axis[:-1], name, choices)
        raise UsageError(
            f"{self.matrix.path}: {axis}: --{axis[:-1]} {name} matches nothing: {mend}"
        )


def is_whole_file(cell: Cell) -> bool:
    """Whether the cell stands for a file that failed or was skipped at import."""
    return cell == Cell(cell.case, cell.runtime) and "::" not in cell.case
