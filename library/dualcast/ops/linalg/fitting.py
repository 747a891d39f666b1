"""Least squares."""

from __future__ import annotations

from typing import Any

from dualcast.core.array import Array
from dualcast.core.errors import TracingError
from dualcast.core.interpreter import bind_all, constant, is_differentiated, stager, unstaged
from dualcast.ops import reductions
from dualcast.ops.creation import zeros_like
from dualcast.ops.eltypes import converted, finfo, floating, placed, result_type
from dualcast.ops.functions import abs2, where
from dualcast.ops.gathering import require_concrete
from dualcast.ops.linalg.common import answer, column
from dualcast.ops.linalg.singular import HeldSvd, Pinv, rank_or_flag, svdvals
from dualcast.ops.operands import operands
from dualcast.ops.products import adjoint
from dualcast.ops.views import reshape, standalone
from dualcast.scalar import dtypes

_EPS = finfo(dtypes.float64).eps


def lstsq(a: Any, b: Any, rcond: Any = None) -> tuple[Array, Array, Array, Array]:
    """The shortest x that minimises ‖b − a x‖, the squared residuals, a's rank and singular values.

    Singular values up to `rcond` times the largest count as 0. The residuals are empty unless `a`
    has more rows than columns, and full rank.
    """
    with unstaged():  # jit knows the elements of a list
        given, b = placed(a, b)
    if given.ndim != 2 or b.ndim not in (1, 2) or len(given) != len(b):
        raise ValueError(
            "lstsq takes one matrix, and a vector or a matrix with as many rows, not shapes "
            f"{given.shape} and {b.shape}"
        )
    _, rcond = operands(given, max(given.shape) * _EPS if rcond is None else rcond)
    if rcond.ndim or dtypes.is_complex(rcond.dtype):
        raise ValueError("the rcond of lstsq is one real number")
    dtype = result_type(floating(given.dtype), floating(b.dtype))
    double = result_type(dtype, dtypes.float64)  # in which NumPy decides the rank
    a, sides = converted(given, double), converted(b if b.ndim == 2 else column(b), double)
    (rows, columns), (u, s, vh, is_cut) = a.shape, _factors(a, rcond)
    inverted, rank = where(is_cut, 0, 1 / s), reductions.count_nonzero(~is_cut)
    # A factor at a time: multiplying by the pseudo-inverse would leave a far larger residual.
    x = adjoint(vh) @ (column(inverted) * (adjoint(u) @ sides))
    if is_differentiated(a):
        inverse, _ = bind_all(Pinv(), [a, u, vh, inverted, where(is_cut, s, 0)])
        x, s = _moving_with(inverse, a, sides, constant(x), rank == columns), svdvals(a)
    if rows > columns and _known_rank(rank, given, double, rcond) == columns:
        residuals = reductions.sum(abs2(sides - a @ x), 0)
    else:
        residuals = zeros_like(s, shape=0)
    x = standalone(reshape(converted(x, dtype), (columns, *b.shape[1:])))
    rank = converted(rank_or_flag(rank, s), dtypes.int32)
    return x, answer(residuals, dtype), rank, answer(s, dtype)


def _factors(a: Array, rcond: Array) -> tuple[Array, Array, Array, Array]:
    """U, S and Vh as constants, and which singular values count as 0."""
    u, s, vh = bind_all(HeldSvd(), [a])
    share = where((rcond > 0) & (rcond < 1), converted(rcond, s.dtype), _EPS / 2)  # as in LAPACK
    return u, s, vh, s <= s[:1] * share


def _moving_with(inverse: Array, a: Array, b: Array, x: Array, is_unique: Array) -> Array:
    """The constant `x`, with the derivatives of `inverse @ b`.

    With independent columns `inverse @ a @ x` is constant. Leaving it out spares the derivatives a
    cancellation that costs them the square of the condition number.
    """
    moving = inverse @ (b - where(is_unique, a @ x, 0))
    return x + (moving - constant(moving))


def _known_rank(rank: Array, a: Array, dtype: dtypes.DType, rcond: Array) -> int:
    """The rank on the host. jit has it only if the matrix is captured."""
    if stager() is None:
        return int(rank)
    try:
        for one in (a, rcond):
            require_concrete(one, "lstsq")
    except TracingError:
        raise TracingError(
            "lstsq of a tall matrix gives residuals whose shape depends on its rank, which jit "
            "does not have: write dc.linalg.pinv(a) @ b, or do this outside jit"
        ) from None
    with unstaged():
        return int(reductions.count_nonzero(~_factors(converted(a, dtype), rcond)[-1]))
