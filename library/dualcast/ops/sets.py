"""Distinct elements, and membership."""

from __future__ import annotations

from typing import Any, NamedTuple

from dualcast.core.array import Array
from dualcast.core.interpreter import stager, unstaged
from dualcast.ops import reductions
from dualcast.ops.creation import positions
from dualcast.ops.eltypes import astype, copied, promoted
from dualcast.ops.functions import imag, isnan, minimum, real
from dualcast.ops.gathering import require_concrete, true_positions
from dualcast.ops.operands import as_arrays, operand
from dualcast.ops.scans import cumsum, diff, shifted
from dualcast.ops.sorting import argsort, searchsorted, sort
from dualcast.ops.views import expand_dims, ravel, reshape
from dualcast.scalar import dtypes

__all__ = ["isin", "unique", "unique_all", "unique_counts", "unique_inverse", "unique_values"]


class UniqueAll(NamedTuple):
    values: Array
    indices: Array
    inverse_indices: Array
    counts: Array


class UniqueCounts(NamedTuple):
    values: Array
    counts: Array


class UniqueInverse(NamedTuple):
    values: Array
    inverse_indices: Array


def _order(flat: Array) -> Array:
    if not dtypes.is_complex(flat.dtype):
        return argsort(flat)
    order = argsort(imag(flat))
    for key in (real(flat), isnan(flat)):
        order = order[argsort(key[order])]
    return order


def _unique(x: Any, equal_nan: bool = False) -> UniqueAll:
    x = operand(x)
    require_concrete(x, "unique")
    with unstaged():
        flat = ravel(x)
        order = _order(flat)
        ordered = flat[order]
        previous = shifted(ordered, 0, 1, 0)
        repeated = (ordered == previous) | (isnan(ordered) & isnan(previous) & equal_nan)
        is_first = ~repeated | (positions(x.size, x._place) == 0)
        (starts,) = true_positions(is_first, "unique")
        inverse = reshape(order.at[order].set(cumsum(is_first) - 1), x.shape)
        found = ordered[starts], order[starts], inverse, diff(starts, append=x.size)
    return UniqueAll(*(map(copied, found) if stager() else found))


def unique_all(x: Any, /) -> UniqueAll:
    """The distinct elements in order, where each first occurs, which each element is, and counts.

    Each NaN is distinct.
    """
    return _unique(x)


def unique_values(x: Any, /) -> Array:
    """The distinct elements, in order."""
    return _unique(x).values


def unique_counts(x: Any, /) -> UniqueCounts:
    """The distinct elements, and how often each occurs."""
    found = _unique(x)
    return UniqueCounts(found.values, found.counts)


def unique_inverse(x: Any, /) -> UniqueInverse:
    """The distinct elements, and which of them each element is."""
    found = _unique(x)
    return UniqueInverse(found.values, found.inverse_indices)


def unique(
    x: Any,
    /,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    *,
    equal_nan: bool = True,
) -> Any:
    """NumPy's spelling of `unique_all`, in which NaNs count as one."""
    wanted = True, return_index, return_inverse, return_counts
    parts = [part for part, flag in zip(_unique(x, equal_nan), wanted, strict=True) if flag]
    return tuple(parts) if parts[1:] else parts[0]


def isin(x1: Any, x2: Any, /, *, invert: bool = False) -> Array:
    """Whether each element of `x1` is among those of `x2`."""
    given = as_arrays(x1, x2)
    if dtypes.differ_in_sign(*(one.dtype for one in given)):  # as floats they would round
        x, members = (astype(one, dtypes.int64) for one in given)
        return (isin(x, members) & (x >= 0)) ^ bool(invert)
    x, members = promoted(*given)
    members = ravel(members)
    if dtypes.is_complex(x.dtype) or not members.size:
        found = reductions.any(expand_dims(x, -1) == members, -1)
    else:
        members = sort(members)
        found = members[minimum(searchsorted(members, x), members.size - 1)] == x
    return ~found if invert else found
