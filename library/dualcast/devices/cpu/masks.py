"""Control flow in lock-step.

A value is a NumPy scalar while it is the same in all lanes, and otherwise an array that broadcasts
to the lanes' shape. Values are never changed in place. A mask is True, False or such an array.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np

Mask: TypeAlias = Any


def narrow(mask: Mask, condition: Any) -> Mask:
    """The lanes of `mask` in which the condition holds."""
    if condition.ndim == 0:
        return mask if condition else False
    both = condition if mask is True else mask & condition
    count = np.count_nonzero(both)
    return False if count == 0 else True if count == both.size else both


def rounds(mask: Mask, count: Any) -> Iterator[tuple[Any, Mask]]:
    """Each value of a loop's counter, with the lanes that reach it."""
    for counter in map(np.int64, range(int(count.max()))):
        if count.ndim:
            mask = narrow(mask, counter < count)
            if mask is False:
                return
        yield counter, mask


def in_range(mask: Mask, offset: Any) -> Any:
    """Offsets that are safe to read: idle lanes hold anything."""
    return offset if mask is True or offset.ndim == 0 else np.where(mask, offset, 0)


def active(shape: tuple[int, ...], mask: Mask, *values: Any) -> list[Any]:
    """Each value as a vector over the active lanes."""
    full = [one if one.shape == shape else np.broadcast_to(one, shape) for one in values]
    if mask is True:
        return [one.ravel() for one in full]
    mask = np.broadcast_to(mask, shape)
    return [one[mask] for one in full]


def spread(shape: tuple[int, ...], mask: Mask, vector: Any) -> Any:
    """The inverse of `active`."""
    if mask is True:
        return vector.reshape(shape)
    full = np.zeros(shape, vector.dtype)
    full[np.broadcast_to(mask, shape)] = vector
    return full


def select(condition: Any, first: Any, second: Any) -> Any:
    """`np.where` for values of one eltype, with no branch on each element and no needless copy."""
    if condition.ndim == 0:
        return first if condition else second
    if condition.size < 1024 or first.dtype.kind not in "fiu":
        return np.where(condition, first, second)
    bits = f"u{first.dtype.itemsize}"
    ours, theirs = first.view(bits), second.view(bits)
    return ((ours ^ theirs) * condition ^ theirs).view(first.dtype)
