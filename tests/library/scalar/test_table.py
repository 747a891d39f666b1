"""Every row's derivative, in every mode, against differences of its own NumPy meaning."""

import math

import mpmath
import numpy as np
import pytest

import dualcast as dc
from dualcast.ops.pointwise import elementwise
from dualcast.scalar.operand import apply
from dualcast.scalar.table import ROWS
from support.arrays import assert_close, differences, host

REAL_POINTS = [(0.37, 1.61), (-0.71, 0.43), (1.93, -0.58), (-2.3, -1.7)]
COMPLEX_POINTS = [(0.4 + 0.7j, 1.2 - 0.3j), (-2 + 1j, 0.5 + 1.1j), (-0.3 - 1.6j, -1 - 0.2j)]


def checks():
    for name, row in ROWS.items():
        if name == "where" or row.result == "bool":
            continue
        for kind, points in (("f", REAL_POINTS), ("c", COMPLEX_POINTS)):
            if kind in row.kinds + row.unchanged:
                points = [point[: len(row.rules)] for point in points]
                defined = [point for point in points if np.isfinite(apply(name, *point))]
                yield pytest.param(name, defined, id=f"{name}-{kind}")


@pytest.mark.parametrize(("name", "points"), list(checks()))
def test_duals_and_both_modes_agree_with_differences(name, points):
    assert points
    for point in points:
        for position, x in enumerate(point):

            def f(x, point=point, position=position):
                return elementwise(name, *point[:position], x, *point[position + 1 :])

            def loss(x, f=f):
                return dc.real(f(x) * (0.6 - 0.8j))

            def slope(x, loss=loss):
                return dc.real(dc.grad(loss)(x) * (0.3 + 0.4j))

            gradient = differences(lambda x, loss=loss: float(loss(x)), x)
            direction = 0.28 + 0.96j if isinstance(x, complex) else 1.0
            along = np.real(np.conj(gradient) * direction)
            assert_close(dc.grad(loss)(x), gradient, 1e-6, 1e-8)
            assert_close(dc.jvp(loss, (x,), (direction,))[1], along, 1e-6, 1e-8)
            assert_close(loss(dc.Dual(x, direction)).partials[0], along, 1e-6, 1e-8)
            curvature = differences(lambda x, slope=slope: float(slope(x[()].item())), x)
            assert_close(dc.grad(slope)(x), curvature, 1e-5, 1e-7)
            bend = np.real(np.conj(curvature) * direction)
            assert_close(dc.jvp(slope, (x,), (direction,))[1], bend, 1e-5, 1e-7)


@pytest.mark.parametrize("x", [1e-30, 0.01, 0.5, 1.0, 7.0, 1e6, 1e30, -1e-9, -0.5, -3.25, -999.9])
def test_the_derivatives_of_lgamma_are_the_polygamma_functions(x):
    derivative = dc.lgamma
    for order in range(4):
        derivative = dc.grad(derivative)
        with mpmath.workdps(40):
            assert_close(derivative(x), float(mpmath.psi(order, x)), 1e-13)


@pytest.mark.parametrize(
    ("function", "x", "slope"),
    [
        (dc.abs, 0.0, 0.0),
        (dc.abs, 0j, 0j),
        (lambda x: dc.maximum(x, 1.0), 1.0, 0.5),
        (lambda x: dc.minimum(x, x), 1.0, 1.0),
        (lambda x: dc.hypot(x, 0.0), 0.0, 0.0),
        (dc.tanh, 30.0, 4 * math.exp(-60)),
        (dc.tanh, 1000.0, 0.0),
        (lambda x: elementwise("sigmoid", x), 50.0, math.exp(-50)),
        (dc.expm1, -50.0, math.exp(-50)),
        (dc.asinh, 1e200, 1e-200),
        (lambda x: dc.logaddexp(x, -math.inf), -math.inf, 0.5),
        (lambda x: x**0, 0.0, 0.0),
        (lambda x: x**1.0, 0.0, 1.0),
        (lambda p: 0.0**p, 2.0, 0.0),
        (lambda x: dc.atan2(x, 1e200), 1e200, 0.5e-200),
    ],
)
def test_kinks_and_extremes(function, x, slope):
    assert_close(dc.grad(function)(x), slope)
    assert_close(dc.jvp(function, (x,), (1.0,))[1], np.real(slope))
    assert_close(function(dc.Dual(x, 1.0)).partials[0], np.real(slope))


@pytest.mark.parametrize(
    ("function", "x", "curvature"),
    [
        (lambda x: dc.logaddexp(x, 1.0), -900.0, 0.0),
        (lambda x: dc.logaddexp(x, 1.0), 1.0, 0.25),
        (dc.tanh, 1000.0, 0.0),
        (lambda x: x**2.0, 0.0, 2.0),
        (lambda x: x**5, 0.0, 0.0),
        (lambda x: x**1, 0.0, 0.0),
    ],
)
def test_second_derivatives_at_extremes(function, x, curvature):
    assert dc.grad(dc.grad(function))(x) == curvature


def test_half_precision_rules_run_in_float32():
    x = dc.asarray([300.0], dtype=dc.float16)  # its square overflows float16
    gradient = dc.grad(lambda x: dc.sum(dc.atan(x) * 60000))(x)
    assert host(gradient) == np.float16(60000 / 90001)


@pytest.mark.parametrize("eltype", ["complex64", "complex128"])
def test_the_slope_of_tanh_is_accurate_beside_a_pole(device, eltype):
    z = np.asarray([1e-4 + 1.5708j, -3e-3 - 4.71j], eltype)
    slope = dc.jvp(dc.tanh, (dc.asarray(z),), (dc.ones(2, eltype),))[1]
    exact = [complex(mpmath.sech(complex(one)) ** 2) for one in z]

    np.testing.assert_allclose(host(slope), exact, rtol=12 * np.finfo(eltype).eps)
