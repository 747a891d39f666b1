"""Keeps NaN and infinity away from LAPACK and cuSOLVER, in NumPy or CuPy.

Given such a matrix, they may refuse the whole stack, or answer with plausible finite numbers.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from dualcast.devices.base import Native


def if_finite(xp: Any, routine: Callable[[Native], Any], a: Native) -> Any:
    """The routine's array or arrays, with NaN for each matrix that is not finite."""
    return _screened(xp, routine, a, xp.isfinite(a))


def unless_nan(xp: Any, routine: Callable[[Native], Any], a: Native) -> Any:
    """The same for NaN alone. Elimination has a use for infinity: diag(inf, 1) has an inverse."""
    return _screened(xp, routine, a, ~xp.isnan(a))


def _screened(xp: Any, routine: Callable[[Native], Any], a: Native, is_taken: Native) -> Any:
    is_sound = is_taken.all((-2, -1), keepdims=True)
    found = routine(xp.where(is_sound, a, xp.eye(*a.shape[-2:], dtype=a.dtype)))

    def marked(part: Native) -> Native:
        nan = part.dtype.type(complex(math.nan, math.nan) if part.dtype.kind == "c" else math.nan)
        return xp.where(is_sound.reshape((*a.shape[:-2], 1, 1)[: part.ndim]), part, nan)

    return [marked(part) for part in found] if isinstance(found, tuple) else marked(found)
