"""Applies a row of the table to whatever stands for a number: symbols, duals or plain numbers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np

from dualcast.scalar import dtypes
from dualcast.scalar.dtypes import DType, Type

# rule(d, y, *operands): how the result y moves when one operand moves by d. It is linear in d,
# which lets reverse mode transpose it. None, as a rule or from one, means that y does not move.
Rule = Callable[..., Any]


class Signature(NamedTuple):
    operands: tuple[DType, ...]
    result: DType


@dataclass(frozen=True)
class Row:
    name: str
    kinds: str  # the kinds of eltype that it is defined on; others are promoted into them
    numpy: Callable[..., Any]
    cuda: str  # a C++ expression in {0}, {1}, …
    rules: tuple[Rule | None, ...]  # one for each operand
    result: Literal["same", "bool", "real", "complex"] = "same"
    unchanged: str = ""  # kinds that it hands back as they are

    def signature(self, types: Sequence[Type]) -> Signature:
        """The eltypes that the operands are converted to, and that of the result."""
        if len(types) != len(self.rules):
            raise TypeError(f"{self.name} takes {len(self.rules)} operands, not {len(types)}")
        if self.name == "where":
            common = dtypes.promote(*types[1:])
            return Signature((dtypes.bool_, common, common), common)
        common = self._in_domain(dtypes.promote(*types))
        result = {
            "same": common,
            "bool": dtypes.bool_,
            "real": dtypes.real_of(common),
            "complex": dtypes.complex_of(common),
        }[self.result]
        return Signature((common,) * len(types), result)

    def _in_domain(self, dtype: DType) -> DType:
        kind = dtypes.kind(dtype)
        if kind in self.kinds + self.unchanged:
            return dtype
        if self.kinds == "b":
            return dtypes.bool_
        if kind == "b" and "i" in self.kinds and self.name not in ("subtract", "negative"):
            return dtypes.int8
        if kind in "biu" and "i" not in self.kinds:
            return dtypes.float64 if self.name == "divide" else dtypes.inexact_of(dtype)
        raise TypeError(f"{self.name} is not defined for {dtype}")


ROWS: dict[str, Row] = {}
COMPARISONS = frozenset(["equal", "not_equal", "less", "less_equal", "greater", "greater_equal"])

# NumPy's ufuncs whose names differ from the Array API's.
UFUNC_ROWS = {
    "absolute": "abs",
    "arccos": "acos",
    "arccosh": "acosh",
    "arcsin": "asin",
    "arcsinh": "asinh",
    "arctan": "atan",
    "arctan2": "atan2",
    "arctanh": "atanh",
    "conjugate": "conj",
    "fabs": "abs",
    "invert": "bitwise_invert",
    "left_shift": "bitwise_left_shift",
    "power": "pow",
    "right_shift": "bitwise_right_shift",
    "rint": "round",
    "true_divide": "divide",
}


def _forward(name: str) -> Callable[..., Any]:
    return lambda self, other: self._operate(name, self, other)


def _unary(name: str) -> Callable[..., Any]:
    return lambda self: self._operate(name, self)


def _reflected(name: str) -> Callable[..., Any]:
    return lambda self, other: self._operate(name, other, self)


class Operators:
    """Python's operators, each sent to `_operate` with the name of its row."""

    __slots__ = ()

    def _operate(self, name: str, *operands: Any) -> Any:
        raise NotImplementedError

    __add__, __radd__ = _forward("add"), _reflected("add")
    __sub__, __rsub__ = _forward("subtract"), _reflected("subtract")
    __mul__, __rmul__ = _forward("multiply"), _reflected("multiply")
    __truediv__, __rtruediv__ = _forward("divide"), _reflected("divide")
    __floordiv__, __rfloordiv__ = _forward("floor_divide"), _reflected("floor_divide")
    __mod__, __rmod__ = _forward("remainder"), _reflected("remainder")
    __pow__, __rpow__ = _forward("pow"), _reflected("pow")
    __and__, __rand__ = _forward("bitwise_and"), _reflected("bitwise_and")
    __or__, __ror__ = _forward("bitwise_or"), _reflected("bitwise_or")
    __xor__, __rxor__ = _forward("bitwise_xor"), _reflected("bitwise_xor")
    __lshift__, __rlshift__ = _forward("bitwise_left_shift"), _reflected("bitwise_left_shift")
    __rshift__, __rrshift__ = _forward("bitwise_right_shift"), _reflected("bitwise_right_shift")
    __neg__, __pos__ = _unary("negative"), _unary("positive")
    __abs__, __invert__ = _unary("abs"), _unary("bitwise_invert")
    __lt__, __le__ = _forward("less"), _forward("less_equal")
    __gt__, __ge__ = _forward("greater"), _forward("greater_equal")
    __eq__, __ne__ = _forward("equal"), _forward("not_equal")
    __hash__ = None  # type: ignore[assignment]


class Operand(Operators):
    """Something other than a plain number that the table's rows apply to."""

    __slots__ = ()
    rank: int  # among the operands of one call, the highest rank handles it

    @property
    def type(self) -> Type:
        raise NotImplementedError

    def _apply(self, row: Row, operands: Sequence[Any]) -> Any:
        raise NotImplementedError

    def _operate(self, name: str, *operands: Any) -> Any:
        if not all(isinstance(one, (Operand, *NUMBERS)) for one in operands):
            return NotImplemented
        return apply(name, *operands)

    def __array_ufunc__(self, ufunc: Any, method: str, *operands: Any, **options: Any) -> Any:
        name = UFUNC_ROWS.get(ufunc.__name__, ufunc.__name__)
        if method != "__call__" or options or name not in ROWS:
            return NotImplemented
        # NumPy hands its scalars over as 0-d arrays in comparisons.
        return self._operate(name, *(x[()] if type(x) is np.ndarray else x for x in operands))

    @property
    def real(self) -> Any:
        return apply("real", self)

    @property
    def imag(self) -> Any:
        return apply("imag", self)

    def conjugate(self) -> Any:
        return apply("conj", self)


NUMBERS = (*dtypes.PYTHON_NUMBERS, np.generic)


def type_of(operand: Any) -> Type:
    return operand.type if isinstance(operand, Operand) else dtypes.type_of(operand)


def is_complex(operand: Any) -> bool:
    return dtypes.is_complex(dtypes.concrete(type_of(operand)))


def apply(name: str, *operands: Any) -> Any:
    handlers = [operand for operand in operands if isinstance(operand, Operand)]
    if handlers:
        return max(handlers, key=lambda operand: operand.rank)._apply(ROWS[name], operands)
    return _evaluate(ROWS[name], operands)


def _evaluate(row: Row, numbers: Sequence[Any]) -> Any:
    types = [dtypes.type_of(number) for number in numbers]
    signature = row.signature(types)
    values = [dtypes.cast_number(*pair) for pair in zip(numbers, signature.operands, strict=True)]
    if dtypes.kind(signature.operands[0]) in row.unchanged:
        result = values[0]
    elif row.name in COMPARISONS and all(isinstance(one, np.integer) for one in numbers):
        result = row.numpy(float(int(numbers[0]) - int(numbers[1])), 0)  # exact across signs
    elif row.name == "nextafter":  # whose step depends on the eltype
        result = row.numpy(*values)
    else:
        with np.errstate(all="ignore"):
            result = row.numpy(*(dtypes.cast(one, dtypes.widened(one.dtype)) for one in values))
    result = dtypes.cast_number(result, signature.result)
    return result.item() if all(map(dtypes.is_weak, types)) else result


class _Rows:
    """`op.cos(x)` applies the row named cos."""

    def __getattr__(self, name: str) -> Callable[..., Any]:
        return partial(apply, name)


op = _Rows()
