"""What changed with NumPy 2: one fault, and two intended changes, which show as drift."""

import gradmatrix as gm

VALUE = {"stacks": ["numpy"], "order": 0}


@gm.case(gm.values([1.0, 3.0]), eltypes=["float16"], **VALUE)
def numpy_percentile_float16(xp, x):
    """From 2.0 to 2.3 a position past 65504 gives NaN. https://github.com/numpy/numpy/pull/29105"""
    return xp.percentile(xp.repeat(x, 40_000), 90)


@gm.case(gm.values([0.5, 700.0]), eltypes=["float16"], **VALUE)
def numpy_clip_float16(xp, x):
    """NumPy 1 widens the result to float32. https://github.com/numpy/numpy/issues/24253"""
    return xp.clip(x, 0, 500)


@gm.case(gm.values(-3 + 4j), eltypes=["complex128"], **VALUE)
def numpy_sign_complex(xp, z):
    """NumPy 1 takes the real part's sign, and 2 z / |z|. https://github.com/numpy/numpy/pull/25441"""
    return xp.sign(z)
