"""The real commands, with real builds from small wheels."""

import json
import subprocess
import textwrap

import pytest

from support.projects import Project, write_wheel

CASE = """
import gradmatrix as gm
import slopes

@gm.case(gm.array(3), stacks=["numpy"], vjp=slopes.square_vjp)
def square(x):
    return x * x
"""

# Builds a wheel with the standard library, so that no build needs an index.
BACKEND = """
import pathlib, re, zipfile

def build_wheel(folder, config_settings=None, metadata_directory=None, editable=False):
    toml = pathlib.Path("pyproject.toml").read_text()
    name, version = (re.search(key + ' = "(.*)"', toml)[1] for key in ("name", "version"))
    needs = "".join(f"Requires-Dist: {one}\\n" for one in eval(toml.split("dependencies =")[1]))
    info, file = f"{name}-{version}.dist-info", f"{name}-{version}-py3-none-any.whl"
    with zipfile.ZipFile(pathlib.Path(folder, file), "w") as wheel:
        if editable:
            wheel.writestr(f"{name}.pth", str(pathlib.Path("src").resolve()))
        else:
            wheel.write(f"src/{name}.py", f"{name}.py")
        head = f"Metadata-Version: 2.1\\nName: {name}\\nVersion: {version}\\n"
        wheel.writestr(f"{info}/METADATA", head + needs)
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\n")
        wheel.writestr(f"{info}/RECORD", "")
    return file

def build_editable(folder, config_settings=None, metadata_directory=None):
    return build_wheel(folder, editable=True)
"""


def slopes(factor):
    return f"def square_vjp(cotangent, x):\n    return ({factor} * x * cotangent,)\n"


def write_package(project, folder, name, version, source, dependencies=()):
    project.write(f"{folder}/backend.py", BACKEND)
    project.write(f"{folder}/src/{name}.py", source)
    project.write(
        f"{folder}/pyproject.toml",
        f"""
        [build-system]
        requires = []
        build-backend = "backend"
        backend-path = ["."]
        [project]
        name = "{name}"
        version = "{version}"
        dependencies = {json.dumps(dependencies)}
        """,
    )


def git(folder, *arguments):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    command = ["git", "-C", folder, *identity, "-c", "commit.gpgsign=false", *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()


def commit(folder, subject):
    git(folder, "add", "-A")
    git(folder, "commit", "--allow-empty", "-m", subject)
    return git(folder, "rev-parse", "HEAD")


def answer_in(output):
    return json.loads(output[output.index("{\n") :])


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "my project", matrix=None)


def two_runtimes(project, old, new, how="inherit: true,"):
    project.write("cases/squares.py", CASE)
    project.write(
        "matrix.yaml",
        f"""
        stacks: numpy
        eltypes: float64
        runtimes:
          old: {{{how} index: wheels, packages: [{old}]}}
          new: {{{how} index: wheels, packages: [{new}]}}
        """,
    )


def test_accept_then_only_what_is_new_fails(project):
    tests = """
        import pathlib, pytest

        def test_broken():
            assert False

        def test_sound():
            {}

        def test_flaky():
            if pathlib.Path("stumble").exists():
                pathlib.Path("stumble").unlink()
                raise OSError("once")
        """
    project.write("matrix.yaml", "stacks: numpy\nruntimes: {here: {inherit: true}}")
    project.write("cases/test_all.py", tests.format("pass"))
    assert "no baseline" in project.run("run", status=1) + project.run("diff", status=2)
    assert "1 fail" in project.run("accept")

    project.write("stumble", "")
    project.write("cases/test_all.py", "import os\n" + textwrap.dedent(tests.format("pass")))
    assert "flaky" in project.run("run").lower()
    assert [one["case"] for one in project.results() if one.get("flaky")] == [
        "cases/test_all.py::test_flaky"
    ]

    project.write("cases/test_all.py", tests.format("pytest.skip('later')"))
    project.run("run", status=1)
    shown = project.run("diff", status=1).lower()
    assert "no longer run" in shown and "still failing" in shown
    [first, *_] = sorted((project.root / "reports" / "history").glob("*.gz"))
    project.run("diff", first, first)


def test_state_that_leaks_from_another_test_is_no_flakiness(project):
    project.write("matrix.yaml", "stacks: numpy\nruntimes: {here: {inherit: true}}")
    project.write("cases/test_a.py", "import sys\ndef test_leaks(): sys.leaked = True")
    project.write("cases/test_b.py", "import sys\ndef test_b(): assert not hasattr(sys, 'leaked')")
    shown = " ".join(project.run("run", "--jobs", "1", status=1).split())
    assert "depends on order (not alone, but after cases/test_a.py::test_leaks)" in shown
    assert not any("follows" in one or "flaky" in one for one in project.results())


def test_bisect_builds_each_step_and_leaves_nothing(project):
    for minor, source in enumerate([slopes(2), slopes(2), "raise SystemError", slopes(3)]):
        write_wheel(project.root / "wheels", "slopes", f"1.{minor}", source)
    two_runtimes(project, "slopes==1.0", "slopes==1.3", how="")
    answer = answer_in(project.run("bisect", "square", "--from", "old", "--to", "new", "--json"))
    assert [answer[key] for key in ("package", "before", "after")] == ["slopes", "1.1", "1.3"]
    assert [one["version"] for one in answer["skipped"]] == ["1.2"]
    assert not list(project.root.glob(".gradmatrix/trials/trial-*"))
    assert answer["message"] in " ".join(project.run("run", status=1).split())


def test_bisect_goes_on_over_commits_and_into_a_merge(project):
    clone = project.root / "clone"
    write_package(project, "clone", "slopes", "1.0", slopes(2))
    git(clone, "init", "-b", "main")
    git(clone, "tag", "v1.0", commit(clone, "Release"))
    git(clone, "switch", "-c", "side")
    write_package(project, "clone", "slopes", "1.0", slopes(3))
    culprit = commit(clone, "Speed up the rule")
    git(clone, "switch", "main")
    git(clone, "merge", "--no-ff", "-m", "Merge", "side")
    write_package(project, "clone", "slopes", "1.1", slopes(3))
    commit(clone, "Release with no tag")
    project.write("clone/src/slopes.py", "unfinished work")
    state = git(clone, "status", "--porcelain"), git(clone, "reflog"), git(clone, "show-ref")
    write_wheel(project.root / "wheels", "slopes", "1.0", slopes(2))
    write_wheel(project.root / "wheels", "slopes", "1.1", slopes(3))
    two_runtimes(project, "slopes==1.0", "slopes==1.1")

    command = ["bisect", "square", "--from", "old", "--to", "new", "--git"]
    assert "not in a git repository" in project.run(*command, "absent", status=2)
    answer = answer_in(project.run(*command, "clone", "--json"))
    assert (answer["cause"], answer["commit"], answer["after"]) == ("commit", culprit, "1.1")
    assert state == (
        git(clone, "status", "--porcelain"),
        git(clone, "reflog"),
        git(clone, "show-ref"),
    )


def test_bisect_from_a_release_to_the_working_tree(project):
    write_package(project, ".", "slopes", "1.1", slopes(2))
    git(project.root, "init")
    git(project.root, "tag", "v1.1", commit(project.root, "Release"))
    write_package(project, ".", "slopes", "1.1", slopes(3))
    culprit = commit(project.root, "Speed up the rule")
    for version in ("1.0", "1.1"):
        write_wheel(project.root / "wheels", "slopes", version, slopes(2))
    two_runtimes(project, "slopes==1.0", ".", how="")
    shown = project.run("bisect", "square", "--from", "old", "--to", "new", "--git", ".", "--json")
    answer = answer_in(shown)
    assert (answer["commit"], answer["before"], answer["after"]) == (culprit, "1.1", "1.1")
    assert "does not install" not in shown


def test_bounds(project):
    for minor, factor in enumerate([3, 2, 2]):
        write_wheel(project.root / "wheels", "slopes", f"1.{minor}", slopes(factor))
    write_package(project, ".", "ours", "2.0", "", ["slopes>=1.0"])
    two_runtimes(project, "slopes==1.0, .", ".", how="")
    shown = project.run("bounds", status=1)
    assert "the lower bound fails with 1.0" in shown and "declare slopes>=1.1" in shown


def test_downstream_suites_run_with_ours_over_their_pins(project):
    theirs = project.root / "theirs"
    write_package(project, ".", "ours", "2.0", "ANSWER = 42")
    project.write("pytest.ini", "[pytest]\naddopts = -k test_ours")
    project.write("cases/test_ours.py", "def test_ours(): pass")
    write_package(project, "theirs", "theirs", "0.1", "from ours import *", ["ours==1.0"])
    project.write("theirs/answer.txt", "42")
    project.write(
        "theirs/checks/test_it.py",
        """
        import pathlib, theirs

        def test_answer():
            assert theirs.ANSWER == int(pathlib.Path("answer.txt").read_text())

        def test_long_broken():
            assert False
        """,
    )
    git(theirs, "init")
    git(theirs, "tag", "stable", commit(theirs, "Start"))
    project.write("theirs/answer.txt", "0")
    commit(theirs, "Break it")
    project.write(
        "matrix.yaml",
        """
        stacks: numpy
        runtimes: {here: {inherit: true}}
        downstream:
          - {git: ./theirs, ref: stable, tests: checks}
          - {name: gone, git: ./absent, default: false}
        """,
    )
    project.run("run", status=1)
    assert project.statuses() == {
        "cases/test_ours.py::test_ours": "pass",
        "checks/test_it.py::test_answer": "pass",
        "checks/test_it.py::test_long_broken": "fail",
    }
    assert project.stored()["runtimes"]["downstream-theirs"]["packages"]["ours"] == "2.0"
    project.run("accept")

    lock = (project.root / "reports/locks/downstream-theirs.txt").read_text()
    assert git(theirs, "rev-parse", "stable") in lock
    project.write("saved.txt", lock)
    matrix = (project.root / "matrix.yaml").read_text()
    project.write("matrix.yaml", matrix.replace("ref: stable", "lock: saved.txt"))
    project.run("run", "--runtime", "downstream-theirs")

    project.write("src/ours.py", "ANSWER = None")
    assert "test_answer" in project.run("run", "--runtime", "downstream-theirs,gone", status=3)
    assert "regressed" in project.run("diff", status=3).lower()
