import gc
import weakref
from collections import namedtuple
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import pytest

import dualcast as dc
from support.arrays import activity, assert_close, host

Pair = namedtuple("Pair", "left right")


@dataclass(frozen=True)
class Layer:
    weight: object
    activation: str = "tanh"


def test_a_gradient_has_the_form_of_its_input():
    def loss(tree):
        layer, pair = tree["layer"], tree["pair"]
        return dc.sum(layer.weight**2) + np.sum(pair.left * pair.right) + tree["list"][0] * 5

    weight = dc.asarray([1, 2], dtype=dc.float16, memory="unified")
    pair = Pair(np.array([1, 2], np.float32), np.float32(3))
    found = dc.grad(loss)({"layer": Layer(weight), "pair": pair, "list": [2, None, 1j]})
    layer = found["layer"]
    assert (layer.activation, layer.weight.dtype, layer.weight.memory) == ("tanh", "f2", "unified")
    assert_close(layer.weight, [2, 4])
    assert [type(one) for one in found["pair"]] == [np.ndarray, np.float32]
    assert (found["pair"].left.tolist(), found["pair"].right) == ([3, 3], 3)
    assert [(type(one), one) for one in found["list"]] == [
        (float, 5),
        (type(None), None),
        (complex, 0),
    ]


def test_a_python_number_stays_weak_under_a_gradient():
    x = dc.ones(2, dtype=dc.float32)
    value, _ = dc.value_and_grad(lambda a: dc.sum((a * 2 + 1) * x))(1.5)
    assert value.dtype == dc.float32


def test_the_complex_convention_and_projection():
    dz, dx = dc.grad(lambda z, x: dc.real(z * z * x * 1j), (0, 1))(1 + 2j, 3.0)
    assert (dz, dx) == (-12 - 6j, -4)
    assert dc.grad(lambda z: z**3, holomorphic=True)(1 + 1j) == 6j


def test_an_integer_array_gets_floats():
    gradient = dc.grad(lambda x: dc.sum(x / 2))(dc.asarray([1, 2]))
    assert (gradient.dtype, gradient.tolist()) == (dc.float64, [0.5, 0.5])


def test_auxiliary_outputs_come_back_untraced():
    (value, aux), gradient = dc.value_and_grad(lambda x: (x * x, {"y": x + 1}), has_aux=True)(3.0)
    assert (value, aux, gradient) == (9, {"y": 4}, 6)
    assert type(aux["y"]) is float


def derivative_by_jvp(f):
    return lambda x: dc.jvp(f, (x,), (1.0,))[1]


MODES = [dc.grad, derivative_by_jvp]


@pytest.mark.parametrize("outer", MODES)
@pytest.mark.parametrize("inner", MODES)
def test_perturbations_are_not_confused(outer, inner):
    assert outer(lambda x: x * inner(lambda y: x + y)(1.0))(1.0) == 1
    assert outer(lambda x: x * inner(lambda y: x * y)(2.0))(3.0) == 6
    assert outer(lambda x: inner(lambda y: x * x)(x))(3.0) == 0


@pytest.mark.parametrize("modes", ["rrrr", "ffff", "rfrf", "frrf"])
def test_fourth_derivatives(modes):
    f = lambda x: dc.sin(x) * dc.exp(x)  # noqa: E731
    for mode in modes:
        f = MODES[mode == "f"](f)
    assert_close(f(0.7), -4 * np.sin(0.7) * np.exp(0.7))


def test_python_control_flow_is_followed():
    def halve(x):
        while x > 1:
            x = x / 2
        return x if x > 0 else -x

    assert [dc.grad(halve)(x) for x in (5.0, -3.0)] == [0.125, -1]


def test_a_long_loop_needs_no_recursion():
    def decay(x):
        for _ in range(5000):
            x = x * 0.9999
        return x

    assert_close(dc.grad(decay)(1.0), 0.9999**5000, 1e-10)


def test_threads_do_not_share_tapes():
    def work(scale):
        return dc.grad(lambda x: sum(dc.sin(x * scale) for _ in range(50)))(0.0)

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(8))) == [50 * scale for scale in range(8)]
        assert dc.grad(lambda x: sum(pool.map(lambda k: x**k, range(1, 5))))(1.0) == 10


def test_half_precision_cotangents_are_added_in_float32():
    x = dc.asarray([1.0], dtype=dc.float16)
    gradient = dc.grad(lambda x: sum(dc.astype(x, dc.float32)[0, ...] for _ in range(2100)))(x)
    assert gradient.tolist() == [2100]


def test_a_pullback_can_be_used_again_and_is_the_adjoint_of_jvp():
    rng = np.random.default_rng(0)
    x, dx = rng.normal(size=(2, 3, 1))
    z, dz, cotangent = rng.normal(size=(3, 3, 4)) + 1j * rng.normal(size=(3, 3, 4))

    def f(x, z):
        return np.abs(z) * np.exp(x * np.conj(z))

    _, pullback = dc.vjp(f, x, z)
    pullback(cotangent * 2)
    gx, gz = pullback(cotangent)
    moved = dc.jvp(f, (x, z), (dx, dz))[1]
    assert_close(np.vdot(gx, dx) + np.vdot(gz, dz).real, np.vdot(cotangent, moved).real)


def test_jacobian_and_hessian():
    x = np.array([1.0, 2.0])
    found = dc.jacobian(lambda x, a: {"y": x * a * x, "z": np.exp(1j * a)}, (0, 1))(x, 3.0)
    assert_close(found["y"][0], np.diag([6, 12]))
    assert_close(found["y"][1], [1, 4])
    assert_close(found["z"][1], 1j * np.exp(3j))
    assert_close(dc.hessian(lambda x: np.sum(x) ** 2 + np.sum(x**3))(x), [[8, 2], [2, 14]])
    assert_close(dc.hessian(lambda z: np.sum(z**3), holomorphic=True)(x * 1j), np.diag([6j, 12j]))


def test_an_infinite_slope_stays_in_its_own_row_of_a_jacobian():
    assert_close(dc.jacobian(np.sqrt)(np.array([0.0, 4.0])), [[np.inf, 0], [0, 0.25]])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: dc.grad(lambda x: x)(np.ones(2)), "scalar result"),
        (lambda: dc.grad(lambda x: x * 1j)(1.0), "real result"),
        (lambda: dc.grad(lambda x: x, 1)(1.0), "argnums"),
        (lambda: dc.grad(lambda x: 1.0)([1.0, object()]), "holds a object"),
        (lambda: dc.grad(lambda x: None)(1.0), "scalar result"),
        (lambda: dc.jacobian(lambda z: z)(1j), "holomorphic"),
        (lambda: dc.vjp(lambda x: x, np.ones(2))[1](np.ones(3)), r"shape \(3,\)"),
        (lambda: dc.vjp(lambda x: (x, x), 1.0)[1](1.0), "wrong structure"),
        (lambda: dc.jvp(lambda x: x, (1.0,), (1j,)), "cannot move along"),
    ],
)
def test_misuse_is_explained(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


def test_the_gradient_of_a_sum_is_not_allocated_until_it_is_written(device):
    x = dc.ones(10_000)
    with activity() as seen:
        gradient = dc.grad(dc.sum)(x)
    assert seen.allocated < 100
    gradient[:2] = 5
    assert host(gradient)[:3].tolist() == [5, 5, 1]


@pytest.mark.parametrize("compiled", [lambda f: f, dc.jit], ids=["eager", "jit"])
def test_memory_is_freed_without_waiting_for_the_collector(compiled):
    def loss(x):
        y = dc.checkpoint(dc.sin)(x)[None]
        return dc.sum(dc.broadcast(lambda y: y * y, y) @ x), y

    derive = compiled(dc.value_and_grad(loss, has_aux=True))
    derive(dc.ones(3))
    gc.disable()
    try:
        x = dc.ones(3)
        (_, y), gradient = derive(x)
        natives = [weakref.ref(one._data) for one in (x, y, gradient)]
        del x, y, gradient
        assert [native() for native in natives] == [None] * 3
    finally:
        gc.enable()
