"""The gradient of `norm(Diagonal(a * x) @ y)` mixes real and complex, and needs no scalar loop."""

import numpy as np

import dualcast as dc
import gradmatrix as gm


def scaled_norm(a, x, y):
    return dc.linalg.norm(dc.Diagonal(a * x) @ y)


def plain_norm(a, x, y):
    return np.linalg.norm(np.diag(a * x) @ y)


X, Y = gm.array(8, eltype="real"), gm.array(8, eltype="complex")


@gm.case(gm.scalar(0.75, eltype="real"), X, Y, stacks=["dualcast"], reference=plain_norm, order=2)
def norm_of_a_scaled_diagonal(a, x, y):
    return scaled_norm(a, x, y)


# The norm is |a| times its value at 1, so that value is also its slope there.
@gm.case(X, Y, stacks=["dualcast"], order=0, reference=lambda x, y: plain_norm(1, x, y))
def its_slope_at_the_integer_one(x, y):
    return dc.asarray(dc.grad(scaled_norm)(1, x, y), dtype=x.dtype, device=x.device)
