"""Duals pass through complex numbers, and `x ** p` differentiates in both arguments."""

import cmath
import math

import numpy as np

import dualcast as dc
import gradmatrix as gm

REAL = ["float16", "bfloat16", "float32", "float64"]


def test_log_of_a_complex_dual():
    logarithm = dc.log(dc.complex(dc.Dual(1.0, 1.0)))
    assert (logarithm.value, logarithm.partials) == (0, (1,))


def log_with_slope(x):
    logarithm = cmath.log(complex(dc.Dual(x, 1.0)))
    return logarithm.value, logarithm.partials[0]


@gm.case(gm.values([1.0]), stacks=["dualcast"], eltypes=REAL, value=([0j], [1 + 0j]))
def log_of_a_complex_dual_in_device_code(x):
    return dc.broadcast(log_with_slope, x)


@gm.case(gm.values([1.0]), stacks=["dualcast"], eltypes=REAL, value=[0j], gradient=[[1]])
def log_of_a_complex_number(x):
    return dc.broadcast(lambda x: cmath.log(complex(x)), x)


def power(x, p):
    return dc.broadcast(lambda x, p: x**p, x, p)


@gm.case(gm.array(6, 0.5, 2), gm.array(6, eltype="other"), stacks=["dualcast"], reference=np.power)
def power_of_a_positive_or_complex_base(x, p):
    return power(x, p)


@gm.case(
    gm.array(4, -2, -0.5),
    gm.array(4),
    stacks=["dualcast"],
    eltypes=["complex64", "complex128"],
    reference=np.power,
    order=2,
)
def power_of_a_base_left_of_zero(x, p):
    return power(x, p)


def slopes_of_power(x, p):
    return dc.grad(lambda x, p: dc.real(dc.sum(power(x, p))), argnums=(0, 1))(x, p)


# Differences cannot judge these: no real power exists next to a whole exponent, or left of 0.
@gm.case(
    gm.values([-2.0, -2.0, -0.5]),
    gm.values([2.0, 3.0, -1.0]),
    stacks=["dualcast"],
    eltypes=REAL,
    order=0,
    value=([-4, 12, -4], [4 * math.log(2), -8 * math.log(2), -2 * math.log(0.5)]),
)
def power_of_a_negative_base(x, p):
    return slopes_of_power(x, p)


@gm.case(
    gm.values([0.0, 0.0, 0.0]),
    gm.values([1.0, 2.0, 2.5]),
    stacks=["dualcast"],
    order=0,
    value=([1, 0, 0], [0, 0, 0]),
)
def power_of_zero(x, p):
    return slopes_of_power(x, p)
