"""The table of scalar primitives: for each, its NumPy meaning, CUDA spelling and derivative.

Duals, both modes of differentiation and both devices read this one table, so they cannot disagree.
Derivatives are written in other rows, which gives every higher order. A rule may do to `d` only
what is linear: add, negate, multiply or divide by something else, `conj`, `real`, `imag`,
`complex` and `where`.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from dualcast.scalar import meanings
from dualcast.scalar.operand import ROWS, Row, Rule, is_complex, op

__all__ = ["ROWS"]

ANY, NUMBER, ORDERED, REAL, INEXACT, BITS = "biufc", "iufc", "biuf", "iuf", "fc", "biu"


def _row(
    name: str, kinds: str, numpy: Callable[..., Any], cuda: str, *rules: Rule | None, **traits: Any
) -> None:
    """A `cuda` with no placeholder names a function of the prelude."""
    if "{" not in cuda:
        cuda = f"dc::{cuda}({', '.join(f'{{{i}}}' for i in range(len(rules)))})"
    ROWS[name] = Row(name, kinds, numpy, cuda, rules, **traits)


def _smooth(name: str, numpy: Callable[..., Any], rule: Rule, kinds: str = INEXACT) -> None:
    _row(name, kinds, numpy, name, rule)


def _same(d: Any, *_: Any) -> Any:
    return d


def _nonzero(x: Any) -> Any:
    """A safe divisor or logarithm where the other factor is 0 as well."""
    return op.where(x == 0, 1, x)


def _power_by_base(d: Any, y: Any, base: Any, exponent: Any) -> Any:
    constant = (exponent == 0) & (base == 0)
    return d * (exponent * base ** op.where(constant, 1, exponent - 1))


def _power_by_exponent(d: Any, y: Any, base: Any, exponent: Any) -> Any:
    # For a negative real base, this is the real part of y log(complex(base)).
    return d * (y * op.log(_nonzero(base if is_complex(base) else abs(base))))


def _sign(d: Any, y: Any, x: Any) -> Any:
    if not is_complex(x):
        return None
    return op.imag(d * op.conj(y)) / _nonzero(abs(x)) * (1j * y)


def _over_squared_radius(d: Any, leg: Any, other: Any) -> Any:
    radius = _nonzero(op.hypot(leg, other))
    return d * (leg / radius / radius)


def _share(d: Any, loses: Any, ties: Any) -> Any:
    return op.where(loses, 0, op.where(ties, d * 0.5, d))


def _softmax_weight(d: Any, own: Any, other: Any) -> Any:
    return d * op.sigmoid(op.where(op.isinf(own) & (own == other), 0, own - other))


def _asinh(d: Any, y: Any, x: Any) -> Any:
    if is_complex(x):
        return d / (op.sqrt(1 + 1j * x) * op.sqrt(1 - 1j * x))
    return d / op.hypot(x, 1)


def _gaussian(x: Any) -> Any:
    return 2 / math.sqrt(math.pi) * op.exp(-x * x)


def _digamma(x: Any) -> Any:
    """Reflected to positive x and moved up by 12, where Stirling's series is exact in double."""
    reflects = x < 0
    turn = math.pi * op.where(reflects, x - op.round(x), 0.5)
    pole = op.where(reflects, math.pi * op.cos(turn) / op.sin(turn), 0)
    x = op.where(reflects, 1 - x, x)
    inverse, series = op.reciprocal(x + 12), 0
    for term in (1 / 12, -691 / 32760, 1 / 132, -1 / 240, 1 / 252, -1 / 120, 1 / 12):
        series = (series + term) * op.square(inverse)
    steps = sum(op.reciprocal(x + k) for k in reversed(range(12)))
    return op.log(x + 12) - inverse / 2 - series - steps - pole


# One row to a line, or to a few, reads as the table that it is.
# fmt: off
_row("add", ANY, np.add, "{0} + {1}", _same, _same)
_row("subtract", NUMBER, np.subtract, "{0} - {1}", _same, lambda d, y, a, b: -d)
_row("multiply", ANY, np.multiply, "{0} * {1}", lambda d, y, a, b: d * b, lambda d, y, a, b: d * a)
_row("divide", INEXACT, np.true_divide, "{0} / {1}",
     lambda d, y, a, b: d / b, lambda d, y, a, b: d * -(y / b))
_row("negative", NUMBER, np.negative, "-{0}", lambda d, y, x: -d)
_row("positive", "", np.positive, "{0}", _same, unchanged=ANY)
_row("square", NUMBER, np.square, "{0} * {0}", lambda d, y, x: d * (2 * x))
_row("pow", NUMBER, meanings.power, "pow", _power_by_base, _power_by_exponent)
_row("floor_divide", REAL, np.floor_divide, "floor_divide", None, None)
_row("remainder", REAL, np.remainder, "remainder", _same, lambda d, y, a, b: d * -(a // b))
_row("fmod", REAL, np.fmod, "fmod", _same, lambda d, y, a, b: d * op.round((y - a) / b))

_smooth("reciprocal", np.reciprocal, lambda d, y, x: -d * y * y)
_smooth("sqrt", np.sqrt, lambda d, y, x: d / (2 * y))
_smooth("cbrt", np.cbrt, lambda d, y, x: d / (3 * y * y), "f")
_smooth("exp", np.exp, lambda d, y, x: d * y)
_smooth("exp2", np.exp2, lambda d, y, x: d * (y * math.log(2)))
_smooth("expm1", meanings.expm1, lambda d, y, x: d * op.exp(x))
_smooth("log", np.log, lambda d, y, x: d / x)
_smooth("log2", np.log2, lambda d, y, x: d / x / math.log(2))
_smooth("log10", np.log10, lambda d, y, x: d / x / math.log(10))
_smooth("log1p", np.log1p, lambda d, y, x: d / (1 + x))
_smooth("sin", np.sin, lambda d, y, x: d * op.cos(x))
_smooth("cos", np.cos, lambda d, y, x: d * -op.sin(x))
_smooth("tan", np.tan, lambda d, y, x: d * (op.square(op.sech(1j * x)) if is_complex(x)
                                            else 1 + y * y))
_smooth("asin", np.arcsin, lambda d, y, x: d / (op.sqrt(1 - x) * op.sqrt(1 + x)))
_smooth("acos", np.arccos, lambda d, y, x: -d / (op.sqrt(1 - x) * op.sqrt(1 + x)))
_smooth("atan", np.arctan, lambda d, y, x: d / (1 + x * x))
_smooth("sinh", np.sinh, lambda d, y, x: d * op.cosh(x))
_smooth("cosh", np.cosh, lambda d, y, x: d * op.sinh(x))
# 1 - y² and y (1 - y) would round a saturated slope to 0.
_smooth("tanh", np.tanh, lambda d, y, x: d * op.square(op.sech(x)))
_smooth("sech", meanings.sech, lambda d, y, x: d * -(y * op.tanh(x)))
_smooth("sigmoid", meanings.sigmoid, lambda d, y, x: d * (op.square(op.sech(x * 0.5)) * 0.25), "f")
_smooth("asinh", np.arcsinh, _asinh)
_smooth("acosh", np.arccosh, lambda d, y, x: d / (op.sqrt(x - 1) * op.sqrt(x + 1)))
_smooth("atanh", np.arctanh, lambda d, y, x: d / ((1 - x) * (1 + x)))
_smooth("erf", meanings.erf, lambda d, y, x: d * _gaussian(x), "f")
_smooth("erfc", meanings.erfc, lambda d, y, x: d * -_gaussian(x), "f")
_smooth("gamma", meanings.gamma, lambda d, y, x: d * (y * _digamma(x)), "f")
_smooth("lgamma", meanings.lgamma, lambda d, y, x: d * _digamma(x), "f")

_row("atan2", "f", np.arctan2, "atan2",
     lambda d, y, a, b: _over_squared_radius(d, b, a),
     lambda d, y, a, b: _over_squared_radius(-d, a, b))
_row("hypot", "f", np.hypot, "hypot",
     lambda d, y, a, b: d * (a / _nonzero(y)), lambda d, y, a, b: d * (b / _nonzero(y)))
_row("logaddexp", "f", np.logaddexp, "logaddexp",
     lambda d, y, a, b: _softmax_weight(d, a, b), lambda d, y, a, b: _softmax_weight(d, b, a))
_row("copysign", "f", np.copysign, "copysign",
     lambda d, y, a, b: d * (op.sign(a) * op.sign(y)), None)
_row("nextafter", "f", np.nextafter, "nextafter", _same, None)

_row("abs", "ifc", np.abs, "abs", lambda d, y, x: op.real(d * op.conj(op.sign(x))),
     result="real", unchanged="bu")
_row("abs2", NUMBER, meanings.abs2, "abs2", lambda d, y, x: op.real(d * op.conj(x)) * 2,
     result="real")
_row("sign", NUMBER, meanings.sign, "sign", _sign)
_row("conj", "c", np.conj, "conj", lambda d, y, x: op.conj(d), unchanged=ORDERED)
_row("real", "c", np.real, "real", lambda d, y, x: op.real(d), result="real", unchanged=ORDERED)
_row("imag", ANY, np.imag, "imag", lambda d, y, x: op.imag(d) if is_complex(x) else None,
     result="real")
_row("angle", INEXACT, np.angle, "angle",
     lambda d, y, x: op.imag(d * op.conj(op.sign(x))) / _nonzero(abs(x)) if is_complex(x) else None,
     result="real")
_row("complex", "f", meanings.make_complex, "make_complex",
     lambda d, y, a, b: op.complex(d, 0), lambda d, y, a, b: op.complex(0, d), result="complex")

_row("where", ANY, np.where, "{0} ? {1} : {2}", None,
     lambda d, y, condition, a, b: op.where(condition, d, 0),
     lambda d, y, condition, a, b: op.where(condition, 0, d))
_row("maximum", ORDERED, np.maximum, "maximum",
     lambda d, y, a, b: _share(d, a < b, a == b), lambda d, y, a, b: _share(d, b < a, a == b))
_row("minimum", ORDERED, np.minimum, "minimum",
     lambda d, y, a, b: _share(d, a > b, a == b), lambda d, y, a, b: _share(d, b > a, a == b))

_row("floor", "f", np.floor, "floor", None, unchanged=BITS)
_row("ceil", "f", np.ceil, "ceil", None, unchanged=BITS)
_row("trunc", "f", np.trunc, "trunc", None, unchanged=BITS)
_row("round", INEXACT, np.rint, "round", None, unchanged=BITS)

_row("equal", ANY, np.equal, "{0} == {1}", None, None, result="bool")
_row("not_equal", ANY, np.not_equal, "{0} != {1}", None, None, result="bool")
_row("less", ORDERED, np.less, "{0} < {1}", None, None, result="bool")
_row("less_equal", ORDERED, np.less_equal, "{0} <= {1}", None, None, result="bool")
_row("greater", ORDERED, np.greater, "{0} > {1}", None, None, result="bool")
_row("greater_equal", ORDERED, np.greater_equal, "{0} >= {1}", None, None, result="bool")
_row("isnan", INEXACT, np.isnan, "isnan", None, result="bool")
_row("isinf", INEXACT, np.isinf, "isinf", None, result="bool")
_row("isfinite", INEXACT, np.isfinite, "isfinite", None, result="bool")
_row("signbit", "f", np.signbit, "signbit", None, result="bool")

_row("logical_and", "b", np.logical_and, "{0} && {1}", None, None)
_row("logical_or", "b", np.logical_or, "{0} || {1}", None, None)
_row("logical_xor", "b", np.logical_xor, "{0} != {1}", None, None)
_row("logical_not", "b", np.logical_not, "!{0}", None)
_row("bitwise_and", BITS, np.bitwise_and, "{0} & {1}", None, None)
_row("bitwise_or", BITS, np.bitwise_or, "{0} | {1}", None, None)
_row("bitwise_xor", BITS, np.bitwise_xor, "{0} ^ {1}", None, None)
_row("bitwise_invert", BITS, np.invert, "invert", None)
_row("bitwise_left_shift", "iu", np.left_shift, "left_shift", None, None)
_row("bitwise_right_shift", "iu", np.right_shift, "right_shift", None, None)
# fmt: on
