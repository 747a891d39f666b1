"""Checks the axes and shapes that users pass."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from dualcast.core.interpreter import note_read
from dualcast.devices.base import Shape

AxisError = getattr(np, "exceptions", np).AxisError


def integers(value: Any) -> tuple[int, ...]:
    """One integer or a sequence of them, as a tuple."""
    if isinstance(value, np.ndarray):
        note_read(value)
    is_sequence = isinstance(value, (tuple, list, range)) or getattr(value, "ndim", 0) > 0
    return tuple(map(operator.index, value)) if is_sequence else (operator.index(value),)


def as_shape(shape: Any) -> Shape:
    sizes = integers(shape)
    if any(size < 0 for size in sizes):
        raise ValueError(f"a shape has no negative sizes, but this is {sizes}")
    return sizes


def one_axis(axis: Any, ndim: int) -> int:
    axis = operator.index(axis)
    if not -ndim <= axis < ndim:
        raise AxisError(axis, ndim)
    return axis % ndim


def some_axes(axis: Any, ndim: int) -> tuple[int, ...]:
    """Distinct axes, in the order given. None stands for all."""
    if axis is None:
        return tuple(range(ndim))
    axes = tuple(one_axis(one, ndim) for one in integers(axis))
    if len(set(axes)) != len(axes):
        raise ValueError(f"an axis is repeated in {axis}")
    return axes


def sorted_axes(axis: Any, ndim: int) -> tuple[int, ...]:
    return tuple(sorted(some_axes(axis, ndim)))


def folded_shape(shape: Shape, axes: tuple[int, ...], keepdims: bool) -> Shape:
    if keepdims:
        return tuple(1 if axis in axes else size for axis, size in enumerate(shape))
    return tuple(size for axis, size in enumerate(shape) if axis not in axes)


def resized(shape: Shape, axis: int, *sizes: int) -> Shape:
    """The shape with other sizes in place of one axis."""
    return (*shape[:axis], *sizes, *shape[axis + 1 :])


def broadcast_shapes(*shapes: Any) -> Shape:
    """The shape that arrays of these shapes broadcast to."""
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        listed = " and ".join(map(str, shapes))
        raise ValueError(f"shapes {listed} do not broadcast together") from None
