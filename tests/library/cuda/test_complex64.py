"""The quick forms of complex64's primitives are as accurate as the general ones, part by part."""

import numpy as np
import pytest

import dualcast as dc

SIZE = 50_000


def scattered(rng):
    """Every size that a quick form takes and some beyond, the unit circle, and beside the axes."""
    sizes = 2 ** np.stack([rng.uniform(-60, 60, SIZE), rng.normal(size=SIZE), np.zeros(SIZE)])
    turns = rng.integers(-2, 3, sizes.shape) * np.pi / 2
    turns += rng.normal(size=sizes.shape) * 10 ** rng.uniform(-8, 0, sizes.shape)
    return (sizes * np.exp(1j * turns)).ravel()


def exponents(rng):
    """The imaginary parts go past where the quick form ends, and lie beside its zeros too."""
    near_zeros = rng.integers(-30_000, 30_000, SIZE) * np.pi / 2
    turns = np.append(rng.normal(size=SIZE) * 10 ** rng.uniform(-6, 5, SIZE), near_zeros)
    return rng.uniform(-60, 85, turns.size) + 1j * turns


def ulps(found, exact):
    return np.max(abs(found - exact) / np.spacing(abs(exact).astype(np.float32)))


@pytest.mark.parametrize(
    ("name", "exact", "draw", "limit"),
    [
        ("abs", np.abs, scattered, 2),
        ("sign", lambda z: z / abs(z), scattered, 3),
        ("angle", np.angle, scattered, 3),
        ("exp", np.exp, exponents, 6),
    ],
)
def test_each_part_is_within_a_few_ulps(cuda, name, exact, draw, limit):
    z = draw(np.random.default_rng(0)).astype(np.complex64)
    found, expected = dc.to_numpy(getattr(dc, name)(dc.asarray(z))), exact(z.astype(complex))

    assert ulps(found.real, expected.real) <= limit
    assert ulps(found.imag, expected.imag) <= limit


def test_the_logarithm_keeps_what_cancels_on_the_unit_circle(cuda):
    z = scattered(np.random.default_rng(0)).astype(np.complex64)
    found, expected = dc.to_numpy(dc.log(dc.asarray(z))).real, np.log(z.astype(complex)).real
    cancelled = np.minimum(abs(z.real), abs(z.imag)).astype(float) ** 2 * (abs(expected) < 1)

    assert np.all(abs(found - expected) <= 2.0**-23 * (3 * abs(expected) + cancelled))


def test_a_quotient_is_within_a_few_ulps_of_its_size(cuda):
    rng = np.random.default_rng(0)
    a, b = (rng.permutation(scattered(rng)).astype(np.complex64) for _ in range(2))
    found, expected = dc.to_numpy(dc.asarray(a) / dc.asarray(b)), a.astype(complex) / b

    assert np.max(abs(found - expected) / abs(expected)) <= 3 * 2.0**-23


def test_what_has_an_exact_answer_gets_it(cuda):
    x = np.random.default_rng(0).uniform(0.1, 1000, 1000).astype(np.float32)
    z = dc.asarray(x.astype(np.complex64))

    assert np.array_equal(dc.to_numpy(dc.abs(z * 1j)), x)
    assert set(dc.sign(-z).tolist()) == {-1}
    assert set(dc.angle(z * (1 + 1j)).tolist()) == {float(np.float32(np.pi / 4))}
    assert dc.abs(dc.asarray([3 + 4j, 5 - 12j], dc.complex64)).tolist() == [5, 13]
    assert dc.log(dc.exp(dc.zeros(1, dc.complex64))).tolist() == [0]
