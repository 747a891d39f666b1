"""Sorts, searches and sets of the floats that libraries order differently."""

import numpy as np
import pytest

import dualcast as dc
from support.arrays import host

pytestmark = pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
SHAPES = [(13,), (70_000,), (5, 7), (3, 3000)]  # CuPy's method depends on the rank and the size


def special(shape, dtype, with_nan=True):
    """A NaN that arithmetic makes on an x86 has its sign bit set."""
    info = np.finfo(dtype)
    sizes = [0, info.smallest_subnormal, 3 * info.smallest_subnormal, 1, info.max, np.inf]
    sizes = np.array(sizes + [np.nan] * with_nan, dtype)
    return np.random.default_rng(0).choice(np.concatenate([sizes, -sizes]), shape)


def assert_same(found, expected):
    np.testing.assert_array_equal(host(found), expected, strict=True)


@pytest.mark.parametrize("shape", SHAPES)
def test_sorting_is_stable_and_puts_every_nan_last(shape, dtype, device):
    a = special(shape, dtype)
    for axis in range(a.ndim):
        order = np.argsort(a.astype("d"), axis, kind="stable")
        expected, found = np.take_along_axis(a, order, axis), host(dc.sort(dc.asarray(a), axis))
        assert_same(dc.argsort(dc.asarray(a), axis), order)
        assert_same(found, expected)
        assert_same(np.signbit(found[found == 0]), np.signbit(expected[expected == 0]))
        assert np.isnan(host(dc.median(dc.asarray(a), axis))[np.isnan(a).any(axis)]).all()


@pytest.mark.parametrize("shape", SHAPES)
def test_the_first_extreme_is_found(shape, dtype, device):
    plain = special(shape, dtype, with_nan=False)
    for a in special(shape, dtype), plain, np.where(abs(plain) < 1, plain, 0).astype(dtype):
        for name in "argmax", "argmin":
            for axis in None, -1:
                expected = getattr(np, name)(a.astype("d"), axis)
                assert_same(getattr(dc, name)(dc.asarray(a), axis), expected)


@pytest.mark.parametrize("side", ["left", "right"])
def test_searches_keep_to_the_same_order(side, dtype, device):
    values = special(200, dtype)
    table = values[np.argsort(values.astype("d"))][::7]
    found = dc.searchsorted(dc.asarray(table), dc.asarray(values)[::-1], side)
    assert_same(found, np.searchsorted(table.astype("d"), values[::-1].astype("d"), side))
    for number in -1.0, 0.0, -np.nan:  # which is on no device
        found = dc.searchsorted(dc.asarray(table), number, side)
        assert_same(found, np.searchsorted(table.astype("d"), number, side))


def test_sets_tell_subnormals_apart_but_not_zeros(dtype, device):
    a = special(200, dtype)
    found, expected = dc.unique(dc.asarray(a), True), np.unique(a.astype("d"), True)
    assert_same(found[0], expected[0].astype(dtype))
    assert_same(found[1][:-1], expected[1][:-1])
    assert_same(dc.isin(dc.asarray(a), dc.asarray(a[:9])), (a[:, None] == a[:9]).any(1))
