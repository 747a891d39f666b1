"""The launch of a kernel: an effect, so that jit runs it on every call and in order."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dualcast.core.array import Spec
from dualcast.core.basic import check_writable
from dualcast.core.primitive import Primitive
from dualcast.devices.base import Device, Native, Shape
from dualcast.scalar import ir


@dataclass(frozen=True)
class Launch(Primitive):
    """Takes an input for each array or number. An array's shape and strides follow its buffer."""

    function: ir.Function
    ranks: tuple[int, ...]  # how many axes of each input the kernel is told of
    grid: Shape
    block: Shape
    writes: tuple[int, ...] = ()
    has_effect = True

    @property
    def name(self) -> str:
        return f"the kernel {self.function.name}"

    def describe(self, *inputs: Any) -> list[Spec]:
        return []

    def evaluate(self, device: Device, *natives: Any) -> list[Native]:
        for position in self.writes:
            check_writable(natives[position])
        arguments = launch_arguments(natives, self.ranks)
        if math.prod(self.grid):
            device.launch(self.function, self.grid, self.block, arguments)
        return []


def launch_arguments(natives: Sequence[Any], ranks: Sequence[int]) -> list[Any]:
    arguments = []
    for native, rank in zip(natives, ranks, strict=True):
        arguments.append(native)
        if rank:
            arguments += map(np.int64, (*native.shape, *_strides(native)))
    return arguments


def _strides(native: Native) -> list[int]:
    size = native.itemsize
    if any(stride % size for stride in native.strides):
        raise ValueError(
            "a kernel needs strides that are whole elements: pass a copy of this array"
        )
    return [stride // size for stride in native.strides]
