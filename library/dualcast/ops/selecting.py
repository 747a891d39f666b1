"""Picks elements by position."""

from __future__ import annotations

from typing import Any

import numpy as np

from dualcast.core.array import Array
from dualcast.core.interpreter import note_read, unstaged
from dualcast.ops import reductions
from dualcast.ops.axes import as_shape, one_axis, resized
from dualcast.ops.conversion import asarray
from dualcast.ops.creation import positions
from dualcast.ops.eltypes import converted, copied
from dualcast.ops.gathering import require_concrete, true_positions
from dualcast.ops.joining import stack
from dualcast.ops.operands import operand
from dualcast.ops.scans import cumsum
from dualcast.ops.sorting import searchsorted, taken_along
from dualcast.ops.views import broadcast_to, expand_dims, ravel, reshape
from dualcast.scalar import dtypes

__all__ = ["argwhere", "flatnonzero", "nonzero", "repeat", "take", "take_along_axis"]


def _with_axis(x: Any, axis: int | None) -> tuple[Array, int]:
    x = operand(x)
    return (ravel(x), 0) if axis is None else (x, one_axis(axis, x.ndim))


def take(x: Any, indices: Any, /, axis: int | None = None) -> Array:
    """The elements at some indices along an axis, or in flat order."""
    x, axis = _with_axis(x, axis)
    if operand(indices).dtype == dtypes.bool_:
        raise TypeError("take needs integers: select by a mask with x[mask]")
    picked = x[(*[slice(None)] * axis, indices)]
    return picked if picked._base is None else copied(picked)


def take_along_axis(x: Any, indices: Any, /, axis: int | None = -1) -> Array:
    """For each line along an axis, the elements at that line's own indices."""
    x, axis = _with_axis(x, axis)
    if not hasattr(indices, "dtype"):
        note_read(indices)
        indices = np.asarray(indices)
    if indices.ndim != x.ndim or indices.dtype.kind not in "iu":
        raise ValueError(f"the indices must be integers with as many axes as shape {x.shape}")
    return taken_along(x, indices, axis)


def nonzero(x: Any, /) -> tuple[Array, ...]:
    """For each axis, the indices of the elements that are not zero."""
    x = operand(x)
    if not x.ndim:
        raise ValueError("nonzero needs an array with at least one axis")
    return tuple(true_positions(x, "nonzero"))


def flatnonzero(x: Any, /) -> Array:
    """The positions, in flat order, of the elements that are not zero."""
    x = operand(x)
    require_concrete(x, "flatnonzero")
    with unstaged():
        flat = ravel(x)
    return nonzero(flat)[0]


def argwhere(x: Any, /) -> Array:
    """A row of indices for each element that is not zero."""
    return stack(nonzero(x), 1)


def repeat(x: Any, repeats: Any, /, axis: int | None = None) -> Array:
    """Repeats each element along an axis, or in flat order: all alike, or each by its own count."""
    x, axis = _with_axis(x, axis)
    size = x.shape[axis]
    if isinstance(repeats, (int, np.integer)):
        (count,) = as_shape(repeats)
        spread = broadcast_to(expand_dims(x, axis + 1), resized(x.shape, axis, size, count))
        return reshape(spread, resized(x.shape, axis, size * count), copy=True)
    if isinstance(repeats, (list, tuple, np.ndarray)):
        note_read(repeats)
        return take(x, np.repeat(np.arange(size), repeats), axis)
    counts = operand(repeats)
    if counts.dtype.kind not in "iu":
        raise TypeError(f"repeats are integers, not {counts.dtype}")
    require_concrete(counts, "repeat")
    with unstaged():
        counts = broadcast_to(converted(asarray(counts, device=x.device), dtypes.int64), size)
        if reductions.any(counts < 0):
            raise ValueError("an element cannot be repeated a negative number of times")
        places = positions(int(reductions.sum(counts)), x._place)
        sources = searchsorted(cumsum(counts), places, "right")
    return take(x, sources, axis)
