"""Joins arrays, or the parts of one, into a new array."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import accumulate, chain
from typing import Any

import numpy as np

from dualcast.core.array import Array, Spec
from dualcast.core.interpreter import bind
from dualcast.core.primitive import Linear
from dualcast.devices.base import Device, Native
from dualcast.ops.axes import as_shape, integers, one_axis, resized
from dualcast.ops.eltypes import astype, copied, placed, promoted
from dualcast.ops.operands import as_arrays, operand
from dualcast.ops.slicing import Overwrite, along, concatenated
from dualcast.ops.views import (
    atleast_1d,
    atleast_2d,
    broadcast_to,
    expand_dims,
    ravel,
    reshape,
    standalone,
)

# fmt: off
__all__ = [
    "append", "column_stack", "concat", "concatenate", "hstack", "pad", "roll", "stack", "tile",
    "vstack",
]
# fmt: on

_PAD_MODES = ("constant", "edge", "reflect", "symmetric", "wrap")


@dataclass(frozen=True)
class Concat(Linear):
    axis: int
    bounds: tuple[int, ...]  # where each input starts, and where the last ends

    def describe(self, *inputs: Array) -> Spec:
        return Spec(resized(inputs[0].shape, self.axis, self.bounds[-1]), inputs[0].dtype)

    def evaluate(self, device: Device, *natives: Native) -> Native:
        return concatenated(device, natives, self.axis)

    def adjoint(self, cotangent: Array, position: int, *inputs: Array) -> Array:
        return along(cotangent, self.axis, slice(*self.bounds[position : position + 2]))


def _joined(arrays: Iterable[Any], keeps_numbers: bool = False) -> list[Array]:
    values = list(arrays)
    if not values:
        raise ValueError("there are no arrays to join")
    return promoted(*(values if keeps_numbers else as_arrays(*values)))


def concat(arrays: Iterable[Any], /, axis: int | None = 0) -> Array:
    """Joins arrays along an axis that they have. With None, it joins them flattened."""
    parts = _joined(arrays, keeps_numbers=True)
    if axis is None:
        parts, axis = [ravel(x) for x in parts], 0
    first = parts[0]
    axis = one_axis(axis, first.ndim)
    for x in parts:
        if x.ndim != first.ndim or resized(x.shape, axis) != resized(first.shape, axis):
            raise ValueError(f"cannot join shapes {first.shape} and {x.shape} along axis {axis}")
    return bind(Concat(axis, (0, *accumulate(x.shape[axis] for x in parts))), *parts)


concatenate = concat


def stack(arrays: Iterable[Any], /, axis: int = 0) -> Array:
    """Joins arrays of one shape along a new axis."""
    parts = _joined(arrays)
    for x in parts:
        if x.shape != parts[0].shape:
            raise ValueError(f"cannot stack shapes {parts[0].shape} and {x.shape}")
    return concat([expand_dims(x, axis) for x in parts], axis)


def vstack(arrays: Iterable[Any], /) -> Array:
    """Joins matrices, or vectors as rows, one below another."""
    return concat(map(atleast_2d, _joined(arrays)))


def hstack(arrays: Iterable[Any], /) -> Array:
    """Joins matrices side by side, or vectors end to end."""
    parts = [atleast_1d(x) for x in _joined(arrays)]
    return concat(parts, min(1, parts[0].ndim - 1))


def column_stack(arrays: Iterable[Any], /) -> Array:
    """Joins matrices, or vectors as columns, side by side."""
    return concat([reshape(x, (x.size, 1)) if x.ndim < 2 else x for x in _joined(arrays)], 1)


def append(x: Any, values: Any, /, axis: int | None = None) -> Array:
    """`concat` of two arrays, flattened by default."""
    return concat(as_arrays(x, values), axis)


def roll(x: Any, /, shift: Any, axis: Any = None) -> Array:
    """Shifts the elements along some axes, or in flat order, and wraps them round."""
    x = rolled = operand(x)
    if axis is None:
        return standalone(reshape(roll(ravel(x), shift, 0), x.shape))
    for steps, one in np.broadcast(np.array(integers(shift), object), integers(axis)):
        one = one_axis(one, x.ndim)
        if cut := -steps % (x.shape[one] or 1):
            halves = along(rolled, one, slice(cut, None)), along(rolled, one, slice(cut))
            rolled = concat(halves, one)
    return copied(x) if rolled is x else rolled


def tile(x: Any, repetitions: Any, /) -> Array:
    """Repeats the whole array along each axis."""
    x, counts = operand(x), as_shape(repetitions)
    sizes = (1,) * (len(counts) - x.ndim) + x.shape
    pairs = list(zip((1,) * (x.ndim - len(counts)) + counts, sizes, strict=True))
    spaced = reshape(x, [*chain(*((1, size) for size in sizes))])
    shape = [count * size for count, size in pairs]
    return reshape(broadcast_to(spaced, [*chain(*pairs)]), shape, copy=True)


def pad(x: Any, /, pad_width: Any, mode: str = "constant", *, constant_values: Any = 0) -> Array:
    """Surrounds the array, as NumPy does. The widths are one, a pair, or a pair for each axis."""
    if mode not in _PAD_MODES:
        raise ValueError(f"pad has the modes {', '.join(_PAD_MODES)}, not {mode!r}")
    x, fill = placed(x, constant_values)
    if fill.ndim:
        raise ValueError("pad takes one number as constant_values")
    widths = [as_shape(pair) for pair in np.broadcast_to(pad_width, (x.ndim, 2))]
    if mode != "constant":
        for axis, pair in enumerate(widths):
            picks = np.pad(np.arange(x.shape[axis]), pair, mode)  # type: ignore[call-overload]
            x = x[(slice(None),) * axis + (picks,)]
        return x if widths else copied(x)
    shape = [size + sum(pair) for size, pair in zip(x.shape, widths, strict=True)]
    key = tuple(range(pair[0], pair[0] + size) for size, pair in zip(x.shape, widths, strict=True))
    return bind(Overwrite(key), broadcast_to(astype(fill, x.dtype, copy=False), shape), x)
