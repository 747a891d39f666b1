"""Every pair of eltypes stays on the device."""

import numpy as np

import dualcast as dc
import gradmatrix as gm

# Longer than a warp, and no multiple of a vector load.
VECTORS = gm.array(37), gm.array(37, eltype="other")


@gm.case(*VECTORS, stacks=["dualcast"], reference=np.dot)
def mixed_dot(x, y):
    return dc.dot(x, y)


@gm.case(*VECTORS, stacks=["dualcast"], reference=np.vdot)
def mixed_vdot(x, y):
    return dc.vdot(x, y)


@gm.case(
    gm.array((3, 5)), gm.array((5, 2), eltype="other"), stacks=["dualcast"], reference=np.matmul
)
def mixed_matmul(a, b):
    return a @ b
