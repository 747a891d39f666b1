"""Planted faults, through the real command, to their findings and exit statuses."""

import sys

import pytest

from gradmatrix.cli import main
from support.projects import RIGHT_CASE, SMALL_MATRIX, Project

FAULTS = """
import autograd.numpy as np
import gradmatrix as gm
from autograd.extend import defvjp, primitive

@primitive
def cube(x):
    return x**3

@primitive
def squared_size(z):
    return np.real(z * np.conj(z))

defvjp(cube, lambda result, x: lambda g: g * 2 * x**2)
defvjp(squared_size, lambda result, z: lambda g: g * 2 * z)

@gm.case(gm.array(3), stacks=["autograd"], modes=["reverse"], eltypes=["float64"])  # cube
def wrong_factor(x):
    return cube(x)

@gm.case(gm.array(3), stacks=["autograd"], modes=["reverse"], eltypes=["complex128"])  # size
def no_conjugate(z):
    return squared_size(z)

@gm.case(gm.array(40), stacks=["dualcast"], eltypes=["float64"])
def one_by_one(x):
    total = 0.0
    for i in range(40):
        total = total + x[i]
    return total
"""

MATRIX = """
stacks: [autograd, dualcast]
eltypes: [float64, complex128]
devices: [cpu, cuda]
runtimes: {here: {inherit: true, env: {CUDA_VISIBLE_DEVICES: ""}}}
"""


def test_planted_faults_are_found_at_their_lines(tmp_path):
    project = Project(tmp_path / "with spaces", MATRIX, faults=FAULTS, right=RIGHT_CASE)
    output = project.run("run", status=1)
    for case, kind, marker in [
        ("wrong_factor", "gradient-mismatch", "# cube"),
        ("no_conjugate", "gradient-mismatch", "# size"),
        ("one_by_one", "scalar-fallback", "x[i]"),
    ]:
        [result] = [one for one in project.results(case) if one["device"] == "cpu"]
        [finding] = [one for one in result["findings"] if one["kind"] == kind]
        line = project.line_of("cases/faults.py", marker)
        assert (result["status"], finding["file"]) == ("fail", "cases/faults.py")
        assert finding["line"] in ((line,) if kind == "scalar-fallback" else (line, line + 1))
        assert case in output
    right = {(one["device"], one["status"], "reason" in one) for one in project.results("right")}
    assert right == {("cpu", "pass", False), ("cuda", "unavailable", True)}
    for name in ("index.html", "junit.xml", "summary.md", "locks/here.txt"):
        assert (project.root / "reports" / name).stat().st_size


def test_known_allow_and_exclude_settle_the_faults(tmp_path):
    settled = """
known:
  - {case: wrong_factor, when: autograd>1, kind: gradient-mismatch, reason: planted}
  - {case: right, reason: mended long ago}
allow: [{file: cases/faults.py, function: one_by_one, reason: meant}]
exclude: [{case: no_conjugate}, {device: cuda}]
"""
    project = Project(tmp_path, MATRIX + settled, faults=FAULTS, right=RIGHT_CASE)
    output = project.run("run")
    assert project.statuses() == {"wrong_factor": "known", "one_by_one": "pass", "right": "pass"}
    assert "case: right, on here" in output


def test_a_crash_a_hang_and_a_broken_file_cost_one_result_each(tmp_path):
    tests = """
        import os, time
        def test_exit(): os._exit(7)
        def test_hang(): time.sleep(600)
        def test_after(): assert os.getpid()
    """
    project = Project(tmp_path, SMALL_MATRIX + "timeout: 2", test_bad=tests, broken="import none")
    project.run("run", status=1)
    kinds = {
        one["case"].rpartition("::")[2]: [finding["kind"] for finding in one["findings"]]
        for one in project.results()
    }
    assert kinds == {
        "cases/broken.py": ["error"],
        "test_exit": ["crash"],
        "test_hang": ["timeout"],
        "test_after": [],
    }


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--runtime", "her"], "did you mean 'here'"),
        (["--stack", "jax"], "--stack jax matches nothing"),
        (["--eltype", "flaot64"], "did you mean 'float64'"),
        (["--eltype", "float16"], "--eltype float16 matches nothing"),
        (["-k", "nothing"], "-k 'nothing' matches nothing"),
        (["--shard", "0/2"], "is not I/N"),
        (["--scheduler", "no address"], "is not an address"),
        (["--baseline", "none.json"], "none.json"),
        (["-m", "none.yaml"], "none.yaml: no such file"),
    ],
)
def test_bad_usage_is_status_2_and_writes_nothing(
    tmp_path, monkeypatch, capsys, arguments, message
):
    monkeypatch.chdir(Project(tmp_path, right=RIGHT_CASE).root)
    with pytest.raises(SystemExit, match="2"):
        sys.exit(main(["run", *arguments]))
    assert message in capsys.readouterr().err
    assert not (tmp_path / "reports").exists()


@pytest.mark.parametrize("line", ["stacks: [numpy, tensorflow]", "devices: [cpu, tpu]"])
def test_a_name_that_no_plugin_adds_is_refused(tmp_path, line):
    project = Project(tmp_path, line + "\nruntimes: {here: {inherit: true}}", right=RIGHT_CASE)
    assert f"{line.partition(':')[0]}: unknown" in project.run("run", status=2)


def test_two_cases_with_one_name_are_refused(tmp_path):
    output = Project(tmp_path, one=RIGHT_CASE, two=RIGHT_CASE).run("run", status=2)
    assert "one.py" in output and "two.py" in output


def test_a_missing_required_device_is_status_3_and_outranks_a_failure(tmp_path):
    project = Project(tmp_path, MATRIX, faults=FAULTS)
    assert "required device cuda is missing" in project.run("run", "--require", "cuda", status=3)


def test_a_runtime_with_none_of_its_devices_is_not_built(tmp_path):
    matrix = "devices: cuda\neltypes: float32\nruntimes: {gpu: {packages: cupy-cuda13x}}"
    project = Project(tmp_path, matrix, right=RIGHT_CASE)
    project.env["CUDA_VISIBLE_DEVICES"] = ""
    assert "nothing ran" in project.run("run", status=3)
    [result] = project.results()
    assert (result["case"], result["status"]) == ("right", "unavailable")
    assert "NVIDIA driver" in result["reason"]
    assert not (tmp_path / ".gradmatrix" / "runtimes").exists()


def test_a_mode_that_stops_working_is_lost_coverage(tmp_path):
    project = Project(tmp_path, sine=RIGHT_CASE)
    project.run("run")
    project.run("accept")
    project.write(
        "cases/conftest.py",
        """
        import autograd.numpy
        from autograd.core import primitive_jvps

        del primitive_jvps[autograd.numpy.sin]
        """,
    )
    output = project.run("run", status=1)
    assert "1 result no longer checked. 1 result: 1 pass\n" in output
    for report in ("junit.xml", "summary.md"):
        assert "the forward check is no longer made" in (tmp_path / "reports" / report).read_text()
    project.run("accept")
    project.run("diff")
