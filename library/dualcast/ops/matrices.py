"""Diagonals, traces and cross products, as NumPy spells them."""

from __future__ import annotations

from functools import partial
from typing import Any

from dualcast.core.array import Array
from dualcast.core.rebinding import Mirror
from dualcast.ops import reductions
from dualcast.ops.axes import one_axis
from dualcast.ops.copies import in_place_of_a_view
from dualcast.ops.creation import positions
from dualcast.ops.eltypes import result_type, widened
from dualcast.ops.joining import pad, roll
from dualcast.ops.operands import operand, operands
from dualcast.ops.pointwise import fused
from dualcast.ops.products import Diagonal
from dualcast.ops.views import moveaxis, standalone

__all__ = ["cross", "diag", "diagonal", "trace"]


def diagonal(x: Any, /, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Array:
    """A copy of a diagonal of two axes, as the last axis."""
    return in_place_of_a_view(Mirror(partial(_diagonal, offset, axis1, axis2))(operand(x)))


def _diagonal(offset: int, axis1: int, axis2: int, x: Array) -> Array:
    x = moveaxis(x, (axis1, axis2), (-2, -1))
    corner = x[..., max(-offset, 0) :, max(offset, 0) :] if offset else x
    steps = positions(min(corner.shape[-2:]), x._place)
    return corner[..., steps, steps]


def trace(x: Any, /, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None) -> Array:
    """The sum of a diagonal of two axes."""
    return reductions.sum(diagonal(x, offset, axis1, axis2), -1, dtype)


def diag(x: Any, /, k: int = 0) -> Array:
    """Diagonal `k` of a matrix, or the matrix that has a vector there and zeros elsewhere."""
    x = operand(x)
    if x.ndim == 2:
        return diagonal(x, k)
    matrix, below, above = Diagonal(x).to_dense(), max(-k, 0), max(k, 0)
    return pad(matrix, ((below, above), (above, below))) if k else matrix


def cross(x1: Any, x2: Any, /, *, axis: int = -1) -> Array:
    """The cross product of 3-vectors along an axis, broadcast over the others."""
    a, b = (moveaxis(x, one_axis(axis, x.ndim), -1) for x in operands(x1, x2))
    if a.shape[-1] != 3 or b.shape[-1] != 3:
        raise ValueError(f"cross needs vectors of size 3, not {a.shape[-1]} and {b.shape[-1]}")
    turned = (roll(widened(x), -steps, -1) for steps in (1, 2) for x in (a, b))
    return standalone(moveaxis(fused(_cross, *turned, dtype=result_type(a, b)), -1, axis))


def _cross(a1: Any, b1: Any, a2: Any, b2: Any) -> Any:
    return a1 * b2 - a2 * b1


def last_diagonal(x: Any, /, *, offset: int = 0) -> Array:
    """A copy of a diagonal of each matrix in a stack."""
    return diagonal(x, offset, -2, -1)


def last_trace(x: Any, /, *, offset: int = 0, dtype: Any = None) -> Array:
    """The sum of a diagonal of each matrix in a stack."""
    return trace(x, offset, -2, -1, dtype)
