"""The singular value decomposition, and what is read off it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from dualcast.core.array import Array, Spec
from dualcast.core.interpreter import bind, bind_all, constant, is_differentiated
from dualcast.core.primitive import Arrays, Derivatives, Primitive
from dualcast.devices.base import Device, Native
from dualcast.ops import reductions
from dualcast.ops.eltypes import converted, finfo
from dualcast.ops.functions import conj, isnan, real, where
from dualcast.ops.joining import pad
from dualcast.ops.linalg.common import (
    answer,
    column,
    diagonal_of,
    identity,
    matrices,
    over,
    over_gaps,
    row,
    unwinding_phases,
)
from dualcast.ops.linalg.screening import if_finite
from dualcast.ops.operands import operands
from dualcast.ops.products import adjoint
from dualcast.ops.views import broadcast_to, matrix_transpose
from dualcast.scalar import dtypes


class SVDResult(NamedTuple):
    U: Array
    S: Array
    Vh: Array


@dataclass(frozen=True)
class Svd(Primitive):
    full: bool = False

    def describe(self, *inputs: Array) -> list[Spec]:
        (*batch, rows, columns), dtype = inputs[0]._spec
        rank = min(rows, columns)
        return [
            Spec((*batch, rows, rows if self.full else rank), dtype),
            Spec((*batch, rank), dtypes.real_of(dtype)),
            Spec((*batch, columns if self.full else rank, columns), dtype),
        ]

    def evaluate(self, device: Device, *natives: Native) -> list[Native]:
        routine = partial(device.xp.linalg.svd, full_matrices=self.full)
        return list(if_finite(device.xp, routine, natives[0]))

    def tangent(self, tangents: Derivatives, inputs: Arrays, outputs: Arrays) -> Derivatives:
        (move,), (u, s, vh) = tangents, outputs
        assert move is not None
        rows, columns = move.shape[-2:]
        if self.full and rows != columns:
            raise NotImplementedError(
                "the extra singular vectors of a matrix that is not square are arbitrary, so they "
                "have no derivative: pass full_matrices=False"
            )
        v = adjoint(vh)
        inner = adjoint(u) @ move @ v
        # Its Hermitian part turns both sets of vectors together, and its skew part, apart.
        together = over_gaps(_doubled(inner), s) / 2
        # A real skew matrix has nothing on its diagonal, so one singular value of 0 does no harm.
        skew = dtypes.is_complex(move.dtype) or ~identity(s.shape[-1], s)
        apart = over(inner - adjoint(inner), row(s) + column(s), s, skew) / 2
        du, dv = u @ (together + apart), v @ (together - apart)
        if rows > columns:
            du = du + over(move @ v - u @ inner, row(s), s)
        if rows < columns:
            dv = dv + over(adjoint(move) @ u - v @ adjoint(inner), row(s), s)
        return [du, real(diagonal_of(inner)), adjoint(dv)]


class HeldSvd(Svd):
    """For a rule that has the whole derivative itself. Unlike constants, `checkpoint` frees it."""

    def tangent(self, tangents: Derivatives, inputs: Arrays, outputs: Arrays) -> Derivatives:
        return [None] * 3


@dataclass(frozen=True)
class SingularValues(Primitive):
    def describe(self, *inputs: Array) -> Spec:
        return Svd().describe(*inputs)[1]

    def evaluate(self, device: Device, *natives: Native) -> Native:
        return if_finite(device.xp, partial(device.xp.linalg.svd, compute_uv=False), natives[0])


def _values(a: Array) -> Array:
    """A derivative needs the vectors. Finding them in the backward pass would read from the GPU."""
    return bind_all(Svd(), [a])[1] if is_differentiated(a) else bind(SingularValues(), a)


def svd(x: Any, /, full_matrices: bool = True, compute_uv: bool = True) -> Any:
    """U, the descending singular values S, and Vh, with x = U diag(S) Vh."""
    if not compute_uv:
        return svdvals(x)
    a, dtype = matrices(x, "svd")
    u, s, vh = bind_all(Svd(bool(full_matrices)), [a])
    if full_matrices and is_differentiated(a):
        s = _values(a)  # these have a derivative even where the vectors have none
    if dtypes.is_complex(dtype) and a.size:
        phases = unwinding_phases(u[..., : s.shape[-1]])
        u = u * _padded(phases, u.shape[-1])
        vh = vh * matrix_transpose(conj(_padded(phases, vh.shape[-2])))
    return SVDResult(*(answer(part, dtype) for part in (u, s, vh)))


def _padded(phases: Array, size: int) -> Array:
    widths = [(0, 0)] * (phases.ndim - 1) + [(0, size - phases.shape[-1])]
    return pad(phases, widths, constant_values=1)


def svdvals(x: Any, /) -> Array:
    """The singular values, descending."""
    a, dtype = matrices(x, "svdvals")
    return answer(_values(a), dtype)


def _counts(a: Array, s: Array, rtol: Any) -> Array:
    """Which singular values exceed the share of their matrix's largest that counts as 0."""
    _, share = operands(a, max(a.shape[-2:]) * finfo(a).eps if rtol is None else rtol)
    share = broadcast_to(share, a.shape[:-2])[..., None] if share.ndim else share
    return s > s[..., :1] * converted(share, s.dtype)


def rank_or_flag(count: Array, s: Array) -> Array:
    """An integer cannot be NaN, and 0 would pass for the rank of a matrix of zeros."""
    return where(reductions.any(isnan(s), -1), -1, count)


def matrix_rank(x: Any, /, *, rtol: Any = None) -> Array:
    """How many singular values exceed `rtol` times the largest, or −1 if it is not finite."""
    a, _ = matrices(x, "matrix_rank")
    s = _values(constant(a))
    return rank_or_flag(reductions.count_nonzero(_counts(a, s, rtol), -1), s)


@dataclass(frozen=True)
class Pinv(Primitive):
    """Gives the pseudo-inverse of a matrix, and the part of it that is cut.

    Constants follow the matrix: U and Vh, and the inverted and the cut singular values.
    """

    def describe(self, *inputs: Array) -> list[Spec]:
        (*batch, rows, columns), dtype = inputs[0]._spec
        return [Spec((*batch, columns, rows), dtype), inputs[0]._spec]

    def evaluate(self, device: Device, *natives: Native) -> list[Native]:
        _, u, vh, *values = natives
        inverse, cut = (u * one[..., None, :] @ vh for one in values)
        return [device.xp.conj(inverse).swapaxes(-1, -2), cut]

    def tangent(self, tangents: Derivatives, inputs: Arrays, outputs: Arrays) -> Derivatives:
        move, a, (p, cut) = tangents[0], inputs[0], outputs
        assert move is not None
        pushed, outside = p @ move, move - move @ (p @ a)
        # The projection p @ a moves by this and its adjoint. No product is rows by rows.
        pull = p @ outside + p @ adjoint(p) @ (adjoint(move) @ cut)
        turn = bind(Stein(), p, adjoint(cut), pull, *inputs[2:])
        left = p @ adjoint(p) @ (adjoint(move) - adjoint(move) @ a @ p + turn @ adjoint(cut))
        return [left + (adjoint(turn) - pushed) @ p, outside - a @ _doubled(turn)]


@dataclass(frozen=True)
class Stein(Primitive):
    """Takes p, q and c, and gives the z that is c + p pᴴ z q qᴴ. It needs ‖p‖ ‖q‖ < 1.

    Constants follow: Vh, whose rows both p and q have as left singular vectors, and their values.
    Unlike a formula in singular vectors, it keeps its derivatives where singular values are equal.
    """

    def describe(self, *inputs: Array) -> Spec:
        return inputs[2]._spec

    def evaluate(self, device: Device, *natives: Native) -> Native:
        c, vh, s, t = natives[2:]
        v, ratios = vh.conj().swapaxes(-1, -2), (s[..., None] * t[..., None, :]) ** 2
        return c + v @ (vh @ c @ v * (ratios / (1 - ratios))) @ vh

    def tangent(self, tangents: Derivatives, inputs: Arrays, outputs: Arrays) -> Derivatives:
        (dp, dq, dc, *_), (p, q, _, *factors), (z,) = tangents, inputs, outputs
        terms = [] if dc is None else [dc]
        if dp is not None:
            terms.append(_doubled(dp @ adjoint(p)) @ z @ q @ adjoint(q))
        if dq is not None:
            terms.append(p @ (adjoint(p) @ z) @ _doubled(dq @ adjoint(q)))
        return [bind(self, p, q, sum(terms[1:], terms[0]), *factors)]

    def pullback(
        self, cotangents: Derivatives, inputs: Arrays, outputs: Arrays, wanted: Sequence[bool]
    ) -> Derivatives:
        (cotangent,), (p, q, _, *factors), (z,) = cotangents, inputs, outputs
        assert cotangent is not None
        back = bind(self, p, q, cotangent, *factors)
        dp = _doubled(back @ q @ adjoint(z @ q)) @ p
        return [dp, _doubled(adjoint(z) @ p @ (adjoint(p) @ back)) @ q, back]

    def remembers(self, inputs: Arrays, wanted: Sequence[bool]) -> Sequence[bool]:
        return [position != 2 for position in range(len(inputs))]


def _doubled(x: Array) -> Array:
    return x + adjoint(x)


def pinv(x: Any, /, rcond: Any = None, *, rtol: Any = None) -> Array:
    """The pseudo-inverse. Singular values up to `rtol` (`rcond`) times the largest count as 0."""
    a, dtype = matrices(x, "pinv")
    u, s, vh = bind_all(HeldSvd(), [a])
    is_kept = _counts(a, s, rcond if rtol is None else rtol)
    values = where(is_kept, 1 / s, 0), where(is_kept, 0, s)
    return converted(bind_all(Pinv(), [a, u, vh, *values])[0], dtype)
