"""Device code needs no GPU-only spelling of `exp` or `log`."""

import cmath
import math

import numpy as np

import dualcast as dc
import gradmatrix as gm

REAL = ["float16", "bfloat16", "float32", "float64"]


@gm.case(gm.array(6), stacks=["dualcast"], eltypes=REAL, reference=np.exp, order=2)
def math_exp_in_device_code(x):
    return dc.broadcast(lambda x: math.exp(x), x)


@gm.case(gm.array(6, 1.5, 3), stacks=["dualcast"], reference=lambda z: np.log(z + 0j), order=2)
def cmath_log_in_device_code(z):
    return dc.broadcast(lambda z: cmath.log(z), z)


@gm.case(gm.array(6), stacks=["dualcast"], reference=np.exp, order=2)
def numpy_exp_in_device_code(x):
    return dc.broadcast(lambda x: np.exp(x), x)


@dc.kernel
def three_spellings(x: dc.Vector, out: dc.Vector):
    i = dc.thread_idx.x
    out[i] = math.exp(x[i]) + cmath.log(x[i]).real + np.exp(x[i])


@gm.case(
    gm.array(6, 1, 2),
    stacks=["dualcast"],
    eltypes=REAL,
    order=0,
    reference=lambda x: 2 * np.exp(x) + np.log(x),
)
def the_same_spellings_in_a_kernel(x):
    out = dc.zeros_like(x)
    three_spellings[1, x.size](x, out)
    return out
