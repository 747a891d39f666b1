"""Plain NumPy code that changes arrays in place means the same when it is differentiated."""

import math

import numpy as np
import pytest

import dualcast as dc
from support.arrays import assert_close

X = np.array([0.3, -1.2, 2.1, 0.7])


def stencil(x):
    u = x.copy()
    for _ in range(2):
        u[1:-1] += 0.1 * (u[2:] - 2 * u[1:-1] + u[:-2]) ** 2
        u[1:] = u[:-1]
    return u


def rows(x):
    m = np.outer(x, x)
    column, spread = m.T[1, ::-1], np.broadcast_to(m[0], (2, 4))
    for row in m:
        row *= x
    m[2][None][0, 1:] = x[:3]
    m += m.T
    return m * column + spread[1]


def constant_with_a_view(x):
    y = np.zeros_like(x)
    head = y[:2]
    y[1:] += x[1:] ** 2
    head += 1
    return y * head[1]


def trajectory(x):
    position = x[0]
    path = [position]
    for step in x[1:]:
        position += step * position
        path.append(position)
    return np.stack(path)


def running_total(x):
    total = before = np.sum(x)
    total *= x
    return total * before


def constant_total(x):
    total = before = np.ones_like(x).sum()
    total += x[0]
    vector = np.atleast_1d(total)
    vector *= x[1]
    return vector * total * before


def cell(x):
    total = same = np.zeros_like(x, shape=())
    for _ in range(2):
        total += x @ x
    return same


def real_of_real(x):
    y = x * 1
    same = np.real(y).conj()
    y += 1
    return y * same


def parts(x):
    z = x * (1 + 2j)
    real = z.real
    real *= x
    z *= 1j
    z.imag += 1
    z.real[1:] = x[:3]
    return abs(z) + real


def diagonal(x):
    m = np.outer(x, x)
    found = np.diag(m)
    m /= 2
    return m * found


def sorted_in_place(x):
    y = x * x
    y.sort()
    return y * x


SAME_UNDER_JIT = [stencil, rows, constant_with_a_view, trajectory, running_total, cell]
SAME_UNDER_JIT += [real_of_real, sorted_in_place]


def differences(f, x):
    return np.array([(f(x + step) - f(x - step)) / 2e-6 for step in np.eye(len(x)) * 1e-6])


@pytest.mark.parametrize("f", [*SAME_UNDER_JIT, constant_total, parts, diagonal])
def test_derivatives_are_those_of_the_plain_function(f):
    def loss(x):
        return np.sum(np.sin(f(x)))

    expected = differences(loss, X)
    with dc.allow_scalar(True):
        for transform in (dc.value_and_grad, lambda f: dc.jit(dc.value_and_grad(dc.checkpoint(f)))):
            value, gradient = transform(loss)(X)
            assert_close(value, loss(X))
            np.testing.assert_allclose(gradient, expected, rtol=1e-6)
        np.testing.assert_allclose(dc.jvp(loss, (X,), (X,))[1], expected @ X, rtol=1e-6)
        second = dc.jvp(dc.grad(loss), (X,), (X,))[1]
        np.testing.assert_allclose(second, differences(dc.grad(loss), X) @ X, rtol=1e-6)


@pytest.mark.parametrize("f", SAME_UNDER_JIT)
def test_jit_gives_the_plain_value(f):
    assert_close(dc.jit(f)(X), f(X))


def test_a_reduction_of_our_own_array_is_a_cell_as_it_is_outside():
    def f(x):
        total = same = dc.sum(x)
        total *= 2
        return same

    x = dc.asarray([1.0, 2.0])
    compiled = dc.jit(lambda pair: f(pair[0]))
    assert f(x).item() == dc.value_and_grad(f)(x)[0].item() == compiled([x]).item() == 6


def test_a_diagonal_is_read_only():
    def f(x):
        found = np.diag(np.outer(x, x))
        found *= 2

    with pytest.raises(ValueError, match="read-only"):
        dc.grad(f)(X)


def test_rounding_to_python_numbers_loses_no_gradient():
    assert dc.grad(lambda x: x * (round(x) + math.floor(x) + math.ceil(x)))(2.25) == 7


def test_jit_refuses_a_buffer_that_numpy_changes():
    def f(x):
        buffer = np.ones(4)
        first = x * buffer
        buffer *= 2
        return first + x * buffer

    with pytest.raises(dc.TracingError, match="changed in place"):
        dc.jit(f)(X)


@pytest.mark.parametrize("add", [np.ndarray.__iadd__, lambda y, x: np.add.at(y, [0, 1, 2, 3], x)])
def test_jit_refuses_to_add_to_a_numpy_array_that_would_last_between_calls(add):
    with pytest.raises(dc.TracingError, match="zeros_like"):
        dc.jit(lambda x: add(np.zeros(4), x))(X)


@pytest.mark.parametrize("order", [1.0, 2.0, 3.0, -1.0])
def test_the_order_of_a_norm_has_a_gradient(order):
    found = dc.grad(lambda order: dc.linalg.norm(X, order))(order)
    (expected,) = differences(lambda order: np.linalg.norm(X, order[0]), np.array([order]))
    assert found == pytest.approx(expected, rel=1e-7)
    with pytest.raises(dc.TracingError):
        dc.grad(lambda order: dc.linalg.norm(np.eye(2), order))(order)


def test_an_integer_that_became_a_float_is_explained():
    with pytest.raises(TypeError, match="static"):
        dc.grad(lambda model: sum(model[0] for _ in range(model[1])))((1.0, 3))
    with pytest.raises(IndexError, match="static"):
        dc.grad(lambda model: model[0][model[1]].sum())((X, np.array([0])))


def repeats_a_list(x):
    return np.polyval([1.0] * np.sum(x > 0), x).sum()


def counts_under_two_names(x):
    count = total = np.sum(x > 0)
    count += 1
    return np.sum(x * total)


def changes_the_base_of_an_einsum(x):
    m = np.outer(x, x)
    turned, diagonal = np.einsum("ij->ji", m), np.einsum("ii->i", m)
    m *= 2
    return turned.sum() + diagonal.sum()


@pytest.mark.parametrize(
    ("f", "gradient"),
    [
        (repeats_a_list, [3, 5, 7]),
        (counts_under_two_names, [3, 3, 3]),
        (changes_the_base_of_an_einsum, [28, 32, 36]),
    ],
)
def test_integers_and_einsums_views_keep_their_meaning(f, gradient):
    x = np.array([1.0, 2, 3])
    value, found = dc.value_and_grad(f)(x)
    assert (value, found.tolist()) == (f(x), gradient)


def test_what_has_no_such_meaning_here_is_refused():
    with pytest.raises(dc.TracingError, match="static_argnums"):
        dc.jit(lambda v, n: dc.stack([v] * n))(dc.ones(2), 3)
    with pytest.raises(TypeError):
        dc.jit(lambda n: pow(n, 5, 13))(7)
    with pytest.raises(AttributeError):
        dc.ones(3).shape = (30,)
    with pytest.raises(ValueError, match="would not change"):
        np.add(1, dc.ones(2), out=dc.ones(2, dc.complex128).imag)


def test_a_captured_total_changes_in_place_under_jit():
    totals = [dc.sum(dc.ones(2))]

    @dc.jit
    def count(x):
        totals[0] += np.sum(x)

    count(np.ones(3))
    count(np.ones(3))
    assert totals[0].item() == 8
