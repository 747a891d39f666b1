"""The eltypes, what is known of them, and conversion between them."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from dualcast.core.array import Array
from dualcast.core.basic import Copy, move
from dualcast.core.interpreter import bind
from dualcast.core.place import common_place, default_place, resolve_place
from dualcast.ops.operands import check_fits, operand, operands
from dualcast.scalar import dtypes
from dualcast.scalar.builder import Symbol
from dualcast.scalar.dtypes import DType, Type
from dualcast.scalar.dual import Dual
from dualcast.scalar.operand import NUMBERS, Operand, type_of

__all__ = ["astype", "can_cast", "finfo", "iinfo", "isdtype", "result_type"]

KINDS = {
    "bool": "b",
    "signed integer": "i",
    "unsigned integer": "u",
    "integral": "iu",
    "real floating": "f",
    "complex floating": "c",
    "numeric": "iufc",
}


class FloatLimits(NamedTuple):
    bits: int
    eps: float
    max: float
    min: float
    smallest_normal: float
    dtype: DType

    @property
    def tiny(self) -> float:
        return self.smallest_normal


class IntegerLimits(NamedTuple):
    bits: int
    max: int
    min: int
    dtype: DType


def _type(value: Any) -> Type:
    if isinstance(value, Array):
        return value._type
    if isinstance(value, (Operand, *NUMBERS)):
        return type_of(value)
    return dtypes.as_dtype(value if isinstance(value, type) else getattr(value, "dtype", value))


def result_type(*arrays_and_dtypes: Any) -> DType:
    """The eltype that arrays, eltypes and numbers promote to, by NumPy 2's rules."""
    if not arrays_and_dtypes:
        raise ValueError("result_type needs an array or an eltype")
    return dtypes.promote(*map(_type, arrays_and_dtypes))


def can_cast(from_: Any, to: Any, /) -> bool:
    """Whether promotion leads from one eltype to the other."""
    return result_type(from_, to) == dtypes.as_dtype(to)


def isdtype(dtype: Any, kind: Any) -> bool:
    """Whether an eltype is a given one, is of a kind such as "integral", or either in a tuple."""
    if isinstance(kind, tuple):
        return any(isdtype(dtype, one) for one in kind)
    if not isinstance(kind, str):
        return dtypes.as_dtype(dtype) == dtypes.as_dtype(kind)
    if kind not in KINDS:
        raise ValueError(f"there is no kind {kind!r}; choose from {', '.join(KINDS)}")
    return dtypes.kind(dtypes.as_dtype(dtype)) in KINDS[kind]


def finfo(type: Any, /) -> FloatLimits:
    """The limits of a real eltype, or of a complex one's parts."""
    dtype = dtypes.real_of(result_type(type))
    if dtype.name == "bfloat16":
        largest = (2 - 2.0**-7) * 2.0**127
        return FloatLimits(16, 2.0**-7, largest, -largest, 2.0**-126, dtype)
    info = np.finfo(dtype)
    largest = float(info.max)
    return FloatLimits(info.bits, float(info.eps), largest, -largest, float(info.tiny), dtype)


def iinfo(type: Any, /) -> IntegerLimits:
    """The limits of an integer eltype."""
    dtype = result_type(type)
    info = np.iinfo(dtype)
    return IntegerLimits(info.bits, info.max, info.min, dtype)


def astype(x: Any, dtype: Any, /, *, copy: bool = True, device: str | None = None) -> Any:
    """The elements in another eltype. A real eltype takes the real part of complex ones."""
    dtype = dtypes.as_dtype(dtype)
    if isinstance(x, Operand):
        return _converted_scalar(x, dtype)
    x = operand(x)
    result = converted(x, dtype)
    if device is not None:
        result = move(result, resolve_place(device, like=x._place))
    return copied(x) if copy and result is x else result


def _converted_scalar(x: Any, dtype: DType) -> Any:
    if isinstance(x, Symbol):
        return x.builder.convert(x, dtype)
    if not isinstance(x, Dual):
        return dtypes.cast_number(x, dtype)
    if not dtypes.is_inexact(dtype):
        return _converted_scalar(x.value, dtype)
    return Dual(*(_converted_scalar(part, dtype) for part in (x.value, *x.partials)))


def copied(x: Array) -> Array:
    return bind(Copy(x.dtype), x)


def converted(x: Array, dtype: DType) -> Array:
    """The array itself, if it has the eltype."""
    return x if x.dtype == dtype and not x._weak else bind(Copy(dtype), x)


def widened(x: Array) -> Array:
    """Half precision as float32, for a library routine that does arithmetic."""
    return converted(x, dtypes.widened(x.dtype))


def floating(dtype: DType) -> DType:
    """The eltype of a mean or a norm."""
    return dtype if dtypes.is_inexact(dtype) else dtypes.float64


def placed(*values: Any) -> list[Array]:
    """Arrays on one device, with numbers among them moved there."""
    arrays = operands(*values)
    place = common_place(x._place for x in arrays) or default_place()
    return [x if x._place else move(x, place) for x in arrays]


def promoted(*values: Any) -> list[Array]:
    """Arrays on one device and of one eltype."""
    arrays = operands(*values)
    dtype = result_type(*arrays)
    for value in values:
        check_fits(value, dtype)
    pairs = zip(values, arrays, strict=True)
    return placed(
        *(
            dtypes.cast_number(value, dtype) if type(value) is int else converted(x, dtype)
            for value, x in pairs
        )
    )
