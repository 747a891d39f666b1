import pytest

from gradmatrix.config import Matrix
from gradmatrix.results import Cell, Finding, Result, Run, RuntimeRecord, Selection
from gradmatrix.runner.excuses import excuse, known_in_use

CELL = Cell("norm[2]", "old", "autograd", "cpu", "float32+complex64", "eager")
RECORD = RuntimeRecord("3.10.13", {"autograd": "1.5", "ml-dtypes": "0.5.0"})
MISMATCH = Finding("gradient-mismatch", "wrong")
LOOP = Finding("scalar-fallback", "loop", file="pkg/slow.py", line=7, function="walk")


def matrix(**keys):
    return Matrix.model_validate({"runtimes": {"old": {}}, **keys})


def judged(findings, reason=None, **keys):
    return excuse(matrix(**keys), Result(CELL, "fail", findings, reason), RECORD)


@pytest.mark.parametrize(
    ("entry", "status"),
    [
        ({"case": "norm"}, "known"),
        ({"case": "norm[2]"}, "known"),
        ({"case": "no*"}, "known"),
        ({"case": "nor"}, "fail"),
        ({"case": "norm[3]"}, "fail"),
        ({"eltype": "complex64"}, "known"),
        ({"eltype": "float64"}, "fail"),
        ({"when": "autograd<1.9"}, "known"),
        ({"when": "autograd>=1.9"}, "fail"),
        ({"when": ["ML_dtypes==0.5.*", "python<3.11"]}, "known"),
        ({"when": ["autograd<1.9", "python>=3.11"]}, "fail"),
        ({"when": "jax<1"}, "fail"),
        ({"case": "norm", "kind": "error"}, "fail"),
    ],
)
def test_a_known_entry_applies_by_axis_version_and_kind(entry, status):
    assert judged((MISMATCH,), known={**entry, "reason": "why"}).status == status


def test_a_known_finding_hides_no_other():
    result = judged(
        (MISMATCH, LOOP), known={"case": "norm", "kind": MISMATCH.kind, "reason": "why"}
    )
    assert result.status == "fail"
    assert [finding.excuse for finding in result.findings] == ["why", None]


def test_an_allowed_site_gives_back_the_oracles_verdict():
    allow = {"file": "./slow.py", "function": "walk", "reason": "meant"}
    assert judged((LOOP,), allow=allow).status == "pass"
    assert judged((LOOP,), "random", allow=allow).status == "inconclusive"
    assert judged((LOOP, MISMATCH), allow=allow).status == "fail"
    assert judged((LOOP,), allow={**allow, "file": "low.py"}).status == "fail"
    assert judged((LOOP,), allow={**allow, "function": "run"}).status == "fail"


@pytest.mark.parametrize(
    ("status", "selection", "stale"),
    [
        ("pass", Selection(), 1),
        ("unavailable", Selection(), 0),
        ("pass", Selection(eltypes=("float32",)), 0),
    ],
)
def test_an_entry_is_stale_only_when_all_its_cells_ran_clean(status, selection, stale):
    run = Run({"old": RECORD}, (Result(CELL, status),), "", selection=selection)
    used = known_in_use(matrix(known={"case": "norm", "reason": "why"}), run)
    assert list(used.values()) == [False] * stale
