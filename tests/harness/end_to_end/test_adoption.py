"""A new user's first steps. Each matrix is run in the current environment, to need no network."""

import re
import subprocess
import sys

import pytest

from gradmatrix.config import load_matrix
from gradmatrix.runner.runtimes.requirements import read_toml
from support.projects import REPOSITORY, RIGHT_CASE, SMALL_MATRIX, Project


def run_here(project):
    text = (project.root / "matrix.yaml").read_text().partition("runtimes:")[0]
    project.write("matrix.yaml", text + "runtimes: {here: {inherit: true}}")
    project.run("run")
    assert set(project.statuses().values()) == {"pass"}


def test_init_in_an_empty_folder_writes_the_founding_cases_and_overwrites_nothing(tmp_path):
    project = Project(tmp_path, matrix=None)
    project.run("init")
    written = {path.name for path in (tmp_path / "cases").iterdir()}
    assert written == {path.name for path in (REPOSITORY / "cases/founding").glob("*.py")}
    assert load_matrix(tmp_path / "matrix.yaml").stacks == ("dualcast",)
    mine = [project.write(name, "# mine") for name in ("matrix.yaml", f"cases/{min(written)}")]
    project.run("init")
    assert [path.read_text() for path in mine] == ["# mine", "# mine"]


@pytest.mark.parametrize(("needs", "stack"), [("autograd>=1.6", "autograd"), ("scipy", "numpy")])
def test_init_in_a_project_writes_its_two_ends_and_a_case_that_passes(tmp_path, needs, stack):
    project = Project(tmp_path, matrix=None)
    settings = f'[project]\nname = "mine"\nrequires-python = ">=3.11.2"\ndependencies = ["{needs}"]'
    project.write("pyproject.toml", settings + '\n[build-system]\nrequires = ["setuptools"]')
    project.run("init")
    matrix = load_matrix(tmp_path / "matrix.yaml")
    lowest, newest = matrix.runtimes["lowest"], matrix.runtimes["newest"]
    assert (matrix.stacks, lowest.python, lowest.resolution) == ((stack,), "3.11", "lowest")
    assert matrix.cases == ("tests/cases",)  # setuptools would take cases/ for a second package
    assert "." in lowest.packages and "." in newest.packages
    run_here(project)


def test_the_version_is_that_of_the_installed_distribution(tmp_path):
    project = Project(tmp_path)
    project.write("gradmatrix-7.1.dist-info/METADATA", "Name: gradmatrix\nVersion: 7.1")
    assert project.run("--version") == "gradmatrix 7.1\n"


def test_a_known_entry_that_matches_no_case_is_reported_by_a_whole_run(tmp_path):
    known = "known: [{case: rihgt, reason: a slip}, {case: other, stack: jax, reason: not run}]"
    project = Project(tmp_path, SMALL_MATRIX + known, right=RIGHT_CASE)
    warning = "Known, but matches no case: case: rihgt"
    assert [line for line in project.run("run").splitlines() if "Known" in line] == [warning]
    assert "Known" not in project.run("run", "-k", "right")
    assert "Known" not in project.run("run", "--shard", "1/1", "--out", "part")
    assert warning in project.run("merge", "part")


def test_a_users_noxfile_gets_a_session_for_each_runtime(tmp_path):
    project = Project(tmp_path, right=RIGHT_CASE)
    project.write("noxfile.py", "from gradmatrix.nox import add_sessions\n\nadd_sessions()\n")
    command = [sys.executable, "-m", "nox", "-s", "here", "--", "--out", "there"]
    subprocess.run(command, cwd=tmp_path, env=project.env, check=True)
    assert project.statuses("there") == {"right": "pass"}


def test_our_noxfile_asks_for_all_that_the_command_needs():
    header = (REPOSITORY / "noxfile.py").read_text().partition('"""')[0]
    needs = read_toml(REPOSITORY / "pyproject.toml")["project"]["dependencies"]
    covered_otherwise = ("tomli", "tox-uv")  # by nox itself; by tox-uv-bare with uv
    wanted = {line for line in needs if not line.startswith(covered_otherwise)}
    assert wanted <= set(re.findall(r'"(.*?)"', header))
