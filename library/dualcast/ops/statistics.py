"""Counts in bins, quantiles and interpolation: what is read off ordered values."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from dualcast.core.array import Array
from dualcast.core.interpreter import constant, stager, unstaged
from dualcast.ops import reductions
from dualcast.ops.axes import folded_shape, integers, sorted_axes
from dualcast.ops.conversion import asarray, is_array
from dualcast.ops.creation import positions
from dualcast.ops.eltypes import astype, converted, floating, placed, result_type, widened
from dualcast.ops.functions import clip, isfinite, isnan, minimum, where
from dualcast.ops.gathering import require_concrete, scatter_add
from dualcast.ops.joining import stack
from dualcast.ops.operands import operands
from dualcast.ops.pointwise import fused
from dualcast.ops.reductions import check_ordered, merged_last
from dualcast.ops.scans import diff, total_type
from dualcast.ops.sorting import searchsorted, sort
from dualcast.ops.views import atleast_1d, moveaxis, ravel, reshape, standalone, unstack
from dualcast.scalar import dtypes
from dualcast.scalar.operand import NUMBERS, op

__all__ = ["bincount", "histogram", "interp", "percentile", "quantile"]


def _arrays_among(settings: Any) -> list[Any]:
    """Those in nested lists, NumPy's apart."""
    if isinstance(settings, (list, tuple)):
        return [one for setting in settings for one in _arrays_among(setting)]
    return [settings] if is_array(settings) and not isinstance(settings, np.ndarray) else []


def _is_host_data(value: Any) -> bool:
    return not _arrays_among(value)


def _data(x: Any, *settings: Any) -> Array:
    """A number or a list goes to the device of any array among the settings."""
    return placed(x, *_arrays_among(settings))[0]


def _beside(x: Array, setting: Any) -> Array:
    """Edges and quantiles follow the data to its device even from NumPy, as indices do."""
    if isinstance(setting, np.ndarray) and setting.ndim:
        return asarray(setting, device=x.device, memory=x.memory)
    return operands(x, setting)[1]


def _checked(
    rule: Callable[[Any], Any], given: Any, values: Array, message: str, *, waits: bool = False
) -> Array:
    """Whether a rule holds throughout `values`, which were made from `given`.

    It raises where the host knows that it does not, which on a GPU it only learns if it `waits`.
    Elsewhere, and under jit, the caller must spoil its result.
    """
    holds = reductions.all(rule(constant(values)))
    if _is_host_data(given):
        is_broken = not np.all(rule(np.asarray(given)))
    elif stager() is not None:
        is_broken = False
    elif isinstance(holds._data, (np.ndarray, np.generic)):
        is_broken = not holds._data  # `not holds` would be reported as a transfer
    else:
        is_broken = waits and not holds
    if is_broken:
        raise ValueError(message)
    return holds


def _never_falls(values: Any) -> Any:
    return values[:-1] <= values[1:]


def _totals(size: int, slots: Array, weights: Array | None) -> Array:
    """In 64 bits, since a float32 total that grows by one term at a time stalls at 2²⁴ terms."""
    if weights is None:
        weights = placed(slots, 1)[1]
    wide = total_type(weights, None)
    wide = result_type(wide, dtypes.float64) if dtypes.is_inexact(wide) else wide
    return scatter_add((size,), converted(weights, wide), [slots])


def _weighted(x: Any, weights: Any, name: str) -> tuple[Array, Array | None]:
    if weights is None:
        return placed(x)[0], None
    x, weights = placed(x, weights)
    if weights.shape != x.shape:
        raise ValueError(f"{name} needs weights of shape {x.shape}, not {weights.shape}")
    return x, weights


def bincount(x: Any, weights: Any = None, minlength: int = 0) -> Array:
    """How often each of 0, 1, … occurs in a vector, or the float64 total of its weights."""
    with unstaged():  # jit knows the elements of a list
        x, weights = _weighted(x, weights, "bincount")
    if x.ndim != 1:
        raise ValueError(f"bincount takes a vector, not shape {x.shape}")
    if x.size and dtypes.is_inexact(x.dtype):
        raise TypeError(f"bincount counts integers, not {x.dtype}")
    if weights is not None and dtypes.is_complex(weights.dtype):
        raise TypeError(f"bincount takes real weights, not {weights.dtype}")
    (size,) = integers(minlength)
    if size < 0:
        raise ValueError(f"minlength cannot be negative, but it is {size}")
    if x.size:
        require_concrete(x, "bincount")
        with unstaged():
            least, largest = stack([reductions.min(x), reductions.max(x)]).tolist()
        if least < 0:
            raise ValueError(f"bincount counts no negative numbers, but there is {least}")
        size = max(size, largest + 1)
    weights = None if weights is None else converted(weights, dtypes.float64)
    return _totals(size, converted(x, dtypes.int64), weights)


def histogram(
    a: Any, bins: Any = 10, range: Any = None, density: bool = False, weights: Any = None
) -> tuple[Array, Array]:
    """The count or the total weight in each bin, and the bins' edges.

    `bins` is the edges, or how many equal bins divide `range`, by default that of the elements.
    A bin holds its left edge, and the last one its right edge too.
    """
    if isinstance(bins, str):
        raise TypeError(f"histogram takes a number of bins or their edges, not the rule {bins!r}")
    a, weights = _weighted(_data(a, bins, range, weights), weights, "histogram")
    check_ordered(a, "a histogram")
    a = ravel(converted(a, dtypes.uint8 if a.dtype == dtypes.bool_ else a.dtype))
    if isinstance(bins, NUMBERS) or getattr(bins, "ndim", None) == 0:
        edges, is_valid = _even_edges(a, integers(bins)[0], range)
    else:
        edges, is_valid = _given_edges(a, bins)
    # The first and the last slot take what lies outside, and NaN.
    slots = searchsorted(edges, a, "right") - (a == edges[-1, ...])
    totals = _totals(edges.size + 1, slots, None if weights is None else ravel(weights))[1:-1]
    if density:
        totals = totals / _widths(edges) / reductions.sum(totals)
    elif weights is not None:
        totals = converted(totals, weights.dtype)
    spoilt = math.nan if dtypes.is_inexact(totals.dtype) else dtypes.cast(np.int8(-1), totals.dtype)
    return where(is_valid, totals, spoilt), edges


def _given_edges(a: Array, bins: Any) -> tuple[Array, Array]:
    edges = placed(a, _beside(a, bins))[1]
    check_ordered(edges, "a histogram")
    if edges.ndim != 1 or not edges.size:
        raise ValueError(f"the edges of bins are a vector with elements, not shape {edges.shape}")
    message = "the edges of bins must not decrease or be NaN"
    return asarray(edges, copy=True), _checked(_never_falls, bins, edges, message, waits=True)


def _even_edges(a: Array, count: int, span: Any) -> tuple[Array, Array]:
    if count < 1:
        raise ValueError(f"a histogram needs at least one bin, not {count}")
    if span is None:
        span = (reductions.min(a), reductions.max(a)) if a.size else (0, 1)
    pair = span if isinstance(span, (list, tuple)) else unstack(atleast_1d(_beside(a, span)))
    _, *ends = operands(a, *pair)
    if len(ends) != 2 or any(end.ndim or dtypes.is_complex(end.dtype) for end in ends):
        raise ValueError("the range of a histogram is two real numbers")
    # Rounding decides the bin of an element on an edge, so this is done in NumPy's precision.
    low, high = (converted(end, floating(result_type(*ends))) for end in ends)
    dtype = floating(result_type(a, *ends))
    edges = fused(_edge, positions(count + 1, a._place), low, high, count, dtype=dtype)
    if _is_host_data(span) and not -math.inf < span[0] <= span[1] < math.inf:
        raise ValueError(f"the range of a histogram must be finite and in order, not {span}")
    message = (
        f"cannot make {count} bins of {dtype}: the range, which is by default that of the "
        "elements, must be in order, of finite width, and wide enough for the edges to differ"
    )
    return edges, _checked(_are_distinct_edges, edges, edges, message, waits=True)


def _edge(index: Any, low: Any, high: Any, count: Any) -> Any:
    is_point = low == high
    low, high = op.where(is_point, low - 0.5, low), op.where(is_point, high + 0.5, high)
    return op.where(index == count, high, astype(index, low.dtype) * ((high - low) / count) + low)


def _are_distinct_edges(edges: Array) -> Array:
    return (edges[:-1] < edges[1:]) & isfinite(edges[:-1]) & isfinite(edges[1:])


def _widths(edges: Array) -> Array:
    """Differences of rising integers are exact in uint64, whatever their size and sign."""
    exact = dtypes.float64 if dtypes.is_inexact(edges.dtype) else dtypes.uint64
    return converted(diff(converted(edges, exact)), dtypes.float64)


def interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Array:
    """The broken line through the points (`xp`, `fp`) at each `x`, in double precision.

    `left` and `right` are its values beyond the ends, by default those at the ends. The slope at
    a knot is that of the segment after it, and at the last knot that of the segment before.
    """
    x, knots, heights, *beyond = placed(x, xp, fp, *(v for v in (left, right) if v is not None))
    if knots.ndim != 1 or knots.shape != heights.shape or not knots.size:
        raise ValueError(
            "interp needs xp and fp to be vectors of one length, with elements, not of shapes "
            f"{knots.shape} and {heights.shape}"
        )
    if any(value.ndim for value in beyond):
        raise ValueError("interp takes one number each for left and right")
    is_complex = dtypes.is_complex(heights.dtype)
    if any(dtypes.is_complex(one.dtype) for one in (x, knots, *([] if is_complex else beyond))):
        raise TypeError("interp needs x and xp to be real, and left and right too if fp is")
    is_valid = _checked(_never_falls, xp, knots, "interp needs xp not to decrease or be NaN")
    dtype = dtypes.complex128 if is_complex else dtypes.float64
    x, knots = converted(x, dtypes.float64), converted(knots, dtypes.float64)
    heights = converted(heights, dtype)
    left = heights[0, ...] if left is None else converted(beyond[0], dtype)
    right = heights[-1, ...] if right is None else converted(beyond[-1], dtype)
    inside = heights[0, ...] if knots.size == 1 else _broken_line(x, knots, heights)
    return fused(_with_ends, x, inside, knots[0, ...], knots[-1, ...], left, right, is_valid)


def _broken_line(x: Array, knots: Array, heights: Array) -> Array:
    start = clip(searchsorted(knots, x, "right") - 1, 0, knots.size - 2)
    end = start + 1
    return fused(_on_segment, x, knots[start], knots[end], heights[start], heights[end])


def _on_segment(x: Any, x0: Any, x1: Any, y0: Any, y1: Any) -> Any:
    if dtypes.is_complex(y0.dtype):  # by parts, so that an infinity in one leaves the other alone
        parts = (_on_segment(x, x0, x1, part(y0), part(y1)) for part in (op.real, op.imag))
        return op.where(op.isnan(x), x, op.complex(*parts))
    slope = (y1 - y0) / (x1 - x0)
    # A line is drawn from its far end to be exact there, or if its near end is infinite.
    from_end = (x == x1) | (op.isnan(slope * (x - x0) + y0) & (x != x0))
    anchor, height = op.where(from_end, x1, x0), op.where(from_end, y1, y0)
    line = slope * (x - anchor) + height
    needs_no_slope = op.isnan(line) & ((x == anchor) | (y0 == y1))
    return op.where(op.isnan(x), x, op.where(needs_no_slope, height, line))


def _with_ends(
    x: Any, inside: Any, first: Any, last: Any, left: Any, right: Any, is_valid: Any
) -> Any:
    value = op.where(x < first, left, op.where(x > last, right, inside))
    return op.where(is_valid, value, math.nan)


def quantile(a: Any, q: Any, axis: Any = None, *, keepdims: bool = False) -> Array:
    """The values below which shares `q` of the elements lie, interpolated linearly.

    The axes of `q` come first. Ties share their gradients, as in `sort`.
    """
    return _quantile(a, q, axis, keepdims, 1, "quantile")


def percentile(a: Any, q: Any, axis: Any = None, *, keepdims: bool = False) -> Array:
    """`quantile`, with `q` from 0 to 100."""
    return _quantile(a, q, axis, keepdims, 100, "percentile")


def _quantile(a: Any, q: Any, axis: Any, keepdims: bool, whole: int, name: str) -> Array:
    a = _data(a, q)
    shares, axes = _beside(a, q), sorted_axes(axis, a.ndim)
    check_ordered(a, f"a {name}", axes)
    check_ordered(shares, f"a {name}")
    is_extreme = whole == 1 and not dtypes.is_inexact(shares.dtype)  # q is 0 or 1
    dtype = a.dtype if is_extreme else result_type(a.dtype, shares / whole)
    shares = converted(shares, dtypes.float64)

    def is_in_range(values: Any) -> Any:
        return (values >= 0) & (values <= whole)

    message = f"a {name} needs q from 0 to {whole}"
    is_valid = _checked(is_in_range, q, shares, message)
    ordered = moveaxis(sort(widened(merged_last(a, axes))), -1, 0)
    last, largest = len(ordered) - 1, ordered[-1, ...]
    shares = reshape(placed(a, shares)[1], shares.shape + (1,) * largest.ndim)
    if is_extreme:
        found = where(shares == 0, ordered[0, ...], largest)
    else:
        found = _between_neighbours(ordered, where(is_valid, shares / whole * last, 0))
    if dtypes.is_inexact(dtype):
        found = where(is_valid, where(isnan(largest), largest, found), math.nan)
    elif not _is_host_data(q) and not is_valid:  # integers have no NaN to show it with
        raise ValueError(message)
    shape = found.shape[: found.ndim - largest.ndim] + folded_shape(a.shape, axes, keepdims)
    return standalone(reshape(converted(found, dtype), shape))


def _between_neighbours(ordered: Array, position: Array) -> Array:
    """`position` is along the first axis, and ends in an axis of size 1 for each other one."""
    last = len(ordered) - 1
    # The last position belongs to the segment before it, which gives it a slope.
    below = minimum(converted(constant(position), dtypes.int64), max(last - 1, 0))
    index = reshape(below, below.shape[: below.ndim - ordered.ndim + 1])
    return fused(_blend, ordered[index], ordered[minimum(index + 1, last)], position - below)


def _blend(low: Any, high: Any, share: Any) -> Any:
    low, high = astype(low, dtypes.float64), astype(high, dtypes.float64)
    gap = high - op.where((share == 1) & op.isinf(high - low), high, low)
    # From the nearer end, so that both are exact.
    return op.where(share < 0.5, low + gap * share, high - gap * (1 - share))
