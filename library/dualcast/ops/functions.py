"""The elementwise functions. They take arrays, numbers, duals and the values of device code."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from dualcast.ops.eltypes import astype, finfo, result_type
from dualcast.ops.operands import check_fits, excess, is_integer
from dualcast.ops.pointwise import elementwise, fused
from dualcast.scalar import dtypes
from dualcast.scalar.operand import Operand, is_complex, op

# fmt: off
__all__ = [
    "abs", "abs2", "absolute", "acos", "acosh", "add", "angle", "arccos", "arccosh", "arcsin",
    "arcsinh", "arctan", "arctan2", "arctanh", "asin", "asinh", "atan", "atan2", "atanh",
    "bitwise_and", "bitwise_invert", "bitwise_left_shift", "bitwise_or", "bitwise_right_shift",
    "bitwise_xor", "cbrt", "ceil", "clip", "complex", "conj", "conjugate", "copysign", "cos",
    "cosh", "deg2rad", "divide", "equal", "erf", "erfc", "exp", "exp2", "expm1", "fabs", "floor",
    "floor_divide", "fmod", "gamma", "greater", "greater_equal", "hypot", "imag", "invert",
    "isclose", "isfinite", "isinf", "isnan", "left_shift", "less", "less_equal", "lgamma", "log",
    "log1p", "log2", "log10", "logaddexp", "logical_and", "logical_not", "logical_or",
    "logical_xor", "maximum", "minimum", "mod", "multiply", "nan_to_num", "negative", "nextafter",
    "not_equal", "positive", "pow", "power", "rad2deg", "real", "reciprocal", "remainder",
    "right_shift", "rint", "round", "sech", "sigmoid", "sign", "signbit", "sin", "sinh", "sqrt",
    "square", "subtract", "tan", "tanh", "true_divide", "trunc", "where",
]
# fmt: on


def _named(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"Elementwise `{name}`, of arrays, numbers or duals."
    return function


def _unary(name: str) -> Callable[..., Any]:
    return _named(name, lambda x, /: elementwise(name, x))


def _binary(name: str) -> Callable[..., Any]:
    return _named(name, lambda x1, x2, /: elementwise(name, x1, x2))


add, subtract, multiply = map(_binary, ("add", "subtract", "multiply"))
divide = true_divide = _binary("divide")
pow = power = _binary("pow")
remainder = mod = _binary("remainder")
floor_divide, fmod = map(_binary, ("floor_divide", "fmod"))
negative, positive, reciprocal = map(_unary, ("negative", "positive", "reciprocal"))
square, sqrt, cbrt = map(_unary, ("square", "sqrt", "cbrt"))
exp, exp2, expm1 = map(_unary, ("exp", "exp2", "expm1"))
log, log2, log10, log1p = map(_unary, ("log", "log2", "log10", "log1p"))
sin, cos, tan = map(_unary, ("sin", "cos", "tan"))
sinh, cosh, tanh, sech = map(_unary, ("sinh", "cosh", "tanh", "sech"))
asin, acos, atan = arcsin, arccos, arctan = tuple(map(_unary, ("asin", "acos", "atan")))
asinh, acosh, atanh = arcsinh, arccosh, arctanh = tuple(map(_unary, ("asinh", "acosh", "atanh")))
atan2 = arctan2 = _binary("atan2")
sigmoid, erf, erfc, gamma, lgamma = map(_unary, ("sigmoid", "erf", "erfc", "gamma", "lgamma"))
hypot, logaddexp, maximum, minimum = map(_binary, ("hypot", "logaddexp", "maximum", "minimum"))
copysign, nextafter = map(_binary, ("copysign", "nextafter"))
abs = absolute = _unary("abs")
conj = conjugate = _unary("conj")
abs2, sign, real, imag, angle = map(_unary, ("abs2", "sign", "real", "imag", "angle"))
floor, ceil, trunc, rint = map(_unary, ("floor", "ceil", "trunc", "round"))
equal, less, greater = map(_binary, ("equal", "less", "greater"))
not_equal, less_equal, greater_equal = map(_binary, ("not_equal", "less_equal", "greater_equal"))
isnan, isinf, isfinite, signbit = map(_unary, ("isnan", "isinf", "isfinite", "signbit"))
logical_and, logical_or, logical_xor = map(_binary, ("logical_and", "logical_or", "logical_xor"))
logical_not = _unary("logical_not")
bitwise_and, bitwise_or, bitwise_xor = map(_binary, ("bitwise_and", "bitwise_or", "bitwise_xor"))
bitwise_invert = invert = _unary("bitwise_invert")
bitwise_left_shift = left_shift = _binary("bitwise_left_shift")
bitwise_right_shift = right_shift = _binary("bitwise_right_shift")


def _apply(formula: Callable[..., Any], *values: Any) -> Any:
    is_scalar = any(isinstance(value, Operand) for value in values)
    return formula(*values) if is_scalar else fused(formula, *values)


def _eltype(x: Any) -> dtypes.DType:
    return result_type(positive(x) if isinstance(x, (list, tuple)) else x)


def where(condition: Any, x1: Any, x2: Any, /) -> Any:
    """`x1` where the condition holds, else `x2`. The branch not taken adds 0 to a gradient."""
    return elementwise("where", condition, x1, x2)


def fabs(x: Any, /) -> Any:
    """The absolute value as a float, which the least integer of an eltype has too."""
    return _apply(_fabs, x)


def _fabs(x: Any) -> Any:
    return op.abs(x) if dtypes.is_inexact(result_type(x)) else op.copysign(x, True)


def complex(x: Any, y: Any = 0, /) -> Any:
    """x + iy."""
    if dtypes.is_complex(_eltype(x)) or dtypes.is_complex(_eltype(y)):
        return _apply(_complex_sum, x, y)
    return elementwise("complex", x, y)


def _complex_sum(x: Any, y: Any) -> Any:
    return op.complex(op.real(x) - op.imag(y), op.imag(x) + op.real(y))


def clip(x: Any, /, min: Any = None, max: Any = None) -> Any:
    """`minimum(maximum(x, min), max)`. None is no bound."""
    dtype = _eltype(x)
    # A bound beyond the eltype's range is no bound.
    min, max = None if excess(min, dtype) < 0 else min, None if excess(max, dtype) > 0 else max
    if min is None:
        return positive(x) if max is None else minimum(x, max)
    if max is None:
        return maximum(x, min)
    if all(type(bound) in dtypes.PYTHON_NUMBERS for bound in (min, max)):
        dtype = result_type(dtype, min, max)
        min, max = dtypes.cast_number(min, dtype), dtypes.cast_number(max, dtype)
    elif is_integer(min) or is_integer(max):
        dtype = result_type(dtype, *(_eltype(one) for one in (min, max) if not is_integer(one)))
        for bound in (min, max):
            check_fits(bound, dtype)
    return _apply(_clip, x, min, max)


def _clip(x: Any, low: Any, high: Any) -> Any:
    return op.minimum(op.maximum(x, low), high)


def round(x: Any, /, decimals: int = 0) -> Any:
    """Rounds to a number of decimals, halves to even."""
    if decimals == 0 or (decimals > 0 and not dtypes.is_inexact(_eltype(x))):
        return rint(x)
    return _apply(_round_fine if decimals > 0 else _round_coarse, x, 10.0 ** math.fabs(decimals))


def _round_fine(x: Any, scale: Any) -> Any:
    wide = astype(x, dtypes.widened(result_type(x)))
    return astype(op.round(wide * scale) / scale, result_type(x))


def _round_coarse(x: Any, scale: Any) -> Any:
    wide = astype(x, dtypes.widened(result_type(x)))
    return astype(op.round(wide / scale) * scale, result_type(x))


def deg2rad(x: Any, /) -> Any:
    """Degrees as radians."""
    return multiply(x, math.pi / 180)


def rad2deg(x: Any, /) -> Any:
    """Radians as degrees."""
    return multiply(x, 180 / math.pi)


def isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Any:
    """Whether |a − b| ≤ atol + rtol |b|."""
    return _apply(_isclose, a, b, rtol, atol, equal_nan)


def _isclose(a: Any, b: Any, rtol: Any, atol: Any, equal_nan: Any) -> Any:
    b = op.multiply(b, 1.0)
    near = (op.abs(a - b) <= atol + rtol * op.abs(b)) & op.isfinite(b)
    return near | (a == b) | (op.isnan(a) & op.isnan(b) & equal_nan)


def nan_to_num(x: Any, /, *, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    """Replaces NaN, and each infinity, by default with the eltype's largest or least number."""
    dtype = dtypes.real_of(_eltype(x))
    if not dtypes.is_inexact(dtype):
        return positive(x)
    high = finfo(dtype).max if posinf is None else posinf
    low = finfo(dtype).min if neginf is None else neginf
    return _apply(_nan_to_num, x, *(dtypes.cast_number(one, dtype) for one in (nan, high, low)))


def _nan_to_num(x: Any, nan: Any, high: Any, low: Any) -> Any:
    if is_complex(x):
        return op.complex(*(_nan_to_num(part, nan, high, low) for part in (x.real, x.imag)))
    return op.where(op.isnan(x), nan, op.where(op.isinf(x), op.where(x > 0, high, low), x))
