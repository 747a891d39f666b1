"""Elimination where the squares of the elements, or their ratios, underflow."""

import numpy as np
import pytest

import dualcast as dc
from dualcast import linalg
from support.arrays import assert_close, host, random

SMALL = {"float32": 1e-30, "complex64": 1e-30, "complex128": 1e-200}


@pytest.mark.parametrize("dtype", SMALL)
@pytest.mark.parametrize("shape", [(5, 5), (2, 5, 5), (2, 40, 40)])
@pytest.mark.parametrize("small", ["all", "rows", "columns"])
def test_small_lines_do_no_harm(small, shape, dtype, device):
    size, slack = shape[-1], 2000 * np.finfo(dtype).eps
    plain = np.linalg.qr(random(shape, "complex" in dtype))[0]
    scales = np.full(size, SMALL[dtype])
    scales[: size // 2] = SMALL[dtype] if small == "all" else 1
    scales = scales[None, :] if small == "columns" else scales[:, None]
    a = dc.asarray((plain * scales).astype(dtype))

    assert_close(host(linalg.inv(a)) * scales.T, np.linalg.inv(plain), 0, slack)
    sign, logarithm = linalg.slogdet(a)
    assert_close(sign, np.linalg.det(plain), slack)
    assert_close(logarithm, np.full(shape[:-2], np.log(scales).sum()), slack / 100)


@pytest.mark.parametrize("dtype", SMALL)
def test_large_columns_make_up_for_small_ones_in_a_determinant(dtype, device):
    plain = random((6, 6), "complex" in dtype)
    a = dc.asarray((plain * np.repeat([SMALL[dtype], 1 / SMALL[dtype]], 3)).astype(dtype))
    assert_close(linalg.det(a), np.linalg.det(plain), 2000 * np.finfo(dtype).eps)
