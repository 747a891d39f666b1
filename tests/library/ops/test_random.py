"""Seeded random arrays."""

import numpy as np
import pytest

import dualcast as dc

SIZE = 40_000
NOISE = 5 / SIZE**0.5


def test_a_seed_gives_the_same_numbers_on_every_version():
    rng = dc.random.default_rng(0)
    assert rng.normal(size=2).tolist() == pytest.approx([0.58138866, -0.06128032])
    dc.random.seed(3)
    assert dc.array_equal(dc.random.random(4), dc.random.default_rng(3).random(4))


@pytest.mark.parametrize("eltype", ["float16", "bfloat16", "float32", "float64"])
def test_uniform_numbers_fill_the_half_open_interval(eltype):
    x = dc.random.default_rng(0).random(SIZE, eltype)
    assert x.dtype == dc.result_type(eltype)
    counts, _ = np.histogram(x.tolist(), 8, (0, 1))
    assert np.abs(counts / SIZE - 1 / 8).max() < NOISE / 3
    assert x.min().item() >= 0
    assert x.max().item() < 1


@pytest.mark.parametrize(("eltype", "fourth"), [("float32", 3), ("complex128", 2)])
def test_normal_numbers_have_their_moments_and_are_independent(eltype, fourth):
    rng = dc.random.default_rng(0)
    x, y = (dc.to_numpy(rng.standard_normal(SIZE, eltype)) for _ in range(2))
    for zero in (x, abs(x) ** 2 - 1, (abs(x) ** 4 - fourth) / 10, x * y, x[1:] * x[:-1]):
        assert abs(zero.mean()) < NOISE


def test_integers_and_permutations():
    rng = dc.random.default_rng(0)
    assert dc.unique(rng.integers(-2, 2, 200, dc.int8)).tolist() == [-2, -1, 0, 1]
    assert rng.integers(0, 2**64, 50, dc.uint64).max().item() > 2**63
    order = rng.permutation(20).tolist()
    assert sorted(order) == list(range(20)) != order
    with pytest.raises(ValueError, match="does not fit"):
        rng.integers(0, 300, dtype=dc.uint8)


def test_a_compiled_function_draws_what_the_plain_one_would():
    def calls(wrap):
        rng = dc.random.default_rng(5)
        step = wrap(lambda: rng.random(2) - rng.random(2) + dc.random.default_rng(1).random(2))
        return [step().tolist() for _ in range(3)]

    assert calls(dc.jit) == calls(lambda function: function)


def test_an_unseeded_generator_made_under_jit_draws_anew():
    draw = dc.jit(lambda: dc.random.default_rng().random(4))
    assert draw().tolist() != draw().tolist()
