"""Arrays of more than 2³¹ elements. Each test takes up to 80 GB."""

import pytest

import dualcast as dc

pytestmark = pytest.mark.gpu
SIZE = 2**31 + 2**16


@pytest.fixture
def x():
    """Ones, but for the last three elements."""
    pytest.importorskip("cupy").get_default_memory_pool().free_all_blocks()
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
    assert x.at[far].add(1)[far].tolist() == [8, 10, 2]
    x[far] = 3
    assert x[far].tolist() == [3, 3, 3]


def test_as_many_indices_as_elements(x):
    backwards = dc.arange(SIZE - 1, -1, -1, device="cuda")
    turned = x[backwards]
    assert turned[:4].tolist() == [7, 9, 5, 1]
    x[backwards] = x
    assert dc.array_equal(x, turned)


def test_a_mask_keeps_nearly_all(x):
    assert x[x < 9][-3:].tolist() == [1, 5, 7]


def test_rows_are_picked_beyond_four_billion_elements():
    table = dc.zeros((3, SIZE), dc.int8, device="cuda")
    table[2, -2:] = 4
    assert table[[2]][0, -3:].tolist() == [0, 4, 4]
    assert dc.ravel(table)[[3 * SIZE - 1, SIZE]].tolist() == [4, 0]
    assert dc.argmax(table).item() == 3 * SIZE - 2


@pytest.mark.parametrize(("shape", "axis"), [((-1,), 0), ((-1, 2**12), 0), ((-1, 2**12), 1)])
def test_scans_reach_the_end(x, shape, axis):
    table = dc.reshape(x, shape)
    running = dc.cumsum(table, axis, dc.uint32)
    ends = dc.take(running, [-1], axis)
    assert dc.array_equal(ends, dc.sum(table, axis, dtype=dc.uint32, keepdims=True))
    assert dc.array_equal(dc.diff(running, axis=axis), table[:, 1:] if axis else table[1:])


def test_sorting_and_searching_reach_the_end(x):
    ordered = dc.sort(x[::-1])
    assert ordered[-4:].tolist() == [1, 5, 7, 9]
    assert dc.searchsorted(ordered, ordered[-2:]).tolist() == [SIZE - 2, SIZE - 1]
    assert dc.searchsorted(ordered[-4:], x)[-4:].tolist() == [0, 1, 3, 2]
    assert dc.argsort(x)[-4:].tolist() == [SIZE - 4, SIZE - 3, SIZE - 1, SIZE - 2]


def test_rows_are_sorted_and_searched_to_the_end(x):
    table = dc.reshape(x, (-1, 2**12))
    assert dc.argmax(table, axis=1)[-2:].tolist() == [0, 2**12 - 2]
    assert dc.argmax(table, axis=0)[-4:].tolist() == [0, *[len(table) - 1] * 3]
    assert dc.sort(table)[-1, -4:].tolist() == [1, 5, 7, 9]


def test_joins_reach_the_end(x):
    assert dc.roll(x, -1)[-4:].tolist() == [5, 9, 7, 1]
    assert dc.pad(x, 1)[-3:].tolist() == [9, 7, 0]
    far_apart = [x[first :: 2**31][:2] for first in range(2**16 - 9, 2**16)]
    assert dc.concat(far_apart).tolist() == [1] * 13 + [5, 1, 9, 1, 7]


@pytest.mark.parametrize("eltype", ["int8", "float16", "float32"])
def test_matrix_products_reach_the_end(x, eltype):
    table = dc.astype(dc.reshape(x, (-1, 2**6)), eltype)
    same = dc.eye(2**6, dtype=eltype, device="cuda")
    assert dc.array_equal(table @ same, table)
    assert (table @ same[-2])[-2:].tolist() == [1, 9]
    stacked = dc.reshape(table, (-1, 2**6, 2**6))
    assert dc.array_equal(same @ stacked, stacked)


def test_a_batch_of_transforms_reaches_the_end(x):
    spectra = dc.fft.rfft(dc.astype(dc.reshape(x, (-1, 2**6)), dc.float32))
    assert spectra[-2:, 0].tolist() == [64, 82]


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
