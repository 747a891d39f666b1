"""Small made-up runs for the reports, compared by the real comparison."""

from dataclasses import replace

from gradmatrix.regression.baseline import Baseline
from gradmatrix.regression.comparison import compare
from gradmatrix.regression.records import Bisection, PackageChange, Review, Skipped, Summary
from gradmatrix.results import Cell, Finding, Result, Run, RuntimeRecord, Selection

ELTYPES = ("float32", "float64", "complex64", "complex128")
RUNTIMES = {
    "old": RuntimeRecord("3.10.13", {"numpy": "1.23.5", "autograd": "1.5"}),
    "new": RuntimeRecord("3.13.1", {"numpy": "2.3.1", "autograd": "1.8.0"}),
}
DAYS = [f"2025-03-0{day}T02:00:00+00:00" for day in (1, 2, 3)]

CONJUGATE = Finding(
    "gradient-mismatch",
    "d/dx[1] is the conjugate of the expected",
    "cases/norms.py",
    12,
    input="x",
    index=(1,),
    expected="(1+2j)",
    actual="(1-2j)",
    cause="conjugate",
    points=((1.0, 1.0), (2.0, -2.0), (-0.5, 0.5)),
)
LOOP = Finding(
    "scalar-fallback",
    "read 1200 elements one at a time",
    "lib/dots.py",
    40,
    function="dot",
    source="total += x[i] * y[i]",
    count=1200,
    phase="backward",
)
TRANSFER = Finding("host-transfer", "one copy", "lib/log.py", 7, source="float(loss)", count=1)

# Markup of every format that we write, and characters that none of them can carry.
AWKWARD = (
    "</script><img src=x onerror=alert(1)> [/bold] ]]> &amp; ``` | @team [a](b) {{ 7*7 }} "
    "$(id) 'q' \"d\" é \x1b[2J \x00 \u202e \udcff\n::error::x"
)


def result(case, status="pass", *findings, runtime="new", eltype="float32", device="cpu", **fields):
    cell = Cell(case, runtime, "autograd", device, eltype, "eager")
    return Result(cell, status, findings, **fields)


def sweep(case, finding=None, fails=lambda cell: True):
    """A case in both runtimes and every eltype."""
    passes = [result(case, runtime=name, eltype=one) for name in RUNTIMES for one in ELTYPES]
    return [
        replace(one, status="fail", findings=(finding,)) if finding and fails(one.cell) else one
        for one in passes
    ]


def complex_on_old(cell):
    return cell.runtime == "old" and cell.eltype.startswith("complex")


def review_of(results, before=None, **fields):
    run = Run(**{"runtimes": RUNTIMES, "started": DAYS[-1], **fields}, results=tuple(results))
    baseline = None if before is None else Baseline.of(Run(RUNTIMES, tuple(before), DAYS[0]))
    return Review(run, compare(run, baseline))


def eventful_review():
    """A regression with its history and bisection, among results of every other sort."""
    steady = [
        *sweep("add"),
        result("add", "unavailable", device="cuda", reason="no CUDA driver"),
        result("dot", "fail", LOOP, output="walking the array"),
        result("erf", "known", replace(CONJUGATE, excuse="fixed in autograd 1.9")),
        result("log", "pass", TRANSFER, detector="dispatch mode"),
    ]
    before = [*steady, *sweep("norm"), result("sort"), result("exp", "fail", LOOP), result("gone")]
    lost = result("sort", "skipped", reason="sort has no rule")
    now = [*steady, *sweep("norm", CONJUGATE, complex_on_old), lost, result("exp")]
    upgraded = RuntimeRecord("3.10.13", {"numpy": "1.23.5", "autograd": "1.6.2"})
    review = review_of(now, before, runtimes={**RUNTIMES, "old": upgraded})

    upgrade = {"old": (PackageChange("autograd", "1.5", "1.6.2"),)}
    history = tuple(
        Summary(day, {"pass": 20, "fail": fails}, 0, 1.0, "abc1234", Selection(), True, packages)
        for day, fails, packages in zip(DAYS, (2, 3, 3), ({}, upgrade, {}), strict=True)
    )
    broken = [change.cell for change in review.comparison.failures if change.cell.case == "norm"]
    answer = Bisection(
        *(
            broken[0],
            "new",
            "regression",
            "gradient-mismatch",
            "release",
            "autograd",
            "1.5",
            "1.6.1",
        ),
        message="It broke between autograd 1.5 and 1.6.1.",
        skipped=(Skipped("1.6", "yanked"),),
    )
    since = dict.fromkeys(broken, DAYS[1])
    return replace(review, history=history, since=since, bisections=(answer,))


def awkward_review():
    """Every piece of a user's text is AWKWARD."""
    texts = ("file", "function", "source", "input", "expected", "actual", "cause")
    finding = Finding("scalar-fallback", AWKWARD, **dict.fromkeys(texts, AWKWARD))
    cell = Cell(*[AWKWARD] * 6)
    results = [
        Result(cell, "fail", (finding,), output=AWKWARD, file=AWKWARD, detector=AWKWARD),
        Result(cell._replace(case="gap"), "unavailable", reason=AWKWARD),
        Result(cell._replace(case="excused"), "known", (replace(finding, excuse=AWKWARD),)),
    ]
    return review_of(
        results,
        before=[],
        runtimes={AWKWARD: RuntimeRecord(AWKWARD, {AWKWARD: AWKWARD})},
        matrix=AWKWARD,
        problems=(AWKWARD,),
        selection=Selection(keyword=AWKWARD),
    )
