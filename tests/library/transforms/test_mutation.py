"""A change in place, or a way out of dualcast, gives the right gradient or an error."""

import math

import numpy as np
import pytest

import dualcast as dc
from support.arrays import assert_close

pytestmark = pytest.mark.parametrize("compiled", [lambda f: f, dc.jit], ids=["eager", "jit"])


def array(*values):
    return dc.asarray(values, dtype=dc.float64)


@pytest.mark.parametrize(
    "escape", [float, complex, math.sin, np.asarray, np.from_dlpack, dc.to_numpy, dc.Array.item]
)
def test_a_traced_value_cannot_leave(escape, compiled):
    with pytest.raises(dc.TracingError, match="stop_gradient"):
        compiled(dc.grad(lambda x: escape(dc.sum(x))))(array(1.0))


def test_an_input_changed_before_the_backward_pass(compiled):
    def f(x):
        _, pullback = dc.vjp(lambda x: x * x, x)
        x[...] = 100
        return pullback(dc.ones(2))[0]

    f = compiled(f)
    for values in ([1.0, 2.0], [3.0, 4.0]):
        x = array(*values)
        assert_close(f(x), 2 * np.array(values))
        assert x.tolist() == [100, 100]


def test_a_compiled_function_that_writes_to_a_recorded_input(compiled):
    x = array(1, 2)
    _, pullback = dc.vjp(lambda x: x * x, x)
    compiled(lambda x: x.__imul__(10))(x)
    assert_close(pullback(dc.ones(2))[0], [2, 4])


def test_one_array_given_twice(compiled):
    def f(a, b):
        _, pullback = dc.vjp(lambda a: a * a, a)
        b[...] = 0
        return pullback(dc.ones(2))[0]

    x = array(1, 2)
    assert_close(compiled(f)(x, x), [2, 4])


def test_a_constant_that_is_reused_as_a_buffer(compiled):
    def f(x):
        buffer, total = dc.zeros(2), 0.0
        for value in (1.0, 10.0):
            buffer[...] = value
            total += dc.sum(x * buffer)
        return total

    assert_close(compiled(dc.grad(f))(array(1, 2)), [11, 11])


def test_numpy_memory_that_changes_unseen(compiled):
    x, weights = np.array([1.0, 2.0]), np.array([3.0, 4.0])
    _, pullback = dc.vjp(lambda x: x * x * weights, x)
    x[:] = weights[:] = 0
    assert_close(compiled(pullback)(np.ones(2))[0], [6, 16])


def test_memory_that_is_exported_after_the_forward_pass(compiled):
    weights = array(3, 4)
    _, pullback = dc.vjp(lambda x: x * weights, array(1, 2))
    alias = dc.from_dlpack(weights)
    alias[...] = 0
    assert weights.tolist() == [0, 0]
    assert_close(compiled(pullback)(dc.ones(2))[0], [3, 4])


def test_an_output_changed_before_the_backward_pass(compiled):
    def f(x):
        (y, _), pullback = dc.vjp(lambda x: ((y := x * 2), y * y), x)
        y[:1] = 0
        return y, pullback((dc.zeros(2), dc.ones(2)))[0]

    y, gradient = compiled(f)(array(1, 2))
    assert (y.tolist(), gradient.tolist()) == ([0, 4], [8, 16])


def test_assignment_is_seen_through_every_name(compiled):
    def f(x):
        y = dc.zeros(3)
        same = y
        y[1:] = x * x
        y *= 3
        return dc.sum(same)

    value, gradient = compiled(dc.value_and_grad(f))(array(1, 2))
    assert (value.item(), gradient.tolist()) == (15, [6, 12])


def under_a_reshape(x):
    y = dc.zeros((2, 2))
    flat = y.T.reshape(4)
    y += x
    return flat


def into_numpy_memory(x):
    y = np.zeros(2)
    y += x
    return y


def into_a_view_of_the_argument(x):
    x[1:] *= 2
    return x


def into_the_argument(x):
    x *= 2
    return x


@pytest.mark.parametrize(
    "f", [under_a_reshape, into_numpy_memory, into_a_view_of_the_argument, into_the_argument]
)
def test_assignment_that_cannot_be_followed_is_refused(f, compiled):
    with pytest.raises(dc.TracingError, match=r"x = x \+ y"):
        compiled(dc.grad(lambda x: dc.sum(f(x))))(array(1, 2))


def test_gradients_do_not_share_memory(compiled):
    def f(seed):
        first, second = dc.vjp(dc.add, seed * 0, seed * 0)[1](seed)
        first += 1
        return first, second, seed

    assert [one.tolist() for one in compiled(f)(array(5))] == [[6], [5], [5]]


def test_writing_to_a_stopped_value_leaves_the_traced_one_alone(compiled):
    def f(x):
        y = x * 1
        constant = dc.stop_gradient(y)
        constant += 1
        return dc.sum(y * y * constant)

    assert_close(compiled(dc.grad(f))(array(3)), [24])


def test_a_view_stays_one_after_the_gradient(compiled):
    def f(x):
        buffer = dc.zeros(3)
        tail = buffer[1:]

        def fill(x):
            tail[...] = x * x
            return dc.sum(buffer)

        gradient = dc.grad(fill)(x)
        buffer += 1
        tail[:1] = 0
        return gradient, buffer, tail

    found = [one.tolist() for one in compiled(f)(array(2, 3))]
    assert found == [[4, 6], [1, 0, 10], [0, 10]]


def test_a_value_kept_from_a_gradient_survives_being_captured(compiled):
    kept = []
    dc.grad(lambda x: kept.append(x * 2) or dc.sum(x))(array(1, 2))
    assert compiled(lambda x: x + kept[0])(array(1, 1)).tolist() == [3, 5]
    assert kept[0].tolist() == [2, 4]


@pytest.mark.parametrize("make", [dc.asarray, np.array])
def test_a_constant_of_a_custom_rule_changed_before_the_backward_pass(make, compiled):
    scale = dc.custom_vjp(lambda weights, x: weights * x, nondiff_argnums=(0,))
    scale.defvjp(lambda weights, x: (weights * x, None), lambda weights, _, seed: (weights * seed,))
    weights = make([2.0])
    _, pullback = dc.vjp(lambda x: scale(weights, x), array(1))
    weights *= 5
    assert compiled(pullback)(array(1))[0].tolist() == [2]
