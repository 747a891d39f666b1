import collections

import numpy as np
import pytest

import gradmatrix as gm
from gradmatrix.cases import case_of
from gradmatrix.worker.oracle.precision import rounded
from support.judging import verdict


def received(*inputs, eltype="float64"):
    calls = []
    found = verdict(lambda *given: calls.append(given), *inputs, stack="numpy", eltype=eltype)
    assert not found.findings
    assert (found.status, found.reason) == (
        "inconclusive",
        "the function returns no array or number",
    )
    return calls[0]


def test_seeded_values_are_the_same_in_every_release():
    x, y = received(gm.array(2), gm.array((), 10, 11))
    assert x.tolist() == [0.24948929514336182, -1.6557973167274698]
    assert y == 10.818955661021235


def test_both_parts_of_a_complex_input_come_from_the_range():
    (z,) = received(gm.array(200, 3, 4), eltype="complex64")
    assert z.dtype == np.complex64
    assert all(3 <= part.min() < 3.1 and 3.9 < part.max() <= 4 for part in (z.real, z.imag))


def test_eltypes_resolve_against_the_label():
    names = ["same", "real", "complex", "other", "float16", "int8", "bool"]
    given = received(*(gm.array(2, eltype=name) for name in names), eltype="complex64+float64")
    expected = ["complex64", "float32", "complex64", "float64", "float16", "int8", "bool"]
    assert [x.dtype.name for x in given] == expected


def test_integers_stay_integers_unless_an_eltype_is_given():
    labels = gm.draw(lambda rng: rng.integers(0, 3, 4))
    inputs = gm.values([1, 2]), labels, gm.values([True]), gm.values([1], eltype="same")
    assert [x.dtype.kind for x in received(*inputs, eltype="float32")] == list("iibf")
    assert [type(x) for x in received(gm.scalar(1), gm.scalar(0.1))] == [int, float]


def test_inputs_nest_and_anything_else_passes_unchanged():
    Pair = collections.namedtuple("Pair", "x axis")
    other = [1, "two"]
    tree, same = received({"pair": Pair(gm.values(2.0), -1)}, other)
    assert tree == {"pair": Pair(2.0, -1)}
    assert tree["pair"].x.shape == ()
    assert same is other


def test_complex_values_skip_a_real_cell():
    found = verdict(lambda xp, z: z, gm.values([1j]))
    assert (found.status, found.reason) == (
        "skipped",
        "z has complex values, which float64 cannot hold",
    )


def test_labels():
    def labels(*inputs, **options):
        case = case_of(gm.case(*inputs, **options)(lambda xp, *inputs: None))
        return case.labels(["float32", "complex64"])

    other = gm.array(1, eltype="other")
    assert labels(gm.array(1)) == ["float32", "complex64"]
    assert labels(gm.array(1), eltypes=["complex64", "float16"]) == ["complex64"]
    assert len(labels(gm.array(1), [other])) == 4
    assert labels(gm.array(1), other, eltypes=["float32+complex64"]) == ["float32+complex64"]


def test_bfloat16_rounds_as_ml_dtypes_does():
    ml_dtypes = pytest.importorskip("ml_dtypes")
    x = np.random.default_rng(0).normal(size=1000) * np.logspace(-30, 30, 1000)
    expected = x.astype(np.float32).astype(ml_dtypes.bfloat16).astype(float)
    assert np.array_equal(rounded(x, "bfloat16"), expected)


def test_parameters_after_the_inputs_are_fixtures():
    case = case_of(gm.case(gm.array(1))(lambda xp, x, axis, scale=2: None))
    assert case.fixtures == ("axis",)


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: gm.array([0.5, 1.5]), "use gm.values"),
        (lambda: gm.array(3, low=5), "in order"),
        (lambda: gm.array(3, eltype="f32"), "eltype must be one of"),
        (lambda: gm.values(["a"]), "array of numbers"),
        (lambda: gm.scalar([1.0]), "needs a number"),
        (lambda: gm.draw(np.ones(3)), "needs a function"),
        (lambda: gm.case(lambda xp: 0), "needs parentheses"),
        (lambda: gm.case(gm.array(1))(lambda x: x), "take xp first"),
        (lambda: gm.case(gm.array(1), gm.array(1))(lambda xp, x: x), "fewer parameters"),
        (lambda: gm.case(order=3)(lambda xp: 0), "order must be"),
        (lambda: gm.case(modes=["backward"])(lambda xp: 0), "modes must be"),
        (lambda: gm.case(eltypes=["float"])(lambda xp: 0), "eltypes must be"),
        (lambda: gm.case(precision=2)(lambda xp: 0), "between 0 and 1"),
        (lambda: gm.case(reference_gradient=True)(lambda xp: 0), "needs a reference"),
        (lambda: gm.case(gm.array(2), gradient=[1, 2])(lambda xp, x: x), "one entry for each"),
    ],
)
def test_bad_input_is_named(make, words):
    with pytest.raises((TypeError, ValueError), match=words):
        make()
