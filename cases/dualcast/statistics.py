"""Bins, quantiles, interpolation, diagonals and least squares, against NumPy, to second order."""

from functools import partial

import numpy as np

import gradmatrix as gm

REAL = ["float16", "bfloat16", "float32", "float64"]
KNOTS = gm.values([-1.0, 0.5, 2.0], eltype="real")


def case(*inputs, eltypes=None):
    """For a function of a namespace: dualcast is the subject, and NumPy the reference."""

    def register(function):
        settings = {"name": f"statistics_{function.__name__}", "stacks": ["dualcast"], "order": 2}
        gm.case(*inputs, reference=partial(function, np), eltypes=eltypes, **settings)(function)

    return register


@case(gm.array(3), eltypes=REAL)
def bincount(xp, weights):
    return xp.bincount([2, 0, 2], weights, 4)


@case(KNOTS, gm.array(4, 0.5, 2))
def histogram(xp, edges, weights):
    return xp.histogram([-0.5, 1.0, 1.5, 3.0], edges, density=True, weights=weights)[0]


@case(gm.values([-2.0, 0.0, 1.25], eltype="real"), KNOTS, gm.array(3))
def interp(xp, x, knots, heights):
    return xp.interp(x, knots, heights)


@case(gm.values([1.5, -1.0, 0.25]), gm.values(0.625), eltypes=REAL)
def quantile_and_percentile(xp, a, q):
    return xp.quantile(a, q), xp.percentile(a, 20)


@case(gm.array((2, 2)), gm.array(2))
def fill_diagonal(xp, a, values):
    a = a.copy()
    xp.fill_diagonal(a, values)
    return a


@case(gm.values([[2.0, 0.5, -1], [0.25, 1, 0.5]]), gm.array(2))
def lstsq(xp, a, b):
    return xp.linalg.lstsq(a, b, None)[0]
