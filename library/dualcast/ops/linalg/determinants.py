"""Determinants, with derivatives that hold at singular matrices."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from dualcast.core.array import Array, Spec
from dualcast.core.interpreter import bind, bind_all, constant, is_differentiated
from dualcast.core.primitive import Arrays, Derivatives, Primitive
from dualcast.devices.base import Device, Native
from dualcast.ops import reductions
from dualcast.ops.functions import imag, real
from dualcast.ops.linalg.common import answer, matrices
from dualcast.ops.linalg.singular import Svd
from dualcast.ops.linalg.solving import inv
from dualcast.ops.products import adjoint
from dualcast.ops.views import matrix_transpose
from dualcast.scalar import dtypes


class SlogdetResult(NamedTuple):
    sign: Array
    logabsdet: Array


def _trace_of_product(a: Array, b: Any) -> Array:
    return reductions.sum(matrix_transpose(a) * b, (-2, -1))


@dataclass(frozen=True)
class Factorise(Primitive):
    """U, S and Vh, and the determinant of U Vh, which is NaN for a matrix that is not finite."""

    def describe(self, *inputs: Array) -> list[Spec]:
        return [*Svd().describe(*inputs), Spec((*inputs[0].shape[:-2], 1, 1), inputs[0].dtype)]

    def evaluate(self, device: Device, *natives: Native) -> list[Native]:
        return _factorise(device.xp, natives[0])


_FACTORS = 4


@dataclass(frozen=True)
class Det(Primitive):
    """Under differentiation, the matrix's factors follow it as constants."""

    def describe(self, *inputs: Array) -> Spec:
        return Spec(inputs[0].shape[:-2], inputs[0].dtype)

    def evaluate(self, device: Device, *natives: Native) -> Native:
        return device.xp.linalg.det(natives[0]).astype(natives[0].dtype, copy=False)

    def tangent(self, tangents: Derivatives, inputs: Arrays, outputs: Arrays) -> Derivatives:
        return [_trace_of_product(bind(Adjugate(), *inputs[1:], inputs[0]), tangents[0])]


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
        return _adjugate(xp, a, moves, natives[:_FACTORS]).astype(a.dtype, copy=False)

    def _in_turn(self, position: int, move: Array, inputs: Arrays) -> Array:
        """The move in place of the one at a position. A move of the matrix is one more."""
        kept = [x for i, x in enumerate(inputs) if i != position or i == _FACTORS]
        return bind(self, *kept, move)

    def tangent(self, tangents: Derivatives, inputs: Arrays, outputs: Arrays) -> Derivatives:
        terms = [self._in_turn(i, d, inputs) for i, d in enumerate(tangents) if d is not None]
        return [sum(terms[1:], terms[0])]

    def pullback(
        self, cotangents: Derivatives, inputs: Arrays, outputs: Arrays, wanted: Sequence[bool]
    ) -> Derivatives:
        (cotangent,) = cotangents
        assert cotangent is not None
        move = adjoint(cotangent)  # each derivative of the determinant is symmetric in its moves
        return [
            adjoint(self._in_turn(position, move, inputs)) if is_wanted else None
            for position, is_wanted in enumerate(wanted)
        ]


def _factorise(xp: Any, a: Native) -> list[Native]:
    # LAPACK would refuse the whole stack for one such matrix.
    is_finite = xp.isfinite(a).all((-2, -1), keepdims=True)
    u, s, vh = xp.linalg.svd(xp.where(is_finite, a, a.dtype.type(0)))
    unit = xp.asarray(xp.linalg.det(u @ vh)).astype(a.dtype, copy=False)[..., None, None]
    return [u, s, vh, xp.where(is_finite, unit, a.dtype.type(math.nan))]


def _adjugate(
    xp: Any, a: Native, moves: Sequence[Native], factors: Sequence[Native] = ()
) -> Native:
    """From singular values, with no division by them."""
    if len(moves) > 1:
        return sum(_through_row(xp, a, moves, row) for row in range(a.shape[-1]))
    one, zero = map(a.real.dtype.type, (1, 0))
    u, s, vh, unit = factors or _factorise(xp, a)
    same, v, uh = xp.eye(a.shape[-1], dtype=bool), *(x.conj().swapaxes(-1, -2) for x in (vh, u))
    others = xp.where(same, one, s[..., None, :])
    if not moves:
        return unit * (v * others.prod(-1)[..., None, :] @ uh)
    # Element (i, j) is the product of the singular values other than those two.
    pairs = xp.where(same, zero, xp.where(same, one, others[..., None, :]).prod(-1))
    inner = uh @ moves[0] @ v
    diagonal = (pairs * inner.diagonal(0, -2, -1)[..., None, :]).sum(-1, keepdims=True)
    return unit * (v @ xp.where(same, diagonal, -inner * pairs) @ uh)


def _through_row(xp: Any, a: Native, moves: Sequence[Native], row: int) -> Native:
    """One row's share of the last move. Each column is linear in every row but its own."""
    (*rest, last), zero = moves, a.dtype.type(0)
    is_row = (xp.arange(a.shape[-1]) == row)[:, None]
    last = xp.where(is_row, last, zero)
    # At the matrix's own size, neither is lost in the rounding of the other.
    sizes = [xp.abs(x).max((-2, -1), keepdims=True) for x in (a, last)]
    size, length = (xp.where(one == 0, one.dtype.type(1), one) for one in sizes)
    replaced = xp.where(is_row, last / length * size, a)
    share = _adjugate(xp, replaced, [xp.where(is_row, zero, move) for move in rest])
    return xp.where(is_row.T, zero, share * (sizes[1] / size))


@dataclass(frozen=True)
class Slogdet(Primitive):
    def describe(self, *inputs: Array) -> list[Spec]:
        shape, dtype = inputs[0].shape[:-2], inputs[0].dtype
        return [Spec(shape, dtype), Spec(shape, dtypes.real_of(dtype))]

    def evaluate(self, device: Device, *natives: Native) -> list[Native]:
        return list(device.xp.linalg.slogdet(natives[0]))

    def tangent(self, tangents: Derivatives, inputs: Arrays, outputs: Arrays) -> Derivatives:
        growth, sign = _trace_of_product(inv(inputs[0]), tangents[0]), outputs[0]
        return [sign * 1j * imag(growth) if dtypes.is_complex(sign.dtype) else None, real(growth)]


def det(x: Any, /) -> Array:
    """The determinant of each matrix."""
    a, dtype = matrices(x, "det", square=True)
    # Now rather than in the backward pass, since cuSOLVER reads from the GPU as it factorises.
    factors = bind_all(Factorise(), [constant(a)]) if is_differentiated(a) else []
    return answer(bind(Det(), a, *factors), dtype)


def slogdet(x: Any, /) -> SlogdetResult:
    """The sign, or complex phase, of each determinant, and the logarithm of its size."""
    a, dtype = matrices(x, "slogdet", square=True)
    return SlogdetResult(*(answer(part, dtype) for part in bind_all(Slogdet(), [a])))
