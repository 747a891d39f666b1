"""What a device provides: storage, sweeps and kernel launches.

Data is held in native arrays, NumPy's or CuPy's, with any strides. Where a library lacks
bfloat16, the native array holds its bits as uint16, so the eltype always travels beside it.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from dualcast.scalar import ir
from dualcast.scalar.dtypes import DType

Native: TypeAlias = Any
Shape: TypeAlias = "tuple[int, ...]"
Run: TypeAlias = "Callable[[Sequence[Any]], list[Native]]"  # from operands to outputs
Memory = Literal["device", "unified", "host"]
MEMORY_KINDS = ("device", "unified", "host")
Fold = Literal["add", "multiply", "maximum", "minimum"]


class KernelError(RuntimeError):
    """A kernel failed as it ran: an assertion, a bad index, a race or a divergent barrier."""


def where_in_source(location: ir.Location | None) -> str:
    return f"{location.file}:{location.line}" if location else "generated code"


def which_thread(thread: int, block: int, block_shape: Shape, grid: Shape) -> str:
    """Names a thread by its flat number and its block's, as a kernel would see them."""

    def spelled(number: int, extent: Shape) -> str:
        if extent[1:] == (1, 1):
            return str(number)
        return str(tuple(int(i) for i in np.unravel_index(number, extent, order="F")))

    return f"thread {spelled(thread, block_shape)} of block {spelled(block, grid)}"


@dataclass(frozen=True, eq=False)
class Sweep:
    """A scalar function applied at every point of an index space, as one kernel.

    Each result is either stored, or folded over `axes` with the table's row of that name. A fold
    runs in the result's own eltype, which is never half precision, and gives the same bits on
    every run. Devices cache what they compile by the sweep's identity, weakly.
    """

    function: ir.Function
    folds: tuple[Fold | None, ...]  # one for each result
    dtypes: tuple[DType, ...]  # what each result, then each accumulator, is stored as
    axes: tuple[int, ...] = ()  # sorted; empty if nothing folds

    def output_shapes(self, shape: Shape) -> list[Shape]:
        folded = tuple([1 if axis in self.axes else n for axis, n in enumerate(shape)])
        results = [folded if fold else shape for fold in self.folds]
        return results + [(buffer.size or 0,) for buffer in self.function.accumulators]


class Stage(NamedTuple):
    sweep: Sweep  # with no buffers and no accumulators
    shape: Shape  # the chain's, or else one point for each row
    inputs: tuple[int, ...]  # values are numbered: the chain's operands, then what stages make
    outputs: tuple[int, ...]
    folds_all: bool  # it folds over everything, for no later stage, rather than along rows


@dataclass(frozen=True, eq=False)
class Chain:
    """Sweeps in which each row, along the last axis, needs only the same row of earlier ones."""

    shape: Shape
    stages: tuple[Stage, ...]
    outputs: dict[int, Shape]  # the values that are wanted, each in any shape of its size

    def in_turn(
        self, sweep: Callable[..., list[Native]], memory: Memory, operands: Sequence[Any]
    ) -> list[Native]:
        """Runs each stage with a device's `sweep`, and lets go of values after their last use."""
        values = dict(enumerate(operands))
        for stage, spent in zip(self.stages, self._spent, strict=True):
            made = sweep(stage.sweep, stage.shape, [values[i] for i in stage.inputs], memory)
            values.update(zip(stage.outputs, made, strict=True))
            for number in spent:
                del values[number]
        return [values[number].reshape(shape) for number, shape in self.outputs.items()]

    @cached_property
    def _spent(self) -> list[set[int]]:
        last = {number: i for i, stage in enumerate(self.stages) for number in stage.inputs}
        inner = {number: i for number, i in last.items() if number not in self.outputs}
        return [
            {n for n, i in inner.items() if i == position} for position in range(len(self.stages))
        ]


class Device(ABC):
    name: str

    @property
    @abstractmethod
    def xp(self) -> Any:
        """NumPy or CuPy, for the routines that those libraries do well."""

    @abstractmethod
    def empty(self, shape: Shape, dtype: DType, memory: Memory) -> Native:
        """A contiguous array. Emits an allocation; raises MemoryError and stays usable."""

    @abstractmethod
    def upload(self, host: np.ndarray[Any, Any], memory: Memory) -> Native:
        """A contiguous copy of a NumPy array. Emits an allocation."""

    @abstractmethod
    def download(self, native: Native, dtype: DType) -> np.ndarray[Any, Any]:
        """A copy on the host, after the work queued so far. Emits a host transfer."""

    @abstractmethod
    def memory_of(self, native: Native) -> Memory | None:
        """The kind of memory that an array lives in, or None where all kinds are alike."""

    @abstractmethod
    def sweep(
        self,
        sweep: Sweep,
        shape: Shape,
        operands: Sequence[Any],
        memory: Memory,
        out: Native | None = None,
    ) -> list[Native]:
        """Runs a sweep over `shape`, which may be empty or 0-d. Emits a launch for each kernel.

        There is one operand for each parameter, of exactly its eltype. For a scalar parameter it
        is a NumPy scalar, passed by value, or a native array that broadcasts to `shape`. For a
        buffer it is a contiguous native array.

        The outputs are fresh and contiguous: the results, of `shape` with 1 on folded axes, and
        then the accumulators, flat. With `out`, which has `shape` and any strides, the only result
        is stored there; an operand overlaps it only by being the very same elements.
        """

    def sweeper(self, sweep: Sweep, shape: Shape, shapes: Sequence[Shape], memory: Memory) -> Run:
        """A sweep that will be run many times, and whose outputs take these shapes."""

        def run(operands: Sequence[Any]) -> list[Native]:
            pairs = zip(self.sweep(sweep, shape, operands, memory), shapes, strict=True)
            return [one if one.shape == wanted else one.reshape(wanted) for one, wanted in pairs]

        return run

    def chain(self, chain: Chain, memory: Memory) -> Run:
        """What runs a chain, on operands as for `sweep`. A device may do so in one launch."""
        return partial(chain.in_turn, self.sweep, memory)

    @abstractmethod
    def launch(
        self, kernel: ir.Function, grid: Shape, block: Shape, arguments: Sequence[Any]
    ) -> None:
        """Runs a kernel, over a grid and a block of three dimensions each. Emits a launch.

        An argument is a NumPy scalar for a scalar parameter, and a native array for a buffer.
        """
