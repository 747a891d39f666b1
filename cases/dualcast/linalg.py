"""Linear algebra, against NumPy's, to second order. Decompositions return invariants."""

from functools import partial
from importlib import import_module

import numpy as np
import pytest

import dualcast as dc
import gradmatrix as gm

SQUARE, STACK, TALL, WIDE = map(gm.array, [(3, 3), (2, 2, 2), (3, 2), (2, 3)])


def case(*inputs, **options):
    """For a function of a namespace: dualcast is the subject, and NumPy the reference."""

    def register(function):
        settings = {"name": f"linalg_{function.__name__}", "stacks": ["dualcast"], "order": 2}
        gm.case(*inputs, reference=partial(function, np), **settings | options)(function)

    return register


def regular(xp, a):
    """Far from singular, so that the result is no more sensitive than the input."""
    return a + 7 * xp.eye(a.shape[-1], dtype=a.dtype)


@case(STACK, gm.array((2, 1), eltype="real"))
def solve(xp, a, b):
    return xp.linalg.solve(regular(xp, a), b[None])


@case(STACK)
def inv_and_matrix_power(xp, a):
    return xp.linalg.inv(regular(xp, a)), xp.linalg.matrix_power(a, 3)


@case(SQUARE)
def det_and_slogdet(xp, a):
    return xp.linalg.det(a), *xp.linalg.slogdet(regular(xp, a))


@case(gm.values([[1.0, 2, 3], [2, 4, 6], [1, 0, 1]]), eltypes=["float64", "complex128"])
def det_of_a_singular_matrix(xp, a):
    return xp.linalg.det(a) + 1


@case(STACK)
def cholesky(xp, a):
    return xp.linalg.cholesky(regular(xp, a))


@case(TALL, WIDE)
def qr(xp, tall, wide):
    factors = xp.linalg.qr(tall), xp.linalg.qr(wide)
    return [(q[:, :1] * r[:1], xp.abs(r[1, 1:])) for q, r in factors]


@case(STACK)
def eigh_and_eigvalsh(xp, a):
    values, vectors = xp.linalg.eigh(a)
    return values, vectors[..., :1, :] * xp.conj(vectors), xp.linalg.eigvalsh(a, "U")


@case(gm.values([[1.0, -2], [3, 0.5]]))
def eig_and_eigvals(xp, a):
    if xp is not np and a.device == "cuda" and not hasattr(import_module("cupy").linalg, "eig"):
        pytest.skip("CuPy has no eig before 14")
    values, vectors = xp.linalg.eig(a)
    weights = xp.abs(vectors) ** 2 * xp.abs(values)
    return xp.sum(xp.linalg.eigvals(a) ** 3), xp.sum(weights, axis=-1)


@case(TALL, WIDE)
def svd(xp, tall, wide):
    factors = [xp.linalg.svd(a, full_matrices=False) for a in (tall, wide)]
    return [(s, u[:, :1] * vh[:1]) for u, s, vh in factors]


@case(TALL)
def svdvals_and_pinv(xp, a):
    return xp.linalg.svd(a, compute_uv=False), xp.linalg.pinv(a + 4 * xp.eye(3, 2, dtype=a.dtype))


@case(gm.values([[2.0, 0.25], [0, 0.5], [0.125, 0]]))
def pinv_that_cuts_a_singular_value(xp, a):
    return xp.linalg.pinv(a, 0.5)


@case(WIDE)
def vector_norm(xp, a):
    return [xp.linalg.norm(a, order, axis=1) for order in (None, 1, 3, -1, np.inf)]


@case(WIDE)
def matrix_norm(xp, a):
    return [xp.linalg.norm(a, order) for order in ("fro", "nuc", 1, -2, np.inf)]


@case(STACK, gm.array((2, 3), eltype="real"))
def einsum(xp, a, b):
    return xp.einsum("iij,jk,lk->li", a, b, b)


@case(WIDE, gm.array(2, eltype="real"))
def kron(xp, a, b):
    return xp.kron(a, b)


@gm.case(gm.values([[1.0, 2], [2, 4]]), stacks=["dualcast"], order=0, value=1)
def linalg_matrix_rank(a):
    return dc.linalg.matrix_rank(a)
