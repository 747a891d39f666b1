"""A matrix that holds NaN or infinity must not give plausible numbers, or harm its neighbours."""

import itertools
from functools import partial

import numpy as np
import pytest

import dualcast as dc
from dualcast import linalg
from dualcast.devices import get_device
from support.arrays import assert_close, host

SPECTRAL = {
    **{f.__name__: f for f in (linalg.eig, linalg.eigvals, linalg.eigh, linalg.eigvalsh)},
    **{f.__name__: f for f in (linalg.svd, linalg.svdvals, linalg.pinv)},
    **{f"norm_{order}": partial(linalg.matrix_norm, ord=order) for order in (2, -2, "nuc")},
}
ELIMINATING = {
    **{f.__name__: f for f in (linalg.inv, linalg.det, linalg.slogdet)},
    "solve": lambda a: linalg.solve(a, dc.ones(a.shape[-1], dtype=a.dtype)),
}
ROUTINES = SPECTRAL | ELIMINATING


@pytest.fixture(params=ROUTINES)
def name(request, device):
    if request.param in ("eig", "eigvals") and not hasattr(get_device(device).xp.linalg, "eig"):
        pytest.skip("CuPy has no eig before 14")
    return request.param


def parts(name, a):
    found = ROUTINES[name](a)
    return list(found) if isinstance(found, tuple) else [found]


def sound(size, dtype):
    """A diagonal matrix, where a library has least cause to look at an element, and a full one."""
    diagonal = np.diag(np.linspace(1, 2, size))
    return [diagonal.astype(dtype), (diagonal + np.full((size, size), 0.25)).astype(dtype)]


def spoilt(size, dtype, values):
    places = {(0, 0), (size - 1, 0), (size - 1, size - 1)}
    for a, place, value in itertools.product(sound(size, dtype), sorted(places), values):
        a = a.copy()
        a[place] = value
        yield a


def refused_by(name):
    return [np.nan, np.inf, -np.inf] if name in SPECTRAL else [np.nan]


@pytest.mark.parametrize("dtype", ["float32", "complex128"])
def test_every_result_is_nan_for_that_matrix_alone(name, dtype):
    for size in 1, 2, 3, 40:  # cuSOLVER changes its method at 32
        bad, good = list(spoilt(size, dtype, refused_by(name))), sound(size, dtype)[1]
        for a in bad:
            assert all(np.isnan(host(part)).all() for part in parts(name, dc.asarray(a)))

        mixed, clean = (dc.asarray(np.stack([*rest, good])) for rest in (bad, [good] * len(bad)))
        for found, expected in zip(parts(name, mixed), parts(name, clean), strict=True):
            assert np.isnan(host(found)[:-1]).all()
            assert np.isfinite(host(found)[-1]).all()
            assert_close(host(found)[-1], host(expected)[-1], 1e-5, 1e-6)


@pytest.mark.parametrize("transform", [lambda f: f, dc.jit], ids=["eager", "jit"])
def test_its_gradient_is_nan_too(name, transform):
    def loss(a):
        return sum(dc.sum(abs(part) ** 3) for part in parts(name, a))

    good = sound(3, "float64")[1]
    stack = dc.asarray(np.stack([*spoilt(3, "float64", refused_by(name)), good]))
    found = host(transform(dc.grad(loss))(stack))
    assert np.isnan(found[:-1][:, np.tri(3, dtype=bool)]).all()
    assert_close(found[-1], dc.grad(loss)(dc.asarray(good)), 1e-10, 1e-12)


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_it_has_a_rank_of_minus_one(value, device):
    bad = list(spoilt(3, "float64", [value]))
    stack = dc.asarray(np.stack([*bad, np.eye(3), np.zeros((3, 3))]))
    assert linalg.matrix_rank(stack).tolist() == [-1] * len(bad) + [3, 0]
    for a in bad:
        x, _, rank, values = linalg.lstsq(dc.asarray(a), dc.ones(3))
        assert rank.item() == -1
        assert np.isnan(host(x)).all()
        assert np.isnan(host(values)).all()


@pytest.mark.parametrize("dtype", ["float32", "complex128"])
def test_what_goes_to_the_library_unscreened_keeps_its_nan(dtype, device):
    for size in 1, 2, 3, 40:
        for a, good in itertools.product(spoilt(size, dtype, [np.nan]), sound(size, dtype)):
            assert np.isnan(host(linalg.qr(dc.asarray(a)).R)).any()
            assert np.isnan(host(linalg.solve(dc.asarray(good), dc.asarray(a)))).any()


@pytest.mark.parametrize("triangle", ["L", "U"])
def test_eigh_ignores_what_it_does_not_read(triangle, device):
    a = np.array([[complex(2, np.inf), np.nan], [1j, 2]])
    given = dc.asarray(a if triangle == "L" else a.T)
    assert_close(linalg.eigvalsh(given, triangle), [1.0, 3])


def test_an_infinite_variance_has_a_precision_of_zero(device):
    a = dc.asarray(np.diag([np.inf, 2]))
    assert_close(linalg.inv(a), np.diag([0, 0.5]))
    assert linalg.det(a).item() == np.inf


@pytest.mark.parametrize("shape", [(0, 0), (0, 3, 3), (2, 0, 0)])
def test_an_empty_matrix_is_finite(name, shape):
    a = dc.zeros(shape)
    if name == "norm_-2" and not shape[-1]:
        with pytest.raises(ValueError, match="min"):
            parts(name, a)
        return
    for part in parts(name, a):
        assert part.shape[: a.ndim - 2] == shape[:-2]
        assert np.isfinite(host(part)).all()
