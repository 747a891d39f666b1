"""The Cholesky and QR factorisations."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

from dualcast.core.array import Array, Spec
from dualcast.core.interpreter import bind, bind_all
from dualcast.core.primitive import Arrays, Derivatives, Primitive
from dualcast.devices.base import Device, Native
from dualcast.ops.creation import tril, triu
from dualcast.ops.eltypes import converted
from dualcast.ops.functions import real
from dualcast.ops.linalg.common import from_lower, matrices, only_diagonal
from dualcast.ops.linalg.solving import solve
from dualcast.ops.products import adjoint
from dualcast.ops.views import standalone


class QRResult(NamedTuple):
    Q: Array
    R: Array


@dataclass(frozen=True)
class Cholesky(Primitive):
    def describe(self, *inputs: Array) -> Spec:
        return inputs[0]._spec

    def evaluate(self, device: Device, *natives: Native) -> Native:
        xp, (a,) = device.xp, natives
        factor = xp.linalg.cholesky(a) if a.size else a
        # Where NumPy raises, CuPy hands back a half-made factor, with a pivot that is not positive.
        is_whole = (factor.diagonal(0, -2, -1).real > 0).all(-1, keepdims=True)
        return xp.where(is_whole[..., None], factor, a.dtype.type(math.nan))

    def tangent(self, tangents: Derivatives, inputs: Arrays, outputs: Arrays) -> Derivatives:
        (move,), (factor,) = tangents, outputs
        assert move is not None
        inner = solve(factor, adjoint(solve(factor, from_lower(move))))
        return [factor @ (tril(inner, -1) + only_diagonal(real(inner)) / 2)]


def cholesky(x: Any, /, *, upper: bool = False) -> Array:
    """The lower L with L Lᴴ = x, read from x's lower triangle; or Lᴴ, read from its upper one."""
    a, dtype = matrices(x, "cholesky", square=True)
    factor = converted(bind(Cholesky(), adjoint(a) if upper else a), dtype)
    return standalone(adjoint(factor)) if upper else factor


@dataclass(frozen=True)
class QR(Primitive):
    complete: bool

    def describe(self, *inputs: Array) -> list[Spec]:
        (*batch, rows, columns), dtype = inputs[0]._spec
        inner = rows if self.complete else min(rows, columns)
        return [Spec((*batch, rows, inner), dtype), Spec((*batch, inner, columns), dtype)]

    def evaluate(self, device: Device, *natives: Native) -> list[Native]:
        return list(device.xp.linalg.qr(natives[0], "complete" if self.complete else "reduced"))

    def tangent(self, tangents: Derivatives, inputs: Arrays, outputs: Arrays) -> Derivatives:
        (move,), (q, r) = tangents, outputs
        assert move is not None
        size = q.shape[-1]
        if size > r.shape[-1]:
            raise NotImplementedError(
                "the extra columns of a complete QR are arbitrary, so they have no derivative: "
                "use mode='reduced'"
            )
        spread = adjoint(solve(adjoint(r[..., :size]), adjoint(move[..., :size])))
        inner = adjoint(q) @ spread
        below = tril(inner, -1)
        # Qᴴ dQ is skew-Hermitian, and dR is upper triangular with a real diagonal.
        turn = below - adjoint(below) + only_diagonal(inner - real(inner))
        return [q @ (turn - inner) + spread, triu(adjoint(q) @ move - turn @ r)]


def qr(x: Any, /, mode: str = "reduced") -> Any:
    """Q, with orthonormal columns, and an upper triangular R. Mode "r" gives R alone."""
    if mode not in ("reduced", "complete", "r"):
        raise ValueError(f"qr has no mode {mode!r}; choose from reduced, complete, r")
    a, dtype = matrices(x, "qr")
    q, r = (converted(factor, dtype) for factor in bind_all(QR(mode == "complete"), [a]))
    return r if mode == "r" else QRResult(q, r)
