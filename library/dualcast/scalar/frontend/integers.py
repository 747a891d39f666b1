"""The builder of device code, where a Python integer may be too large for the eltype it meets."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from dualcast.scalar import dtypes, ir
from dualcast.scalar.builder import Builder, Symbol
from dualcast.scalar.operand import COMPARISONS, Row, type_of

# For other rows, wrapping an operand round gives the same as wrapping the result.
_SEE_HIGH_BITS = COMPARISONS.union(
    ["floor_divide", "remainder", "fmod", "pow", "minimum", "maximum"],
    ["bitwise_left_shift", "bitwise_right_shift"],
)


class ExactBuilder(Builder):
    """Only a result wraps round. An array operation checks such an integer on the host instead."""

    def apply(self, row: Row, operands: Sequence[Any]) -> Symbol:
        unchecked = list(filter(_is_python_integer, operands)) if row.name in _SEE_HIGH_BITS else []
        if not unchecked:
            return super().apply(row, operands)
        signature = row.signature(list(map(type_of, operands)))
        common = signature.operands[0]
        if common.kind in "iu" and common.itemsize < 8:
            wide = [self.convert(one, dtypes.int64) for one in operands]
            return self.convert(super().apply(row, wide), signature.result)
        if common == dtypes.uint64 and row.name not in COMPARISONS:
            for one in unchecked:
                self.effect("check", [one >= 0, one], "the integer {} is out of bounds for uint64")
        return super().apply(row, operands)


def _is_python_integer(operand: Any) -> bool:
    is_unknown = isinstance(operand, Symbol) and not isinstance(operand.atom, ir.Const)
    return is_unknown and operand.weak and operand.dtype == dtypes.int64
