"""Eltypes, and NumPy 2's promotion on every version of NumPy."""

from __future__ import annotations

from functools import cache, lru_cache, reduce
from typing import Any, TypeAlias

import numpy as np

DType: TypeAlias = "np.dtype[Any]"
# A Python number is weak: it takes the precision of what it meets. Its class stands for its type.
Type: TypeAlias = "DType | type"

bool_: DType = np.dtype("bool")
int8: DType = np.dtype("int8")
int16: DType = np.dtype("int16")
int32: DType = np.dtype("int32")
int64: DType = np.dtype("int64")
uint8: DType = np.dtype("uint8")
uint16: DType = np.dtype("uint16")
uint32: DType = np.dtype("uint32")
uint64: DType = np.dtype("uint64")
float16: DType = np.dtype("float16")
float32: DType = np.dtype("float32")
float64: DType = np.dtype("float64")
complex64: DType = np.dtype("complex64")
complex128: DType = np.dtype("complex128")

PYTHON_NUMBERS = (bool, int, float, complex)
_WEAK_DEFAULTS: dict[type, DType] = {bool: bool_, int: int64, float: float64, complex: complex128}
_WEAK_CLASSES = {"b": bool, "i": int, "u": int, "f": float, "c": complex}
_RANKS = {"b": 0, "i": 1, "u": 1, "f": 2, "c": 3}


def bfloat16() -> DType:
    try:
        import ml_dtypes
    except ImportError:
        raise ImportError("bfloat16 needs the ml_dtypes package") from None
    return np.dtype(ml_dtypes.bfloat16)


def as_dtype(spec: Any) -> DType:
    """The eltype that a name, a class or a dtype stands for."""
    dtype = bfloat16() if isinstance(spec, str) and spec == "bfloat16" else np.dtype(spec)
    return _supported(dtype)


@cache
def _supported(dtype: DType) -> DType:
    if kind(dtype) not in _RANKS or real_of(dtype).itemsize > 8 or dtype.name.startswith("float8"):
        raise TypeError(f"dualcast has no eltype {dtype}")
    return dtype.newbyteorder("=") if not dtype.isnative else dtype


@cache
def kind(dtype: DType) -> str:
    """One of b, i, u, f and c, as in NumPy, with bfloat16 counted as f."""
    return "f" if dtype.name == "bfloat16" else dtype.kind


def is_inexact(dtype: DType) -> bool:
    return kind(dtype) in "fc"


def is_complex(dtype: DType) -> bool:
    return dtype.kind == "c"


def is_half(dtype: DType) -> bool:
    return dtype.itemsize == 2 and kind(dtype) == "f"


def differ_in_sign(first: DType, second: DType) -> bool:
    """Whether they are uint64 and a signed integer, whose values no one eltype holds."""
    return {first.kind, second.kind} == {"i", "u"} and uint64 in (first, second)


def widened(dtype: DType) -> DType:
    """The eltype that arithmetic runs in: half precision is only ever stored."""
    return float32 if is_half(dtype) else dtype


def real_of(dtype: DType) -> DType:
    return np.dtype(f"f{dtype.itemsize // 2}") if is_complex(dtype) else dtype


def complex_of(dtype: DType) -> DType:
    return promote(dtype, complex64)


def inexact_of(dtype: DType) -> DType:
    """The eltype in which NumPy takes, say, the sine of this one."""
    return dtype if is_inexact(dtype) else promote(dtype, float16)


def is_weak(type_: Type) -> bool:
    return isinstance(type_, type)


def weak_of(dtype: DType) -> type:
    return _WEAK_CLASSES[kind(dtype)]


def concrete(type_: Type) -> DType:
    return _WEAK_DEFAULTS[type_] if isinstance(type_, type) else type_


def type_of(number: Any) -> Type:
    """The type of a Python or NumPy number."""
    if isinstance(number, (np.generic, np.ndarray)):  # first, since np.float64 is also a float
        return as_dtype(number.dtype)
    for python_class in PYTHON_NUMBERS:
        if isinstance(number, python_class):
            return python_class
    raise TypeError(f"expected a number, not {type(number).__name__}")


def type_key(type_: Type) -> Type | str:
    """Stands for a type in a cache key: NumPy takes `float` and float64 to be equal."""
    return type_.__name__ + " (weak)" if isinstance(type_, type) else type_


@lru_cache(1024, typed=True)  # typed, since NumPy takes `float` and float64 to be equal
def promote(*types: Type) -> DType:
    strong = [type_ for type_ in types if not isinstance(type_, type)]
    weak = [_WEAK_DEFAULTS[type_] for type_ in types if isinstance(type_, type)]
    # Inexact eltypes go first, as in NumPy: int8, uint8 and float16 together give float16.
    ordered = sorted(strong or weak, key=lambda dtype: -_RANKS[kind(dtype)])
    common = reduce(_promote_pair, ordered)
    for default in weak:
        if _RANKS[default.kind] > _RANKS[kind(common)]:
            common = _promote_pair(common, complex64) if kind(common) == "f" else default
    return common


@cache
def _promote_pair(first: DType, second: DType) -> DType:
    if first == second:
        return first
    if second.name == "bfloat16":
        first, second = second, first
    if first.name != "bfloat16":
        return np.promote_types(first, second)
    return first if second.itemsize == 1 else np.promote_types(float32, second)


def cast_number(number: Any, dtype: DType) -> Any:
    """A NumPy scalar of the eltype. A Python integer must fit, as in NumPy 2."""
    if type(number) is int:
        if dtype.kind not in "iu":
            number = float(number)
        elif fits(number, dtype):
            return dtype.type(number)
        else:
            raise OverflowError(f"Python integer {number} out of bounds for {dtype}")
    if type(number) is float and dtype.kind in "fc" and (number == 0 or 1e-4 < abs(number) < 1e4):
        return dtype.type(number)  # every eltype holds it, so NumPy has nothing to warn of
    with np.errstate(all="ignore"):
        return cast(np.asarray(number), dtype)[()]


def fits(integer: int, dtype: DType) -> bool:
    limits = np.iinfo(dtype)
    return limits.min <= integer <= limits.max


def cast(values: Any, dtype: DType) -> Any:
    """The meaning of the IR's `convert`, on NumPy data: a real eltype takes the real part."""
    if is_complex(values.dtype) and dtype.kind not in "cb":
        values = values.real
    if values.dtype != dtype and (is_half(values.dtype) or dtype.kind == "V"):
        values = values.astype(float32)  # ml_dtypes lacks some direct casts
    return values.astype(dtype, copy=False)
