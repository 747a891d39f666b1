"""Dual numbers, over plain numbers, over the symbols of device code, and over each other."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import Any, NoReturn

from dualcast.scalar import dtypes
from dualcast.scalar.dtypes import Type
from dualcast.scalar.operand import NUMBERS, Operand, Row, apply, op, type_of


class Dual(Operand):
    """A real or complex number with its derivatives along some real directions.

    `Dual(2.0, 1.0) ** 3` is `Dual(8.0, 12.0)`. One with no partials is a constant.
    """

    __slots__ = ("partials", "rank", "value")

    def __init__(self, value: Any, *partials: Any) -> None:
        for part in (value, *partials):
            if not isinstance(part, (Operand, *NUMBERS)):
                raise TypeError(f"a Dual is made of numbers, not of {type(part).__name__}")
        self.value, self.partials = value, partials
        self.rank = 1 + max(getattr(part, "rank", 0) for part in (value, *partials))

    @property
    def type(self) -> Type:
        return type_of(self.value)

    def _apply(self, row: Row, operands: Sequence[Any]) -> Any:
        parts = [self._parts(operand) for operand in operands]
        values = [value for value, _ in parts]
        result = apply(row.name, *values)
        if row.result == "bool" or row.kinds == "b":
            return result
        counts = {len(partials) for _, partials in parts} - {0}
        if len(counts) > 1:
            raise ValueError(f"these duals have different numbers of partials: {sorted(counts)}")
        directions = [
            [partials[direction] if partials else None for _, partials in parts]
            for direction in range(max(counts, default=0))
        ]
        return Dual(result, *(_partial(row, moves, result, values) for moves in directions))

    def _parts(self, operand: Any) -> tuple[Any, tuple[Any, ...]]:
        if isinstance(operand, Dual) and operand.rank == self.rank:
            return operand.value, operand.partials
        return operand, ()

    def __bool__(self) -> bool:
        return bool(self.value)

    def __int__(self) -> int:
        return int(self.value)

    def __repr__(self) -> str:
        return f"Dual({', '.join(map(repr, (self.value, *self.partials)))})"

    def __float__(self) -> NoReturn:
        raise TypeError(
            "float(), complex(), math and cmath would drop a Dual's partials outside device code: "
            "use dc.complex, dc.log or np.log and the like, or take .value"
        )


def _partial(row: Row, moves: list[Any], result: Any, values: list[Any]) -> Any:
    # An operand that stands still adds exactly 0, even where its own slope is infinite.
    moving = [None if isinstance(move, NUMBERS) and move == 0 else move for move in moves]
    total = differential(row, moving, _Plain.wrap(result), [_Plain.wrap(one) for one in values])
    zero = dtypes.weak_of(dtypes.concrete(type_of(result)))(0)
    return zero if total is None else op.add(_Plain.unwrap(total), zero)


def differential(row: Row, moves: Sequence[Any], result: Any, operands: Sequence[Any]) -> Any:
    """How far a row's result moves when its operands do. None is no move, in and out."""
    terms = [
        rule(_Plain.wrap(move), result, *operands)
        for rule, move in zip(row.rules, moves, strict=True)
        if rule is not None and move is not None
    ]
    terms = [term for term in terms if term is not None]
    return reduce(op.add, terms) if terms else None


class _Plain(Operand):
    """Gives a plain number the table's arithmetic, where 1 / 0 is infinite and not an error."""

    __slots__ = ("number",)
    rank = 1 << 20

    def __init__(self, number: Any) -> None:
        self.number = number

    @staticmethod
    def wrap(value: Any) -> Any:
        return value if isinstance(value, Operand) else _Plain(value)

    @staticmethod
    def unwrap(value: Any) -> Any:
        return value.number if isinstance(value, _Plain) else value

    @property
    def type(self) -> Type:
        return type_of(self.number)

    def _apply(self, row: Row, operands: Sequence[Any]) -> Any:
        return self.wrap(apply(row.name, *map(self.unwrap, operands)))
