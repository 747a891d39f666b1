"""The command that reproduces a result survives a shell and selects that result."""

import os
import shlex
import shutil
import subprocess

import pytest

from gradmatrix.report.command import reproduce
from gradmatrix.results import Cell, Finding
from support.reviews import AWKWARD


def test_plain_names_need_no_quotes():
    cell = Cell("dot", "old", "torch", "cpu", "float32+complex64", "eager")
    assert reproduce(cell, "matrix.yaml") == (
        "gradmatrix run --case dot --runtime old --stack torch --device cpu "
        "--eltype float32+complex64"
    )


def test_an_ordinary_test_names_no_other_axis():
    command = reproduce(Cell("t.py::test[a b]", "new"), "my ci/matrix.yaml")
    assert shlex.split(command)[2:] == [
        *("-m", "my ci/matrix.yaml", "--case", "t.py::test[a b]", "--runtime", "new")
    ]


def test_a_teardown_needs_the_tests_that_lead_to_it():
    cell = Cell("t.py::(teardown)", "new")
    assert reproduce(cell, "matrix.yaml") == "gradmatrix run --runtime new"


def test_drift_runs_the_other_runtime_too():
    drift = Finding("drift", "differs", runtime="old")
    assert reproduce(Cell("a", "new"), "matrix.yaml", [drift]).endswith("new --runtime old")


def test_a_leading_dash_is_not_an_option():
    assert "--case=-k" in reproduce(Cell("-k", "new"), "matrix.yaml").split()


@pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")
@pytest.mark.parametrize("name", ["it's $(id) `id` *; !x", AWKWARD.replace("\0", "")])
def test_a_shell_passes_any_name_unchanged(name):
    command = reproduce(Cell(name, "new"), "matrix.yaml")
    assert command.isprintable()
    script = f'gradmatrix() {{ printf %s "$3"; }}; {command}'
    assert subprocess.check_output(["bash", "-c", script]) == os.fsencode(name)
