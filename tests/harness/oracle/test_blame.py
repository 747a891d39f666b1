"""Each wrong input or output has its own finding, whatever else is wrong."""

from itertools import product

import numpy as np
import pytest
from autograd.extend import defjvp, defvjp, primitive

import gradmatrix as gm
from gradmatrix.regression.marks import mark_of, unseen
from support.judging import verdict

X = gm.array(3)
FACTORS = list(product([1, -1, 0], repeat=2))


def blamed(found, check):
    return sorted(one.position or one.input for one in found.findings if one.check == check)


def wrong(*factors):
    return [f"input {place}" for place, factor in enumerate(factors) if factor != 1]


def is_new(before, after):
    return bool(unseen(map(mark_of, after.findings), map(mark_of, before.findings)))


def times(a, b):
    """A product whose rules, in both modes, are off by these factors."""
    multiply = primitive(lambda x, y: x * y)
    defvjp(multiply, lambda _, x, y: lambda g: a * g * y, lambda _, x, y: lambda g: b * g * x)
    defjvp(multiply, lambda t, _, x, y: a * t * y, lambda t, _, x, y: b * t * x)
    return lambda x, y: multiply(x, y)


@pytest.mark.parametrize("eltype", ["float64", "float16", "complex64"])
@pytest.mark.parametrize("factors", FACTORS)
def test_both_modes_blame_exactly_the_wrong_inputs(factors, eltype):
    found = verdict(times(*factors), X, X, eltype=eltype)
    assert blamed(found, "reverse") == blamed(found, "forward") == wrong(*factors)


@pytest.mark.parametrize(
    "options",
    [{}, {"gradient": [[3, 4], [1, 2]]}, {"reference": lambda x, y: x * y, "eltype": "float32"}],
)
@pytest.mark.parametrize(("a", "b"), FACTORS)
def test_so_does_a_hand_written_rule(a, b, options):
    def narrow(x, y):
        return (x * y).astype(options.get("eltype", "float64"))

    inputs = gm.values([1.0, 2.0]), gm.values([3.0, 4.0])
    rule = {"stack": "numpy", "vjp": lambda g, x, y: (a * g * y, b * g * x)}
    assert blamed(verdict(narrow, *inputs, **rule, **options), "reverse") == wrong(a, b)


@pytest.mark.parametrize(("a", "b"), FACTORS)
def test_so_does_the_second_order(a, b):
    def square(factor):
        slope, outer = primitive(lambda x: 2 * x), primitive(lambda x: x * x)
        defvjp(slope, lambda _, x: lambda g: 2 * factor * g)
        defvjp(outer, lambda _, x: lambda g: g * slope(x))
        return outer

    found = verdict(lambda x, y: square(a)(x) + square(b)(y), X, X, order=2)
    assert blamed(found, "second-order") == wrong(a, b)


@pytest.mark.parametrize("answer", [{"value": [2, 2, 2]}, {"reference": lambda x: (x, x, x)}])
@pytest.mark.parametrize(("a", "b"), FACTORS)
def test_each_wrong_output_is_found(a, b, answer):
    found = verdict(lambda x: (a * x, b * x, x), gm.values(2.0), order=0, **answer)
    assert blamed(found, "value") == [f"output[{name[-1]}]" for name in wrong(a, b)]


def test_renaming_a_parameter_changes_nothing():
    before = verdict(times(-1, 1), X, X)
    assert not is_new(before, verdict(lambda z, x: times(-1, 1)(z, x), X, X))
    assert is_new(before, verdict(lambda z, x: times(1, -1)(z, x), X, X))


def test_a_forward_rule_that_gives_nan_blames_no_other_input():
    found = verdict(times(1, np.nan), X, X)
    assert (blamed(found, "reverse"), blamed(found, "forward")) == (["input 1"], ["any"])


def test_past_the_limit_a_mend_is_still_no_regression():
    def judged(sound):
        def rule(g, *xs):
            return [g if place in sound else -g for place in range(12)]

        return verdict(lambda *xs: sum(xs), *[X] * 12, stack="numpy", vjp=rule)

    before = judged(())
    assert len(before.findings) == 8
    assert not is_new(before, judged(range(2))) and not is_new(before, judged(range(9)))
    assert is_new(judged(range(9)), before)
