"""custom_vjp, checkpoint and stop_gradient."""

import tracemalloc

import numpy as np
import pytest

import dualcast as dc
from support.arrays import assert_close


@dc.custom_vjp
def softplus(x, scale=1.0):
    return scale * dc.log1p(dc.exp(x))


softplus.defvjp(
    lambda x, scale: (softplus(x, scale), (x, scale)),
    lambda saved, cotangent: (cotangent * saved[1] / (1 + dc.exp(-saved[0])), None),
)


def test_a_custom_rule_serves_both_modes_and_higher_orders():
    assert dc.grad(softplus)(1000.0) == 1
    assert dc.grad(softplus)(0.0, scale=3) == 1.5
    assert dc.jvp(softplus, (1000.0,), (2.0,))[1] == 2
    assert dc.grad(dc.grad(softplus))(0.0) == 0.25
    assert dc.jvp(dc.grad(softplus), (0.0,), (1.0,))[1] == 0.25
    assert dc.jit(dc.grad(softplus))(1000.0) == 1


def test_a_rule_that_is_not_linear_has_no_forward_mode():
    clipped = dc.custom_vjp(lambda limit, x: x, nondiff_argnums=(0,))
    clipped.defvjp(lambda limit, x: (x, None), lambda limit, _, back: (dc.minimum(back, limit),))
    assert dc.grad(lambda x: 5 * clipped(2.0, x))(1.0) == 2
    with pytest.raises(NotImplementedError, match="not linear"):
        dc.jvp(lambda x: clipped(2.0, x), (1.0,), (1.0,))


@pytest.mark.parametrize("rule", [dc.sign, dc.round, lambda back: dc.where(back > 0, back, 0)])
def test_a_rule_with_steps_in_the_cotangent_has_no_forward_mode(rule):
    guided = dc.custom_vjp(lambda x: x)
    guided.defvjp(lambda x: (x, None), lambda _, back: (rule(back),))
    with pytest.raises(NotImplementedError, match="not linear"):
        dc.jvp(guided, (2.0,), (1.0,))


@pytest.mark.parametrize(
    "inner", [dc.sin, dc.linalg.det, dc.linalg.pinv, dc.linalg.svdvals, lambda a: a * 0.2]
)
def test_a_rule_that_calls_vjp_has_a_forward_mode(inner):
    wrapped = dc.custom_vjp(lambda a: inner(a))
    wrapped.defvjp(lambda a: (inner(a), a), lambda a, back: dc.vjp(inner, a)[1](back))
    a, move = np.random.default_rng(0).normal(size=(2, 3, 3))

    np.testing.assert_allclose(dc.jvp(wrapped, (a,), (move,))[1], dc.jvp(inner, (a,), (move,))[1])


def test_a_rule_may_leave_dualcast():
    outside = dc.custom_vjp(lambda x: np.sin(np.asarray(x)))
    outside.defvjp(
        lambda x: (outside(x), np.asarray(x)), lambda x, back: (np.asarray(back) * np.cos(x),)
    )
    assert_close(dc.grad(lambda x: dc.sum(outside(x)))(np.zeros(2)), [1, 1])
    with pytest.raises(dc.TracingError):
        dc.hessian(lambda x: dc.sum(outside(x)))(np.zeros(2))


def test_a_kernel_joins_a_gradient(device):
    @dc.kernel
    def multiply(a: dc.Vector, b: dc.Vector, out: dc.Vector):
        out[dc.thread_idx.x] = a[dc.thread_idx.x] * b[dc.thread_idx.x]

    def product(a, b):
        out = dc.zeros_like(a)
        multiply[1, a.size](a, b, out)
        return out

    square = dc.custom_vjp(lambda x: product(x, x))
    square.defvjp(lambda x: (square(x), x), lambda x, back: (2 * product(x, back),))
    x, gradient = dc.asarray([1.0, 2.0]), dc.grad(lambda x: dc.sum(square(x)))
    assert gradient(x).tolist() == dc.jit(gradient)(x).tolist() == [2, 4]
    with pytest.raises(dc.TracingError, match="custom_vjp"):
        dc.grad(lambda x: dc.sum(product(x, x)))(x)


def test_a_captured_traced_value_is_refused():
    def f(x):
        scaled = dc.custom_vjp(lambda y: x * y)
        scaled.defvjp(lambda y: (x * y, None), lambda _, back: (back,))
        return scaled(x)

    with pytest.raises(dc.TracingError, match="as an argument"):
        dc.grad(f)(2.0)


@pytest.mark.parametrize(
    ("result", "message"), [(lambda back: back, "tuple of 1"), (lambda back: (back[:1],), "shape")]
)
def test_a_malformed_cotangent_is_refused(result, message):
    identity = dc.custom_vjp(lambda x: x)
    identity.defvjp(lambda x: (x, None), lambda _, back: result(back))
    with pytest.raises((TypeError, ValueError), match=message):
        dc.grad(lambda x: dc.sum(identity(x)))(np.ones(2))


def test_stop_gradient_stops_every_level():
    assert dc.grad(lambda x: x * dc.stop_gradient(x))(3.0) == 3
    assert dc.grad(dc.grad(lambda x: x * dc.stop_gradient({"x": x})["x"]))(3.0) == 0


def deep(x, weight, wrap):
    def block(x):
        for _ in range(10):
            x = softplus(dc.sin(x) * weight)
        return x

    for _ in range(4):
        x = wrap(block)(x)
    return dc.sum(x)


def test_checkpoints_change_no_derivative_even_of_captured_values():
    x = np.array([0.3, 1.0])
    for derive in (dc.grad, dc.hessian, lambda *args: dc.jit(dc.grad(*args))):
        plain = derive(lambda x, w: deep(x, w, lambda f: f), 1)(x, 1.5)
        assert_close(derive(lambda x, w: deep(x, w, dc.checkpoint), 1)(x, 1.5), plain)


def test_checkpoints_save_memory():
    def peak(wrap):
        dc.grad(deep)(dc.ones(1), 1.5, wrap)  # fills the caches of generated code
        tracemalloc.start()
        dc.grad(deep)(dc.ones(20_000), 1.5, wrap)
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    assert peak(dc.checkpoint) < peak(lambda f: f) / 2


@pytest.mark.parametrize("make", [dc.asarray, np.array])
def test_stop_gradient_gives_a_copy_in_every_kind_of_call(make):
    def f(x):
        y = x * 2
        z, w = dc.stop_gradient((y, y))
        y += 1
        w[:1] *= 0
        return np.sum(y * z + w)

    x, both = make([1.0, 2.0]), dc.value_and_grad(f)
    assert f(x) == dc.jit(f)(x) == both(x)[0] == dc.jit(both)(x)[0] == 30
    assert both(x)[1].tolist() == [4, 8]
