from dataclasses import replace

import pytest

from gradmatrix.config import Known, Matrix
from gradmatrix.regression import retry
from gradmatrix.regression.baseline import Baseline
from gradmatrix.regression.comparison import compare
from gradmatrix.regression.drift import with_drift, with_known_drift
from gradmatrix.regression.records import PackageChange
from gradmatrix.results import Cell, Finding, Result, RuntimeRecord, Selection
from support.outcomes import MISMATCH, RAISED, cell, digest, result, run, site

EXCUSED = replace(MISMATCH, excuse="reported upstream")
STATES = {
    "pass": result(),
    "fail": result(MISMATCH),
    "known": result(EXCUSED, status="known"),
    **{status: result(status=status) for status in ("skipped", "unavailable", "inconclusive")},
}


def changes(before, after):
    return [(one.category, one.fails) for one in compare(after, Baseline.of(before)).changes]


def between(before, after):
    return changes(run(before), run(after))


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ("pass", "pass", []),
        ("pass", "fail", [("regressed", True)]),
        ("pass", "known", [("regressed", False)]),
        ("pass", "skipped", [("no-longer-run", True)]),
        ("pass", "unavailable", [("no-longer-run", True)]),
        ("pass", "inconclusive", [("no-longer-run", True)]),
        ("fail", "pass", [("fixed", False)]),
        ("fail", "fail", [("still-failing", False)]),
        ("fail", "known", [("still-failing", False)]),
        ("fail", "skipped", [("no-longer-run", False)]),
        ("known", "pass", [("fixed", False)]),
        ("known", "fail", [("regressed", True)]),
        ("skipped", "pass", [("new", False)]),
        ("skipped", "fail", [("regressed", True)]),
        ("skipped", "unavailable", []),
    ],
)
def test_each_change_of_status(before, after, expected):
    assert between(STATES[before], STATES[after]) == expected


def test_new_and_removed_cells():
    after = run(result(case="b"), result(MISMATCH, case="c"))
    assert changes(run(result(case="a")), after) == [
        ("removed", False),
        ("new", False),
        ("new", True),
    ]


def test_without_a_baseline_only_failures_count():
    noted = result(site("x.item()", "host-transfer"), Finding("drift", "differs"), case="g")
    assert [one.cell for one in compare(run(result(MISMATCH), noted), None).failures] == [cell()]


def test_another_number_is_the_same_failure_but_another_kind_is_not():
    wobbled = replace(MISMATCH, actual="2.1", message="other words", line=99)
    assert between(result(MISMATCH), result(wobbled)) == [("still-failing", False)]
    assert between(result(MISMATCH), result(RAISED)) == [("regressed", True)]


@pytest.mark.parametrize(
    "moved",
    [
        site("t += x[i]", line=80),
        site("t+=x[i]  # slow"),
        site("t += x[i]", function="g", file="g.py"),
    ],
)
def test_moving_a_line_is_no_regression(moved):
    assert between(result(site("t += x[i]")), result(moved)) == [("still-failing", False)]


@pytest.mark.parametrize("added", [site("u += y[i]"), site("t += x[i]", function="copy")])
def test_a_new_fallback_in_a_failing_case_is_one(added):
    old = site("t += x[i]")
    [change] = compare(run(result(old, added)), Baseline.of(run(result(old)))).changes
    assert (change.category, change.fails, change.findings) == ("regressed", True, (added,))


def test_a_transfer_fails_only_at_a_new_site():
    old, new = site("log(loss.item())", "host-transfer"), site("x.cpu()", "host-transfer")
    before = run(result(old))
    assert changes(before, run(result(old), result(old, case="g"))) == [("new", False)]
    assert changes(before, run(result(replace(old, function="g")))) == []
    assert changes(before, run(result(old, new))) == [("regressed", True)]
    assert changes(before, run(result(old, replace(new, excuse="allowed")))) == []


def test_a_copied_transfer_is_new_though_the_original_was_not_selected():
    old = site("x.cpu()", "host-transfer")
    after = run(result(replace(old, function="copy"), case="g"), selection=Selection(cases=("g",)))
    assert changes(run(result(old), result(case="g")), after) == [("regressed", True)]


def test_a_kink_never_fails():
    assert between(result(), result(Finding("kink", "at 0"))) == []


@pytest.mark.parametrize(
    "partial",
    [
        {"selection": Selection(runtimes=("new",))},
        {"selection": Selection(keyword="f")},
        {"left_out": ("old",)},
        {"shard": (1, 2)},
        {"complete": False},
    ],
)
def test_what_was_not_selected_is_not_missed(partial):
    assert changes(run(result(), result(runtime="old")), run(result(), **partial)) == []


def test_a_file_that_now_skips_itself_loses_coverage():
    skipped = Result(Cell("cases/f.py", "new"), "skipped", file="cases/f.py")
    assert changes(run(result()), run(skipped)) == [("new", False), ("no-longer-run", True)]


@pytest.mark.parametrize(
    ("part", "lost"),
    [
        ({"selection": Selection(keyword="f.py and not float32")}, True),
        ({"selection": Selection(keyword="other or float32")}, False),
        ({"selection": Selection(stacks=("jax",))}, False),
        ({"shard": (1, 2)}, True),
    ],
)
def test_a_skipped_file_loses_what_a_part_of_the_matrix_selects(part, lost):
    skipped = Result(Cell("cases/f.py", "new"), "skipped", reason="no scipy")
    failures = compare(run(skipped, **part), Baseline.of(run(result()))).failures
    assert [one.reason for one in failures] == ["cases/f.py is skipped: no scipy"] * lost


def test_a_list_of_parameters_that_becomes_empty_loses_coverage():
    before = run(result(case="f[1]"), result(case="f[2]"), result(case="g[1]"))
    empty = result(case="f[NOTSET]", status="skipped")
    after = run(replace(empty, reason="got empty parameter set for (n)"))
    lost = compare(after, Baseline.of(before)).failures
    assert [(one.cell.case, one.category) for one in lost] == [
        ("f[1]", "no-longer-run"),
        ("f[2]", "no-longer-run"),
    ]
    assert not compare(run(result(case="f[1]")), Baseline.of(before)).failures


def test_another_assertion_is_another_failure():
    old = Finding("error", "assert 2 == 3", "t.py", 9, "t", "assert b == 3", cause="AssertionError")
    moved = replace(old, message="assert 1 == 3", line=20, source="  assert b==3")
    assert between(result(old), result(moved)) == [("still-failing", False)]
    assert between(result(old), result(replace(old, source="assert a"))) == [("regressed", True)]


def test_a_runtime_that_was_not_built_loses_coverage():
    after = run(runtimes={"new": RuntimeRecord(error="no such release")})
    assert changes(run(result()), after) == [("no-longer-run", True)]


def test_changed_packages():
    comparison = compare(run(result(), numpy="2.1.0"), Baseline.of(run(result())))
    assert comparison.packages == {"new": (PackageChange("numpy", "2.0.0", "2.1.0"),)}


def drifting(old, new):
    return with_drift(run(result(digests=old, runtime="old"), result(digests=new)))


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (digest(1.0), digest(1 + 1e-13), None),
        (digest("nan", "inf", 1.0), digest("nan", "inf", 1 + 1e-13), None),
        (digest(1.0), (), None),
        (digest(1.0), digest(1.001), "value"),
        (digest(3.0), digest("nan"), "value"),
        (digest("inf"), digest("-inf"), "value"),
        (digest(-1 + 0j), digest(-0.6 + 0.8j), "value"),
        (digest(1.0, eltype="float32"), digest(1.0, eltype="float16"), "dtype"),
        (digest(1.0), digest(1.0, 1.0), "shape"),
    ],
)
def test_drift_is_noted_on_both_sides(old, new, cause):
    noted = drifting(old, new)
    found = [(one.cause, one.runtime) for each in noted.results for one in each.findings]
    assert found == ([(cause, "new"), (cause, "old")] if cause else [])
    assert with_drift(noted) == noted


def test_drift_fails_only_when_it_is_new():
    calm, moved = drifting(digest(1), digest(1)), drifting(digest(1), digest(2))
    assert changes(calm, moved) == [("regressed", True)] * 2
    assert changes(moved, moved) == []


def test_a_known_drift_covers_both_sides_until_it_ends():
    known = Known(runtime="old", kind="drift", reason="NEP 50")
    matrix = Matrix(runtimes={"old": {}}, known=[known])
    calm, moved = drifting(digest(1), digest(1)), drifting(digest(1), digest(2))
    assert changes(calm, with_known_drift(moved, matrix)) == []
    assert not with_known_drift(moved, matrix).stale_known
    assert with_known_drift(calm, matrix).stale_known


@pytest.mark.parametrize(
    ("second", "status", "flaky"),
    [
        (result(), "pass", True),
        (result(MISMATCH), "fail", False),
        (result(RAISED), "fail", True),
        (result(status="skipped"), "fail", False),
        (result(case="another"), "fail", False),
    ],
)
def test_a_second_attempt(second, status, flaky):
    [settled] = retry(run(result(MISMATCH)), None, lambda cells: run(second)).results
    assert (settled.status, settled.flaky) == (status, flaky)
    assert not flaky or MISMATCH.message in settled.reason


def test_only_new_failures_are_retried():
    asked = []
    old, new = result(MISMATCH, case="old"), result(MISMATCH, case="new")
    retry(run(old, new), Baseline.of(run(old)), lambda cells: asked.extend(cells) or run())
    assert asked == [new.cell]


@pytest.mark.parametrize(
    ("third", "status", "is_ordered"),
    [
        (result(MISMATCH), "fail", True),
        (result(), "pass", False),
        (result(status="skipped"), "fail", False),
        (result(case="another"), "fail", False),
    ],
)
def test_a_failure_that_passes_alone_is_tried_after_what_preceded_it(third, status, is_ordered):
    asked = []

    def rerun(cells, in_order=False):
        asked.append((cells, in_order))
        return run(third if in_order else result())

    first = run(
        replace(result(MISMATCH), follows=cell("y")),
        replace(result(case="later"), follows=cell()),
        result(case="on another worker"),
        replace(result(case="y"), follows=cell("z")),
        result(case="z"),
    )
    settled = retry(first, None, rerun).results[0]
    assert asked == [([cell()], False), ([cell("z"), cell("y"), cell()], True)]
    assert (settled.status, settled.flaky) == (status, status == "pass")
    assert any("depends on order" in one.message for one in settled.findings) == is_ordered


@pytest.mark.parametrize(
    ("before", "not_checked", "expected"),
    [
        ("pass", {"reverse": "no output is floating-point"}, [("no-longer-run", True)]),
        ("fail", {"reverse": "no output is floating-point"}, [("no-longer-run", False)]),
        ("pass", {"forward": "it never had one"}, []),
        ("pass", {}, []),  # the case now says order=0
    ],
)
def test_a_pass_without_a_derivative_that_was_checked(before, not_checked, expected):
    after = replace(result(), checked=("value",), not_checked=not_checked)
    assert between(STATES[before], after) == expected
