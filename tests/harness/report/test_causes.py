"""Failures with one cause are grouped, and the words for where they lie are true."""

from dataclasses import replace

import pytest

from gradmatrix.regression.marks import mark_of
from gradmatrix.regression.records import Bisection
from gradmatrix.report.causes import find_causes
from gradmatrix.report.footprint import footprint
from gradmatrix.report.overview import Overview
from gradmatrix.results import Cell, Finding
from support.reviews import CONJUGATE, LOOP, TRANSFER, complex_on_old, result, review_of, sweep


def causes(results, before=None):
    return find_causes(review_of(results, before))


def test_cases_with_one_pattern_and_one_footprint_are_one_cause():
    results = [*sweep("norm", CONJUGATE, complex_on_old), *sweep("vdot", CONJUGATE, complex_on_old)]
    (cause,) = causes(results)
    assert cause.title == "gradient-mismatch (conjugate)"
    assert cause.cases == "norm and vdot"
    assert cause.where == "complex eltypes only, autograd on old, not on new"
    assert len(cause.cells) == 4


def test_mismatches_with_nothing_in_common_stay_apart():
    plain = replace(CONJUGATE, cause=None)
    assert [cause.cases for cause in causes([*sweep("a", plain), *sweep("b", plain)])] == ["a", "b"]


def test_parameters_of_one_case_are_one_cause():
    plain = replace(CONJUGATE, cause=None)
    assert len(causes([*sweep("a[1]", plain), *sweep("a[2]", plain)])) == 1


def test_fallbacks_are_grouped_by_source_line():
    found = causes([*sweep("a", LOOP), *sweep("b", LOOP), *sweep("c", replace(LOOP, line=41))])
    assert [(one.cases, one.examples[0].site) for one in found] == [
        ("a and b", "lib/dots.py:40"),
        ("c", "lib/dots.py:41"),
    ]


def test_errors_are_grouped_by_wording_and_assertions_by_line():
    def error(case, message, cause, line=1):
        return result(case, "fail", Finding("error", message, "t.py", line, cause=cause))

    results = [
        error("a", "no rule for float32 of shape (3,)", "TypeError"),
        error("b", "no rule for complex64 of shape (12,)", "TypeError", line=2),
        error("c", "axis is missing", "TypeError"),
        error("d", "assert 1 == 2", "AssertionError"),
        error("e", "assert 3 == 4", "AssertionError", line=2),
    ]
    assert [cause.cases for cause in causes(results)] == ["a and b", "c", "d", "e"]


def test_only_is_not_said_where_the_rest_already_failed_alike():
    def anywhere_complex(cell):
        return cell.eltype.startswith("complex")

    before = sweep("norm", CONJUGATE, complex_on_old)
    regressed, standing = causes(sweep("norm", CONJUGATE, anywhere_complex), before)
    assert (regressed.standing, standing.standing) == ("regressed", "still failing")
    assert regressed.where == "complex eltypes only, autograd on new"


def test_what_did_not_run_is_no_witness():
    results = [result("a", "fail", CONJUGATE), result("a", "unavailable", device="cuda")]
    assert causes(results)[0].where == "autograd on new"


def test_a_new_finding_in_a_failing_case_has_its_own_date():
    now = result("a", "fail", CONJUGATE, LOOP)
    review = review_of([now], before=[result("a", "fail", CONJUGATE)])
    found = {(now.cell, mark_of(LOOP)): "2021"}
    (cause,) = find_causes(replace(review, since={now.cell: "2020"}, found_since=found))
    assert (cause.standing, cause.title, cause.since) == ("regressed", "scalar-fallback", "2021")


def test_a_failure_that_is_no_longer_known_says_so():
    before = result("a", "known", replace(CONJUGATE, excuse="upstream"))
    overview = Overview(review_of([result("a", "fail", CONJUGATE)], before=[before]))
    assert "no `known` entry" in dict(overview.background(overview.failing[0]))["Baseline"]


def test_an_answer_is_given_for_its_own_finding_alone():
    now = result("a", "fail", CONJUGATE, LOOP)
    answer = Bisection(now.cell, "old", "regression", LOOP.kind, "release", "lib", "1", "2", "lib")
    overview = Overview(replace(review_of([now]), bisections=(answer,)))
    facts = {cause.examples[0].kind: overview.background(cause) for cause in overview.causes}
    assert facts == {LOOP.kind: [("Bisected", "lib")], CONJUGATE.kind: []}


@pytest.mark.parametrize(
    ("now", "standing", "fails"),
    [
        (result("a", "pass", TRANSFER), "regressed", True),
        (result("a", "inconclusive", reason="noisy"), "lost coverage", True),
        (result("a", "fail", reason="no finding"), "regressed", True),
        (result("a", flaky=True, reason="crashed once"), "flaky", False),
    ],
)
def test_standing_follows_the_comparison(now, standing, fails):
    (cause,) = causes([now], before=[result("a")])
    assert (cause.standing, cause.fails) == (standing, fails)


@pytest.mark.parametrize(
    ("failed", "sound", "words"),
    [
        ("float16 bfloat16", "float32", "half precision only"),
        ("float32 complex64", "float64 complex128", "single precision only"),
        ("float16 float32 complex64", "float64", "below double precision only"),
        ("float32 float64", "complex64", "real eltypes only"),
        ("float32+float64 float32+complex64", "float32+float32", "mixed eltypes only"),
        (
            "float32+complex64 complex64+float32",
            "float32+float64 complex64",
            "real with complex only",
        ),
        ("complex64", "complex128 float32", "complex64 only"),
        ("float32 complex128", "float64", "complex128 and float32 only"),
    ],
)
def test_eltypes_are_named_by_family_only_when_it_fits_exactly(failed, sound, words):
    def cells(labels):
        return [Cell("a", "old", eltype=label) for label in labels.split()]

    assert footprint(cells(failed), cells(sound), []).text == f"{words}, on old"
