"""Sums, products, extremes and moments over any axes."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

from dualcast.core.array import Array, Spec
from dualcast.core.basic import Sum, restore_axes
from dualcast.core.interpreter import bind
from dualcast.core.primitive import Arrays, Derivatives, Fusible
from dualcast.devices.base import Fold, Shape
from dualcast.fusion.loop import Loop, Output, conversion
from dualcast.ops.axes import folded_shape, sorted_axes
from dualcast.ops.eltypes import astype, converted, floating, widened
from dualcast.ops.functions import isclose
from dualcast.ops.operands import operand, operands
from dualcast.ops.pointwise import fused
from dualcast.ops.scans import balanced, cumprod, shifted, times_power_of_two, total_type
from dualcast.ops.views import flip, moveaxis, reshape
from dualcast.scalar import dtypes
from dualcast.scalar.dtypes import DType
from dualcast.scalar.operand import op

# fmt: off
__all__ = [
    "all", "allclose", "any", "array_equal", "count_nonzero", "max", "mean", "min", "prod", "std",
    "sum", "var",
]
# fmt: on


@dataclass(frozen=True)
class Reduction(Fusible):
    fold: Fold
    axes: tuple[int, ...]
    shape: Shape  # of the output, with or without the axes
    dtype: DType

    @property
    def name(self) -> str:
        return self.fold

    def lower(self, *inputs: Spec) -> Loop:
        (x,) = inputs
        output = Output(self.shape, self.dtype, self.fold if self.axes else None, self.axes)
        return Loop(conversion(x.dtype, dtypes.widened(self.dtype)), x.shape, (output,))


class Extreme(Reduction):
    def tangent(self, tangents: Derivatives, inputs: Arrays, outputs: Arrays) -> Derivatives:
        x, best = inputs[0], restore_axes(outputs[0], self.axes, inputs[0].shape)
        ties = fused(_tie, x, best, axes=self.axes, keepdims=True)
        share = fused(_share, tangents[0], x, best, ties, axes=self.axes, dtype=self.dtype)
        return [reshape(share, self.shape)]


def _is_best(x: Any, best: Any) -> Any:
    return (x == best) | op.isnan(x)


def _tie(x: Any, best: Any) -> Any:
    return astype(_is_best(x, best), dtypes.widened(x.dtype))


def _share(move: Any, x: Any, best: Any, ties: Any) -> Any:
    return op.where(_is_best(x, best), move / ties, 0)


class Product(Reduction):
    def tangent(self, tangents: Derivatives, inputs: Arrays, outputs: Arrays) -> Derivatives:
        # Each element's slope is the product of the others, found without dividing by it.
        x, move = (merged_last(one, self.axes) for one in (widened(inputs[0]), tangents[0]))
        last = x.ndim - 1
        x, own_powers, _ = balanced(x, last)
        before = shifted(cumprod(x, last), last, 1, 1)
        after = flip(shifted(cumprod(flip(x, last), last), last, 1, 1), last)
        others = sum(own_powers, last, keepdims=True) - own_powers
        slopes = times_power_of_two(before * after, others)
        total = fused(_weighted, move, slopes, axes=(last,), dtype=self.dtype)
        return [reshape(total, self.shape)]


def _weighted(move: Any, slope: Any) -> Any:
    return move * slope


def merged_last(x: Any, axes: tuple[int, ...]) -> Array:
    """The array with some axes merged into one, at the end."""
    shape = (*folded_shape(x.shape, axes, False), _count(x, axes))
    return reshape(moveaxis(x, axes, range(-len(axes), 0)), shape)


def _count(x: Array, axes: tuple[int, ...]) -> int:
    return math.prod(x.shape[axis] for axis in axes)


def _layout(x: Array, axis: Any, keepdims: bool) -> tuple[tuple[int, ...], Shape]:
    axes = sorted_axes(axis, x.ndim)
    return axes, folded_shape(x.shape, axes, keepdims)


def sum(x: Any, /, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Array:
    """The sum over some axes, by default all. Half precision is added in float32."""
    x = operand(x)
    return bind(Sum(*_layout(x, axis, keepdims), total_type(x, dtype)), x)


def prod(x: Any, /, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Array:
    """The product over some axes, by default all."""
    x = operand(x)
    dtype = total_type(x, dtype)
    if dtype == dtypes.bool_:
        return all(x, axis, keepdims=keepdims)
    x = converted(x, dtype) if dtypes.is_inexact(x.dtype) else x
    return bind(Product("multiply", *_layout(x, axis, keepdims), dtype), x)


def check_ordered(x: Array, name: str, axes: tuple[int, ...] = ()) -> None:
    if dtypes.is_complex(x.dtype):
        raise TypeError(f"{name} is not defined for {x.dtype}: complex numbers have no order")
    if not _count(x, axes):
        raise ValueError(f"{name} of no elements is not defined: the shape is {x.shape}")


def _extreme(fold: Fold, x: Any, axis: Any, keepdims: bool) -> Array:
    x = operand(x)
    axes, shape = _layout(x, axis, keepdims)
    check_ordered(x, f"the {fold}", axes)
    return bind(Extreme(fold, axes, shape, x.dtype), x)


def max(x: Any, /, axis: Any = None, *, keepdims: bool = False) -> Array:
    """The largest element over some axes. Ties share the gradient equally."""
    return _extreme("maximum", x, axis, keepdims)


def min(x: Any, /, axis: Any = None, *, keepdims: bool = False) -> Array:
    """The least element over some axes. Ties share the gradient equally."""
    return _extreme("minimum", x, axis, keepdims)


def any(x: Any, /, axis: Any = None, *, keepdims: bool = False) -> Array:
    """Whether some element is not zero."""
    x = operand(x)
    return bind(Reduction("maximum", *_layout(x, axis, keepdims), dtypes.bool_), x)


def all(x: Any, /, axis: Any = None, *, keepdims: bool = False) -> Array:
    """Whether no element is zero."""
    x = operand(x)
    return bind(Reduction("minimum", *_layout(x, axis, keepdims), dtypes.bool_), x)


def count_nonzero(x: Any, /, axis: Any = None, *, keepdims: bool = False) -> Array:
    """How many elements are not zero."""
    x = operand(x)
    return fused(_count_nonzero, x, axes=sorted_axes(axis, x.ndim), keepdims=keepdims)


def _count_nonzero(x: Any) -> Any:
    return astype(astype(x, dtypes.bool_), dtypes.int64)


def allclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Array:
    """Whether `isclose` holds throughout, as a 0-d array."""
    return all(isclose(a, b, rtol, atol, equal_nan))


def array_equal(a: Any, b: Any, /) -> Array:
    """Whether two arrays have the same shape and elements, as a 0-d array."""
    a, b = operands(a, b)
    return all(a == b) if a.shape == b.shape else any(a) & False


def mean(x: Any, /, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Array:
    """The mean over some axes, by default all."""
    x = operand(x)
    dtype = floating(x.dtype) if dtype is None else dtypes.as_dtype(dtype)
    total = sum(x, axis, dtypes.widened(dtype), keepdims=keepdims)
    count = _real_number(_count(x, sorted_axes(axis, x.ndim)), total)
    return fused(_mean, total, count, dtype=dtype)


def _real_number(number: float, like: Array) -> Any:
    return dtypes.cast_number(number, dtypes.real_of(floating(like.dtype)))


def _mean(total: Any, count: Any) -> Any:
    if dtypes.is_complex(total.dtype):  # a complex division would turn inf into NaN
        return op.complex(total.real / count, total.imag / count)
    return total / count


def _spread(formula: Any, x: Any, axis: Any, correction: float, keepdims: bool) -> Array:
    x = operand(x)
    axes, dtype = sorted_axes(axis, x.ndim), floating(x.dtype)
    centre = mean(x, axes, dtypes.widened(dtype), keepdims=True)
    squares = fused(_squared_distance, x, centre, axes=axes, keepdims=keepdims)
    freedom = _count(x, axes) - correction
    count = _real_number(freedom if freedom > 0 else math.nan, squares)
    return fused(formula, squares, count, dtype=dtypes.real_of(dtype))


def _squared_distance(x: Any, centre: Any) -> Any:
    return op.abs2(x - centre)


def _deviation(squares: Any, count: Any) -> Any:
    variance = squares / count
    return op.where(variance == 0, 0, op.sqrt(variance))


def _either(correction: float, ddof: float) -> float:
    if correction and ddof:
        raise ValueError("correction and ddof are one setting: give either")
    return correction or ddof


def var(
    x: Any, /, axis: Any = None, *, correction: float = 0, keepdims: bool = False, ddof: float = 0
) -> Array:
    """The variance, over n − `correction`. NumPy calls that `ddof`."""
    return _spread(_mean, x, axis, _either(correction, ddof), keepdims)


def std(
    x: Any, /, axis: Any = None, *, correction: float = 0, keepdims: bool = False, ddof: float = 0
) -> Array:
    """The square root of `var`. Where it is 0, so is its gradient."""
    return _spread(_deviation, x, axis, _either(correction, ddof), keepdims)
