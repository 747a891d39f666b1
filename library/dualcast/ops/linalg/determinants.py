"""Determinants, with derivatives that hold at singular matrices."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from dualcast.core.array import Array, Spec
from dualcast.core.interpreter import bind, bind_all, is_differentiated
from dualcast.core.primitive import Arrays, Derivatives, Primitive
from dualcast.devices.base import Device, Native
from dualcast.ops import reductions
from dualcast.ops.functions import imag, real
from dualcast.ops.linalg.adjugates import Factors, adjugate, factorise
from dualcast.ops.linalg.common import answer, matrices
from dualcast.ops.linalg.elimination import determinant, sign_and_logarithm
from dualcast.ops.linalg.solving import inv
from dualcast.ops.products import adjoint
from dualcast.ops.views import matrix_transpose
from dualcast.scalar import dtypes

_FACTORS = len(Factors._fields)


class SlogdetResult(NamedTuple):
    sign: Array
    logabsdet: Array


def _trace_of_product(a: Array, b: Any) -> Array:
    return reductions.sum(matrix_transpose(a) * b, (-2, -1))


@dataclass(frozen=True)
class Factorise(Primitive):
    """Its outputs have no derivative: Adjugate has all of it."""

    remembers_outputs = False

    def describe(self, *inputs: Array) -> list[Spec]:
        (*batch, size, _), dtype = inputs[0]._spec
        real_, wide = dtypes.float64, dtypes.promote(dtype, dtypes.float64)
        square, ends = ((size, size), wide), (((size, 1), real_), ((1, size), real_))
        parts = square, ((size,), real_), square, ((1, 1), wide), *ends
        return [Spec((*batch, *shape), eltype) for shape, eltype in parts]

    def evaluate(self, device: Device, *natives: Native) -> list[Native]:
        return list(factorise(device.xp, natives[0]))

    def tangent(self, tangents: Derivatives, inputs: Arrays, outputs: Arrays) -> Derivatives:
        return [None] * _FACTORS


@dataclass(frozen=True)
class Det(Primitive):
    """Under differentiation, the matrix's factors follow it."""

    def describe(self, *inputs: Array) -> Spec:
        return Spec(inputs[0].shape[:-2], inputs[0].dtype)

    def evaluate(self, device: Device, *natives: Native) -> Native:
        return determinant(device.xp, natives[0])

    def tangent(self, tangents: Derivatives, inputs: Arrays, outputs: Arrays) -> Derivatives:
        a, *factors = inputs
        return [_trace_of_product(bind(Adjugate(), *factors, a) if factors else a, tangents[0])]


@dataclass(frozen=True)
class Adjugate(Primitive):
    """Takes a's factors and a. Gives det(a) a⁻¹, or its derivative along each further input.

    Its derivatives are thus more of its own kind, and never go through singular vectors, which
    have none at equal singular values.
    """

    remembers_outputs = False

    def describe(self, *inputs: Array) -> Spec:
        return inputs[_FACTORS]._spec

    def evaluate(self, device: Device, *natives: Native) -> Native:
        xp, (a, *moves) = device.xp, natives[_FACTORS:]
        if len(moves) >= a.shape[-1]:  # it is a polynomial of a lower degree
            return xp.zeros(a.shape, a.dtype)
        return adjugate(xp, a, moves, Factors(*natives[:_FACTORS])).astype(a.dtype, copy=False)

    def _in_turn(self, position: int, move: Array, inputs: Arrays) -> Array:
        """The move in place of the one at a position. A move of the matrix is one more."""
        kept = [x for i, x in enumerate(inputs) if i != position or i == _FACTORS]
        return bind(self, *kept, move)

    def tangent(self, tangents: Derivatives, inputs: Arrays, outputs: Arrays) -> Derivatives:
        terms = [self._in_turn(i, d, inputs) for i, d in enumerate(tangents) if d is not None]
        return [sum(terms[1:], terms[0])]

    def remembers(self, inputs: Arrays, wanted: Sequence[bool]) -> Sequence[bool]:
        return [i <= _FACTORS or sum(wanted[_FACTORS:]) > own for i, own in enumerate(wanted)]

    def pullback(
        self, cotangents: Derivatives, inputs: Arrays, outputs: Arrays, wanted: Sequence[bool]
    ) -> Derivatives:
        (cotangent,) = cotangents
        assert cotangent is not None
        move = adjoint(cotangent)  # each derivative of the determinant is symmetric in its moves
        return [
            adjoint(self._in_turn(position, move, inputs))
            if is_wanted and position >= _FACTORS
            else None
            for position, is_wanted in enumerate(wanted)
        ]


@dataclass(frozen=True)
class Slogdet(Primitive):
    def describe(self, *inputs: Array) -> list[Spec]:
        shape, dtype = inputs[0].shape[:-2], inputs[0].dtype
        return [Spec(shape, dtype), Spec(shape, dtypes.real_of(dtype))]

    def evaluate(self, device: Device, *natives: Native) -> list[Native]:
        return sign_and_logarithm(device.xp, natives[0])

    def tangent(self, tangents: Derivatives, inputs: Arrays, outputs: Arrays) -> Derivatives:
        growth, sign = _trace_of_product(inv(inputs[0]), tangents[0]), outputs[0]
        return [sign * 1j * imag(growth) if dtypes.is_complex(sign.dtype) else None, real(growth)]


def det(x: Any, /) -> Array:
    """The determinant of each matrix."""
    a, dtype = matrices(x, "det", square=True)
    # Now rather than in the backward pass, since cuSOLVER reads from the GPU as it factorises.
    factors = bind_all(Factorise(), [a]) if is_differentiated(a) and a.size else []
    return answer(bind(Det(), a, *factors), dtype)


def slogdet(x: Any, /) -> SlogdetResult:
    """The sign, or complex phase, of each determinant, and the logarithm of its size."""
    a, dtype = matrices(x, "slogdet", square=True)
    return SlogdetResult(*(answer(part, dtype) for part in bind_all(Slogdet(), [a])))
