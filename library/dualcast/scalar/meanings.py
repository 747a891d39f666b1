"""NumPy meanings of the primitives that NumPy lacks, or that differ between its versions."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from dualcast.scalar import dtypes


def sign(x: Any) -> Any:
    if x.dtype.kind != "c":
        return np.sign(x)
    size = np.abs(x)
    size = np.where(size == 0, size.dtype.type(1), size)
    return make_complex(x.real / size, x.imag / size)


def expm1(x: Any) -> Any:
    if x.dtype.kind != "c":
        return np.expm1(x)
    # NumPy's own gives NaN at infinities, where its exp is right.
    return np.where(np.abs(x.real) < 1, np.expm1(x), np.exp(x) - x.dtype.type(1))


def make_complex(real: Any, imag: Any) -> Any:
    result = np.empty(np.broadcast(real, imag).shape, dtypes.complex_of(real.dtype))
    result.real, result.imag = real, imag
    return result[()]


def abs2(x: Any) -> Any:
    return x.real * x.real + x.imag * x.imag if x.dtype.kind == "c" else x * x


def power(base: Any, exponent: Any) -> Any:
    number = base.dtype.type
    if base.dtype.kind == "i":
        # NumPy raises on a negative exponent, which device code cannot: truncate instead.
        negative = exponent < 0
        result = np.power(base, np.where(negative, exponent & number(1), exponent))
        return np.where(negative & (np.abs(base) != 1), number(0), result)
    if base.dtype.kind == "c":
        return np.where((base == 0) & (exponent.real > 0), number(0), np.power(base, exponent))
    return np.power(base, exponent)


def sigmoid(x: Any) -> Any:
    one = x.dtype.type(1)
    return one / (one + np.exp(-x))


def sech(x: Any) -> Any:
    if x.dtype.kind != "c":
        return np.reciprocal(np.cosh(x))
    decay = np.exp(np.where(x.real < 0, x, -x))  # a complex cosh overflows into NaN
    return np.where(abs(x.real) < 20, np.reciprocal(np.cosh(x)), decay + decay)[()]


def from_math(function: Callable[[float], float], undefined: Callable[[float], float]) -> Any:
    """A function of `math` over arrays; `undefined` answers where `math` raises."""

    def one_element(x: float) -> float:
        try:
            return function(x)
        except (ValueError, OverflowError):
            return undefined(x)

    vectorised = np.vectorize(one_element, otypes=[np.float64])
    return lambda x: vectorised(x).astype(x.dtype)


erf = from_math(math.erf, lambda x: math.nan)
erfc = from_math(math.erfc, lambda x: math.nan)
lgamma = from_math(math.lgamma, lambda x: math.inf)
gamma = from_math(math.gamma, lambda x: math.copysign(math.inf, x) if x > -1 else math.nan)
