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


def into_a_view(x):
    y = x * 2
    y[:1][...] = 0
    return y


def under_a_view(x):
    y = dc.zeros(2)
    view = y[:1]
    y += x
    return view


def into_the_argument(x):
    x *= 2
    return x


@pytest.mark.parametrize("f", [into_a_view, under_a_view, into_the_argument])
def test_assignment_that_cannot_be_followed_is_refused(f, compiled):
    with pytest.raises(dc.TracingError, match=r"x\.at"):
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
