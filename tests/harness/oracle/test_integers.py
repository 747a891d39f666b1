"""Integer outputs are exact, past what a double can hold too."""

from dataclasses import replace

import numpy as np
import pytest

import gradmatrix as gm
from gradmatrix.regression.drift import drift
from gradmatrix.results import Cell, Result
from support.judging import kinds, verdict

LONG = 2**60


def judged(function, numbers, eltype="int64", **options):
    numbers = gm.values(np.array(numbers, eltype))
    return verdict(function, numbers, stack="numpy", eltype="float32", **options)


@pytest.mark.parametrize(
    ("numbers", "eltype"),
    [
        ([5, LONG], "int64"),
        ([5, 2**64 - 2], "uint64"),
        ([2**30, 0], "int32"),
        ([5, 10**8], "int32"),
    ],
)
@pytest.mark.parametrize("witness", ["reference", "value"])
def test_a_wrong_last_bit_fails(numbers, eltype, witness):
    answer = {witness: np.array(numbers, eltype) if witness == "value" else lambda x: x}
    assert judged(lambda x: x, numbers, eltype, **answer).status == "pass"

    [finding] = judged(lambda x: x | np.array([0, 1], eltype), numbers, eltype, **answer).findings
    assert (finding.kind, finding.index) == ("value-mismatch", (1,))
    assert (finding.expected, finding.actual) == (str(numbers[1]), str(numbers[1] + 1))


@pytest.mark.parametrize("keys", [[5, LONG], [2**30, 0], [5, 10**8]])
@pytest.mark.parametrize("witness", ["reference", "value"])
def test_a_wrong_last_bit_fails_beside_a_floating_point_input(keys, witness):
    def wrong(x, key):
        return 2 * x, key | np.array([0, 1])

    answer = {witness: (2.0, keys) if witness == "value" else lambda x, key: (2 * x, key)}
    found = verdict(wrong, gm.values([1.0]), gm.values(keys), eltype="float32", **answer)
    assert kinds(found) == ["value-mismatch"]


def test_floats_made_of_integers_are_judged_too():
    def thirds(x):
        return x / 3

    def blurred(x):
        return (x.astype("float32") / 3 + 1000) - 1000

    assert kinds(judged(lambda x: x / 3.1, [5, 100], reference=thirds)) == ["value-mismatch"]
    assert judged(blurred, [0, 1, 10**4], reference=lambda x: x / 3 + 1e-5).status == "inconclusive"


def test_signed_and_unsigned_outputs_are_compared_by_value():
    def unsigned(x):
        return x.astype("uint64")

    assert judged(unsigned, [LONG + 1], reference=lambda x: x).status == "pass"
    assert judged(unsigned, [-1], reference=lambda x: x).status == "fail"


def test_an_integer_that_rounding_decides_is_not_a_fault():
    def third(x):
        return np.floor(x / 3 * 3).astype("int32")

    x = gm.values(np.arange(1.0, 200.0), grad=False)
    assert verdict(third, x, stack="numpy", eltype="float16", reference=third).status != "fail"


@pytest.mark.parametrize("size", [1, 9])
def test_a_last_bit_drifts(size):
    def result(runtime, change):
        found = judged(lambda x: x + change * (np.arange(size) == size // 2), [LONG] * size)
        cell = Cell("keys", runtime, "numpy", "cpu", "float32", "eager")
        return replace(Result(cell, "pass"), digests=found.digests)

    assert drift(result("new", 0), result("old", 0)) is None
    assert drift(result("new", 1), result("old", 0)).cause == "value"
