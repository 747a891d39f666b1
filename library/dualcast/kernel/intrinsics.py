"""What a kernel has beyond Python: its position, shared memory, barriers, atomics and warps."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from dualcast.scalar import dtypes, ir
from dualcast.scalar.dual import Dual
from dualcast.scalar.frontend.flow import current
from dualcast.scalar.frontend.values import (
    Intrinsic,
    constant,
    convert,
    described,
    integer,
    number,
    truth,
)
from dualcast.scalar.frontend.views import Cell, View
from dualcast.scalar.operand import apply, type_of

_MOST_LOCAL_BYTES = 512 * 1024


class Position(Intrinsic):
    """Three Python integers, `x`, `y` and `z`."""

    def __init__(self, name: str, along: Callable[[str], Any]) -> None:
        self._name, self._along = name, along

    def __repr__(self) -> str:
        return f"dc.{self._name}"

    def _read(self, axis: str) -> Any:
        return current(repr(self), in_kernel=True).natural(self._along(axis))

    x = property(lambda self: self._read("x"))
    y = property(lambda self: self._read("y"))
    z = property(lambda self: self._read("z"))


def position(register: str) -> Any:
    return current().builder.step("position", [], dtypes.int64, register)


def _register(name: str) -> Callable[[str], Any]:
    def along(axis: str) -> Any:
        current().positions.add(f"{name}.{axis}")
        return position(f"{name}.{axis}")

    return along


def _global_index(axis: str) -> Any:
    return getattr(block_idx, axis) * getattr(block_dim, axis) + getattr(thread_idx, axis)


thread_idx = Position("thread_idx", _register("threadIdx"))
block_idx = Position("block_idx", _register("blockIdx"))
block_dim = Position("block_dim", _register("blockDim"))
grid_dim = Position("grid_dim", _register("gridDim"))
global_idx = Position("global_idx", _global_index)


def _array(space: Any, shape: Any, dtype: Any) -> View:
    current(f"dc.{space}_array", in_kernel=True)
    given = shape if isinstance(shape, tuple) else (shape,)
    sizes = [constant(size, f"the shape of a {space} array") for size in given]
    if min(sizes, default=1) < 1:
        raise ValueError(f"a {space} array needs at least one element, not the shape {shape}")
    return View.over(ir.Buffer(dtypes.as_dtype(dtype), space, space, math.prod(sizes)), sizes)


def shared_array(shape: Any, dtype: Any) -> Any:
    """An array that the threads of a block have in common. It starts uninitialised."""
    return _array("shared", shape, dtype)


def local_array(shape: Any, dtype: Any) -> Any:
    """An array of zeros that belongs to one thread."""
    array = _array("local", shape, dtype)
    if array.size * array.dtype.itemsize > _MOST_LOCAL_BYTES:
        raise ValueError(f"a thread has {_MOST_LOCAL_BYTES:,} bytes of local memory")
    array.write(False)
    return array


def barrier() -> None:
    """Waits for every thread of the block, and makes what they wrote visible to each other."""
    current("dc.barrier", in_kernel=True).builder.effect("barrier", [])


def _without_idle_excess(op: str, value: Any, dtype: dtypes.DType) -> Any:
    """A wider integer that cannot win must not wrap round into one that does."""
    limits, held = np.iinfo(dtype), dtypes.concrete(type_of(value))
    if held.kind not in "iu":
        return value
    if op == "atomic_min":
        return apply("minimum", value, limits.max) if np.iinfo(held).max > limits.max else value
    return apply("maximum", value, limits.min) if np.iinfo(held).min < limits.min else value


def _atomic(op: str, kinds: str, array: Any, index: Any, *values: Any) -> Any:
    builder = current(f"dc.{op}", in_kernel=True).builder
    cell = array.at(index) if isinstance(array, View) else array
    if not isinstance(cell, Cell):
        raise TypeError(f"{op} takes an array and the index of one element, not {described(cell)}")
    if dtypes.kind(cell.dtype) not in kinds or cell.buffer.space == "local":
        what = "a local array" if cell.buffer.space == "local" else f"an array of {cell.dtype}"
        raise TypeError(f"{op} does not work on {what}")
    if op in ("atomic_min", "atomic_max") and cell.dtype.kind in "iu":
        values = (_without_idle_excess(op, number(values[0]), cell.dtype),)
    old = builder.step(op, [cell.buffer, cell.offset, *map(cell.storable, values)], cell.dtype)
    old.weak = cell.weak
    return old


def _update(op: str, kinds: str, meaning: str) -> Callable[[Any, Any, Any], Any]:
    def update(array: Any, index: Any, value: Any) -> Any:
        return _atomic(op, kinds, array, index, value)

    update.__name__ = update.__qualname__ = op
    update.__doc__ = f"`array[index] {meaning}` in one step. It gives the old element."
    return update


atomic_add = _update("atomic_add", "iufc", "+= value")
atomic_min = _update("atomic_min", "iuf", "= min(array[index], value)")
atomic_max = _update("atomic_max", "iuf", "= max(array[index], value)")
atomic_and = _update("atomic_and", "biu", "&= value")
atomic_or = _update("atomic_or", "biu", "|= value")
atomic_xor = _update("atomic_xor", "biu", "^= value")
atomic_exchange = _update("atomic_exchange", "biuf", "= value")


def atomic_cas(array: Any, index: Any, expected: Any, value: Any) -> Any:
    """`array[index] = value` in one step, if the element has the same bits as `expected`."""
    return _atomic("atomic_cas", "biuf", array, index, expected, value)


def _shuffle(op: str, value: Any, lane: Any) -> Any:
    builder, value = current(f"dc.{op}", in_kernel=True).builder, number(value)
    if isinstance(value, Dual):
        return Dual(*(_shuffle(op, part, lane) for part in (value.value, *value.partials)))
    amount = convert(integer(lane, "a lane"), dtypes.int32)
    moved = builder.step(op, [value, amount], builder.atom(value).dtype)
    moved.weak = getattr(value, "weak", type(value) in dtypes.PYTHON_NUMBERS)
    return moved


def shuffle(value: Any, lane: Any) -> Any:
    """The value that this lane of the warp has. A warp is 32 consecutive threads of a block."""
    return _shuffle("shuffle", value, lane)


def shuffle_up(value: Any, distance: Any) -> Any:
    """The value of the lane that is `distance` lower, or the thread's own if there is none."""
    return _shuffle("shuffle_up", value, distance)


def shuffle_down(value: Any, distance: Any) -> Any:
    """The value of the lane that is `distance` higher, or the thread's own if there is none."""
    return _shuffle("shuffle_down", value, distance)


def shuffle_xor(value: Any, bits: Any) -> Any:
    """The value of the lane whose number differs from this one's in `bits`."""
    return _shuffle("shuffle_xor", value, bits)


def _vote(op: str, condition: Any, dtype: dtypes.DType) -> Any:
    return current(f"dc.{op}", in_kernel=True).builder.step(op, [truth(condition)], dtype)


def vote_all(condition: Any) -> Any:
    """Whether the condition holds in every thread of the warp."""
    return truth(_vote("vote_all", condition, dtypes.bool_))


def vote_any(condition: Any) -> Any:
    """Whether the condition holds in some thread of the warp."""
    return truth(_vote("vote_any", condition, dtypes.bool_))


def vote_ballot(condition: Any) -> Any:
    """A uint32 with a bit set for each lane of the warp in which the condition holds."""
    return _vote("vote_ballot", condition, dtypes.uint32)
