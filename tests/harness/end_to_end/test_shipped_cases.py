"""A fault planted in dualcast turns the cases that we ship red."""

import shutil

from support.projects import REPOSITORY, Project

MATRIX = """
stacks: dualcast
eltypes: [float32, complex64]
variants: [eager, jit]
runtimes: {here: {inherit: true}}
"""

WRONG_ROW = """
from dataclasses import replace
from dualcast.scalar.table import ROWS

ROWS["log"] = replace(ROWS["log"], rules=(lambda d, y, x: d / x * 1.002,))
"""

SCALAR_LOOP = """
import dualcast as dc

def dot(x, y):
    if x.dtype == y.dtype:
        return fused_dot(x, y)
    return dc.sum(dc.stack([x[i] * y[i] for i in range(len(x))]))

fused_dot, dc.dot = dc.dot, dot
"""


def shipped_with(fault, folder):
    project = Project(folder, MATRIX, conftest=fault)
    shutil.copytree(REPOSITORY / "cases/founding", folder / "cases", dirs_exist_ok=True)
    return project


def test_a_wrong_row_in_the_table_of_primitives(tmp_path):
    project = shipped_with(WRONG_ROW, tmp_path)
    project.run("run", "-k", "cmath_log or numpy_exp or test_log", status=1)
    assert project.statuses() == {
        "cmath_log_in_device_code": "fail",
        "cases/complex_duals.py::test_log_of_a_complex_dual": "fail",
        "numpy_exp_in_device_code": "pass",
    }
    for result in project.results("cmath_log_in_device_code"):
        assert {finding["kind"] for finding in result["findings"]} == {"gradient-mismatch"}


def test_a_mixed_dot_swapped_for_a_scalar_loop(tmp_path):
    project = shipped_with(SCALAR_LOOP, tmp_path)
    project.run("run", "--case", "mixed_dot", status=1)
    failed = [one for one in project.results() if one["status"] == "fail"]
    assert {one["eltype"] for one in failed} == {"float32+complex64", "complex64+float32"}
    site = ("scalar-fallback", "cases/conftest.py", project.line_of("cases/conftest.py", "x[i]"))
    for result in failed:
        assert [(one["kind"], one["file"], one["line"]) for one in result["findings"]] == [site]
