"""Dots and matrix products, for every pair of eltypes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from dualcast.core.array import Array, Spec
from dualcast.core.interpreter import bind
from dualcast.core.primitive import Arrays, Derivatives, Primitive
from dualcast.devices.base import Device, Native, Shape
from dualcast.ops.axes import broadcast_shapes, folded_shape, one_axis, some_axes
from dualcast.ops.creation import eye
from dualcast.ops.eltypes import astype, converted, placed, result_type
from dualcast.ops.functions import add, conj, multiply, subtract, where
from dualcast.ops.operands import Structured, as_arrays, operand, operands
from dualcast.ops.pointwise import fused
from dualcast.ops.reductions import merged_last
from dualcast.ops.views import expand_dims, matrix_transpose, moveaxis, ravel, reshape, standalone
from dualcast.scalar import dtypes
from dualcast.scalar.dtypes import DType
from dualcast.scalar.operand import op

__all__ = ["Diagonal", "dot", "inner", "matmul", "outer", "tensordot", "vdot", "vecdot"]


@dataclass(frozen=True)
class Matmul(Primitive):
    """Of stacks of matrices that have one eltype, which is not bfloat16."""

    remembers_outputs = False

    def describe(self, *inputs: Array) -> Spec:
        a, b = inputs
        batch = a.shape[:-2] if b.ndim == 2 else broadcast_shapes(a.shape[:-2], b.shape[:-2])
        return Spec((*batch, a.shape[-2], b.shape[-1]), a.dtype)

    def evaluate(self, device: Device, *natives: Native) -> Native:
        if device.xp is not np:
            return device.xp.matmul(*natives)
        return np.matmul(*map(_for_blas, natives)).astype(natives[0].dtype, copy=False)

    def tangent(self, tangents: Derivatives, inputs: Arrays, outputs: Arrays) -> Derivatives:
        (da, db), (a, b) = tangents, inputs
        if da is None or db is None:
            return [matmul(a, db) if da is None else matmul(da, b)]
        return [matmul(da, b) + matmul(a, db)]

    def pullback(
        self, cotangents: Derivatives, inputs: Arrays, outputs: Arrays, wanted: Sequence[bool]
    ) -> Derivatives:
        (cotangent,), (a, b) = cotangents, inputs
        return [
            matmul(cotangent, adjoint(b)) if wanted[0] else None,
            matmul(adjoint(a), cotangent) if wanted[1] else None,
        ]

    def remembers(self, inputs: Arrays, wanted: Sequence[bool]) -> Sequence[bool]:
        return wanted[::-1]


def _for_blas(x: Native) -> Native:
    """NumPy would multiply half precision, and most strides, by a slow loop."""
    is_dense = x.flags.c_contiguous or x.swapaxes(-1, -2).flags.c_contiguous
    return x.astype(dtypes.widened(x.dtype), "K" if is_dense else "C", copy=False)


def adjoint(x: Array) -> Array:
    """The conjugate transpose of each matrix."""
    return matrix_transpose(conj(x) if dtypes.is_complex(x.dtype) else x)


def _factors(x: Any, y: Any) -> tuple[Any, Any]:
    dtype = dtypes.widened(result_type(x, y))
    dtype = dtypes.int64 if dtype == dtypes.bool_ else dtype
    return astype(x, dtype), astype(y, dtype)


def _dot(x: Any, y: Any) -> Any:
    return op.multiply(*_factors(x, y))


def _vdot(x: Any, y: Any) -> Any:
    return _dot(op.conj(x), y)


def _contracted(formula: Any, x: Array, y: Array, axis: int = -1) -> Array:
    """One kernel that converts as it reads, so a mixed product needs no temporary."""
    axes = (max(x.ndim, y.ndim) + axis,)
    return fused(formula, x, y, axes=axes, dtype=result_type(x, y))


def _check_inner(name: str, left: Shape, right: Shape, right_axis: int) -> None:
    if not left or not right or left[-1] != right[max(right_axis, -len(right))]:
        raise ValueError(f"{name}: the inner sizes of shapes {left} and {right} do not match")


def matmul(x1: Any, x2: Any, /) -> Any:
    """The matrix product, broadcast over leading axes. A vector is a row or a column as needed."""
    if isinstance(x1, Diagonal):
        return x1 @ x2
    if isinstance(x2, Diagonal):
        return x2.__rmatmul__(x1)
    a, b = operands(x1, x2)
    _check_inner("matmul", a.shape, b.shape, -2)
    uses_library = a.dtype == b.dtype and a.dtype.name != "bfloat16" and a.ndim + b.ndim > 2
    if b.ndim == 1:
        if not uses_library:
            return _contracted(_dot, a, b)
        return standalone(reshape(matmul(a, expand_dims(b, 1)), a.shape[:-1]))
    if a.ndim == 1:
        if not uses_library:
            return _contracted(_dot, expand_dims(a, 1), b, -2)
        return standalone(reshape(matmul(expand_dims(a, 0), b), (*b.shape[:-2], b.shape[-1])))
    if a.ndim > 2 and b.ndim == 2:  # one large product, and no stack of gradients for b
        rows = reshape(a, (math.prod(a.shape[:-1]), a.shape[-1]))
        return standalone(reshape(matmul(rows, b), (*a.shape[:-1], b.shape[-1])))
    dtype = result_type(a, b)
    if a.ndim == b.ndim == 2 and a.shape[0] == b.shape[1] == 1:  # CuPy would round each product
        return fused(_dot, a, matrix_transpose(b), axes=(1,), keepdims=True, dtype=dtype)
    if _is_beyond_cupy(a, b, dtype):
        return _contracted(_dot, expand_dims(a, -1), expand_dims(b, -3), -2)
    inside = dtypes.float32 if dtype.name == "bfloat16" else dtype
    return converted(bind(Matmul(), converted(a, inside), converted(b, inside)), dtype)


def _is_beyond_cupy(a: Array, b: Array, dtype: DType) -> bool:
    """Its kernel for integers has a grid of up to 65,535 blocks of 64 rows, and 32-bit offsets."""
    if dtypes.is_inexact(dtype) or a.device != "cuda":
        return False
    rows, columns = a.shape[-2], b.shape[-1]
    size = math.prod(broadcast_shapes(a.shape[:-2], b.shape[:-2])) * rows * columns
    return max(rows, columns) > 65535 * 64 or max(a.size, b.size, size) >= 2**31


def dot(a: Any, b: Any, /) -> Any:
    """NumPy's dot: over the last axis of `a`, and the last but one of `b`, unconjugated."""
    if isinstance(a, Diagonal) or isinstance(b, Diagonal):
        return matmul(a, b)
    x, y = as_arrays(a, b)
    if not x.ndim or not y.ndim:
        return multiply(x, y)
    _check_inner("dot", x.shape, y.shape, -2)
    return matmul(x, y) if y.ndim <= 2 else tensordot(x, y, axes=(-1, -2))


def vdot(a: Any, b: Any, /) -> Array:
    """The sum of conj(a) b over all the elements."""
    a, b = operands(a, b)
    if a.shape != b.shape:
        if a.size != b.size:
            raise ValueError(f"vdot: shapes {a.shape} and {b.shape} differ in size")
        a, b = map(ravel, placed(a, b))
    return fused(_vdot, a, b, axes=tuple(range(a.ndim)), dtype=dtypes.promote(a._type, b._type))


def vecdot(x1: Any, x2: Any, /, *, axis: int = -1) -> Array:
    """The sum of conj(x1) x2 along an axis, broadcast over the others."""
    a, b = (moveaxis(x, one_axis(axis, x.ndim), -1) for x in operands(x1, x2))
    _check_inner("vecdot", a.shape, b.shape, -1)
    return _contracted(_vdot, a, b)


def inner(a: Any, b: Any, /) -> Array:
    """The sum of products over the last axis of each."""
    x, y = as_arrays(a, b)
    return tensordot(x, y, axes=(-1, -1)) if x.ndim and y.ndim else multiply(x, y)


def outer(x1: Any, x2: Any, /) -> Array:
    """The matrix of each element of one array times each of the other."""
    a, b = placed(x1, x2)
    return multiply(reshape(a, (a.size, 1)), ravel(b))


def tensordot(x1: Any, x2: Any, /, axes: Any = 2) -> Array:
    """Contracts the last `axes` axes of `x1` with the first of `x2`, or two lists of axes."""
    a, b = placed(x1, x2)
    if not isinstance(axes, (tuple, list)):
        if axes < 0:
            raise ValueError(f"tensordot cannot contract {axes} axes")
        axes = range(-axes, 0), range(axes)
    left, right = (some_axes(some, x.ndim) for some, x in zip(axes, (a, b), strict=True))
    if [a.shape[axis] for axis in left] != [b.shape[axis] for axis in right]:
        raise ValueError(f"tensordot: axes {left} of {a.shape} do not match {right} of {b.shape}")
    shape = folded_shape(a.shape, left, False) + folded_shape(b.shape, right, False)
    a, b = merged_last(a, left), merged_last(b, right)
    if b.ndim > 1:
        b = matrix_transpose(reshape(b, (math.prod(b.shape[:-1]), b.shape[-1])))
    return standalone(reshape(matmul(a, b), shape))


@dataclass(frozen=True, eq=False)
class Diagonal(Structured):
    """A diagonal matrix that stores only its diagonal, and multiplies with `@` elementwise."""

    diagonal: Any
    __array_ufunc__: ClassVar[None] = None  # NumPy and CuPy then leave `@` to us
    ndim: ClassVar[int] = 2

    def __post_init__(self) -> None:
        vector = operand(self.diagonal)
        if vector.ndim != 1:
            raise ValueError(f"Diagonal takes a vector, not shape {vector.shape}")
        object.__setattr__(self, "diagonal", vector)

    @property
    def shape(self) -> Shape:
        return self.diagonal.shape * 2

    @property
    def dtype(self) -> DType:
        return self.diagonal.dtype

    @property
    def T(self) -> Diagonal:
        return self

    mT = T

    @property
    def H(self) -> Diagonal:
        return Diagonal(conj(self.diagonal))

    def to_dense(self) -> Array:
        vector = operand(self.diagonal)
        mask = eye(vector.size, dtype=bool, device=vector.device, memory=vector.memory)
        return where(mask, vector, False)

    def __matmul__(self, other: Any) -> Any:
        if isinstance(other, Diagonal):
            return Diagonal(self @ other.diagonal)
        vector, x = operands(self.diagonal, other)
        _check_inner("matmul", self.shape, x.shape, -2)
        return multiply(vector if x.ndim == 1 else expand_dims(vector, 1), x)

    def __rmatmul__(self, other: Any) -> Array:
        x, vector = operands(other, self.diagonal)
        _check_inner("matmul", x.shape, self.shape, -2)
        return multiply(x, vector)

    def __mul__(self, other: Any) -> Any:
        if isinstance(other, Diagonal):
            return self @ other
        is_number = not operand(other).ndim
        return Diagonal(multiply(self.diagonal, other)) if is_number else multiply(self, other)

    def __add__(self, other: Any) -> Array:
        return add(self, other)

    def __sub__(self, other: Any) -> Array:
        return subtract(self, other)

    def __rsub__(self, other: Any) -> Array:
        return subtract(other, self)

    def __neg__(self) -> Diagonal:
        return self * -1

    __rmul__, __radd__ = __mul__, __add__
