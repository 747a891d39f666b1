"""The Euclidean norm, in one pass that neither overflows nor underflows."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from dualcast.core.array import Array, Spec
from dualcast.core.basic import restore_axes
from dualcast.core.interpreter import bind, bind_all
from dualcast.core.primitive import Arrays, Derivatives, Fusible
from dualcast.fusion.loop import Loop, Output
from dualcast.ops.axes import folded_shape
from dualcast.ops.eltypes import converted, floating
from dualcast.ops.pointwise import fused
from dualcast.scalar import dtypes, ir
from dualcast.scalar.builder import Builder
from dualcast.scalar.dtypes import DType
from dualcast.scalar.operand import op


def _scales(real: DType) -> tuple[float, float, float]:
    """Factors that lift tiny elements and lower huge ones, and a sum of squares that is tiny."""
    top = np.finfo(real).maxexp
    return 2.0 ** (top * 7 // 10), 2.0 ** -(top // 2 + 2), 2.0 ** -(top // 2)


@lru_cache(None)
def _squares(dtype: DType) -> ir.Function:
    builder = Builder()
    x = builder.convert(builder.parameter(dtype), dtypes.widened(floating(dtype)))
    lift, lower, _ = _scales(dtypes.real_of(x.dtype))

    parts = [x.real, x.imag] if dtypes.is_complex(x.dtype) else [x]

    def squares(values: list[Any]) -> Any:
        first, *rest = map(op.square, values)
        return sum(rest, first)

    lifted, lowered = ([part * factor for part in parts] for factor in (lift, lower))
    return builder.finish("norm", [squares(one) for one in (lifted, parts, lowered)])


@lru_cache(None)
def _root(dtype: DType, real: DType) -> ir.Function:
    builder = Builder()
    builder.parameter(dtype)
    lifted, plain, lowered = (builder.parameter(real) for _ in range(3))
    lift, lower, tiny = _scales(real)
    large = op.where(op.isinf(plain), op.sqrt(lowered) / lower, op.sqrt(plain))
    return builder.finish("norm", [op.where(plain < tiny, op.sqrt(lifted) / lift, large)])


@dataclass(frozen=True)
class ScaledSquares(Fusible):
    """Sums of squares at three scales, in one pass: one of them is in range. They are constants."""

    axes: tuple[int, ...]
    keepdims: bool
    remembers_outputs = False

    def lower(self, *inputs: Spec) -> Loop:
        (x,) = inputs
        function, shape = _squares(x.dtype), folded_shape(x.shape, self.axes, self.keepdims)
        output = Output(shape, function.results[0].dtype, "add" if self.axes else None, self.axes)
        return Loop(function, x.shape, (output,) * 3)

    def tangent(self, tangents: Derivatives, inputs: Arrays, outputs: Arrays) -> Derivatives:
        return [None] * 3


@dataclass(frozen=True)
class Norm(Fusible):
    """Takes an array and its `ScaledSquares`: the value comes from those, the slope from it."""

    axes: tuple[int, ...]

    def lower(self, *inputs: Spec) -> Loop:
        x, sums = inputs[:2]
        return Loop(_root(x.dtype, sums.dtype), sums.shape, (Output(*sums),))

    def tangent(self, tangents: Derivatives, inputs: Arrays, outputs: Arrays) -> Derivatives:
        x, (length,) = inputs[0], outputs
        spread = restore_axes(length, self.axes, x.shape)
        keepdims = length.ndim == x.ndim
        return [fused(_along_unit, tangents[0], x, spread, axes=self.axes, keepdims=keepdims)]

    def pullback(
        self, cotangents: Derivatives, inputs: Arrays, outputs: Arrays, wanted: Any
    ) -> Derivatives:
        x, (cotangent,) = inputs[0], cotangents
        assert cotangent is not None
        scale, length = (restore_axes(one, self.axes, x.shape) for one in (cotangent, *outputs))
        return [fused(_times_unit, scale, x, length, dtype=x.dtype), None, None, None]


def _times_unit(scale: Any, x: Any, length: Any) -> Any:
    if dtypes.is_complex(x.dtype):
        return op.complex(_times_unit(scale, x.real, length), _times_unit(scale, x.imag, length))
    return x / op.where(length == 0, math.inf, length) * scale


def _along_unit(move: Any, x: Any, length: Any) -> Any:
    along = _times_unit(move.real, x.real, length)
    return along + _times_unit(move.imag, x.imag, length) if dtypes.is_complex(x.dtype) else along


def euclidean(x: Array, axes: tuple[int, ...], keepdims: bool) -> Array:
    """The 2-norm over sorted axes. It neither overflows nor underflows unless the result does."""
    length = bind(Norm(axes), x, *bind_all(ScaledSquares(axes, keepdims), [x]))
    return converted(length, dtypes.real_of(floating(x.dtype)))
