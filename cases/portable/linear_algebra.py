"""Products, norms, solvers and decompositions. A decomposition returns what is unique of it."""

import numpy as np

import gradmatrix as gm

# LAPACK and cuSOLVER have no half precision.
FULL = ["float32", "float64", "complex64", "complex128"]
SQUARE = gm.array((3, 3), -1, 1)
SHIFT = gm.values(4 * np.eye(3), grad=False)  # makes SQUARE well conditioned


@gm.case(gm.array((2, 3)), gm.array((3, 2)))
def matrix_product(xp, a, b):
    return a @ b


@gm.case(gm.array((2, 2, 2)), gm.array(2))
def batch_times_vector(xp, a, v):
    return a @ v


@gm.case(gm.array(2), gm.array(3))
def outer_product(xp, x, y):
    return xp.outer(x, y)


@gm.case(gm.array((2, 3)), gm.array((2, 3)))
def einsum_of_rows(xp, a, b):
    return xp.einsum("ij,kj->ik", a, b)


@gm.case(gm.array((2, 3)), eltypes=["float16", "bfloat16", "float32", "float64"])
def row_norms(xp, x):
    return xp.linalg.norm(x, axis=1)


@gm.case(SQUARE, SHIFT, gm.array((3, 1)), eltypes=FULL)
def solved(xp, a, shift, b):
    return xp.linalg.solve(a + shift, b)


@gm.case(SQUARE, SHIFT, eltypes=FULL)
def inverse(xp, a, shift):
    return xp.linalg.inv(a + shift)


@gm.case(SQUARE, SHIFT, eltypes=FULL)
def determinant(xp, a, shift):
    return xp.linalg.det(a + shift)


@gm.case(SQUARE, SHIFT, eltypes=FULL)
def cholesky_factor(xp, a, shift):
    return xp.linalg.cholesky(a @ xp.conj(a).T + shift)


@gm.case(SQUARE, eltypes=FULL)
def eigenvalues(xp, a):
    return xp.linalg.eigh(a + xp.conj(a).T)[0]


@gm.case(gm.array((3, 2)), eltypes=FULL)
def singular_values(xp, a):
    return xp.linalg.svd(a, full_matrices=False)[1]
