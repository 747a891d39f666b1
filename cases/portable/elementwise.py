"""Functions of one element at a time, and broadcasting."""

import pytest

import gradmatrix as gm

REAL = ["float16", "bfloat16", "float32", "float64"]


@pytest.mark.parametrize(
    "function",
    ["exp", "expm1", "sin", "cos", "sinh", "cosh", "square", "abs", "conj", "real"],
)
@gm.case(gm.array(6))
def anywhere(xp, x, function):
    return getattr(xp, function)(x)


@pytest.mark.parametrize("function", ["tan", "tanh", "arcsin", "arccos", "arctan", "arctanh"])
@gm.case(gm.array(6, -0.9, 0.9))
def near_zero(xp, x, function):
    return getattr(xp, function)(x)


@pytest.mark.parametrize(
    "function", ["log", "log1p", "log2", "sqrt", "reciprocal", "arcsinh", "arccosh"]
)
@gm.case(gm.array(6, 1.1, 4))
def above_one(xp, x, function):
    return getattr(xp, function)(x)


@pytest.mark.parametrize("function", ["add", "subtract", "multiply", "divide"])
@gm.case(gm.array((2, 1)), gm.array(3, 0.5, 2))
def arithmetic(xp, x, y, function):
    return getattr(xp, function)(x, y)


@pytest.mark.parametrize("function", ["maximum", "arctan2", "hypot", "logaddexp"])
@gm.case(gm.array((2, 3)), gm.array(3), eltypes=REAL)
def real_pair(xp, x, y, function):
    return getattr(xp, function)(x, y)


@gm.case(gm.array(4, 0.5, 2), gm.array(4))
def array_power(xp, x, p):
    return x**p


@gm.case(gm.array(4), order=2)
def whole_power(xp, x):
    return x**3


@gm.case(gm.array(4, eltype="real"), gm.array(4))
def real_times_any(xp, x, z):
    return x * z


@gm.case(gm.array(6), eltypes=REAL)
def clipped(xp, x):
    return xp.clip(x, -1, 1)


@gm.case(gm.values([True, False, False, True]), gm.array(4), gm.array(4))
def chosen(xp, mask, x, y):
    return xp.where(mask, x, y)


@gm.case(gm.values([-12.0, -1.0, 0.0, 2.0, 12.0]), eltypes=["float32", "float64"], order=2)
def saturated_sigmoid(xp, x):
    return 1 / (1 + xp.exp(-x))


@gm.case(gm.array(4), eltypes=["complex64", "complex128"])
def imaginary_part_and_angle(xp, z):
    return xp.imag(z), xp.angle(z)
