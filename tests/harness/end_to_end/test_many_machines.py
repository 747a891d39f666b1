import json
import os
import signal
import subprocess
import sys
from contextlib import ExitStack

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


def comparable(stored):
    results = [{**result, "seconds": None} for result in stored["results"]]
    return results, stored["runtimes"], stored.get("shard"), stored.get("problems")


def test_merged_shards_are_exactly_one_run(tmp_path):
    project = Project(tmp_path, powers=CASES)
    project.run("run", "--out", "whole", status=1)
    for shard in (1, 2):
        project.start("run", "--shard", f"{shard}/2", "--out", f"part{shard}").communicate()
        assert 0 < len(project.results(out=f"part{shard}")) < 7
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


def test_a_dask_worker_killed_in_mid_run_loses_and_doubles_nothing(tmp_path):
    matrix = "stacks: numpy\nruntimes: {toy: {inherit: true, index: wheels, packages: toy}}"
    project = Project(tmp_path / "project", matrix, test_a=STALLS_ONCE, test_b=STALLS_ONCE)
    write_wheel(project.root / "wheels", "toy", "1.0")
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
        workers = [start("worker", address, "--nthreads=1", "--no-nanny") for _ in range(2)]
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
    assert len(list(cache.glob("gradmatrix/*/.gradmatrix/runtimes/toy/*/ready"))) == 1
    assert not (project.root / ".gradmatrix").exists()
