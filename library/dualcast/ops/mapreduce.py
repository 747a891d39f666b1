"""Reductions with a user's functions."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from dualcast.core.array import Array
from dualcast.ops import functions, reductions
from dualcast.ops.axes import folded_shape, sorted_axes
from dualcast.ops.broadcast import broadcast
from dualcast.ops.creation import full
from dualcast.ops.eltypes import converted, result_type, widened
from dualcast.ops.joining import concat
from dualcast.ops.views import reshape

__all__ = ["mapreduce"]

FOLDS: dict[Any, Callable[..., Array]] = {
    spelling: fold
    for fold, spellings in {
        reductions.sum: (functions.add, np.add, operator.add),
        reductions.prod: (functions.multiply, np.multiply, operator.mul),
        reductions.max: (functions.maximum, np.maximum, max),
        reductions.min: (functions.minimum, np.minimum, min),
        reductions.any: (functions.logical_or, np.logical_or),
        reductions.all: (functions.logical_and, np.logical_and),
    }.items()
    for spelling in spellings
}


def mapreduce(
    f: Callable[..., Any],
    op: Callable[[Any, Any], Any],
    /,
    *args: Any,
    axis: Any = None,
    keepdims: bool = False,
    init: Any = None,
) -> Array:
    """Combines the elements of `broadcast(f, *args)` over some axes with an associative `op`.

    `op` need not commute. `init` comes first, once, and is the result where there are no elements.
    """
    x = broadcast(f, *args)
    if not isinstance(x, Array):
        raise TypeError("the function that mapreduce maps must return one number")
    axes = sorted_axes(axis, x.ndim)
    shape = folded_shape(x.shape, axes, keepdims)
    is_empty = any(x.shape[one] == 0 for one in axes)
    if is_empty and init is not None:
        return full(shape, init, result_type(x, init), device=x.device, memory=x.memory)
    if fold := next((fold for known, fold in FOLDS.items() if known is op), None):
        total = fold(x, axes, keepdims=keepdims)
    elif is_empty:
        raise ValueError("there are no elements to combine: give mapreduce an init")
    else:
        wide = reductions.merged_last(widened(x), axes)
        total = reshape(_pairwise(op, wide), shape, copy=True)
        total = converted(total, x.dtype) if total.dtype == wide.dtype else total
    return total if init is None else broadcast(op, init, total)


def _pairwise(op: Callable[[Any, Any], Any], x: Array) -> Array:
    """Combines neighbours along the last axis until one is left."""
    while (size := x.shape[-1]) > 1:
        pairs = broadcast(op, x[..., : size - 1 : 2], x[..., 1::2])
        x = concat([pairs, x[..., -1:]], -1) if size % 2 else pairs
    return x
