"""Device code on narrow and mixed eltypes gives what Python or NumPy would."""

import math
import operator

import numpy as np
import pytest

import dualcast as dc

PIXELS = [0, 5, 200, 255]


def beside_a_python_integer(p, n):
    bounded = np.fmin(p, n), dc.clip(p, -n, n)
    return p % n, p // n, p >> n, *bounded, np.less(p, n), math.isclose(p, n, abs_tol=2)


@pytest.mark.parametrize("n", [7, 256, 300])
def test_a_python_integer_is_not_cut_to_the_eltype_that_it_meets(device, n):
    found = dc.broadcast(beside_a_python_integer, dc.asarray(PIXELS, dc.uint8), n)
    expected = [
        (p % n, p // n, p >> n, min(p, n), min(p, n), p < n, abs(p - n) <= 2) for p in PIXELS
    ]
    assert list(zip(*(one.tolist() for one in found), strict=True)) == expected
    assert found[0].dtype == dc.uint8


def test_a_negative_integer_does_not_fit_uint64():
    with pytest.raises(dc.KernelError, match="-1 is out of bounds for uint64"):
        dc.broadcast(lambda p, n: max(p, n), dc.asarray(PIXELS, dc.uint64), -1)


def test_a_bound_beyond_the_eltype_leaves_an_atomic_extreme_alone(device):
    @dc.kernel
    def bound(x, n):
        dc.atomic_min(x, 0, n)
        dc.atomic_max(x, 1, -n)

    x = dc.asarray([200, 5], dc.uint8)
    bound[1, 1](x, 257)
    assert x.tolist() == [200, 5]


def test_pixels_fall_into_256_bins(device):
    @dc.kernel
    def count(image, bins):
        dc.atomic_add(bins, image[dc.thread_idx.x] % len(bins), 1)

    bins = dc.zeros(256, dc.int32)
    count[1, 4](dc.asarray(PIXELS, dc.uint8), bins)
    assert dc.flatnonzero(bins).tolist() == PIXELS


def folds(_, w):
    return np.sum(w), dc.mean(w), np.dot(w, w)


@pytest.mark.parametrize(
    ("eltype", "value"), [("float16", 1), ("bfloat16", 1), ("float16", 3000), ("int64", 2**61)]
)
def test_folds_of_a_view_accumulate_as_those_of_an_array(device, eltype, value):
    w = dc.full(4096, value, eltype)
    found = dc.broadcast(folds, dc.zeros(()), dc.Ref(w))
    for ours, expected in zip(found, (dc.sum(w), dc.mean(w), dc.dot(w, w)), strict=True):
        assert (ours.dtype, ours.item()) == (expected.dtype, expected.item())


@pytest.mark.parametrize("compare", [operator.eq, operator.lt, operator.ge])
def test_unsigned_and_signed_integers_compare_exactly(device, compare):
    unsigned, signed = [0, 2**53 + 1, 2**63, 2**64 - 1], [-1, 0, 2**53, 2**53 + 1, 2**63 - 1]
    a, b = dc.asarray(unsigned, dc.uint64)[:, None], dc.asarray(signed, dc.int64)
    expected = [[compare(u, s) for s in signed] for u in unsigned]

    assert compare(a, b).tolist() == expected
    assert compare(b, a).tolist() == [[compare(s, u) for s in signed] for u in unsigned]
    assert dc.broadcast(lambda u, s: compare(u, s), a, b).tolist() == expected
    assert dc.broadcast(lambda u, s: compare(u, int(s)), a, b).tolist() == expected
    assert dc.isin(a[:, 0], b).tolist() == [True, True, False, False]


@pytest.mark.parametrize("eltype", ["float16", "bfloat16"])
def test_every_half_has_its_own_neighbours(device, eltype):
    every = np.arange(2**16, dtype=np.uint16).view(getattr(dc, eltype))
    toward = np.array([[np.inf], [-np.inf], [1.5], [np.nan]], every.dtype)
    found = dc.to_numpy(dc.nextafter(dc.asarray(every), dc.asarray(toward))).astype(float)
    with np.errstate(all="ignore"):
        expected = np.nextafter(every, toward).astype(float)
    np.testing.assert_array_equal(found, expected)
    assert np.array_equal(np.signbit(found[found == 0]), np.signbit(expected[found == 0]))


def test_a_long_table_may_hold_unsigned_constants():
    table = tuple(2**64 - 1 - k for k in range(40))
    assert dc.broadcast(lambda k: table[k], dc.asarray([39, 0])).tolist() == [table[39], table[0]]


def test_fabs_of_the_least_integer_is_positive():
    x = dc.asarray([-128, 3], dc.int8)
    for found in (np.fabs(x), dc.broadcast(np.fabs, x), dc.broadcast(dc.fabs, x)):
        assert (found.dtype, found.tolist()) == (dc.float16, [128, 3])
