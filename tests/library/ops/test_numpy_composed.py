"""NumPy's functions that we compose from our own give NumPy's values, and differentiate."""

import numpy as np
import pytest

import dualcast as dc
from support.arrays import assert_close

M = np.random.default_rng(0).normal(size=(3, 5))
HOLES = np.where(np.eye(3, 5), np.nan, 0)
trapezoid = getattr(np, "trapezoid", None) or np.trapz


def like(m, host):
    return dc.asarray(host, device=m.device) if isinstance(m, dc.Array) else host


def joined(parts):
    return np.concatenate([np.ravel(part) * (i + 1) for i, part in enumerate(parts)])


def slid(function, m):
    pairs = [(m[0], m[1, :size] * 1j + 1) for size in (1, 2, 3, 4, 5)]
    pairs += [pair[::-1] for pair in pairs]
    return joined([function(*pair, mode) for pair in pairs for mode in ("full", "same", "valid")])


CALLS = {
    "array_split": lambda m: joined(np.array_split(m, 3, axis=1) + np.array_split(m, [1])),
    "average": lambda m: np.average(m, 0, m[:, 0] ** 2) + np.average(m, weights=m * m),
    "convolve": lambda m: slid(np.convolve, m),
    "correlate": lambda m: slid(np.correlate, m),
    "cov": lambda m: joined([np.cov(m + 1j * m**2), np.cov(m, rowvar=False, bias=True)]),
    "delete": lambda m: joined([np.delete(m, [0, -1], 1), np.delete(m, 4)]),
    "dstack": lambda m: np.dstack([m, m * m]) + np.dstack([m[0], m[1]]),
    "flips": lambda m: np.fliplr(m) * np.flipud(m),
    "fmax": lambda m: np.fmax(m + like(m, HOLES), 0.1) * np.fmin(0.3, m + like(m, HOLES)),
    "splits": lambda m: joined(np.hsplit(m, [2]) + np.hsplit(m[0], 5) + np.vsplit(m, 3)),
    "multi_dot": lambda m: np.linalg.multi_dot([m[0], m.T, m]),
    "nan": lambda m: np.nansum(m + like(m, HOLES), axis=0) * np.nanmean(m + like(m, HOLES)),
    "polyval": lambda m: np.polyval(m[0], m) + np.polyval([1, 2], m) + np.polyval(m[1], 0.5),
    "ptp": lambda m: np.ptp(m, 1, keepdims=True),
    "select": lambda m: np.select([m > 0.5, m > 0], [m, m * m], 3.0),
    "trapezoid": lambda m: joined([trapezoid(m, m[0]), trapezoid(m, m * m, axis=0), trapezoid(m)]),
    **{
        f"pad-{mode}": lambda m, mode=mode: np.pad(m, ((4, 0), (1, 2)), mode)
        for mode in ("edge", "reflect", "symmetric", "wrap")
    },
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_value_and_gradient(call):
    found = call(dc.asarray(M))
    assert isinstance(found, dc.Array)
    assert (found.shape, found.dtype) == (call(M).shape, call(M).dtype)
    assert_close(found, call(M))

    def loss(m):
        return np.sum(np.sin(call(m))).real

    direction = np.cos(np.arange(M.size)).reshape(M.shape)
    slope = (loss(M + 1e-6 * direction) - loss(M - 1e-6 * direction)) / 2e-6
    assert np.sum(dc.jit(dc.grad(loss))(M) * direction) == pytest.approx(slope, rel=1e-6)


def test_they_stay_on_the_device(device):
    found = np.convolve(dc.asarray([1.0, 2.0, 3.0], device=device), [1.0, 1.0])
    assert (found.device, found.get().tolist()) == (device, [1, 3, 5, 3])


@pytest.mark.parametrize(("name", "advice"), [("asnumpy", "to_numpy"), ("convolve", "np.convolve")])
def test_a_missing_name_says_what_to_use(name, advice):
    with pytest.raises(AttributeError, match=advice):
        getattr(dc, name)
