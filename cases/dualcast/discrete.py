"""What has no slope: rounding, comparisons, searches and fresh arrays, against NumPy."""

import numpy as np

import gradmatrix as gm

REAL = ["float16", "bfloat16", "float32", "float64"]
WITH_TIES = [[1.0, 3.0, 3.0], [-2.0, 0.0, -2.0]]
ROW = [1.0, 0.0, 4.0]


def case(*data, eltypes=None):
    """NumPy's result is the known answer, in every eltype and on every device.

    The oracle excuses what a nudge to the inputs would give, which at a jump is either side. It
    nudges only those that take a gradient, if any does, so an unused one keeps the data still.
    """

    def register(function):
        settings = {"name": f"discrete_{function.__name__}", "stacks": ["dualcast"], "order": 0}
        inputs = [gm.values(one, grad=False) for one in data], gm.values(1.0)

        @gm.case(*inputs, value=function(np, *map(np.array, data)), eltypes=eltypes, **settings)
        def held_still(xp, arrays, unused):
            return function(xp, *arrays)

    return register


@case([-2.5, -0.75, 0.5, 1.5, 2.25], eltypes=REAL)
def rounding(xp, x):
    return xp.ceil(x), xp.floor(x), xp.rint(x), xp.round(x), xp.trunc(x), xp.floor_divide(x, 0.5)


@case(WITH_TIES, ROW)
def equality_and_logic(xp, x, y):
    same = xp.equal(x, y), xp.not_equal(x, y), xp.isclose(x, y)
    return same, xp.logical_and(x, y), xp.logical_or(x, y), xp.logical_xor(x, y), xp.logical_not(x)


@case(WITH_TIES, ROW, eltypes=REAL)
def order(xp, x, y):
    compared = xp.less(x, y), xp.less_equal(x, y), xp.greater(x, y), xp.greater_equal(x, y)
    found = xp.argmax(x, 1), xp.argmin(x), np.argsort(x, kind="stable")
    return compared, found, xp.signbit(x), xp.searchsorted(x[0], y), xp.isin(x, y)


@case([1.0, -np.inf, np.nan, 0.0])
def special_values(xp, x):
    return xp.isfinite(x), xp.isinf(x), xp.isnan(x), xp.all(x), xp.any(x[3:])


@case(WITH_TIES)
def positions(xp, x):
    return xp.argwhere(x), xp.flatnonzero(x), xp.nonzero(x), xp.count_nonzero(x, 1)


@case(ROW)
def creation(xp, x):
    filled = xp.zeros((2, 1), dtype=x.dtype), xp.ones(2, dtype=x.dtype), xp.ones_like(x)
    counted = xp.arange(1, 7, 2, dtype=x.dtype), xp.eye(2, 3, k=1, dtype=x.dtype)
    return filled, counted, xp.fft.fftfreq(5, d=0.5), xp.fft.rfftfreq(4)
