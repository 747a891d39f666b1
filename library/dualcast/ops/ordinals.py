"""Integers that are in the same order as floats, for the libraries to sort and search.

CuPy's own order of floats is not NumPy's: it can put a NaN with its sign bit set first, and it
takes subnormal float32s for 0.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from dualcast.core.array import Array, Spec
from dualcast.core.interpreter import bind
from dualcast.core.primitive import Primitive
from dualcast.devices.base import Device, Native
from dualcast.ops.pointwise import fused
from dualcast.scalar.operand import op


@dataclass(frozen=True)
class Bits(Primitive):
    def describe(self, *inputs: Array) -> Spec:
        return Spec(inputs[0].shape, np.dtype(f"i{inputs[0].dtype.itemsize}"))

    def evaluate(self, device: Device, *natives: Native) -> Native:
        return natives[0].view(f"i{natives[0].itemsize}").copy()


def ordinals(*arrays: Array, nan_first: bool = False) -> list[Array]:
    """Keys for arrays of one real eltype, not a half. On the CPU they are their own keys.

    The zeros are equal, and so are all NaNs, which come last.
    """
    if arrays[0].dtype.kind != "f" or all(x.device == "cpu" for x in arrays):
        return list(arrays)
    formula = _with_nan_first if nan_first else _with_nan_last
    return [fused(formula, bind(Bits(), x)) for x in arrays]


def _with_nan_first(bits: Any) -> Any:
    return _ordinal(bits, -1)


def _with_nan_last(bits: Any) -> Any:
    return _ordinal(bits, 1)


def _ordinal(bits: Any, side_of_nan: int) -> Any:
    largest = np.iinfo(bits.dtype).max
    infinity = int(np.array(np.inf, f"f{bits.dtype.itemsize}").view(bits.dtype))
    size = bits & largest
    return op.where(size > infinity, side_of_nan * largest, op.where(bits < 0, -size, size))
