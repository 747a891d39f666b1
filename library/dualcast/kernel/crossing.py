"""Which of the host's values reach device code at run time, for kernels and broadcasts alike."""

from __future__ import annotations

from typing import Any

from dualcast.core.array import Array
from dualcast.core.sharing import is_native
from dualcast.devices.base import Shape
from dualcast.scalar import dtypes
from dualcast.scalar.frontend.capture import Leaf
from dualcast.scalar.frontend.reads import Role
from dualcast.scalar.operand import NUMBERS

_LONGEST_TUPLE = 32  # with more numbers than this, a sequence goes as one array


def is_array(value: Any) -> bool:
    return isinstance(value, Array) or (hasattr(value, "strides") and is_native(value))


def array_leaf(array: Any, layout: Any) -> Leaf | None:
    if isinstance(array, Array):
        return Leaf(array.dtype, array._weak, layout)
    try:
        return Leaf(dtypes.as_dtype(array.dtype), False, layout)
    except TypeError:
        return None


def check_eltype(value: Any, label: str) -> None:
    """For an argument that is not a leaf."""
    if is_array(value):
        raise TypeError(f"{label} is an array of {value.dtype}, and dualcast has no such eltype")


def number_leaf(number: Any, role: Role) -> Leaf | None:
    """A captured integer is a constant, so that it can be a size. Other numbers go by value."""
    type_ = dtypes.type_of(number)
    dtype = dtypes.concrete(type_)
    if role == Role.CAPTURED and not dtypes.is_inexact(dtype):
        return None
    if type_ is int and not -(1 << 63) <= number < 1 << 63:
        return Leaf(dtypes.uint64, False, None)
    return Leaf(dtype, dtypes.is_weak(type_), None)


def is_sequence(value: Any) -> bool:
    return type(value) in (tuple, list)


def table_leaf(sequence: Any) -> Leaf | None:
    """For a long, rectangular nest of numbers and 0-d arrays. Its layout is its shape."""
    items, shape = table_items(sequence)
    if len(items) <= _LONGEST_TUPLE:
        return None
    samples = {
        (type(one), getattr(one, "dtype", None), getattr(one, "_weak", 0)): one for one in items
    }
    if not all(isinstance(one, (Array, *NUMBERS)) for one in samples.values()):
        return None
    if any(key[0] is Array for key in samples) and any(getattr(one, "shape", ()) for one in items):
        return None
    if all(type(one) is int for one in samples.values()) and max(items) >= 1 << 63:
        return Leaf(dtypes.uint64, False, shape)
    types = [
        one._type if isinstance(one, Array) else dtypes.type_of(one) for one in samples.values()
    ]
    return Leaf(dtypes.promote(*types), all(map(dtypes.is_weak, types)), shape)


def table_items(sequence: Any) -> tuple[list[Any], Shape]:
    """The items of a nest, flattened as far as it is rectangular, and its shape that far."""
    items, shape = list(sequence), [len(sequence)]
    while items and all(is_sequence(one) and len(one) == len(items[0]) for one in items):
        shape.append(len(items[0]))
        items = [item for row in items for item in row]
    return items, tuple(shape)
