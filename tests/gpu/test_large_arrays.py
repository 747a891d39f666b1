"""Arrays of more than 2³¹ elements. Each test takes up to 20 GB."""

import pytest

import dualcast as dc

pytestmark = pytest.mark.gpu
SIZE = 2**31 + 2**16


@pytest.fixture
def x():
    """Ones, but for the last three elements."""
    x = dc.ones(SIZE, dc.int8, device="cuda")
    x[-3:] = dc.asarray([5, 9, 7], dc.int8, device="cuda")
    return x


def test_maps_and_folds_reach_the_end(x):
    assert (x + x)[-4:].tolist() == [2, 10, 18, 14]
    assert (x[::-1] + x)[:4].tolist() == [8, 10, 6, 2]
    assert (dc.sum(x).item(), dc.max(x).item()) == (SIZE + 18, 9)
    assert dc.argmax(x).item() == SIZE - 2
    assert dc.dot(x, dc.astype(x, dc.float64)).item() == SIZE + 152


def test_rows_and_columns_reach_the_end(x):
    table = dc.reshape(x, (-1, 2**12))
    rows, width = table.shape
    assert dc.sum(table, axis=1)[-2:].tolist() == [width, width + 18]
    assert dc.sum(table, axis=0)[-4:].tolist() == [rows, rows + 4, rows + 8, rows + 6]
    shifted = dc.jit(lambda table: table - dc.max(table, axis=1, keepdims=True))(table)
    assert shifted[-1, -4:].tolist() == [-8, -4, 0, -2]


def test_indices_reach_the_end(x):
    far = dc.asarray([SIZE - 1, -2, 2**31], device="cuda")
    assert x[far].tolist() == [7, 9, 1]
    assert x[x > 1].tolist() == [5, 9, 7]
    if pytest.importorskip("cupy").__version__.startswith("13."):
        for write in (x.at[far].add, lambda value: x.__setitem__(far, value)):
            with pytest.raises(NotImplementedError, match="needs CuPy 14"):
                write(1)
    else:
        assert x.at[far].add(1)[far].tolist() == [8, 10, 2]
        x[far] = 3
        assert x[far].tolist() == [3, 3, 3]


def test_a_gradient_reaches_the_end(x):
    def loss(x):
        return dc.sum(x * x, dtype=dc.float64)

    value, gradient = dc.jit(dc.value_and_grad(loss))(dc.astype(x, dc.float16))
    assert (value.item(), gradient[-4:].tolist()) == (SIZE + 152, [2, 10, 18, 14])


def test_a_kernel_has_a_thread_for_each_element(x):
    @dc.kernel
    def negate(x):
        i = dc.global_idx.x
        if i < len(x):
            x[i] = -x[i]

    negate(x)
    assert dc.sum(x).item() == -SIZE - 18
