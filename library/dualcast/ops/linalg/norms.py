"""The Euclidean norm, in one pass that neither overflows nor underflows."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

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

# For doubles: factors that lift tiny elements and lower huge ones, and a sum that is tiny.
_LIFT, _LOWER, _TINY = 2.0**716, 2.0**-514, 2.0**-512


@lru_cache(None)
def _squares(dtype: DType) -> ir.Function:
    builder = Builder()
    x, real = builder.parameter(dtype), _length(dtype)
    roomy = dtypes.float32 if real == dtypes.float16 else dtypes.float64
    halves = [x.real, x.imag] if dtypes.is_complex(dtype) else [x]
    parts = [builder.convert(half, roomy) for half in halves]

    def squares(values: list[Any]) -> Any:
        first, *rest = map(op.square, values)
        return sum(rest, first)

    scaled = [[part * by for part in parts] for by in (_LIFT, _LOWER) if real == roomy]
    return builder.finish("norm", [squares(one) for one in (parts, *scaled)])


@lru_cache(None)
def _root(dtype: DType) -> ir.Function:
    builder = Builder()
    builder.parameter(dtype)
    plain, *scaled = (builder.parameter(total.dtype) for total in _squares(dtype).results)
    root = op.sqrt(plain)
    if scaled:
        lifted, lowered = map(op.sqrt, scaled)
        root = op.where(op.isinf(plain), lowered / _LOWER, root)
        root = op.where(plain < _TINY, lifted / _LIFT, root)
    return builder.finish("norm", [builder.convert(root, dtypes.widened(_length(dtype)))])


def _length(dtype: DType) -> DType:
    return dtypes.real_of(floating(dtype))


@dataclass(frozen=True)
class ScaledSquares(Fusible):
    """The sum of squares in an eltype with room for it, as a constant.

    Doubles have no such eltype. They are summed at three scales, of which one is in range.
    """

    axes: tuple[int, ...]
    keepdims: bool
    remembers_outputs = False

    def lower(self, *inputs: Spec) -> Loop:
        (x,) = inputs
        function, shape = _squares(x.dtype), folded_shape(x.shape, self.axes, self.keepdims)
        output = Output(shape, function.results[0].dtype, "add" if self.axes else None, self.axes)
        return Loop(function, x.shape, (output,) * len(function.results))

    def tangent(self, tangents: Derivatives, inputs: Arrays, outputs: Arrays) -> Derivatives:
        return [None] * len(outputs)


@dataclass(frozen=True)
class Norm(Fusible):
    """Takes an array and its `ScaledSquares`: the value comes from those, the slope from it."""

    axes: tuple[int, ...]

    def lower(self, *inputs: Spec) -> Loop:
        x, sums = inputs[:2]
        function = _root(x.dtype)
        return Loop(function, sums.shape, (Output(sums.shape, function.results[0].dtype),))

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
        return [fused(_times_unit, scale, x, length, dtype=x.dtype), *[None] * len(inputs[1:])]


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
    return converted(length, _length(x.dtype))
