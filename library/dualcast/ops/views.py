"""Functions that give another view of an array's memory."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

from dualcast.core import basic
from dualcast.core.array import Array, Spec
from dualcast.core.interpreter import bind, trace_of
from dualcast.core.primitive import Linear
from dualcast.devices.base import Device, Native
from dualcast.ops.axes import (
    as_shape,
    broadcast_shapes,
    folded_shape,
    integers,
    one_axis,
    some_axes,
)
from dualcast.ops.eltypes import copied, placed
from dualcast.ops.operands import operand
from dualcast.ops.slicing import Slice, along

# fmt: off
__all__ = [
    "atleast_1d", "atleast_2d", "broadcast_arrays", "broadcast_shapes", "broadcast_to",
    "expand_dims", "flip", "matrix_transpose", "moveaxis", "permute_dims", "ravel", "reshape",
    "split", "squeeze", "swapaxes", "transpose", "unstack",
]
# fmt: on


@dataclass(frozen=True)
class Permute(Linear):
    axes: tuple[int, ...]
    is_view = True

    def describe(self, *inputs: Array) -> Spec:
        return Spec(tuple(inputs[0].shape[axis] for axis in self.axes), inputs[0].dtype)

    def evaluate(self, device: Device, *natives: Native) -> Native:
        return natives[0].transpose(self.axes)

    def adjoint(self, cotangent: Array, position: int, *inputs: Array) -> Array:
        return bind(Permute(tuple(map(self.axes.index, range(len(self.axes))))), cotangent)


def standalone(view: Array) -> Array:
    """A view of a temporary that nobody else has, as an array that may be changed under `grad`."""
    view._base = None
    return view


def reshape(x: Any, /, shape: Any, *, copy: bool | None = None) -> Array:
    """The elements in another shape, of which one size may be -1. A view where strides allow."""
    x, sizes = operand(x), integers(shape)
    if sizes.count(-1) == 1:
        known = -math.prod(sizes)
        if known <= 0 or x.size % known:
            raise ValueError(f"cannot reshape {x.shape} to {sizes}")
        sizes = tuple(x.size // known if size == -1 else size for size in sizes)
    if copy:
        return standalone(basic.reshape(copied(x), as_shape(sizes)))
    result = basic.reshape(x, as_shape(sizes))
    checkable = copy is False and x.size and x._place and trace_of(result) is None
    if checkable and not basic.may_overlap(x._data, result._data):
        raise ValueError(f"these strides cannot be reshaped to {sizes} without a copy")
    return result


def ravel(x: Any, /) -> Array:
    """The elements as a vector, in row-major order."""
    x = operand(x)
    return basic.reshape(x, (x.size,))


def permute_dims(x: Any, /, axes: Any) -> Array:
    """A view whose axis i is `axes[i]` of the array."""
    x = operand(x)
    order = some_axes(axes, x.ndim)
    if len(order) != x.ndim:
        raise ValueError(f"{axes} does not name every axis of shape {x.shape}")
    return x if order == tuple(range(x.ndim)) else bind(Permute(order), x)


def transpose(x: Any, /, axes: Any = None) -> Array:
    """`permute_dims`, which reverses the axes by default."""
    x = operand(x)
    return permute_dims(x, range(x.ndim)[::-1] if axes is None else axes)


def swapaxes(x: Any, /, axis1: int, axis2: int) -> Array:
    """A view with two axes exchanged."""
    x = operand(x)
    order, first, second = list(range(x.ndim)), one_axis(axis1, x.ndim), one_axis(axis2, x.ndim)
    order[first], order[second] = second, first
    return permute_dims(x, order)


def matrix_transpose(x: Any, /) -> Array:
    """A view with the last two axes exchanged."""
    x = operand(x)
    if x.ndim < 2:
        raise ValueError(f"a matrix transpose needs two axes or more, not shape {x.shape}")
    return swapaxes(x, -1, -2)


def moveaxis(x: Any, source: Any, destination: Any, /) -> Array:
    """A view with some axes in new positions, and the rest in their order."""
    x = operand(x)
    sources, destinations = some_axes(source, x.ndim), some_axes(destination, x.ndim)
    if len(sources) != len(destinations):
        raise ValueError(f"cannot move axes {source} to {destination}: their numbers differ")
    order = [axis for axis in range(x.ndim) if axis not in sources]
    for position, axis in sorted(zip(destinations, sources, strict=True)):
        order.insert(position, axis)
    return permute_dims(x, order)


def expand_dims(x: Any, /, axis: Any = 0) -> Array:
    """A view with new axes of size 1."""
    x = operand(x)
    ndim = x.ndim + len(integers(axis))
    new, sizes = some_axes(axis, ndim), iter(x.shape)
    return basic.reshape(x, tuple(1 if i in new else next(sizes) for i in range(ndim)))


def squeeze(x: Any, /, axis: Any = None) -> Array:
    """A view without some axes of size 1, by default all."""
    x = operand(x)
    units = tuple(i for i, size in enumerate(x.shape) if size == 1)
    axes = units if axis is None else some_axes(axis, x.ndim)
    if not set(axes) <= set(units):
        raise ValueError(f"cannot squeeze axis {axis} of shape {x.shape}: its size is not 1")
    return basic.reshape(x, folded_shape(x.shape, axes, False))


def atleast_1d(x: Any, /) -> Array:
    """The array, with an axis if it had none."""
    x = operand(x)
    return basic.reshape(x, x.shape or (1,))


def atleast_2d(x: Any, /) -> Array:
    """The array, with leading axes of size 1 to make two."""
    x = operand(x)
    return basic.reshape(x, (1,) * (2 - x.ndim) + x.shape)


def flip(x: Any, /, axis: Any = None) -> Array:
    """A view with some axes, by default all, reversed."""
    x = operand(x)
    axes = some_axes(axis, x.ndim)
    key = tuple(range(n)[:: -1 if i in axes else 1] for i, n in enumerate(x.shape))
    return bind(Slice(key), x)


def broadcast_to(x: Any, /, shape: Any) -> Array:
    """A read-only view that repeats the elements."""
    x, shape = operand(x), as_shape(shape)
    return x if x.shape == shape else bind(basic.BroadcastTo(shape), x)


def broadcast_arrays(*arrays: Any) -> tuple[Array, ...]:
    """Views of the arrays, all of one shape."""
    found = placed(*arrays)
    shape = broadcast_shapes(*(x.shape for x in found))
    return tuple(broadcast_to(x, shape) for x in found)


def unstack(x: Any, /, axis: int = 0) -> tuple[Array, ...]:
    """A view for each position along an axis."""
    x = operand(x)
    axis = one_axis(axis, x.ndim)
    return tuple(along(x, axis, i) for i in range(x.shape[axis]))


def split(x: Any, /, indices_or_sections: Any, axis: int = 0) -> list[Array]:
    """Views of some equal sections of an axis, or of the parts between some positions."""
    x, cuts = operand(x), integers(indices_or_sections)
    axis = one_axis(axis, x.ndim)
    if not hasattr(indices_or_sections, "__len__"):
        (count,), size = cuts, x.shape[axis]
        if count <= 0 or size % count:
            raise ValueError(f"cannot split {size} elements into {count} equal sections")
        cuts = tuple(size // count * i for i in range(1, count))
    bounds = zip((0, *cuts), (*cuts, None), strict=True)
    return [along(x, axis, slice(start, stop)) for start, stop in bounds]
