"""Functions of NumPy's that are short formulas in ours. They are reached only as `np.f(x)`."""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from dualcast.core.array import Array
from dualcast.ops import creation, joining, reductions, views
from dualcast.ops.axes import one_axis
from dualcast.ops.eltypes import converted, floating, placed, result_type, widened
from dualcast.ops.functions import conj, isnan, maximum, minimum, where
from dualcast.ops.operands import operand
from dualcast.ops.products import matmul


def _average(x: Any, /, axis: Any = None, weights: Any = None, keepdims: bool = False) -> Array:
    if weights is None:
        return reductions.mean(x, axis, keepdims=keepdims)
    x, weights = placed(x, weights)
    if weights.shape != x.shape:
        if not isinstance(axis, int) or weights.shape != (x.shape[one_axis(axis, x.ndim)],):
            raise ValueError(
                f"weights of shape {weights.shape} do not fit axis {axis} of {x.shape}"
            )
        weights = views.reshape(weights, (-1, *[1] * (x.ndim - 1 - one_axis(axis, x.ndim))))
    dtype = floating(result_type(x, weights))
    x, weights = views.broadcast_arrays(*(widened(converted(one, dtype)) for one in (x, weights)))
    total, weight = (reductions.sum(one, axis, keepdims=keepdims) for one in (x * weights, weights))
    return converted(total / weight, dtype)


def _nansum(x: Array, /, axis: Any = None, keepdims: bool = False) -> Array:
    return reductions.sum(_without_nan(x), axis, keepdims=keepdims)


def _nanmean(x: Array, /, axis: Any = None, keepdims: bool = False) -> Array:
    return _average(_without_nan(x), axis, ~isnan(x), keepdims)


def _without_nan(x: Array) -> Array:
    return where(isnan(x), False, x)


def _ptp(x: Array, /, axis: Any = None, keepdims: bool = False) -> Array:
    return reductions.max(x, axis, keepdims=keepdims) - reductions.min(x, axis, keepdims=keepdims)


def _ignoring_nan(choose: Callable[..., Array]) -> Callable[..., Array]:
    return lambda a, b, /: where(isnan(a), b, where(isnan(b), a, choose(a, b)))


def _select(conditions: Any, choices: Any, /, default: Any = 0) -> Array:
    for condition, choice in reversed(list(zip(conditions, choices, strict=True))):
        default = where(condition, choice, default)
    return default


def _polyval(coefficients: Any, x: Any, /) -> Array:
    coefficients, x = placed(coefficients, x)
    terms = views.unstack(coefficients)
    return reduce(lambda total, term: total * x + term, terms, creation.zeros_like(x))


def _trapezoid(y: Any, /, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Array:
    y = views.moveaxis(y if x is None else placed(y, x)[0], axis, -1)
    if x is not None:
        x = placed(y, x)[1]
        x = x if x.ndim == 1 else views.moveaxis(x, axis, -1)
        dx = x[..., 1:] - x[..., :-1]
    return reductions.sum(dx * (y[..., 1:] + y[..., :-1]) / 2, -1)


def _convolve(a: Any, v: Any, /, mode: str = "full") -> Array:
    return _convolution(a, v, mode, late=False)


def _correlate(a: Any, v: Any, /, mode: str = "valid") -> Array:
    a, v = map(views.atleast_1d, placed(a, v))
    return _convolution(a, views.flip(conj(v)), mode, late=len(v) > len(a))


def _convolution(a: Any, v: Any, mode: str, late: bool) -> Array:
    """`late` takes the later of the two middles that a window of an even length has."""
    short, long = sorted(map(views.atleast_1d, placed(a, v)), key=len)
    if short.ndim != 1 or long.ndim != 1 or not short.size:
        raise ValueError(f"expected two vectors with elements, not {short.shape} and {long.shape}")
    reach = len(short) - 1
    before = (reach + 1 - late) // 2
    margins = {"full": (reach, reach), "same": (before, reach - before), "valid": (0, 0)}
    if mode not in margins:
        raise ValueError(f"the mode is 'full', 'same' or 'valid', not {mode!r}")
    long = joining.pad(long, margins[mode])
    starts = creation.positions(len(long) - reach, long._place, trailing=1)
    return matmul(long[starts + creation.positions(len(short), long._place)], views.flip(short))


def _cov(m: Array, /, rowvar: bool = True, bias: bool = False, ddof: int | None = None) -> Array:
    if m.ndim > 2:
        raise ValueError(f"cov needs a vector or a matrix, not shape {m.shape}")
    rows = views.atleast_2d(m if rowvar else m.T)
    rows = converted(rows, np.result_type(widened(rows).dtype, np.float64))
    centred = rows - reductions.mean(rows, 1, keepdims=True)
    count = rows.shape[1] - ((not bias) if ddof is None else ddof)
    return views.standalone(views.squeeze(matmul(centred, conj(centred).T) / max(count, 0)))


def _atleast_3d(x: Any, /) -> Array:
    x = operand(x)
    return x if x.ndim > 2 else views.atleast_2d(x)[..., None]


def _array_split(x: Array, cuts: Any, /, axis: int = 0) -> list[Array]:
    axis = one_axis(axis, x.ndim)
    if hasattr(cuts, "__len__"):
        return views.split(x, cuts, axis)
    ends = np.cumsum([len(part) for part in np.array_split(np.arange(x.shape[axis]), cuts)])
    return views.split(x, ends[:-1].tolist(), axis)


def _delete(x: Array, index: Any, /, axis: int | None = None) -> Array:
    x, axis = (views.ravel(x), 0) if axis is None else (x, one_axis(axis, x.ndim))
    index = index.tolist() if isinstance(index, Array) else index  # the shape depends on it
    return x[(slice(None),) * axis + (np.delete(np.arange(x.shape[axis]), index),)]


COMPOSED: dict[str, Callable[..., Any]] = {
    "numpy.array_split": _array_split,
    "numpy.atleast_3d": _atleast_3d,
    "numpy.average": _average,
    "numpy.convolve": _convolve,
    "numpy.correlate": _correlate,
    "numpy.cov": _cov,
    "numpy.delete": _delete,
    "numpy.dstack": lambda arrays, /: joining.concat([*map(_atleast_3d, arrays)], axis=2),
    "numpy.fliplr": lambda x, /: views.flip(x, 1),
    "numpy.flipud": lambda x, /: views.flip(x, 0),
    "numpy.fmax": _ignoring_nan(maximum),
    "numpy.fmin": _ignoring_nan(minimum),
    "numpy.hsplit": lambda x, cuts, /: views.split(x, cuts, min(x.ndim - 1, 1)),
    "numpy.linalg.multi_dot": lambda arrays, /: reduce(matmul, arrays),
    "numpy.nanmean": _nanmean,
    "numpy.nansum": _nansum,
    "numpy.polyval": _polyval,
    "numpy.ptp": _ptp,
    "numpy.select": _select,
    "numpy.trapezoid": _trapezoid,
    "numpy.vsplit": lambda x, cuts, /: views.split(x, cuts, 0),
}
