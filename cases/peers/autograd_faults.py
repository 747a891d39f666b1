"""Faults of released versions of HIPS autograd. Differences find each, with no known answer."""

import gradmatrix as gm


@gm.case(gm.values([1 + 2j, 2 - 4j]), stacks=["autograd"], eltypes=["complex128"])
def autograd_norm_complex(xp, z):
    """Before 1.9 the gradient is conjugated. https://github.com/HIPS/autograd/issues/666"""
    return xp.linalg.norm(z)


@gm.case(gm.values([3.0, 0.0, 5.0]), stacks=["autograd"], eltypes=["float64"])
def autograd_prod_zero(xp, x):
    """The rule divides by the zero. https://github.com/HIPS/autograd/issues/378"""
    return xp.prod(x)


@gm.case(gm.values([1.5]), gm.values([True, False, True]), stacks=["autograd"], eltypes=["float64"])
def autograd_where_broadcast(xp, x, mask):
    """The gradient keeps the mask's shape instead of being summed to that of x."""
    return xp.sum(xp.where(mask, x, 0.0))
