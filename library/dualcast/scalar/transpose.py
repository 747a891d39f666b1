"""Runs a row's linear rule backwards, under the inner product Re⟨a, b⟩."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from dualcast.scalar import dtypes
from dualcast.scalar.builder import Symbol
from dualcast.scalar.dtypes import DType
from dualcast.scalar.operand import Operand, Row, Rule, op, type_of


def transposed(
    rule: Rule, cotangent: Symbol, position: int, result: Symbol, operands: Sequence[Symbol]
) -> Symbol | None:
    """What a cotangent of the result gives to one operand, by that operand's rule."""
    move = _Linear(dtypes.widened(operands[position].dtype), lambda back: back)
    linear = rule(move, result, *operands)
    return None if linear is None else linear.pull(cotangent)


class _Linear(Operand):
    """A linear function of an operand's move, known only by its adjoint."""

    __slots__ = ("adjoint", "dtype")
    rank = 1

    def __init__(self, dtype: DType, adjoint: Callable[[Any], Any]) -> None:
        self.dtype, self.adjoint = dtype, adjoint

    @property
    def type(self) -> DType:
        return self.dtype

    def pull(self, cotangent: Symbol) -> Symbol:
        return self.adjoint(cotangent.builder.convert(cotangent, self.dtype))

    def _apply(self, row: Row, operands: Sequence[Any]) -> _Linear:
        terms = [
            (operand, _ADJOINTS[row.name, position])
            for position, operand in enumerate(operands)
            if isinstance(operand, _Linear)
        ]

        def adjoint(back: Symbol) -> Symbol:
            first, *rest = (linear.pull(rule(back, *operands)) for linear, rule in terms)
            return sum(rest, first)

        return _Linear(row.signature([type_of(operand) for operand in operands]).result, adjoint)


_ADJOINTS: dict[tuple[str, int], Callable[..., Any]] = {
    ("add", 0): lambda back, a, b: back,
    ("add", 1): lambda back, a, b: back,
    ("subtract", 0): lambda back, a, b: back,
    ("subtract", 1): lambda back, a, b: -back,
    ("negative", 0): lambda back, x: -back,
    ("multiply", 0): lambda back, a, b: back * op.conj(b),
    ("multiply", 1): lambda back, a, b: back * op.conj(a),
    ("divide", 0): lambda back, a, b: back / op.conj(b),
    ("conj", 0): lambda back, x: op.conj(back),
    ("real", 0): lambda back, x: back,
    ("imag", 0): lambda back, x: op.complex(0, back),
    ("complex", 0): lambda back, a, b: op.real(back),
    ("complex", 1): lambda back, a, b: op.imag(back),
    ("where", 1): lambda back, condition, a, b: op.where(condition, back, 0),
    ("where", 2): lambda back, condition, a, b: op.where(condition, 0, back),
}
