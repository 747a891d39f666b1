"""Python's operators. On arrays' elements they follow NumPy, and on Python's numbers Python."""

from __future__ import annotations

import ast
import operator
from typing import Any

from dualcast.scalar import dtypes
from dualcast.scalar.builder import Symbol
from dualcast.scalar.dual import Dual
from dualcast.scalar.frontend.flow import current
from dualcast.scalar.frontend.joining import common_type
from dualcast.scalar.frontend.records import Record
from dualcast.scalar.frontend.sequences import List, fold
from dualcast.scalar.frontend.values import (
    ATOMS,
    convert,
    described,
    is_number,
    kind_of,
    known,
    negation,
    number,
    primal,
    truth,
)
from dualcast.scalar.operand import NUMBERS, apply, type_of

# For each, its row of the table and its name in the operator module.
OPERATORS: dict[type, tuple[str, str]] = {
    ast.Add: ("add", "add"),
    ast.Sub: ("subtract", "sub"),
    ast.Mult: ("multiply", "mul"),
    ast.Div: ("divide", "truediv"),
    ast.FloorDiv: ("floor_divide", "floordiv"),
    ast.Mod: ("remainder", "mod"),
    ast.Pow: ("pow", "pow"),
    ast.BitAnd: ("bitwise_and", "and"),
    ast.BitOr: ("bitwise_or", "or"),
    ast.BitXor: ("bitwise_xor", "xor"),
    ast.LShift: ("bitwise_left_shift", "lshift"),
    ast.RShift: ("bitwise_right_shift", "rshift"),
    ast.MatMult: ("matmul", "matmul"),
    ast.USub: ("negative", "neg"),
    ast.UAdd: ("positive", "pos"),
    ast.Invert: ("bitwise_invert", "invert"),
    ast.Eq: ("equal", "eq"),
    ast.NotEq: ("not_equal", "ne"),
    ast.Lt: ("less", "lt"),
    ast.LtE: ("less_equal", "le"),
    ast.Gt: ("greater", "gt"),
    ast.GtE: ("greater_equal", "ge"),
}
_LOGICAL = (ast.BitAnd, ast.BitOr, ast.BitXor, ast.Invert)
_KEEP_NATURAL = (ast.Add, ast.Mult, ast.FloorDiv, ast.Mod, ast.BitAnd, ast.RShift)


def operate(kind: type, *operands: Any) -> Any:
    row, name = OPERATORS[kind]
    if not all(map(is_number, operands)) or kind is ast.MatMult:
        return _operate_on_structures(kind, name, operands)
    values = [number(operand) for operand in operands]
    if all(type(value) in dtypes.PYTHON_NUMBERS for value in values):
        if kind is ast.Invert and type(values[0]) is bool:
            return not values[0]
        try:
            return getattr(operator, f"__{name}__")(*values)
        except ArithmeticError:
            pass  # device code gives inf or NaN, and this line may never run
    if issubclass(kind, ast.cmpop):
        return _compared(row, *values)
    if kind not in _LOGICAL:
        values = [convert(x, dtypes.int64, weak=True) if type_of(x) is bool else x for x in values]
    if kind in (ast.FloorDiv, ast.Mod) and type_of(values[0]) is int:
        values = alike(*values)
    if kind is ast.Pow and all(kind_of(value) in "iu" for value in values):
        values[1] = _integer_exponent(*values)
    result, flow = known(apply(row, *values)), current()
    if kind in _KEEP_NATURAL and isinstance(result, Symbol) and all(map(flow.is_natural, values)):
        return flow.natural(result) if result.weak else result
    return result


def alike(*values: Any) -> list[Any]:
    """Keeps a Python integer from wrapping round in the narrower eltype that it meets."""
    values = tuple(map(number, values))
    if all(kind_of(value) in "iu" and not isinstance(value, Dual) for value in values):
        type_ = common_type(*values)
        if not dtypes.is_weak(type_) and type_ != dtypes.uint64:
            return [convert(value, dtypes.concrete(type_)) for value in values]
    return list(values)


def _compared(row: str, a: Any, b: Any) -> Any:
    """Gives a Python bool, so that `(x > 0) - (x < 0)` counts."""
    a, b = primal(a), primal(b)
    is_wide = any(type_of(x) == dtypes.uint64 for x in (a, b))  # and may meet a signed integer
    return truth(apply(row, *((a, b) if is_wide else alike(a, b))))


def _integer_exponent(base: Any, exponent: Any) -> Any:
    if not isinstance(exponent, Symbol):
        return float(exponent) if isinstance(exponent, NUMBERS) and exponent < 0 else exponent  # type: ignore[arg-type,operator]
    flow = current()
    if kind_of(exponent) == "i" and not flow.is_natural(exponent):
        text = "an integer to the power {} is not an integer: make the base a float"
        flow.builder.effect("check", [(exponent >= 0) | (abs(base) == 1), exponent], text)
    return exponent


def _operate_on_structures(kind: type, name: str, operands: tuple[Any, ...]) -> Any:
    first, last = operands[0], operands[-1]
    if kind in (ast.Eq, ast.NotEq) and isinstance(first, Record) and first.is_never(last):
        return kind is ast.NotEq
    if isinstance(first, Record) and (method := first.method(f"__{name}__")):
        return method(*operands[1:])
    if isinstance(last, Record) and (method := last.method(f"__r{name}__")):
        return method(first)
    if all(isinstance(one, (*ATOMS, *NUMBERS)) for one in operands):
        return getattr(operator, f"__{name}__")(*operands)
    if kind in (ast.Eq, ast.NotEq):
        return _equal(first, last) if kind is ast.Eq else negation(_equal(first, last))
    plain = [tuple(one) if isinstance(one, List) else one for one in operands]
    if kind in (ast.Add, ast.Mult) and all(type(one) in (tuple, int) for one in plain):
        result = getattr(operator, name)(*plain)
        return List(result) if List in map(type, operands) else result
    raise TypeError(
        f"{OPERATORS[kind][0]} takes numbers in device code, not "
        f"{' and '.join(map(described, operands))}: loop over the elements"
    )


def _equal(a: Any, b: Any) -> Any:
    if not all(isinstance(one, (tuple, List)) for one in (a, b)):
        return identical(a, b)
    pairs, is_alike = tuple(zip(a, b, strict=False)), type(a) is type(b) and len(a) == len(b)
    return fold(pairs, is_alike, lambda same, pair: same & operate(ast.Eq, *pair))


def identical(a: Any, b: Any) -> bool:
    a, b = (getattr(type(one), "original", lambda same: same)(one) for one in (a, b))
    if a is None or b is None or all(isinstance(one, (*ATOMS, *NUMBERS)) for one in (a, b)):
        return a is b
    if any(isinstance(one, ATOMS) for one in (a, b)):
        return False
    raise TypeError(f"device code cannot compare {described(a)} with {described(b)} in this way")


def compare(kind: type, a: Any, b: Any) -> Any:
    if kind in (ast.Is, ast.IsNot):
        return identical(a, b) == (kind is ast.Is)
    if kind in (ast.In, ast.NotIn):
        if isinstance(b, Record) and (method := b.method("__contains__")):
            return truth(method(a)) if kind is ast.In else negation(method(a))
        if isinstance(b, str):
            return (a in b) == (kind is ast.In)
        found = fold(b, False, lambda seen, item: seen | truth(operate(ast.Eq, a, item)))
        return found if kind is ast.In else negation(found)
    return operate(kind, a, b)
