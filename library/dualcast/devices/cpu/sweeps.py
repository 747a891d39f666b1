"""Runs a sweep tile by tile, so that no temporary outgrows the cache."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from itertools import product
from typing import Any, TypeAlias

import numpy as np

from dualcast.devices.base import Shape, Sweep
from dualcast.devices.cpu.lanes import Accumulator, Lanes, Table, chunk_size
from dualcast.devices.cpu.program import compile_function, private_bytes
from dualcast.scalar import dtypes, ir
from dualcast.scalar.table import ROWS

Tile: TypeAlias = "tuple[slice, ...]"
_ALL = slice(None)
_IN_SEQUENCE = 16  # terms that are added one after another, as in NumPy's pairwise sum


class CompiledSweep:
    """Holds no reference to its sweep, which is the key of a weak cache."""

    def __init__(self, sweep: Sweep) -> None:
        function, self.axes = sweep.function, sweep.axes
        self.name, self.accumulators = function.name, function.accumulators
        self.folds = {i: ROWS[fold].numpy for i, fold in enumerate(sweep.folds) if fold}
        self.stored = [i for i, fold in enumerate(sweep.folds) if not fold]
        self.tables = [i for i, one in enumerate(function.params) if isinstance(one, ir.Buffer)]
        self.limit = chunk_size(private_bytes(function, "local"))
        kept = zip(sweep.folds, sweep.dtypes, strict=False)
        self.run = compile_function(function, [None if fold else dtype for fold, dtype in kept])
        arithmetic = all(one.op == "convert" or one.op in ROWS for one in ir.steps(function.body))
        self.elementwise = arithmetic and not (self.folds or self.accumulators)

    def __call__(self, shape: Shape, operands: Sequence[Any], outputs: list[Any]) -> None:
        size = math.prod(shape)
        if self.elementwise and 0 < size <= self.limit:
            self.run(None, *operands, *outputs)
            return
        accumulators = [Accumulator(buffer) for buffer in self.accumulators]
        arguments = [*operands, *accumulators, *(outputs[i] for i in self.stored)]
        for i in self.tables:
            arguments[i] = Table(arguments[i])
        if size == 0:
            for i, fold in self.folds.items():
                outputs[i][...] = _identity(fold, outputs[i].dtype)
        elif size <= self.limit:
            self._store(outputs, (), self._run_tile(shape, (0,) * len(shape), arguments))
        else:
            self._run_tiles(shape, arguments, outputs)
        for output, accumulator in zip(reversed(outputs), reversed(accumulators), strict=False):
            output[...] = dtypes.cast(accumulator.totals, output.dtype)

    def _run_tiles(self, shape: Shape, arguments: list[Any], outputs: list[Any]) -> None:
        cutters = [_cutter(argument, shape) for argument in arguments]

        def run(tile: Tile) -> list[Any]:
            extent = tuple([part.stop - part.start for part in tile])
            origin = tuple([part.start for part in tile])
            return self._run_tile(extent, origin, [cut(tile) for cut in cutters])

        pieces = _pieces(shape, self.limit)
        kept = [[_ALL] if axis in self.axes else parts for axis, parts in enumerate(pieces)]
        for place in product(*kept):
            along = [pieces[axis] if part is _ALL else [part] for axis, part in enumerate(place)]
            self._store(outputs, place, self._total(run, list(product(*along))))

    def _total(self, run: Callable[[Tile], list[Any]], tiles: list[Tile]) -> list[Any]:
        """The folds over some tiles, combined pairwise."""
        if len(tiles) == 1:
            return run(tiles[0])
        middle = len(tiles) // 2
        halves = self._total(run, tiles[:middle]), self._total(run, tiles[middle:])
        return [fold(a, b) for fold, a, b in zip(self.folds.values(), *halves, strict=True)]

    def _run_tile(self, shape: Shape, origin: Shape, arguments: list[Any]) -> list[Any]:
        values = self.run(Lanes(self.name, shape, origin), *arguments)
        pairs = zip(self.folds.values(), values, strict=True)
        return [_fold(fold, value, shape, self.axes) for fold, value in pairs]

    def _store(self, outputs: list[Any], place: Tile, totals: list[Any]) -> None:
        for i, value in zip(self.folds, totals, strict=True):
            outputs[i][place] = dtypes.cast(value, outputs[i].dtype)


def _pieces(shape: Shape, limit: int) -> list[list[slice]]:
    """How each axis is cut. A tile takes as much of the last axes as fits."""
    pieces: list[list[slice]] = []
    for length in reversed(shape):
        step = min(length, limit)
        pieces.insert(0, [slice(i, min(i + step, length)) for i in range(0, length, step)])
        limit //= step
    return pieces


def _cutter(argument: Any, shape: Shape) -> Callable[[Tile], Any]:
    """Gives a tile's part of an argument, with broadcast axes left at length 1."""
    if not isinstance(argument, np.ndarray):
        return lambda tile: argument
    if argument.shape == shape and 0 not in argument.strides:
        return argument.__getitem__
    padded = argument[(None,) * (len(shape) - argument.ndim) + (...,)]
    varies = [n > 1 and stride != 0 for n, stride in zip(padded.shape, padded.strides, strict=True)]
    if not any(varies):
        value = argument.flat[0]
        return lambda tile: value
    return lambda tile: padded[
        tuple([part if moves else slice(1) for part, moves in zip(tile, varies, strict=True)])
    ]


def _fold(fold: Any, value: Any, shape: Shape, axes: Shape) -> Any:
    if value.shape != shape:
        value = np.broadcast_to(value, shape)
    if fold is not np.add or value.dtype.kind not in "fc":
        return fold.reduce(value, axes, value.dtype, keepdims=True)
    # NumPy sums pairwise only along memory that is contiguous.
    if len(axes) == len(shape):
        return np.add.reduce(value.ravel("K"))
    for axis in axes:
        while value.shape[axis] > _IN_SEQUENCE and value.strides[axis] != value.itemsize:
            value = _halved(value.swapaxes(0, axis)).swapaxes(0, axis)
        value = np.add.reduce(value, axis, keepdims=True)
    return value


def _halved(value: Any) -> Any:
    half = len(value) // 2
    pairs = value[:half] + value[half : 2 * half]
    if len(value) % 2:
        pairs[-1] += value[-1]
    return pairs


def _identity(fold: Any, dtype: dtypes.DType) -> Any:
    if fold.identity is not None:
        return fold.identity
    if dtype.kind in "iu":
        return np.iinfo(dtype).min if fold is np.maximum else np.iinfo(dtype).max
    if dtype.kind == "b":
        return fold is np.minimum
    return -math.inf if fold is np.maximum else math.inf
