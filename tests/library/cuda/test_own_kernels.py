"""The GPU's scans and indexing. The CPU device runs them too, and checks bounds and races."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, mutually_broadcastable_shapes

import dualcast as dc
from dualcast.core.place import host_place
from dualcast.ops.index_kernels import add_at, read_at, write_at
from dualcast.ops.scan_kernel import scan
from support.arrays import activity

QUICK = settings(max_examples=40, derandomize=True, deadline=None)
# A thread for each line, a warp for each, and lines cut into stretches for either.
LINES = [((5, 7), 1), ((1,), 0), ((3, 33), 1), ((2, 300, 3), 1), ((70, 17), 0), ((2, 2049), 1)]


def whole_numbers(shape, dtype="int64"):
    return np.random.default_rng(0).integers(-9, 10, shape).astype(dtype)


@pytest.mark.parametrize(("shape", "axis"), [*LINES, ((4200, 16), 0), ((140_000,), 0), ((0, 2), 1)])
def test_a_scan_has_no_race_and_stays_in_bounds(shape, axis):
    x = np.flip(whole_numbers(shape), axis)
    assert np.array_equal(scan(host_place(), x, axis, np.add), np.cumsum(x, axis))


@pytest.mark.parametrize("eltype", ["float32", "complex128"])
def test_scans_of_every_form_are_exact_on_whole_numbers(cuda, eltype):
    for shape, axis in LINES:
        terms = whole_numbers(shape, eltype)
        signs = np.where(terms.real > 0, 1j if eltype == "complex128" else 1, -1).astype(eltype)
        assert dc.cumsum(dc.asarray(terms).T, ~axis).tolist() == np.cumsum(terms.T, ~axis).tolist()
        assert dc.cumprod(dc.asarray(signs), axis).tolist() == np.cumprod(signs, axis).tolist()


@pytest.mark.parametrize("length", [3, 100, 5000])
def test_a_scan_keeps_signed_zeros_and_what_precedes_a_nan(cuda, length):
    x = np.full(length, -0.0, np.float32)
    x[-1] = np.nan
    found = dc.to_numpy(dc.cumsum(dc.asarray(x)))
    assert np.signbit(found[:-1]).all() and not found[:-1].any() and np.isnan(found[-1])


def test_a_short_product_is_taken_in_order(cuda):
    x = np.array([0, 1e30, 1e30, 1e30], np.float32)
    assert dc.cumprod(dc.asarray(x)).tolist() == [0] * 4


@QUICK
@given(st.data(), array_shapes(max_dims=3, max_side=12), st.sampled_from(["int8", "int64"]))
def test_indexing_agrees_with_numpy_and_wraps_round(data, shape, index_type):
    count, cpu = data.draw(st.integers(1, len(shape))), host_place().device
    shapes = data.draw(mutually_broadcastable_shapes(num_shapes=count, max_dims=2, max_side=5))
    rng = np.random.default_rng(0)
    indices = [np.asarray(rng.integers(-99, 99, one), index_type) for one in shapes.input_shapes]
    key = tuple(index % size for index, size in zip(indices, shape, strict=False))
    x = whole_numbers(shape[::-1]).T[::-1]

    read = np.empty(x[key].shape, x.dtype)
    read_at(cpu, x, read, indices)
    added, expected = x.copy(), x.copy()
    add_at(cpu, added, read, indices)
    np.add.at(expected, key, read)
    assert np.array_equal(read, x[key]) and np.array_equal(added, expected)


def test_a_write_covers_several_blocks_once():
    order = np.random.default_rng(0).permutation(700)
    values, x = whole_numbers((700, 3)), np.zeros((700, 3), int)
    write_at(host_place().device, x, values, [order])
    assert np.array_equal(x[order], values)


def test_narrow_indices_wrap_round_a_long_axis(cuda):
    x = dc.arange(300)
    assert x[dc.asarray([-1, 127], dc.int8)].tolist() == [299, 127]


def test_an_empty_axis_cannot_be_indexed(device):
    with pytest.raises(IndexError):
        dc.zeros((0, 2))[dc.asarray([0])]


def test_each_is_one_launch_into_the_right_memory(cuda):
    x, picks = dc.ones((4, 3), memory="unified"), dc.asarray([1, 1], memory="unified")
    for routine in (lambda: x[picks], lambda: dc.cumsum(x, 0)):
        with activity() as events:
            result = routine()
        assert len(events.of("launch")) == len(events.of("allocation")) == 1
        assert cuda.memory_of(result._data) == "unified"
