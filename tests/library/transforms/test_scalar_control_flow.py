"""Gradients through the branches and loops of a scalar function, against plain duals."""

import numpy as np
import pytest

import dualcast as dc
from support.arrays import activity, assert_close, differences


def branches(x, c):
    y = x * c[0]
    if x > 1:
        y = y * y if x > 2 else np.sin(y)
    elif x < 0:
        return c[1] / x
    return y + x


def swaps(x, c):
    a, b = x, c[0]
    for i in range(5):
        a, b = b * c[i % 3], a + np.cos(b)
    return a * b


def newton(x, c):
    root = 1 + x * x
    while abs(root * root - (c[0] + x * x)) > 1e-13:
        root = (root + (c[0] + x * x) / root) / 2
    return root


def outruns_its_tape(x, c):
    total, steps = x, 0
    while steps < 70.5 + 30 * x:
        total = total * 0.99 + np.sin(total) * c[steps % 3] / 50
        steps += 1
    return total


def nested(x, c):
    total = 0.0
    for i in range(3):
        term = c[i]
        for j in range(int(abs(x) * 2) + i):
            if j == 1:
                continue
            term = np.tanh(term * x) + total
            if term > 2.5:
                break
        total += term
    return total


def overwrites(x, c):
    y = np.sqrt(x)  # NaN for some x, and then never used
    for i in range(3):
        if x < 0:
            y = c[i] * x
    return y


FUNCTIONS = [branches, swaps, newton, outruns_its_tape, nested, overwrites]
X, C = np.array([-0.8, 0.3, 1.4, 2.6]), np.array([0.7, -0.4, 1.1])


def by_duals(f, x, c):
    duals = [dc.Dual(value, *unit) for value, unit in zip([x, *c], np.eye(4), strict=True)]
    return f(duals[0], duals[1:]).partials


@pytest.mark.parametrize("f", FUNCTIONS)
def test_first_derivatives(f, device):
    partials = np.array([by_duals(f, x, C) for x in X])
    x, c = dc.asarray(X), dc.asarray(C)

    def loss(x, c):
        return dc.sum(dc.broadcast(f, x, dc.Ref(c)))

    dx, dc_ = dc.grad(loss, (0, 1))(x, c)
    assert_close(dx, partials[:, 0], 1e-10)
    assert_close(dc_, partials[:, 1:].sum(axis=0), 1e-10)
    assert_close(
        dc.jvp(loss, (x, c), (x, c))[1], X @ partials[:, 0] + sum(partials[:, 1:] @ C), 1e-10
    )


@pytest.mark.parametrize("f", FUNCTIONS)
def test_second_derivatives(f):
    def loss(both):
        return dc.sum(dc.broadcast(f, both[:4], dc.Ref(both[4:])) ** 2)

    point, direction = np.concatenate([X, C]), np.linspace(1, 2, 7)
    expected = differences(lambda at: dc.grad(loss)(at) @ direction, point)
    assert_close(dc.jvp(dc.grad(loss), (point,), (direction,))[1], expected, 1e-5, 1e-7)
    assert_close(dc.grad(lambda at: dc.grad(loss)(at) @ direction)(point), expected, 1e-5, 1e-7)


@pytest.mark.parametrize("length", [8, 1024, 5000])
def test_many_shared_coefficients(length):
    x, c = np.array([0.999, -0.5]), np.random.default_rng(0).normal(size=length)
    dx, dc_ = dc.grad(lambda x, c: dc.sum(dc.broadcast(dc.evalpoly, x, dc.Ref(c))), (0, 1))(x, c)
    polynomial = np.polynomial.polynomial
    assert_close(dx, polynomial.polyval(x, polynomial.polyder(c)), 1e-9)
    assert_close(dc_, polynomial.polyvander(x, length - 1).sum(axis=0), 1e-9)


def test_a_broadcast_and_each_of_its_derivatives_is_one_kernel(device):
    x, c, seed = dc.asarray(np.linspace(0.1, 2, 1000)), dc.asarray(C), dc.ones(1000)

    def f(x, c):
        return dc.broadcast(branches, x, dc.Ref(c))

    with activity() as forward:
        _, pullback = dc.vjp(f, x, c)
    with activity() as backward:
        pullback(seed)
    with activity() as dual:
        dc.jvp(f, (x, c), (seed, c))
    assert [forward.launches, backward.launches, dual.launches] == [1, 1, 1]
    assert (forward.allocated, backward.allocated) == (x.nbytes, x.nbytes + c.nbytes)
    assert {event.phase for event in backward} == {"backward"}
    assert not backward.of("host-transfer")


def checks_an_index(x, n, c):
    rounds = 0
    while rounds < 4 and (n > 1 or c[n] < 0):
        rounds += 1
    return x * x * x


def overwrites(x, n, c):
    y = x * n
    for _ in range(2):
        y = x * x * x
    return y


@pytest.mark.parametrize("f", [checks_an_index, overwrites])
def test_higher_orders_have_the_operands_that_the_first_never_reads(f):
    def total(x):
        return dc.sum(dc.broadcast(f, x, dc.asarray([2, 0]), dc.Ref(dc.ones(4))) ** 2)

    def higher(lower):
        return lambda x: dc.sum(dc.grad(lower)(x))

    assert dc.grad(higher(total))(dc.ones(2)).tolist() == [30, 30]
    assert dc.grad(higher(higher(total)))(dc.ones(2)).tolist() == [120, 120]
