import json
import os
import signal
import subprocess
import sys
from contextlib import ExitStack, contextmanager

from gradmatrix.runner.runtimes.tree import project_files
from support.projects import Project, wait_until, write_wheel

CASES = """
import gradmatrix as gm
import pytest

@pytest.mark.parametrize("power", range(6))
@gm.case(gm.array(2, low=1, high=2))
def raised(xp, x, power):
    return x ** (power + 1)

@gm.case(gm.values([1.0]), value=[3.0])
def wrong(xp, x):
    return x + x
"""


LEAKS = """
import pytest

@pytest.fixture(scope="session")
def pool():
    yield
    raise RuntimeError("the pool leaks")

@pytest.fixture(scope="module")
def table(pool):
    yield
    raise RuntimeError("the table leaks")

@pytest.mark.parametrize("number", range(6))
def test_user(table, number): pass

def test_other(): pass
"""
TEARDOWNS = {"cases/test_leaks.py::(teardown)", "session::(teardown)"}


def failures(project, out):
    return {case for case, status in project.statuses(out).items() if status != "pass"}


def comparable(stored):
    results = [{**result, "seconds": None} for result in stored["results"]]
    return results, stored["runtimes"], stored.get("shard"), stored.get("problems")


def test_merged_shards_are_exactly_one_run(tmp_path):
    project = Project(tmp_path, powers=CASES, test_leaks=LEAKS)
    project.run("run", "--out", "whole", status=1)
    assert failures(project, "whole") == {"wrong", *TEARDOWNS}
    for shard in (1, 2):
        project.start("run", "--shard", f"{shard}/2", "--out", f"part{shard}").communicate()
        assert len(project.results(out=f"part{shard}")) < len(project.results(out="whole"))
        assert failures(project, f"part{shard}") >= TEARDOWNS
    project.run("merge", "part2/results.json", "part1", "--out", "merged", status=1)
    assert comparable(project.stored("merged")) == comparable(project.stored("whole"))
    assert "shard 2/2" in project.run("merge", "part1", "--out", "merged", status=2)
    assert len(project.run("list", "--case", "raised").split("raised[")) == 7


STALLS_ONCE = """
import os, pathlib, time
import psutil, pytest, toy

@pytest.mark.parametrize("number", range(45))
def test_number(number):
    mark = pathlib.Path(os.environ["SHARED"], "stalled")
    if number == 20 and not mark.exists():
        mark.with_suffix(".tmp").write_text(str(psutil.Process(os.getppid()).ppid()))
        mark.with_suffix(".tmp").rename(mark)
        time.sleep(600)
    assert toy.__version__ == "1.0"
"""


@contextmanager
def dask_cluster(project, tmp_path):
    cache, address_file = tmp_path / "cache", tmp_path / "scheduler.json"
    env = {**project.env, "SHARED": str(tmp_path), "XDG_CACHE_HOME": str(cache), "UV_OFFLINE": "1"}

    with ExitStack() as cluster:

        def start(program, *arguments):
            command = [sys.executable, "-m", f"distributed.cli.dask_{program}", *arguments]
            local = ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]
            process = subprocess.Popen([*command, *local], cwd=tmp_path, env=env)
            cluster.enter_context(process)
            cluster.callback(process.kill)
            return process.pid

        start("scheduler", "--port=0", f"--scheduler-file={address_file}")
        wait_until(lambda: address_file.exists() and address_file.read_text().endswith("}"))
        address = json.loads(address_file.read_text())["address"]
        yield address, [start("worker", address, "--nthreads=1", "--no-nanny") for _ in range(2)]


NEEDS_ITS_FILES = """
import pathlib, subprocess
import pytest

def test_package(): import dist, pkg.build

@pytest.mark.parametrize("name", ["data/target/y.txt", "data/.hidden", "linked/target/y.txt"])
def test_data(name): pathlib.Path(name).read_text()

def test_script(): subprocess.run("./build", check=True)

@pytest.mark.xfail
def test_strict(): pass
"""


def test_dask_gives_the_verdicts_of_a_local_run(tmp_path):
    project = Project(tmp_path / "project", test_files=NEEDS_ITS_FILES, test_leaks=LEAKS)
    project.write(".pytest.ini", "[pytest]\nxfail_strict = true")
    for name in ("setup.py", "dist/__init__.py", "pkg/build/__init__.py", "data/target/y.txt"):
        project.write(name, "")
    project.write("data/.hidden", "")
    project.write("build", "#!/bin/sh").chmod(0o755)
    (project.root / "linked").symlink_to("data")
    project.run("run", "--out", tmp_path / "local", status=1)
    with dask_cluster(project, tmp_path) as (address, _):
        project.run("run", "--scheduler", address, status=1)

    assert failures(project, "reports") == {"cases/test_files.py::test_strict", *TEARDOWNS}
    assert project.statuses() == project.statuses(tmp_path / "local")


def test_what_tools_left_and_credentials_are_not_shipped(tmp_path):
    project = Project(tmp_path)
    left = [".pypirc", ".git/config", "data/.env", "build/lib/a.py", "rust/target/CACHEDIR.TAG"]
    for name in ("pyproject.toml", "env/pyvenv.cfg", *left):
        project.write(name, "")
    (tmp_path / "data/loop").symlink_to(tmp_path)

    shipped = project_files(tmp_path, follow_links=True)
    assert sorted(path.name for path in shipped) == ["matrix.yaml", "pyproject.toml"]


def test_a_dask_worker_killed_in_mid_run_loses_and_doubles_nothing(tmp_path):
    matrix = "stacks: numpy\nruntimes: {toy: {inherit: true, index: wheels, packages: toy}}"
    project = Project(tmp_path / "project", matrix, test_a=STALLS_ONCE, test_b=STALLS_ONCE)
    write_wheel(project.root / "wheels", "toy", "1.0")
    with dask_cluster(project, tmp_path) as (address, workers):
        process = project.start("run", "--scheduler", address)
        wait_until(lambda: (tmp_path / "stalled").exists() or process.poll() is not None)
        assert process.poll() is None, process.stdout.read()
        victim = int((tmp_path / "stalled").read_text())
        assert victim in workers
        os.kill(victim, signal.SIGKILL)
        project.finish(process, 0)

    names = [f"cases/test_{file}.py::test_number[{n}]" for file in "ab" for n in range(45)]
    assert [(one["case"], one["status"]) for one in project.results()] == [
        (name, "pass") for name in sorted(names)
    ]
    assert len(list(tmp_path.glob("cache/gradmatrix/*/.gradmatrix/runtimes/toy/*/ready"))) == 1
    assert not (project.root / ".gradmatrix").exists()
