"""Small aids for tests of dualcast."""

from contextlib import contextmanager

import numpy as np

import dualcast as dc


def host(x):
    return dc.to_numpy(x) if isinstance(x, dc.Array) else np.asarray(x)


def random(shape, is_complex=False, seed=0):
    real, imaginary = np.random.default_rng(seed).normal(size=(2, *shape))
    return real + 1j * imaginary if is_complex else real


def assert_close(actual, expected, rtol=1e-12, atol=0.0):
    actual, expected = host(actual), host(expected)
    assert actual.shape == expected.shape
    np.testing.assert_allclose(actual, expected, rtol=rtol, atol=atol)


class Activity(list):
    def of(self, kind):
        return [event for event in self if event.kind == kind]

    @property
    def launches(self):
        return len(self.of("launch"))

    @property
    def allocated(self):
        return sum(event.bytes for event in self.of("allocation"))


@contextmanager
def activity():
    events = Activity()
    with dc.observe(events.append):
        yield events


def differences(function, x, step=1e-6):
    """The gradient of a real function of a NumPy array, by central differences."""
    x = np.asarray(x)
    gradient = np.zeros_like(x)
    for index in np.ndindex(x.shape):
        for unit in (1, 1j) if np.iscomplexobj(x) else (1,):
            move = np.zeros_like(x)
            move[index] = unit * step
            gradient[index] += unit * (function(x + move) - function(x - move)) / (2 * step)
    return gradient
