"""Writes a diagonal in place."""

from __future__ import annotations

from typing import Any

import numpy as np

from dualcast.core.array import Array
from dualcast.ops.conversion import asarray
from dualcast.ops.creation import positions
from dualcast.ops.operands import operand
from dualcast.ops.views import ravel
from dualcast.scalar.operand import NUMBERS

__all__ = ["fill_diagonal"]


def fill_diagonal(a: Array, val: Any) -> None:
    """Sets each `a[i, …, i]` in place. An array of values is flattened, and repeated or cut."""
    if not isinstance(a, Array):
        raise TypeError(f"fill_diagonal changes a dualcast array in place, not {type(a).__name__}")
    if a.ndim < 2 or (a.ndim > 2 and len(set(a.shape)) > 1):
        raise ValueError(
            f"fill_diagonal takes a matrix, or more axes of one size, not shape {a.shape}"
        )
    steps = positions(min(a.shape), a._place)
    if isinstance(val, (list, tuple, range, np.ndarray)):
        val = asarray(val, device=a.device, memory=a.memory)
    if not isinstance(val, NUMBERS) and (val := operand(val)).ndim:
        if not val.size:
            return
        val = ravel(val)[steps % val.size]
    a[(steps,) * a.ndim] = val
