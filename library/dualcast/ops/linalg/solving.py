"""Linear systems, inverses and powers."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from dualcast.core.array import Array, Spec
from dualcast.core.interpreter import bind
from dualcast.core.primitive import Arrays, Derivatives, Primitive
from dualcast.devices.base import Device, Native
from dualcast.ops.axes import broadcast_shapes
from dualcast.ops.eltypes import converted, copied, floating, result_type, widened
from dualcast.ops.linalg.common import column, identity, matrices
from dualcast.ops.linalg.elimination import solution
from dualcast.ops.operands import operands
from dualcast.ops.products import adjoint
from dualcast.ops.views import broadcast_to, squeeze, standalone


@dataclass(frozen=True)
class Solve(Primitive):
    """Of stacks of matrices that have one eltype and the same leading axes."""

    def describe(self, *inputs: Array) -> Spec:
        return inputs[1]._spec

    def evaluate(self, device: Device, *natives: Native) -> Native:
        a, b = natives
        return solution(device.xp, a, b) if b.size else b.copy()

    def tangent(self, tangents: Derivatives, inputs: Arrays, outputs: Arrays) -> Derivatives:
        (da, db), (x,) = tangents, outputs
        moved = db if da is None else -(da @ x) if db is None else db - da @ x
        return [solve(inputs[0], moved)]

    def pullback(
        self, cotangents: Derivatives, inputs: Arrays, outputs: Arrays, wanted: Sequence[bool]
    ) -> Derivatives:
        back = solve(adjoint(inputs[0]), cotangents[0])
        return [-(back @ adjoint(outputs[0])) if wanted[0] else None, back]

    def remembers(self, inputs: Arrays, wanted: Sequence[bool]) -> Sequence[bool]:
        return [True, False]


def solve(x1: Any, x2: Any, /) -> Array:
    """The x for which x1 @ x is x2. A one-dimensional x2 is a single right-hand side."""
    a, b = operands(x1, x2)
    dtype = floating(result_type(a, b))
    a, _ = matrices(converted(a, dtype), "solve", square=True)
    if b.ndim == 0 or b.shape[max(-2, -b.ndim)] != a.shape[-1]:
        raise ValueError(f"solve: shape {b.shape} does not fit matrices of shape {a.shape}")
    if b.ndim == 1:
        return standalone(squeeze(converted(solve(a, column(b)), dtype), -1))
    batch = broadcast_shapes(a.shape[:-2], b.shape[:-2])
    a, b = (broadcast_to(x, batch + x.shape[-2:]) for x in (a, widened(converted(b, dtype))))
    return converted(bind(Solve(), a, b), dtype)


def inv(x: Any, /) -> Array:
    """The inverse of each matrix."""
    a, dtype = matrices(x, "inv", square=True)
    return converted(solve(a, identity(a.shape[-1], a, a.dtype)), dtype)


def matrix_power(x: Any, n: int, /) -> Array:
    """Each matrix multiplied by itself n times. A negative n takes the inverse."""
    (given,), n = operands(x), operator.index(n)
    a, dtype = matrices(given, "matrix_power", square=True)
    if n >= 0 and given.dtype != dtype:  # integers stay exact
        a, dtype = given, given.dtype
    if n == 0:
        return copied(broadcast_to(identity(a.shape[-1], a, dtype), a.shape))
    result = base = inv(a) if n < 0 else copied(a)
    for bit in f"{abs(n):b}"[1:]:
        result = result @ result @ base if bit == "1" else result @ result
    return converted(result, dtype)
