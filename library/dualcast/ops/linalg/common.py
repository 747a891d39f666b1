"""What the routines on stacks of matrices share."""

from __future__ import annotations

from typing import Any

from dualcast.core.array import Array
from dualcast.ops import reductions
from dualcast.ops.creation import eye, tril
from dualcast.ops.eltypes import converted, floating, widened
from dualcast.ops.functions import conj, real, sign, where
from dualcast.ops.operands import operand
from dualcast.ops.products import adjoint
from dualcast.ops.scans import cumsum
from dualcast.scalar import dtypes
from dualcast.scalar.dtypes import DType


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


def over_gaps(x: Array, values: Array) -> Array:
    """Element (i, j) over values[j] − values[i], and 0 on the diagonal."""
    on_diagonal = identity(values.shape[-1], x)
    return where(on_diagonal, 0, x / where(on_diagonal, 1, row(values) - column(values)))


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
