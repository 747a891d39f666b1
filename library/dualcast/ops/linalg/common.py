"""What the routines on stacks of matrices share."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

from dualcast.core.array import Array, Spec
from dualcast.core.interpreter import bind
from dualcast.core.primitive import Linear
from dualcast.devices.base import Device, Native
from dualcast.ops import reductions
from dualcast.ops.creation import eye, tril
from dualcast.ops.eltypes import converted, finfo, floating, widened
from dualcast.ops.functions import conj, real, sign, where
from dualcast.ops.operands import operand
from dualcast.ops.products import adjoint
from dualcast.ops.scans import cumsum
from dualcast.scalar import dtypes
from dualcast.scalar.dtypes import DType

_ROUNDING = 32  # LAPACK leaves equal values up to about 12 eps of the largest apart


def matrices(x: Any, name: str, *, square: bool = False) -> tuple[Array, DType]:
    """The input in an eltype that LAPACK and cuSOLVER have, and the eltype to answer in."""
    x = operand(x)
    if x.ndim < 2 or (square and x.shape[-1] != x.shape[-2]):
        kind = "square matrices" if square else "matrices"
        raise ValueError(f"{name} takes {kind} in the last two axes, not shape {x.shape}")
    dtype = floating(x.dtype)
    return widened(converted(x, dtype)), dtype


def answer(x: Array, dtype: DType) -> Array:
    """A result at the input's precision, real or complex as it is."""
    is_complex = dtypes.is_complex(x.dtype)
    return converted(x, dtypes.complex_of(dtype) if is_complex else dtypes.real_of(dtype))


def identity(size: int, like: Array, dtype: DType = dtypes.bool_) -> Array:
    return eye(size, dtype=dtype, device=like.device, memory=like.memory)


def only_diagonal(x: Array) -> Array:
    return where(identity(x.shape[-1], x), x, 0)


def diagonal_of(x: Array) -> Array:
    return reductions.sum(only_diagonal(x), -1)


def from_lower(x: Array) -> Array:
    """The Hermitian matrix that routines take the lower triangle to stand for."""
    below = tril(x, -1)
    return below + adjoint(below) + only_diagonal(real(x))


@dataclass(frozen=True)
class Spoil(Linear):
    """Takes an array and a mask, and multiplies by NaN where that is true. Only a 0 survives."""

    def describe(self, *inputs: Array) -> Spec:
        return inputs[0]._spec

    def evaluate(self, device: Device, *natives: Native) -> Native:
        x, mask = natives
        return device.xp.where(mask & (x != 0), x * x.dtype.type(math.nan), x)

    def adjoint(self, cotangent: Array, position: int, *inputs: Array) -> Array:
        return bind(self, cotangent, inputs[1])


def over(x: Array, divisors: Array, values: Array, on: Any = True) -> Array:
    """Divides by sums or differences of a matrix's values, and gives 0 where `on` is false.

    One that is only rounding would give a plausible number with no right digit, so it gives NaN.
    A vector that is not used has a cotangent of 0, and still does no harm.
    """
    if not values.size:
        return x
    largest = row(reductions.max(abs(values), -1, keepdims=True))
    is_noise = abs(divisors) <= _ROUNDING * finfo(values).eps * largest
    return bind(Spoil(), where(on, x / where(on, divisors, 1), 0), is_noise)


def over_gaps(x: Array, values: Array) -> Array:
    """Element (i, j) over values[j] − values[i], and 0 on the diagonal."""
    return over(x, row(values) - column(values), values, ~identity(values.shape[-1], x))


def row(vectors: Array) -> Array:
    return vectors[..., None, :]


def column(vectors: Array) -> Array:
    return vectors[..., None]


def unwinding_phases(vectors: Array) -> Array:
    """For each complex column, the unit factor that makes its largest element real and positive.

    Libraries leave the phase to chance, and a function of chance has no derivative to get right.
    """
    sizes = abs(vectors)
    largest = sizes == reductions.max(sizes, -2, keepdims=True)
    first = largest & (cumsum(largest, -2) == 1)
    return conj(sign(reductions.sum(where(first, vectors, 0), -2, keepdims=True)))
