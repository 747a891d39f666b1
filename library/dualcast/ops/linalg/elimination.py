"""The routines that rest on an LU factorisation, in NumPy or CuPy.

On a GPU the factors come out wrong where the squares of complex elements underflow, or the ratios
of lines do. So there, small rows and columns are first lifted by powers of two, which is exact.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from dualcast.devices.base import Native
from dualcast.ops.linalg.screening import unless_nan


def solution(xp: Any, a: Native, b: Native) -> Native:
    if not _needs_lifting(xp, a):
        return unless_nan(xp, lambda sound: xp.linalg.solve(sound, b), a)
    lifted, rows, columns = _lifted(xp, a)
    found = unless_nan(xp, lambda sound: xp.linalg.solve(sound, b * rows), lifted)
    return found * columns.swapaxes(-1, -2)


def sign_and_logarithm(xp: Any, a: Native) -> list[Native]:
    if not _needs_lifting(xp, a):
        return list(unless_nan(xp, xp.linalg.slogdet, a))
    lifted, *factors = _lifted(xp, a)
    sign, logarithm = unless_nan(xp, xp.linalg.slogdet, lifted)
    gain = sum(xp.log2(factor.astype("d")).sum((-2, -1)) for factor in factors) * math.log(2)
    return [sign, (logarithm.astype("d") - gain).astype(logarithm.dtype)]


def determinant(xp: Any, a: Native) -> Native:
    if not _needs_lifting(xp, a):
        return unless_nan(xp, xp.linalg.det, a).astype(a.dtype, copy=False)
    sign, logarithm = sign_and_logarithm(xp, a)
    return sign * xp.exp(logarithm)  # as CuPy's own does


def _needs_lifting(xp: Any, a: Native) -> bool:
    return xp is not np and a.size > 0


def _lifted(xp: Any, a: Native) -> tuple[Native, Native, Native]:
    """The matrix, and the factors that its rows and its columns have been multiplied by."""
    rows = _lift(xp, a, -1)
    columns = _lift(xp, a := a * rows, -2)
    return a * columns, rows, columns


def _lift(xp: Any, a: Native, axis: int) -> Native:
    """What brings the largest element of each line up to a half. Lowering could lose small ones."""
    top = xp.abs(a).max(axis, keepdims=True)
    one = xp.ones_like(top)
    _, exponent = xp.frexp(xp.where(top < 0.5, top, one / 2))
    return xp.ldexp(one, (-exponent).clip(0, np.finfo(top.dtype).maxexp - 1))
