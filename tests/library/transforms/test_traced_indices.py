"""An integer that a transformation traces indexes as Python's does: to a view, within bounds."""

import numpy as np
import pytest

import dualcast as dc

pytestmark = pytest.mark.filterwarnings("ignore::dualcast.ScalarIndexingWarning")
HOST = np.arange(1.0, 25).reshape(3, 4, 2) / 8


def written_through(y, i):
    y[i][0] = 0
    return y


def changed_in_place(y, i):
    column = y[:, i + 1]
    column *= y[:, 0]
    return y


def following_its_base(y, i):
    row = y[..., i, None, 1]
    y *= y
    return row * y[i, i].sum()


def read_before_a_write(y, i):
    square = y[i] * y[i]
    y[i, ::2] += square[1::2]
    return y * square


def an_element_is_a_copy(y, i):
    element = y[i, 0, 1]
    y *= 3
    return y * element


def beside_an_array_it_copies(y, i):
    picked = y[i, :, [1, 0]]
    picked *= y[0].T
    return picked + y.sum()


STEPS = [
    written_through,
    changed_in_place,
    following_its_base,
    read_before_a_write,
    an_element_is_a_copy,
    beside_an_array_it_copies,
]


@pytest.mark.parametrize("step", STEPS)
def test_values_and_derivatives_are_those_of_a_plain_call(step):
    def loss(x, i):
        return dc.sum(dc.sin(step(x * 1, i)))

    def slope(x, i):
        return dc.jvp(lambda x: dc.grad(loss)(x, i), (x,), (x,))

    compiled, compiled_slope, x = dc.jit(step), dc.jit(slope), dc.asarray(HOST)
    for i in (0, 2, -2):
        ours, theirs = dc.asarray(HOST), HOST.copy()
        np.testing.assert_allclose(compiled(ours, i), step(theirs, i))
        np.testing.assert_allclose(ours, theirs)
        np.testing.assert_allclose(compiled_slope(x, i), slope(x, i), atol=1e-12)


@pytest.mark.parametrize("step", STEPS)
def test_an_index_from_argmax_keeps_numpys_meaning(step):
    def loss(x, index=lambda x: np.argmax(x[:, 0, 0])):
        return np.sum(np.sin(step(x * 1, index(x))))

    expected = dc.grad(loss)(HOST, lambda x: 2)
    for wrap in (dc.jit, lambda same: same):
        value, gradient = wrap(dc.value_and_grad(loss))(HOST)
        np.testing.assert_allclose(value, loss(HOST))
        np.testing.assert_allclose(gradient, expected)


def test_a_captured_row_keeps_its_old_value_for_the_gradient():
    table = dc.asarray([[1.0, 2.0], [3.0, 4.0]])

    def loss(x, i):
        total = dc.sum(x * table[i])
        table[...] = 0
        return total

    assert dc.jit(dc.grad(loss))(dc.ones(2), 1).tolist() == [3, 4]


def test_a_kernel_writes_to_the_row(device):
    @dc.kernel
    def double(row):
        row[dc.thread_idx.x] *= 2

    m = dc.ones((2, 3))
    dc.jit(lambda m, i: double(m[i]))(m, 1)
    assert m.tolist() == [[1] * 3, [2] * 3]


@pytest.mark.parametrize(
    "use",
    [
        lambda m, i: m[i],
        lambda m, i: m[i, 0],
        lambda m, i: m.__setitem__(i, 9),
        lambda m, i: m.at[i].add(1),
    ],
)
@pytest.mark.parametrize("device", ["cpu", "emulated"], indirect=True)
def test_it_is_checked_against_the_bounds(device, use):
    compiled, m = dc.jit(use), dc.ones((3, 2))
    compiled(m, 2)
    for beyond in (3, -4):
        with pytest.raises(IndexError, match="out of bounds"):
            compiled(m, beyond)
    assert m[:2].tolist() == [[1, 1]] * 2


def test_rows_swap_at_a_list_of_them(cuda):
    def swap(m, i, j):
        m[[i, j]] = m[[j, i]]

    m = dc.asarray([[1, 2], [3, 4]])
    with dc.default_device("cpu"):
        dc.jit(swap)(m, 0, 1)
    assert m.tolist() == [[3, 4], [1, 2]]
