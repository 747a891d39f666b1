"""Sums, products, extremes and moments."""

import pytest

import gradmatrix as gm

REAL = ["float16", "bfloat16", "float32", "float64"]


@pytest.mark.parametrize("function", ["sum", "mean", "prod", "var", "std", "cumsum"])
@gm.case(gm.array((2, 3)))
def along_rows(xp, x, function):
    return getattr(xp, function)(x, axis=1)


@gm.case(gm.array((2, 2, 2)))
def sum_over_two_axes(xp, x):
    return xp.sum(x, axis=(0, -1), keepdims=True)


@pytest.mark.parametrize("function", ["max", "min"])
@gm.case(gm.array((3, 2)), eltypes=REAL)
def extreme(xp, x, function):
    return getattr(xp, function)(x, axis=0)


@gm.case(gm.values([1.0, 3.0, 3.0, -2.0]), eltypes=REAL)
def tied_maximum(xp, x):
    return xp.max(x)


@gm.case(gm.array((2, 4)), eltypes=REAL)
def log_softmax(xp, x):
    shifted = x - xp.max(x, axis=1, keepdims=True)
    return shifted - xp.log(xp.sum(xp.exp(shifted), axis=1, keepdims=True))
