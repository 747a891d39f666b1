"""Layouts large enough for thousands of blocks to run at once, which no emulator can race."""

import math

import numpy as np
import pytest

import dualcast as dc
from support.sweeps import assert_as_on_cpu, mixed, random_view

pytestmark = pytest.mark.gpu
LENGTHS = [1, 3, 8, 33, 64, 257, 1000, 4096, 4099, 100_003, 2**20]


def large_shape(rng):
    while True:
        shape = tuple(rng.choice(LENGTHS, rng.integers(1, 5)).tolist())
        if 10**6 < math.prod(shape) < 6 * 10**6:
            return shape


@pytest.mark.parametrize("cuda", ["cuda"], indirect=True)
@pytest.mark.parametrize("seed", range(40))
def test_random_shapes_strides_and_folds(cuda, seed):
    rng = np.random.default_rng(seed)
    shape = large_shape(rng)
    axes = tuple(axis for axis in range(len(shape)) if rng.random() < 0.5)
    types = "float64", rng.choice(["int8", "float16", "float32"])
    operands = [random_view(rng, shape, dtype) for dtype in types]
    assert_as_on_cpu(cuda, mixed(axes, types), shape, operands)


@pytest.mark.parametrize("seed", range(20))
def test_a_fused_gradient_is_numpys_and_the_same_on_every_run(seed):
    rng = np.random.default_rng(seed)
    shape = large_shape(rng)
    x, y = rng.normal(size=shape), rng.normal(size=[rng.choice([1, n]) for n in shape])
    axis = int(rng.integers(len(shape)))

    def loss(x, y):
        t = dc.tanh(x * y)
        return dc.sum((t - dc.mean(t, axis=axis, keepdims=True)) ** 2)

    both = dc.jit(dc.value_and_grad(loss, (0, 1)))
    inputs = [dc.asarray(one, device="cuda") for one in (x, y)]
    runs = [dc.tree_map(dc.to_numpy, both(*inputs)) for _ in range(3)]
    t = np.tanh(x * y)
    centred = t - t.mean(axis, keepdims=True)
    slope, shared = 2 * centred * (1 - t**2), tuple(d for d, n in enumerate(y.shape) if n == 1)
    expected = (centred**2).sum(), slope * y, (slope * x).sum(shared, keepdims=True)
    first, *others = ([value, *gradients] for value, gradients in runs)

    for found, wanted in zip(first, expected, strict=True):
        np.testing.assert_allclose(found, wanted, rtol=1e-9, atol=1e-9)
    assert all(np.array_equal(a, b) for run in others for a, b in zip(first, run, strict=True))


@pytest.mark.parametrize("seed", range(12))
def test_scans_gathers_and_scatters_are_numpys(seed):
    rng = np.random.default_rng(seed)
    shape = large_shape(rng)
    host, axis = rng.integers(-9, 10, shape[::-1]).T[::-1], int(rng.integers(len(shape)))
    x = dc.asarray(host[::-1].T, device="cuda").T[::-1]
    key = (slice(None),) * axis + (rng.integers(shape[axis], size=shape[axis]),)
    added = host.copy()
    np.add.at(added, key, host)

    assert np.array_equal(dc.to_numpy(dc.cumsum(x, axis)), np.cumsum(host, axis))
    assert np.array_equal(dc.to_numpy(x[key]), host[key])
    assert np.array_equal(dc.to_numpy(x.at[key].add(x)), added)
    rounded = dc.sin(dc.astype(x, dc.float32))
    assert dc.array_equal(dc.cumsum(rounded, axis), dc.cumsum(rounded, axis))


def test_an_integer_product_may_have_millions_of_rows():
    a, b = np.arange(10**7).reshape(-1, 2) % 7, np.array([[1, 2, 3], [4, 5, 6]])
    found = dc.asarray(a, device="cuda") @ dc.asarray(b, device="cuda")
    assert np.array_equal(dc.to_numpy(found), a @ b)
