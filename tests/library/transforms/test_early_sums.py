"""Under jit, a sum that waits only for a factor shares the pass that the factor comes from."""

import math

import numpy as np
import pytest

import dualcast as dc
from dualcast.devices.cpu.device import CpuDevice
from support.arrays import assert_close, host

X = np.random.default_rng(0).uniform(0.5, 1, (40, 6)).astype(np.float32)


@pytest.mark.parametrize("scale", [1e-30, 1e-18, 1.0, 1e18, 1e30])
def test_the_slope_of_a_norm_is_right_where_its_terms_alone_are_out_of_range(scale, device):
    x = dc.asarray(X * np.float32(scale))
    slope = dc.jit(dc.grad(lambda a, x: dc.linalg.norm(a * x * (3 + 4j))))(2.0, x)
    assert float(slope) / scale == pytest.approx(5 * np.linalg.norm(X), rel=1e-6)


def test_the_slope_of_a_norm_at_zero_is_zero():
    assert dc.jit(dc.grad(lambda a, x: dc.linalg.norm(a * x)))(0.0, dc.asarray(X)) == 0


SHARING = {
    "product": lambda x: dc.sum(dc.sin(x) * dc.sum(x)),
    "quotient": lambda x: dc.sum(dc.exp(x) / dc.max(x) / x),
    "divisor": lambda x: dc.sum(x / (dc.cos(x) * dc.sum(x))),
    "difference": lambda x: dc.sum(x * (total := dc.sum(x)) - dc.cos(x) * total),
    "complex": lambda x: dc.sum(dc.conj(dc.exp(1j * x) / dc.sum(x)) * x),
    "norm": lambda x: dc.asarray(dc.grad(lambda a: dc.linalg.norm(a * x * 1j))(2.0)),
    "kept axes": lambda x: dc.sum(x * dc.sum(x, keepdims=True)),
}
WAITING = {
    "offset": lambda x: dc.sum((x - dc.mean(x)) ** 2),
    "inside": lambda x: dc.sum(dc.sin(x / dc.sum(x))),
    "unlike factors": lambda x: dc.sum(x * dc.sum(x) + dc.sin(x) * dc.max(x)),
    "complex factor": lambda x: dc.sum(x * dc.sum(dc.exp(1j * x))),
    "masked NaN": lambda x: dc.sum(dc.where(x > 2, x * dc.sqrt(-dc.sum(x)), 0)),
    "rounded": lambda x: dc.sum((x / dc.sum(x) ** 4).astype(dc.float16).astype(dc.float32)),
    "columns": lambda x: dc.sum(x * dc.sum(x), axis=0),
    "rows": lambda x: dc.sum(x * dc.sum(x), axis=1),
    "empty": lambda x: dc.sum(x[:0] / dc.sum(x[:0])),
}


@pytest.mark.parametrize("name", [*SHARING, *WAITING])
def test_results_are_those_without_jit(name):
    f, x = (SHARING | WAITING)[name], dc.asarray(X)
    found, expected = dc.jit(f)(x), f(x)
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
    assert_close(found, host(expected), 1e-6, 0)


@pytest.mark.parametrize("name", SHARING)
def test_it_is_one_pass_over_the_array(name, monkeypatch):
    sizes, sweep = [], CpuDevice.sweep

    def counted(device, program, shape, *rest):
        sizes.append(math.prod(shape))
        return sweep(device, program, shape, *rest)

    monkeypatch.setattr(CpuDevice, "sweep", counted)
    dc.jit(SHARING[name])(dc.asarray(X))
    assert sizes[0] == X.size and set(sizes[1:]) == {1}


def test_a_change_in_place_between_the_passes_is_seen():
    @dc.jit
    def f(x):
        total = dc.sum(x)
        x[0, ...] = 0
        return dc.sum(x * total)

    assert_close(f(dc.asarray(X)), X[1:].sum() * X.sum(), 1e-6)
