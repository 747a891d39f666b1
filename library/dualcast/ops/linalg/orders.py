"""Norms of every order, for vectors and for matrices."""

from __future__ import annotations

import math
from typing import Any

from dualcast.core.array import Array
from dualcast.core.interpreter import constant, is_differentiated
from dualcast.ops import reductions
from dualcast.ops.axes import folded_shape, some_axes, sorted_axes
from dualcast.ops.eltypes import converted, floating, widened
from dualcast.ops.functions import isfinite, where
from dualcast.ops.linalg.norms import euclidean
from dualcast.ops.linalg.singular import svdvals
from dualcast.ops.operands import operand
from dualcast.ops.views import moveaxis, reshape, standalone
from dualcast.scalar import dtypes


def vector_norm(x: Any, /, *, axis: Any = None, keepdims: bool = False, ord: Any = 2) -> Array:
    """The norm of the elements along some axes, by default all. Its gradient at 0 is 0."""
    x = operand(x)
    axes = sorted_axes(axis, x.ndim)
    if isinstance(ord, str):
        raise ValueError(f"vectors have no norm of order {ord!r}")
    is_learnt = isinstance(ord, Array) and is_differentiated(ord)
    if not is_learnt and ord == 2:
        return euclidean(x, axes, keepdims)
    dtype = floating(x.dtype)
    length = _fold(abs(widened(converted(x, dtype))), ord if is_learnt else float(ord), axes)
    shape = folded_shape(x.shape, axes, keepdims)
    return standalone(reshape(converted(length, dtypes.real_of(dtype)), shape))


def _fold(sizes: Array, ord: Any, axes: tuple[int, ...]) -> Array:
    is_empty = any(sizes.shape[axis] == 0 for axis in axes)
    if ord == 0:
        return reductions.count_nonzero(sizes, axes)
    if (isinstance(ord, float) and ord == 1) or (is_empty and ord > 0):
        return reductions.sum(sizes, axes)
    extreme = (reductions.max if ord > 0 else reductions.min)(sizes, axes, keepdims=True)
    if abs(ord) == math.inf:
        return extreme
    # A constant, as the norm does not depend on it, which makes the largest power 1. Small orders
    # keep the powers in range by themselves, and would feel a ratio that underflowed.
    scale = where(isfinite(extreme) & (extreme > 0), constant(extreme), 1) if abs(ord) >= 0.5 else 1
    powers = (sizes / scale) ** ord
    total = reductions.sum(where(sizes == 0, 0, powers) if ord > 0 else powers, axes, keepdims=True)
    return where(extreme == 0, 0, scale * total ** (1 / ord))


def matrix_norm(x: Any, /, *, keepdims: bool = False, ord: Any = "fro") -> Array:
    """The norm of each matrix: "fro", "nuc", or of order ±1, ±2 or ±inf."""
    return norm(x, ord, (-2, -1), keepdims)


def norm(x: Any, /, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Array:
    """NumPy's norm: of vectors over one axis, and of matrices over two. Its gradient at 0 is 0."""
    x = operand(x)
    axes = some_axes(axis, x.ndim)
    if ord is None or (ord == "fro" and len(axes) == 2):
        return euclidean(x, tuple(sorted(axes)), keepdims)
    if len(axes) == 1:
        return vector_norm(x, axis=axes, keepdims=keepdims, ord=ord)
    ord = ord.item() if isinstance(ord, Array) else ord  # which refuses a differentiated one
    if len(axes) != 2 or ord not in ("nuc", 1, -1, 2, -2, math.inf, -math.inf):
        raise ValueError(f"there is no norm of order {ord!r} over {len(axes)} axes")
    a = moveaxis(x, axes, (-2, -1))
    if ord == "nuc":
        length = vector_norm(svdvals(a), axis=-1, ord=1)
    else:
        parts = svdvals(a) if abs(ord) == 2 else vector_norm(a, axis=-1 - (abs(ord) == 1), ord=1)
        length = vector_norm(parts, axis=-1, ord=math.copysign(math.inf, ord))
    return standalone(reshape(length, folded_shape(x.shape, axes, keepdims)))
