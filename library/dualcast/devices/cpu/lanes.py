"""The elements of a sweep that run together, and the memory that they reach."""

from __future__ import annotations

import math
from functools import cached_property
from typing import Any

import numpy as np

from dualcast.devices.base import KernelError, Shape, where_in_source
from dualcast.devices.cpu.masks import Mask, active, in_range, narrow
from dualcast.scalar import dtypes, ir

_CACHED_LANES = 1 << 15  # a few temporaries of this length fit in a core's own cache
_PRIVATE_BYTES = 1 << 26  # for the local or shared buffers of one chunk


def chunk_size(bytes_per_lane: int) -> int:
    return max(1, min(_CACHED_LANES, _PRIVATE_BYTES // max(1, bytes_per_lane)))


class Lanes:
    """A tile of a sweep's index space."""

    def __init__(self, name: str, shape: Shape, origin: Shape) -> None:
        self.name, self.shape, self.origin = name, shape, origin

    @cached_property
    def numbers(self) -> Any:
        return np.arange(math.prod(self.shape)).reshape(self.shape)

    def describe(self, lane: int) -> str:
        inside = np.unravel_index(lane, self.shape)
        return f"element {tuple(int(a + b) for a, b in zip(self.origin, inside, strict=True))}"

    def error(self, step: ir.Step, lane: int, problem: str) -> KernelError:
        place = where_in_source(step.location)
        return KernelError(f"{place}: in {self.name}, {self.describe(lane)}: {problem}")

    def require(self, step: ir.Step, mask: Mask, holds: Any, text: str, *values: Any) -> None:
        failing = narrow(mask, ~holds)
        if failing is not False:
            lane, *shown = (one[0] for one in active(self.shape, failing, self.numbers, *values))
            raise self.error(step, lane, text.format(*map(str, shown)))

    def allocate(self, buffer: ir.Buffer) -> Any:
        return Local(buffer, self.shape)

    def check_step(self, step: ir.Step, mask: Mask, *args: Any) -> None:
        if step.op == "check":
            self.assert_step(step, mask, *args)
            return
        index, size = args
        inside = (index >= 0) & (index < size)
        self.require(step, mask, inside, "index {} is out of bounds for size {}", index, size)

    def assert_step(self, step: ir.Step, mask: Mask, condition: Any, *values: Any) -> None:
        self.require(step, mask, condition, step.text, *values)

    def print_step(self, step: ir.Step, mask: Mask, *values: Any) -> None:
        for _, *shown in zip(*active(self.shape, mask, self.numbers, *values), strict=True):
            print(step.text.format(*map(str, shown)))


class Table:
    """A read-only argument of a sweep."""

    def __init__(self, array: Any) -> None:
        self.flat = array.reshape(-1)

    def load(self, lanes: Lanes, step: ir.Step, mask: Mask, offset: Any) -> Any:
        return self.flat[in_range(mask, offset)]


class Local:
    """An entry's lanes lie side by side, so only the entries in use take up pages."""

    def __init__(self, buffer: ir.Buffer, shape: Shape) -> None:
        self.entries = np.empty((buffer.size or 0, *shape), buffer.dtype)
        self.flat, self.count = self.entries.reshape(-1), math.prod(shape)

    def load(self, lanes: Lanes, step: ir.Step, mask: Mask, offset: Any) -> Any:
        if offset.ndim == 0:
            return self.entries[offset].copy()
        return self.flat[in_range(mask, offset) * self.count + lanes.numbers]

    def store(self, lanes: Lanes, step: ir.Step, mask: Mask, offset: Any, value: Any) -> None:
        if offset.ndim == 0:
            np.copyto(self.entries[int(offset), ...], value, where=mask)
        else:
            places, values = active(lanes.shape, mask, offset * self.count + lanes.numbers, value)
            self.flat[places] = values


class Accumulator:
    """Floats add up in double, since the order of arrival is not pairwise."""

    def __init__(self, buffer: ir.Buffer) -> None:
        inexact = dtypes.is_inexact(buffer.dtype)
        dtype = dtypes.promote(buffer.dtype, dtypes.float64) if inexact else buffer.dtype
        self.totals = np.zeros(buffer.size or 0, dtype)

    def accumulate(self, lanes: Lanes, step: ir.Step, mask: Mask, offset: Any, value: Any) -> None:
        if offset.ndim == 0:
            (values,) = active(lanes.shape, mask, value)
            self.totals[offset] += np.add.reduce(values, dtype=dtypes.widened(values.dtype))
        else:
            offsets, values = active(lanes.shape, mask, offset, value)
            np.add.at(self.totals, offsets, dtypes.cast(values, self.totals.dtype))
