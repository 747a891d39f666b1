"""New arrays: fills, ranges and patterns."""

from __future__ import annotations

import math
import operator
from dataclasses import dataclass
from typing import Any

from dualcast.core.array import Array, Spec
from dualcast.core.basic import BroadcastTo, Copy, move
from dualcast.core.interpreter import bind, stager
from dualcast.core.place import Place, common_place, resolve_place
from dualcast.core.primitive import Primitive
from dualcast.devices.base import Device, Native
from dualcast.ops.axes import as_shape
from dualcast.ops.eltypes import astype, copied, floating, placed, result_type
from dualcast.ops.operands import check_fits, operand, operands
from dualcast.ops.pointwise import fused
from dualcast.ops.views import broadcast_arrays, reshape
from dualcast.scalar import dtypes
from dualcast.scalar.operand import NUMBERS, op

# fmt: off
__all__ = [
    "arange", "empty", "empty_like", "eye", "full", "full_like", "linspace", "meshgrid", "ones",
    "ones_like", "tril", "triu", "zeros", "zeros_like",
]
# fmt: on

Name = str | None


@dataclass(frozen=True)
class Iota(Primitive):
    size: int
    place: Place

    def destination(self, place: Place | None) -> Place:
        return self.place

    def describe(self, *inputs: Array) -> Spec:
        return Spec((self.size,), dtypes.int64)

    def evaluate(self, device: Device, *natives: Native) -> Native:
        return device.xp.arange(self.size, dtype=dtypes.int64)


def positions(size: int, place: Place | None, trailing: int = 0) -> Array:
    """0, 1, … along an axis that has `trailing` axes of size 1 after it."""
    iota = bind(Iota(size, resolve_place(None, like=place)))
    return reshape(iota, (size, *[1] * trailing))


def _eltype(dtype: Any, default: dtypes.DType = dtypes.float64) -> dtypes.DType:
    return default if dtype is None else dtypes.as_dtype(dtype)


def full(
    shape: Any, fill_value: Any, dtype: Any = None, *, device: Name = None, memory: Name = None
) -> Array:
    """An array that holds one number throughout, or an array broadcast."""
    if isinstance(fill_value, NUMBERS) and dtype is not None:
        fill_value = dtypes.cast_number(fill_value, _eltype(dtype))
    value, shape = operand(fill_value), as_shape(shape)
    check_fits(value, _eltype(dtype, value.dtype))
    BroadcastTo(shape).describe(value)
    place = resolve_place(device, memory, value._place)
    value = move(value, place) if value._place else value
    x = bind(Copy(_eltype(dtype, value.dtype), place, shape), value)
    x._is_cell = True
    return x


def zeros(shape: Any, dtype: Any = None, *, device: Name = None, memory: Name = None) -> Array:
    """An array of zeros, float64 by default."""
    return full(shape, 0, _eltype(dtype), device=device, memory=memory)


def ones(shape: Any, dtype: Any = None, *, device: Name = None, memory: Name = None) -> Array:
    """An array of ones, float64 by default."""
    return full(shape, 1, _eltype(dtype), device=device, memory=memory)


def empty(shape: Any, dtype: Any = None, *, device: Name = None, memory: Name = None) -> Array:
    """An array whose elements are not set."""
    if stager():  # each call needs memory of its own
        return zeros(shape, dtype, device=device, memory=memory)
    shape, dtype, place = as_shape(shape), _eltype(dtype), resolve_place(device, memory)
    return Array(shape, dtype, place, place.device.empty(shape, dtype, place.memory))


def _like(x: Any, dtype: Any, shape: Any, device: Name, memory: Name) -> dict[str, Any]:
    x = operand(x)
    place, dtype = resolve_place(device, memory, x._place), _eltype(dtype, x.dtype)
    shape = x.shape if shape is None else shape
    return {"shape": shape, "dtype": dtype, "device": place.device.name, "memory": place.memory}


def full_like(
    x: Any,
    /,
    fill_value: Any,
    dtype: Any = None,
    *,
    shape: Any = None,
    device: Name = None,
    memory: Name = None,
) -> Array:
    """`full` with the shape, eltype, device and memory of an array."""
    return full(fill_value=fill_value, **_like(x, dtype, shape, device, memory))


def zeros_like(
    x: Any, /, dtype: Any = None, *, shape: Any = None, device: Name = None, memory: Name = None
) -> Array:
    """`zeros` with the shape, eltype, device and memory of an array."""
    return zeros(**_like(x, dtype, shape, device, memory))


def ones_like(
    x: Any, /, dtype: Any = None, *, shape: Any = None, device: Name = None, memory: Name = None
) -> Array:
    """`ones` with the shape, eltype, device and memory of an array."""
    return ones(**_like(x, dtype, shape, device, memory))


def empty_like(
    x: Any, /, dtype: Any = None, *, shape: Any = None, device: Name = None, memory: Name = None
) -> Array:
    """`empty` with the shape, eltype, device and memory of an array."""
    return empty(**_like(x, dtype, shape, device, memory))


def arange(
    start: Any,
    /,
    stop: Any = None,
    step: Any = 1,
    dtype: Any = None,
    *,
    device: Name = None,
    memory: Name = None,
) -> Array:
    """start, start + step, … up to but not including stop."""
    given = (0, start, step) if stop is None else (start, stop, step)
    start, stop, step = (one.item() if hasattr(one, "item") else one for one in given)
    if step == 0:
        raise ValueError("the step of arange cannot be 0")
    if all(isinstance(one, int) for one in (start, stop, step)):
        size, dtype = -((start - stop) // step), _eltype(dtype, dtypes.int64)
    else:
        size, dtype = math.ceil((stop - start) / step), _eltype(dtype)
    if dtype.kind in "iu" and isinstance(start + step, int):
        for end in (start, start + (size - 1) * step) if size > 0 else ():
            dtypes.cast_number(end, dtype)
        start, step = ((one + 2**63) % 2**64 - 2**63 for one in (start, step))  # as int64's bits
    else:
        start, step = float(start), float(step)
    index = positions(max(size, 0), resolve_place(device, memory))
    return fused(_arange, index, start, step, dtype=dtype)


def _arange(index: Any, start: Any, step: Any) -> Any:
    return start + index * step


def linspace(
    start: Any,
    stop: Any,
    /,
    num: int = 50,
    endpoint: bool = True,
    *,
    dtype: Any = None,
    device: Name = None,
    memory: Name = None,
) -> Array:
    """Evenly spaced numbers between two ends, along a new first axis if those are arrays."""
    (num,) = as_shape(num)
    ends = operands(*(float(one) if type(one) is int else one for one in (start, stop)))
    place = resolve_place(device, memory, common_place(end._place for end in ends))
    index = positions(num, place, max(end.ndim for end in ends))
    dtype = _eltype(dtype, floating(result_type(*ends)))
    formula = _linspace if dtypes.is_inexact(dtype) else _whole_linspace
    return fused(formula, index, *ends, max(num - bool(endpoint), 1), dtype=dtype)


def _linspace(index: Any, start: Any, stop: Any, steps: Any) -> Any:
    start, stop = (astype(end, result_type(start, stop, dtypes.float64)) for end in (start, stop))
    inner = start + index * ((stop - start) / steps)
    return op.where(index == 0, start, op.where(index == steps, stop, inner))


def _whole_linspace(*symbols: Any) -> Any:
    return op.floor(_linspace(*symbols))


def _grid(rows: int, columns: int, k: int, place: Place | None) -> tuple[Array, Array, int]:
    """The indices of rows and of columns, and a diagonal's number that is sure to fit int64."""
    k = min(max(operator.index(k), -rows), columns)
    return positions(rows, place, 1), positions(columns, place), k


def eye(
    n_rows: int,
    n_cols: int | None = None,
    /,
    k: int = 0,
    dtype: Any = None,
    *,
    device: Name = None,
    memory: Name = None,
) -> Array:
    """A matrix with ones on diagonal `k` and zeros elsewhere."""
    rows, columns = as_shape((n_rows, n_rows if n_cols is None else n_cols))
    grid = _grid(rows, columns, k, resolve_place(device, memory))
    return fused(_eye, *grid, dtype=_eltype(dtype))


def _eye(row: Any, column: Any, k: Any) -> Any:
    return column - row == k


def _triangle(formula: Any, x: Any, k: int) -> Array:
    x = operand(x)
    if x.ndim < 2:
        raise ValueError(f"a triangle needs two axes or more, not shape {x.shape}")
    return fused(formula, x, *_grid(x.shape[-2], x.shape[-1], k, x._place))


def tril(x: Any, /, k: int = 0) -> Array:
    """Each matrix with zeros above diagonal `k`."""
    return _triangle(_tril, x, k)


def triu(x: Any, /, k: int = 0) -> Array:
    """Each matrix with zeros below diagonal `k`."""
    return _triangle(_triu, x, k)


def _tril(x: Any, row: Any, column: Any, k: Any) -> Any:
    return op.where(column - row <= k, x, False)


def _triu(x: Any, row: Any, column: Any, k: Any) -> Any:
    return op.where(column - row >= k, x, False)


def meshgrid(*arrays: Any, indexing: str = "xy") -> tuple[Array, ...]:
    """Each vector repeated over the grid that they span. "xy" swaps the first two axes."""
    if indexing not in ("xy", "ij"):
        raise ValueError(f"indexing is 'xy' or 'ij', not {indexing!r}")
    trailing = list(range(len(arrays)))[::-1]
    if indexing == "xy":
        trailing[:2] = trailing[:2][::-1]
    pairs = zip(placed(*arrays), trailing, strict=True)
    lines = [reshape(x, (x.size, *[1] * count)) for x, count in pairs]
    return tuple(map(copied, broadcast_arrays(*lines)))
