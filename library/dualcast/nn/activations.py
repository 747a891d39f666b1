"""Activations, each one kernel, and softmax and its relatives, which never overflow."""

from __future__ import annotations

import math
from typing import Any

from dualcast.core.array import Array
from dualcast.core.interpreter import constant
from dualcast.ops import reductions
from dualcast.ops.axes import sorted_axes
from dualcast.ops.eltypes import astype, converted, floating, result_type, widened
from dualcast.ops.functions import exp, isfinite, log, where
from dualcast.ops.operands import operand
from dualcast.ops.pointwise import elementwise, fused
from dualcast.ops.views import squeeze, standalone
from dualcast.scalar import dtypes
from dualcast.scalar.operand import Operand, op


def wide(symbol: Any) -> Any:
    """For a formula: the value in single precision at least, so that it is rounded only once."""
    return astype(symbol, dtypes.widened(floating(result_type(symbol))))


def _pointwise(formula: Any, x: Any, *settings: float) -> Any:
    if isinstance(x, Operand):  # in device code, or on a dual
        return astype(formula(x, *settings), floating(result_type(x)))
    x = operand(x)
    return fused(formula, x, *settings, dtype=floating(x.dtype))


def relu(x: Any, /) -> Array:
    """max(x, 0), with a slope of 0 at 0."""
    return _pointwise(_relu, x)


def _relu(x: Any) -> Any:
    return op.where(x <= 0, 0, x)


def leaky_relu(x: Any, /, negative_slope: float = 0.01) -> Array:
    """x where it is positive, and `negative_slope` times x elsewhere."""
    return _pointwise(_leaky_relu, x, negative_slope)


def _leaky_relu(x: Any, slope: Any) -> Any:
    return op.where(x <= 0, slope * wide(x), x)


def elu(x: Any, /, alpha: float = 1.0) -> Array:
    """x where it is positive, and `alpha` (exp(x) − 1) elsewhere."""
    return _pointwise(_elu, x, alpha)


def _elu(x: Any, alpha: Any) -> Any:
    return op.where(x <= 0, alpha * op.expm1(wide(x)), x)


def sigmoid(x: Any, /) -> Array:
    """1 / (1 + exp(−x))."""
    return elementwise("sigmoid", x)


def softplus(x: Any, /) -> Array:
    """log(1 + exp(x))."""
    return elementwise("logaddexp", x, 0)


def silu(x: Any, /) -> Array:
    """x times its sigmoid."""
    return _pointwise(_silu, x)


def _silu(x: Any) -> Any:
    return wide(x) * op.sigmoid(wide(x))


def gelu(x: Any, /) -> Array:
    """x times the standard normal distribution function at x, with no approximation."""
    return _pointwise(_gelu, x)


def _gelu(x: Any) -> Any:
    return wide(x) * (op.erfc(wide(x) * -math.sqrt(0.5)) / 2)


def _shifted(x: Any, axis: Any) -> tuple[Array, Array, dtypes.DType]:
    """x less a constant that makes its largest element 0; that constant; the result's eltype."""
    x = operand(x)
    dtype = floating(x.dtype)
    x = widened(converted(x, dtype))
    fold = reductions.max if x.size else reductions.sum  # no elements have no largest
    top = fold(constant(x), axis, keepdims=True)
    shift = where(isfinite(top), top, 0)
    return x - shift, shift, dtype


def _log_total(shifted: Array, axis: Any) -> Array:
    return log(reductions.sum(exp(shifted), axis, keepdims=True))


def logsumexp(x: Any, /, axis: Any = None, *, keepdims: bool = False) -> Array:
    """log(sum(exp(x))) over some axes, by default all."""
    shifted, shift, dtype = _shifted(x, axis)
    total = converted(_log_total(shifted, axis) + shift, dtype)
    return total if keepdims else standalone(squeeze(total, sorted_axes(axis, total.ndim)))


def log_softmax(x: Any, /, axis: Any = -1) -> Array:
    """The logarithm of `softmax`."""
    shifted, _, dtype = _shifted(x, axis)
    return converted(shifted - _log_total(shifted, axis), dtype)


def softmax(x: Any, /, axis: Any = -1) -> Array:
    """exp(x), scaled to add up to 1 along an axis."""
    shifted, _, dtype = _shifted(x, axis)
    weights = exp(shifted)
    return converted(weights / reductions.sum(weights, axis, keepdims=True), dtype)
