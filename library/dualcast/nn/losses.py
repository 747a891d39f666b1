"""Losses. Each takes `reduction`: "mean", "sum", or "none" for one loss an item."""

from __future__ import annotations

import math
from typing import Any

from dualcast.core.array import Array
from dualcast.nn.activations import log_softmax, wide
from dualcast.ops import reductions
from dualcast.ops.creation import positions
from dualcast.ops.eltypes import converted, floating, placed, result_type, widened
from dualcast.ops.functions import where
from dualcast.ops.operands import operands
from dualcast.ops.pointwise import fused
from dualcast.scalar import dtypes
from dualcast.scalar.operand import op


def _reduced(losses: Array, reduction: str, dtype: dtypes.DType) -> Array:
    folds: dict[str, Any] = {"mean": reductions.mean, "sum": reductions.sum, "none": lambda x: x}
    if reduction not in folds:
        raise ValueError(f"there is no reduction {reduction!r}; choose from {', '.join(folds)}")
    return converted(folds[reduction](losses), dtypes.real_of(floating(dtype)))


def _pairwise(
    formula: Any, reduction: str, predictions: Any, targets: Any, *settings: Any
) -> Array:
    x, y = operands(predictions, targets)
    if y.ndim and x.shape != y.shape:  # (n, 1) against (n,) would compare every pair
        raise ValueError(f"the predictions have shape {x.shape}, but the targets {y.shape}")
    dtype = result_type(x, y) if dtypes.is_inexact(y.dtype) else x.dtype
    y = converted(y, floating(dtype)) if y._weak or not dtypes.is_inexact(y.dtype) else y
    return _reduced(fused(formula, x, y, *settings), reduction, dtype)


def mse_loss(predictions: Any, targets: Any, *, reduction: str = "mean") -> Array:
    """The squared size of the error, real or complex."""
    return _pairwise(_squared_error, reduction, predictions, targets)


def _squared_error(x: Any, y: Any) -> Any:
    return op.abs2(wide(x) - y)


def huber_loss(
    predictions: Any, targets: Any, *, delta: float = 1.0, reduction: str = "mean"
) -> Array:
    """Half the squared error up to `delta`, and linear in its size beyond."""
    if not delta > 0:
        raise ValueError(f"delta must be positive, not {delta}")
    return _pairwise(_huber, reduction, predictions, targets, delta)


def _huber(x: Any, y: Any, delta: Any) -> Any:
    error = wide(x) - y
    return op.where(abs(error) <= delta, op.abs2(error) / 2, delta * (abs(error) - delta / 2))


def binary_cross_entropy(logits: Any, targets: Any, *, reduction: str = "mean") -> Array:
    """The cross-entropy between probabilities `targets` and the sigmoid of `logits`."""
    return _pairwise(_binary_cross_entropy, reduction, logits, targets)


def _binary_cross_entropy(logit: Any, target: Any) -> Any:
    logit, target = wide(logit), wide(target)
    return target * op.logaddexp(-logit, 0) + (1 - target) * op.logaddexp(logit, 0)


def cross_entropy(logits: Any, targets: Any, *, reduction: str = "mean") -> Array:
    """The cross-entropy of the softmax over the last axis, against labels or probabilities.

    A label that is out of range gives NaN: raising would mean waiting for the device.
    """
    x, y = placed(logits, targets)
    is_labels = y.dtype.kind in "iu"
    if y.shape != (x.shape[:-1] if is_labels else x.shape):
        raise ValueError(
            f"logits of shape {x.shape} need integer labels of shape {x.shape[:-1]} or "
            f"probabilities of their own shape, not {y.dtype} of shape {y.shape}"
        )
    surprise = -log_softmax(widened(x))
    if not is_labels:
        losses = reductions.sum(y * where((y == 0) & (surprise == math.inf), 0, surprise), -1)
        return _reduced(losses, reduction, result_type(x, y))
    chosen = y[..., None] == positions(x.shape[-1], x._place)
    stray = ~reductions.any(chosen, -1, keepdims=True)
    return _reduced(fused(_picked, surprise, chosen, stray, axes=(x.ndim - 1,)), reduction, x.dtype)


def _picked(surprise: Any, chosen: Any, stray: Any) -> Any:
    return op.where(stray, surprise * math.nan, op.where(chosen, surprise, 0))
