"""Determinants, with derivatives that hold at singular matrices."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

from dualcast.core.array import Array, Spec
from dualcast.core.interpreter import bind, bind_all
from dualcast.core.primitive import Arrays, Derivatives, Primitive
from dualcast.devices.base import Device, Native
from dualcast.ops import reductions
from dualcast.ops.functions import imag, real, where
from dualcast.ops.linalg.common import answer, column, diagonal_of, identity, matrices, row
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
class Det(Primitive):
    def describe(self, *inputs: Array) -> Spec:
        return Spec(inputs[0].shape[:-2], inputs[0].dtype)

    def evaluate(self, device: Device, *natives: Native) -> Native:
        return device.xp.linalg.det(natives[0]).astype(natives[0].dtype, copy=False)

    def tangent(self, tangents: Derivatives, inputs: Arrays, outputs: Arrays) -> Derivatives:
        return [_trace_of_product(bind(Adjugate(), *inputs), tangents[0])]


@dataclass(frozen=True)
class Adjugate(Primitive):
    """det(a) times the inverse of a, found with no division: from a's singular values."""

    def describe(self, *inputs: Array) -> Spec:
        return inputs[0]._spec

    def evaluate(self, device: Device, *natives: Native) -> Native:
        xp, (a,) = device.xp, natives
        u, s, vh = xp.linalg.svd(a)
        others = xp.where(xp.eye(a.shape[-1], dtype=bool), s.dtype.type(1), s[..., None, :])
        unit = xp.asarray(xp.linalg.det(u @ vh))[..., None, None]
        adjugate = unit * (u * others.prod(-1)[..., None, :] @ vh).conj().swapaxes(-1, -2)
        return adjugate.astype(a.dtype, copy=False)

    def tangent(self, tangents: Derivatives, inputs: Arrays, outputs: Arrays) -> Derivatives:
        u, s, vh = bind_all(Svd(), inputs)
        same = identity(s.shape[-1], s)
        # Element (i, j) is the product of the singular values other than those two.
        skipped = same[:, None, :] | same[None, :, :]
        others = where(same, 0, reductions.prod(where(skipped, 1, row(row(s))), -1))
        inner = adjoint(u) @ tangents[0] @ adjoint(vh)
        moved = where(same, others @ column(diagonal_of(inner)), -inner * others)
        return [column(column(bind(Det(), u @ vh))) * (adjoint(vh) @ moved @ adjoint(u))]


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
    return answer(bind(Det(), a), dtype)


def slogdet(x: Any, /) -> SlogdetResult:
    """The sign, or complex phase, of each determinant, and the logarithm of its size."""
    a, dtype = matrices(x, "slogdet", square=True)
    return SlogdetResult(*(answer(part, dtype) for part in bind_all(Slogdet(), [a])))
