"""What the front end's values have in common, and the numbers among them."""

from __future__ import annotations

import enum
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from dualcast.scalar import dtypes, ir
from dualcast.scalar.builder import Symbol
from dualcast.scalar.dual import Dual
from dualcast.scalar.operand import NUMBERS, Operand, op, type_of

# Values that hold nothing that could change, or that is known only at run time.
ATOMS = (type(None), type(...), str, bytes, np.dtype, type, enum.Enum, range, frozenset)


class Intrinsic:
    """One of our own objects, which device code uses as it is."""


class Place(Operand):
    """An element of memory, which is read wherever it is used as a number."""

    __slots__ = ()
    rank = 1 << 21

    def read(self) -> Symbol:
        raise NotImplementedError


def is_number(value: Any) -> bool:
    return isinstance(value, (Operand, *NUMBERS))


def number(value: Any) -> Any:
    if isinstance(value, Place):
        return value.read()
    if not is_number(value):
        raise TypeError(f"expected a number, not {described(value)}")
    return value


def described(value: Any) -> str:
    if isinstance(value, Symbol):
        return f"a number of eltype {value.dtype}"
    if value is None:
        return "None"
    return getattr(type(value), "description", lambda _: f"a {type(value).__name__}")(value)


def kind_of(value: Any) -> str:
    return dtypes.kind(dtypes.concrete(type_of(value)))


def known(value: Any) -> Any:
    """A symbol that stands for a constant gives way to the constant."""
    if isinstance(value, Symbol) and isinstance(value.atom, ir.Const):
        return value.atom.value.item() if value.weak else value.atom.value
    return value


def primal(value: Any) -> Any:
    return primal(value.value) if isinstance(value, Dual) else number(value)


def convert(value: Any, dtype: dtypes.DType, *, weak: bool = False) -> Any:
    value = number(value)
    if isinstance(value, Dual):
        if not dtypes.is_inexact(dtype):
            return convert(value.value, dtype, weak=weak)
        return Dual(*(convert(part, dtype, weak=weak) for part in (value.value, *value.partials)))
    if isinstance(value, Symbol):
        return known(Symbol(value.builder, value.builder.convert(value, dtype).atom, weak))
    cast = dtypes.cast_number(value, dtype)
    return cast.item() if weak else cast


def truth(value: Any) -> Any:
    """A bool, or a symbol for one."""
    if is_number(value):
        return convert(primal(value), dtypes.bool_, weak=True)
    own = getattr(type(value), "truth", None)
    return truth(own(value)) if own else bool(value)


def negation(value: Any) -> Any:
    return op.logical_not(truth(value))


def integer(value: Any, purpose: str = "an index") -> Any:
    """An int, or a symbol for one."""
    is_plain = is_number(value) and not isinstance(value, Dual)
    if not (is_plain and (kind_of(value) in "iu" or type_of(value) is bool)):
        raise TypeError(f"{purpose} must be an integer, not {described(value)}")
    return convert(value, dtypes.int64, weak=True)


def constant(value: Any, purpose: str) -> int:
    value = integer(value, purpose)
    if isinstance(value, Symbol):
        raise TypeError(
            f"{purpose} must be known at compile time: use a literal, or a global or closure's int"
        )
    return value


def _folding(operation: Callable[[Any, Any], Any], identity: int) -> Callable[[Any, Any], Any]:
    def folded(a: Any, b: Any) -> Any:
        for one, other in ((a, b), (b, a)):
            if type(one) is int and one == identity:
                return other
            if type(one) is int and one == 0:
                return 0
        return operation(a, b)

    return folded


# Arithmetic on indices, which leaves no `+ 0` or `* 1` in the generated source.
plus, times = _folding(operator.add, 0), _folding(operator.mul, 1)


def choose(condition: Any, a: Any, b: Any) -> Any:
    return op.where(condition, a, b) if isinstance(condition, Symbol) else a if condition else b
