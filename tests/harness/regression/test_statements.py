"""Which edits to a failing test make its failure a new one."""

import linecache
import runpy
from types import SimpleNamespace

import pytest

from gradmatrix.regression.marks import marks_of, unseen
from gradmatrix.results import Cell
from gradmatrix.worker.outcome import Outcome

HEAD = """
import numpy as np, gradmatrix as gm
from numpy.testing import assert_allclose
x = np.arange(1.0, 4.0)
A, B = {}
def close(a, b):
    assert a == b
def check(f, slope):
    gm.check_gradient(f, x, vjp=lambda g, x: g * slope(x))
"""
SIN = "gm.check_gradient(np.sin, x, vjp=lambda g, x: A * g * np.cos(x))"
EXP = "gm.check_gradient(np.exp, x, vjp=lambda g, x: B * g * np.exp(x))"
PAIRS = [
    (SIN, EXP),
    ("assert_allclose(\n A, 1)", "assert_allclose(\n B, 1)"),
    ("assert (\n A == 1)", "assert (\n B == 1)"),
    ("close(A, 1)", "close(B, 1)"),
    ("check(np.sin, lambda x: A * np.cos(x))", "check(np.exp, lambda x: B * np.exp(x))"),
    ("got = A\nassert got == 1", "got = B\nassert got == 1"),
]


@pytest.fixture
def is_new(tmp_path):
    def marks(body, factors):
        path = tmp_path / "test_it.py"
        path.write_text(HEAD.format(factors) + f"def test():\n{body}".replace("\n", "\n  "))
        linecache.clearcache()
        with pytest.raises(AssertionError) as raised:
            runpy.run_path(str(path))["test"]()
        # A worker's traceback begins in pytest, not in this file.
        error = raised.value.with_traceback(raised.tb.tb_next)
        outcome = Outcome(Cell("test", "here"), tmp_path)
        outcome.add(SimpleNamespace(failed=True, longreprtext=""), error)
        return marks_of(outcome.result())

    def is_new(before, after, factors="1, 2"):
        return bool(unseen(marks(after, factors), marks(before, "1, 2")))

    return is_new


@pytest.mark.parametrize("pair", PAIRS)
def test_a_check_that_breaks_ahead_of_an_accepted_one_is_new(is_new, pair):
    body = "\n".join(pair)
    assert is_new(body, body, "2, 2")
    assert not is_new(body, f"\n\npass\n{body}")


@pytest.mark.parametrize("pair", PAIRS[:-1])
def test_a_failing_check_may_move(is_new, pair):
    first, second = pair
    before = f"{first}\n{second}"
    assert not is_new(before, f"{second}\n{first}")
    helper = f"def helper():\n{second}".replace("\n", "\n  ")
    assert not is_new(before, f"{helper}\nhelper()")
    assert not is_new(f"{helper}\nhelper()", before)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("assert_allclose(B, 1, err_msg='b')", 'assert_allclose(\n B,  # why\n 1, err_msg="b",\n)'),
        ("assert B == 1", "if A == 2: assert B == 1\nassert B == 1"),
        (EXP, EXP.replace("B * g", "g * B")),
        (EXP.replace("np.exp,", "lambda x: 2**x,"), EXP.replace("np.exp,", "lambda z: 2**z,")),
    ],
)
def test_these_edits_make_nothing_new(is_new, before, after):
    assert not is_new(before, after)
