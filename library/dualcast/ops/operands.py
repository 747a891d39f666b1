"""Turns what users pass into arrays."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from dualcast.core.array import Array
from dualcast.core.basic import host_number
from dualcast.core.interpreter import is_number, is_within, note_read, outermost
from dualcast.core.place import common_place, default_place
from dualcast.core.sharing import adopt, is_native
from dualcast.scalar import dtypes
from dualcast.scalar.dtypes import DType
from dualcast.scalar.operand import NUMBERS

_ONLY_ARRAYS = frozenset([Array])


class Structured:
    """A matrix that stores less than all its elements. Most operations take it as dense."""

    def to_dense(self) -> Array:
        raise NotImplementedError


def operands(*values: Any) -> list[Array]:
    """Arrays for one operation. NumPy and CuPy arrays are used where they lie, with no copy."""
    if _ONLY_ARRAYS.issuperset(map(type, values)):
        return list(values)
    place = common_place(value._place for value in values if isinstance(value, Array))
    arrays = []
    for value in values:
        if isinstance(value, np.ndarray) and value.ndim == 0:
            note_read(value)
            value = value[()]
        if isinstance(value, NUMBERS):
            value = host_number(value)
        elif is_native(value):
            host = place or default_place()
            value = adopt(value, host if host.device.xp is np else None)
        elif isinstance(value, (list, tuple, range)):
            from dualcast.ops.conversion import from_python  # which joins operands

            value = from_python(value, None, *((place.device.name, place.memory) if place else ()))
        elif isinstance(value, Structured):
            value = value.to_dense()
        elif not isinstance(value, Array):
            raise TypeError(f"expected an array or a number, not {type(value).__name__}")
        arrays.append(value)
    return arrays


def operand(value: Any) -> Array:
    return value if type(value) is Array else operands(value)[0]


def as_arrays(*values: Any) -> list[Array]:
    """For where NumPy first makes an array of a Python number, which then promotes as one."""
    arrays = [x._alias() if x._weak else x for x in operands(*values)]
    for x in arrays:
        x._weak = False
    return arrays


def is_integer(value: Any) -> bool:
    """Whether it is a Python integer, or an array that stands for one."""
    return type(value) is int or (type(value) is Array and value._weak and value.dtype.kind in "iu")


def stands_for_integer(value: Any) -> bool:
    """Whether it is an array in the place of an integer of Python's, or of NumPy's."""
    if not isinstance(value, Array) or value.dtype.kind not in "iu":
        return False
    return is_number(value, outermost())


def excess(value: Any, dtype: DType) -> int:
    """1 for a Python integer above an integer eltype's range, -1 for one below it, and else 0."""
    if dtype.kind not in "iu" or not is_integer(value):
        return 0
    if type(value) is int:
        return 0 if dtypes.fits(value, dtype) else 1 if value > 0 else -1
    limits = np.iinfo(dtype)
    if value.dtype == dtype or is_within(value, limits.min, limits.max):
        return 0
    return 1 if is_within(value, 0, math.inf) else -1


def check_fits(value: Any, dtype: DType) -> None:
    """A Python integer, traced or not, must fit the eltype that it meets."""
    if excess(value, dtype):
        named = f" {value}" if type(value) is int else ""
        raise OverflowError(f"Python integer{named} out of bounds for {dtype}")
