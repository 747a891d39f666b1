"""The branch that `where` did not take adds exactly 0."""

import math

import numpy as np
import pytest

import dualcast as dc
from support.arrays import assert_close

X = np.array([-1.0, 0.0, 4.0])


def chosen_in_a_broadcast(x):
    def one(x):
        root = math.sqrt(x)
        if x > 0:
            return root
        return 0.0

    return dc.broadcast(one, x)


GUARDED = [
    lambda x: dc.where(x > 0, dc.sqrt(x), 0.0),
    lambda x: dc.where(x <= 0, 0.0, dc.exp(dc.log(x) / 2)),
    lambda x: dc.where(x > 0, dc.where(x < 9, dc.sqrt(x), dc.log(-x)), 0.0),
    lambda x: dc.where(x > 0, (root := dc.sqrt(x)) * 3 - root - root, 0.0),
    lambda x: dc.sum(dc.where((x > 0) & dc.ones((2, 1), dtype=dc.bool), dc.sqrt(x), 0), axis=0) / 2,
    lambda x: dc.where(x[::-1, None] > 0, dc.sqrt(x)[::-1, None], 0.0),
    lambda x: dc.where(x > 0, dc.broadcast(lambda x: math.sqrt(x), x), 0.0),
    lambda x: dc.broadcast(lambda x: np.where(x > 0, math.sqrt(x), 0.0), x),
    lambda x: dc.where(x > 0, dc.checkpoint(dc.sqrt)(x), 0.0),
    chosen_in_a_broadcast,
]


@pytest.mark.parametrize("compiled", [lambda f: f, dc.jit], ids=["eager", "jit"])
@pytest.mark.parametrize("f", GUARDED)
def test_an_untaken_branch_adds_nothing_at_any_order(f, compiled):
    first = dc.grad(lambda x: dc.sum(f(x)))
    assert_close(compiled(first)(X), [0, 0, 0.25])
    assert_close(compiled(dc.grad(lambda x: dc.sum(first(x))))(X), [0, 0, -1 / 32])
    assert_close(compiled(lambda x: dc.jvp(first, (x,), (x * 0 + 1,))[1])(X), [0, 0, -1 / 32])


def test_an_untaken_gradient_adds_nothing():
    slope = dc.grad(lambda x: dc.sum(dc.sqrt(x)))
    assert_close(dc.grad(lambda x: dc.sum(dc.where(x > 0, slope(x), 0)))(X), [0, 0, -1 / 32])


def test_a_shared_argument_gets_nothing_from_an_untaken_branch():
    assert dc.grad(lambda a: dc.sum(dc.where(X > 0, dc.sqrt(a * X), 0.0)))(1.0) == 1


def test_a_cotangent_that_is_merely_zero_passes_nan_on():
    assert math.isnan(dc.grad(lambda x: dc.sqrt(x) ** 2)(0.0))
    assert math.isnan(dc.grad(lambda x: 0.0 * dc.sqrt(x))(0.0))


def test_a_taken_use_of_the_same_value_still_counts():
    def f(x):
        root = dc.sqrt(x)
        return dc.sum(dc.where(x > 0, root, 0.0) + root)

    assert_close(dc.grad(f)(X), [np.nan, np.inf, 0.5])
