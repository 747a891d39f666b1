"""Faults of released versions of JAX. Differences find those in derivatives unaided."""

import pytest

import gradmatrix as gm

DOUBLE = {"stacks": ["jax"], "eltypes": ["float64"]}


@gm.case(gm.values(1.5), gm.values([0, 1, 3], eltype="int32"), **DOUBLE)
def jax_pow_int_exponent(xp, x, powers):
    """0.4.18 gives x ** 0 a slope of 1. https://github.com/jax-ml/jax/pull/17996"""
    return xp.sum(xp.power(x, powers))


@gm.case(gm.values(1.75), gm.values(3, eltype="int32"), **DOUBLE)
def jax_ldexp_grad(xp, x, exponent):
    """Before 0.4.34 the gradient is 0. https://github.com/jax-ml/jax/issues/11467"""
    return xp.ldexp(x, exponent)


@gm.case(
    gm.values(0.125),
    gm.values(17, eltype="int32"),
    stacks=["jax"],
    eltypes=["float16"],
    order=0,
    value=2.0**14,
)
def jax_ldexp_overflow(xp, x, exponent):
    """From 0.4.34 to 0.6.0, 2 ** 17 overflows first. https://github.com/jax-ml/jax/issues/28040"""
    return xp.ldexp(x, exponent)


@gm.case(gm.values([1.0, 900.0, 2.0]), gm.values([True, False, True]), **DOUBLE)
def jax_logsumexp_where(x, keep):
    """Before 0.5 a large masked entry gets NaN. https://github.com/jax-ml/jax/issues/23842"""
    import jax.scipy.special

    if jax.__version_info__ < (0, 4, 27):
        pytest.skip("logsumexp has no `where` before JAX 0.4.27")
    return jax.scipy.special.logsumexp(x, where=keep)


@gm.case(gm.values(0.0), order=2, **DOUBLE)
def jax_i0_second_derivative(xp, x):
    """Before 0.11.2 it is not 1/2 at 0. https://github.com/jax-ml/jax/issues/40627"""
    return xp.i0(x)


@gm.case(gm.values(2.0**-30), **DOUBLE)
def jax_sinc_near_zero(xp, x):
    """Before 0.11.2 the slope cancels to 0. https://github.com/jax-ml/jax/issues/34139"""
    return xp.sinc(x)


@gm.case(gm.values(-2 + 1j), stacks=["jax"], eltypes=["complex128"], modes=["forward"])
def jax_arccosh_complex(xp, z):
    """From 0.4.31 to 0.11.1 the derivative has the wrong sign in the left half-plane."""
    return xp.arccosh(z)
