"""Eigenvalues and eigenvectors."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

from dualcast.core.array import Array, Spec
from dualcast.core.interpreter import bind_all
from dualcast.core.primitive import Arrays, Derivatives, Primitive
from dualcast.devices.base import Device, Native
from dualcast.ops.functions import real
from dualcast.ops.linalg.common import (
    answer,
    diagonal_of,
    from_lower,
    matrices,
    over_gaps,
    unwinding_phases,
)
from dualcast.ops.linalg.norms import euclidean
from dualcast.ops.linalg.screening import if_finite
from dualcast.ops.linalg.solving import solve
from dualcast.ops.products import adjoint, matmul
from dualcast.scalar import dtypes


class EigResult(NamedTuple):
    eigenvalues: Array
    eigenvectors: Array


@dataclass(frozen=True)
class Eigh(Primitive):
    def describe(self, *inputs: Array) -> list[Spec]:
        (a,) = inputs
        return [Spec(a.shape[:-1], dtypes.real_of(a.dtype)), a._spec]

    def evaluate(self, device: Device, *natives: Native) -> list[Native]:
        xp, (a,) = device.xp, natives
        read = xp.tril(xp.where(xp.eye(a.shape[-1], dtype=bool), a.real, a))
        return list(if_finite(xp, xp.linalg.eigh, read))

    def tangent(self, tangents: Derivatives, inputs: Arrays, outputs: Arrays) -> Derivatives:
        (move,), (values, vectors) = tangents, outputs
        assert move is not None
        inner = adjoint(vectors) @ from_lower(move) @ vectors
        return [real(diagonal_of(inner)), vectors @ over_gaps(inner, values)]


@dataclass(frozen=True)
class Eig(Primitive):
    """Its rule lets the vectors' lengths and phases drift, so `eig` fixes both afterwards."""

    def describe(self, *inputs: Array) -> list[Spec]:
        shape, dtype = inputs[0].shape, dtypes.complex_of(inputs[0].dtype)
        return [Spec(shape[:-1], dtype), Spec(shape, dtype)]

    def evaluate(self, device: Device, *natives: Native) -> list[Native]:
        if not hasattr(device.xp.linalg, "eig"):
            raise NotImplementedError("eig and eigvals need CuPy 14 on a GPU; eigh does not")
        dtype = dtypes.complex_of(natives[0].dtype)

        def routine(a: Native) -> tuple[Native, ...]:
            return tuple(part.astype(dtype, copy=False) for part in device.xp.linalg.eig(a))

        return list(if_finite(device.xp, routine, natives[0]))

    def tangent(self, tangents: Derivatives, inputs: Arrays, outputs: Arrays) -> Derivatives:
        (move,), (values, vectors) = tangents, outputs
        inner = solve(vectors, matmul(move, vectors))
        return [diagonal_of(inner), vectors @ over_gaps(inner, values)]


def _hermitian(x: Any, triangle: str, name: str) -> tuple[Array, Array, dtypes.DType]:
    if triangle not in ("L", "U"):
        raise ValueError(f"UPLO must be 'L' or 'U', not {triangle!r}")
    a, dtype = matrices(x, name, square=True)
    values, vectors = bind_all(Eigh(), [a if triangle == "L" else adjoint(a)])
    return answer(values, dtype), vectors, dtype


def eigh(x: Any, /, UPLO: str = "L") -> EigResult:
    """The ascending eigenvalues and the eigenvectors of a Hermitian matrix, from one triangle."""
    values, vectors, dtype = _hermitian(x, UPLO, "eigh")
    if dtypes.is_complex(dtype) and vectors.size:
        vectors = vectors * unwinding_phases(vectors)
    return EigResult(values, answer(vectors, dtype))


def eigvalsh(x: Any, /, UPLO: str = "L") -> Array:
    """The ascending eigenvalues of a Hermitian matrix, from one triangle."""
    return _hermitian(x, UPLO, "eigvalsh")[0]


def eig(x: Any, /) -> EigResult:
    """The complex eigenvalues, in no set order, and unit eigenvectors of any square matrix."""
    a, _ = matrices(x, "eig", square=True)
    values, vectors = bind_all(Eig(), [a])
    if vectors.size:
        vectors = vectors * unwinding_phases(vectors) / euclidean(vectors, (a.ndim - 2,), True)
    return EigResult(values, vectors)


def eigvals(x: Any, /) -> Array:
    """The complex eigenvalues of any square matrix, in no set order."""
    return bind_all(Eig(), [matrices(x, "eigvals", square=True)[0]])[0]
