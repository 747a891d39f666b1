"""The unit of fusion: a scalar function over an index space, with a fold for each output."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

from dualcast.devices.base import Device, Fold, Memory, Native, Run, Shape, Sweep
from dualcast.scalar import ir
from dualcast.scalar.builder import Builder
from dualcast.scalar.dtypes import DType
from dualcast.scalar.simplify import simplify

CACHED_FUNCTIONS = 4096


class Output(NamedTuple):
    shape: Shape  # the loop's own, if nothing folds; else any shape of the folded size
    dtype: DType
    fold: Fold | None = None
    axes: tuple[int, ...] = ()


class _Launch(NamedTuple):
    sweep: Sweep
    operands: tuple[int, ...]
    buffers: tuple[int, ...]  # the operands that must be contiguous
    outputs: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Loop:
    function: ir.Function
    shape: Shape
    outputs: tuple[Output, ...]  # one for each result, then one for each accumulator

    @cached_property
    def launches(self) -> tuple[_Launch, ...]:
        # Leaving the shapes out lets every size share one compiled kernel.
        return _launches(self.function, tuple(output._replace(shape=()) for output in self.outputs))

    @cached_property
    def reads(self) -> frozenset[int]:
        """The operands that it looks at. The rest may be anything."""
        return frozenset(index for launch in self.launches for index in launch.operands)

    @cached_property
    def _runs(self) -> dict[tuple[Device, Memory], Run]:
        return {}

    def run_on(self, place: tuple[Device, Memory]) -> Run:
        return self._runs.get(place) or self._runs.setdefault(place, self._prepare(*place))

    def _prepare(self, device: Device, memory: Memory) -> Run:
        launches, count = self.launches, len(self.outputs)
        shapes = [[self.outputs[index].shape for index in one.outputs] for one in launches]
        sweepers = [
            device.sweeper(one.sweep, self.shape, wanted, memory)
            for one, wanted in zip(launches, shapes, strict=True)
        ]
        first = launches[0]
        reads_all = len(first.operands) == len(self.function.params)
        if len(launches) == 1 and reads_all and not first.buffers:
            return sweepers[0]

        def run(operands: Sequence[Any]) -> list[Native]:
            results: list[Native] = [None] * count
            for (sweep, used, buffers, produced), sweeper in zip(launches, sweepers, strict=True):
                arguments = [operands[index] for index in used]
                for position in buffers:
                    dtype = sweep.function.params[position].dtype
                    arguments[position] = _contiguous(device, arguments[position], dtype, memory)
                for index, native in zip(produced, sweeper(arguments), strict=True):
                    results[index] = native
            return results

        return run


@lru_cache(CACHED_FUNCTIONS)
def _launches(function: ir.Function, outputs: tuple[Output, ...]) -> tuple[_Launch, ...]:
    """A sweep folds over one set of axes, so each further set costs another."""
    axis_sets = list(dict.fromkeys(output.axes for output in outputs if output.fold)) or [()]
    launches = []
    for axes in axis_sets:
        produced = tuple(
            index
            for index, output in enumerate(outputs)
            if (output.axes if output.fold else axis_sets[0]) == axes
        )
        part, used = without_unused(keep_outputs(function, produced))
        folds = tuple(outputs[index].fold for index in produced[: len(part.results)])
        sweep = Sweep(part, folds, tuple(outputs[index].dtype for index in produced), axes)
        buffers = tuple(i for i, param in enumerate(part.params) if isinstance(param, ir.Buffer))
        launches.append(_Launch(sweep, used, buffers, produced))
    return tuple(launches)


@lru_cache(CACHED_FUNCTIONS)
def keep_outputs(function: ir.Function, kept: tuple[int, ...]) -> ir.Function:
    """The function with some of its results and accumulators, which are numbered in that order."""
    count = len(function.results)
    results = tuple(function.results[index] for index in kept if index < count)
    accumulators = tuple(function.accumulators[index - count] for index in kept if index >= count)
    return simplify(replace(function, results=results, accumulators=accumulators))


@lru_cache(CACHED_FUNCTIONS)
def without_unused(function: ir.Function) -> tuple[ir.Function, tuple[int, ...]]:
    """The function with only the parameters that it reads, and their former positions."""
    read = {name for statement in ir.walk(function.body) for name in ir.operands_of(statement)}
    read.update(function.results)
    used = tuple(index for index, param in enumerate(function.params) if param in read)
    return replace(function, params=tuple(function.params[index] for index in used)), used


@lru_cache(None)
def conversion(source: DType, target: DType) -> ir.Function:
    builder = Builder()
    value = builder.convert(builder.parameter(source), target)
    return builder.finish("copy" if source == target else "convert", [value])


@lru_cache(None)
def copying(source: DType, target: DType) -> Sweep:
    return Sweep(conversion(source, target), (None,), (target,))


def copy_native(device: Device, value: Any, dtype: DType, memory: Memory) -> Native:
    """A contiguous array that holds a native array's elements, or a NumPy scalar."""
    return device.sweep(copying(dtype, dtype), value.shape, [value], memory)[0]


def _contiguous(device: Device, value: Any, dtype: DType, memory: Memory) -> Native:
    if isinstance(value, device.xp.ndarray) and value.flags.c_contiguous:
        return value
    return copy_native(device, value, dtype, memory)
