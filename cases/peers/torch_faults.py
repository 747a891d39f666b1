"""Faults of PyTorch 2.13. None is given a known answer."""

import numpy as np

import gradmatrix as gm

DOUBLE = {"stacks": ["torch"], "eltypes": ["float64"]}


@gm.case(gm.values([0.0, 60.0]), modes=["forward"], **DOUBLE)
def torch_logcumsumexp_jvp(x):
    """The small entry's tangent is lost. https://github.com/pytorch/pytorch/issues/196705"""
    return x.logcumsumexp(0)


@gm.case(gm.values(-900.0), gm.values(1.0), order=2, **DOUBLE)
def torch_logaddexp_second(x, y):
    """The second derivative is NaN, not 0. https://github.com/pytorch/pytorch/issues/196704"""
    return x.logaddexp(y)


@gm.case(gm.values([3.0]), gm.values([4j], eltype="complex"), **DOUBLE)
def torch_dist_real_complex(x, z):
    """The backward pass raises. https://github.com/pytorch/pytorch/issues/76785"""
    return x.dist(z)


@gm.case(gm.array(4), gm.values(np.zeros(5000, int)), stacks=["torch"], eltypes=["bfloat16"])
def torch_repeated_index_bfloat16(weights, rows):
    """The gradient is added up in bfloat16, so the count of 5,000 stalls at 256."""
    return weights[rows].sum()


@gm.case(gm.values([2.0]), gm.values([0]), gm.values([2.0]), **DOUBLE)
def torch_scatter_amax_excluded_tie(target, index, source):
    """The excluded value still takes a share when it ties, so the source gets 0.5 for 1."""
    return target.scatter_reduce(0, index, source, "amax", include_self=False)
