"""A crash or a hang costs one result, and no process outlives its runner."""

import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

from gradmatrix.results import Cell
from gradmatrix.runner.workers import UsageProblem, Worker, WorkerError, supervisor
from support.workers import by_name, job, kinds, run

DEATHS = """
    import ctypes, os, signal, subprocess, sys, time

    def test_first():
        print("from an earlier test")

    def test_segfault():
        print("last words")
        ctypes.string_at(0)

    def test_exit():
        os._exit(0)

    def test_out_of_memory():
        os.kill(os.getpid(), signal.SIGKILL)

    def test_child_holds_the_pipes():
        if os.fork():
            os._exit(3)
        time.sleep(600)

    def test_child_comes_back():
        if child := os.fork():
            os.waitpid(child, 0)

    def test_sys_exit():
        sys.exit(0)

    def test_last():
        assert sys.stdin.read() == ""
"""
HANG = """
    import os, pathlib, subprocess, time

    def test_hang():
        child = subprocess.Popen(["sleep", "600"])
        apart = subprocess.Popen(["sleep", "600"], start_new_session=True, env={})
        daemon = "sleep 600 > /dev/null & echo $!"
        orphan = subprocess.check_output(daemon, shell=True, start_new_session=True, text=True)
        pathlib.Path("pids.part").write_text(f"{os.getpid()} {child.pid} {apart.pid} {orphan}")
        os.rename("pids.part", "pids")
        time.sleep(600)

    def test_after():
        pass
"""


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.02)
    return condition()


def all_gone(root):
    def gone(pid):
        try:
            return ") Z " in Path(f"/proc/{pid}/stat").read_text()
        except OSError:
            return True

    return eventually(lambda: all(map(gone, (root / "pids").read_text().split())))


def test_each_death_costs_one_result(tmp_path):
    results = by_name(run(tmp_path, {"cases/test_deaths.py": DEATHS}))

    assert {name: kinds(result) for name, result in results.items()} == {
        "test_first": [],
        "test_segfault": ["crash"],
        "test_exit": ["crash"],
        "test_out_of_memory": ["crash"],
        "test_child_holds_the_pipes": ["crash"],
        "test_child_comes_back": [],
        "test_sys_exit": ["error"],
        "test_last": [],
    }
    segfault = results["test_segfault"]
    assert "SIGSEGV" in segfault.findings[0].message
    assert segfault.findings[0].source == "ctypes.string_at(0)"
    assert "last words" in segfault.output
    assert "earlier" not in segfault.output
    assert "memory" in results["test_out_of_memory"].findings[0].message
    assert results["test_exit"].findings[0].line == 10


def test_a_hang_is_a_timeout_at_its_line_and_leaves_no_process(tmp_path):
    hang, after = run(tmp_path, {"cases/test_hang.py": HANG}, timeout=3)

    assert kinds(hang) == ["timeout"]
    assert hang.findings[0].source == "time.sleep(600)"
    assert after.status == "pass"
    assert all_gone(tmp_path)


@pytest.mark.parametrize("end", ["pass", "os.abort()"])
def test_a_worker_takes_its_descendants_with_it_and_no_other_process(tmp_path, end):
    with subprocess.Popen(["sleep", "600"], start_new_session=True) as bystander:
        run(tmp_path, {"cases/test_hang.py": HANG.replace("time.sleep(600)", end)})
        survived = bystander.poll() is None
        bystander.kill()

    assert survived and all_gone(tmp_path)


def test_closing_from_another_thread_ends_the_stream_and_the_processes(tmp_path):
    worker = Worker(job(tmp_path, {"cases/test_hang.py": HANG}))
    results = []
    thread = threading.Thread(target=lambda: results.extend(worker.execute(worker.collect())))
    thread.start()
    assert eventually((tmp_path / "pids").exists)

    worker.close()
    thread.join()

    assert results == []
    assert all_gone(tmp_path)


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere SIGIO is not fatal")
def test_workers_die_with_a_runner_that_is_killed(tmp_path):
    script = (
        "import pickle, sys; from gradmatrix.runner.workers import Worker;"
        "worker = Worker(pickle.load(sys.stdin.buffer)); list(worker.execute(worker.collect()))"
    )
    env = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path), "TMPDIR": str(tmp_path)}
    with subprocess.Popen([sys.executable, "-c", script], stdin=subprocess.PIPE, env=env) as runner:
        runner.stdin.write(pickle.dumps(job(tmp_path, {"cases/test_hang.py": HANG})))
        runner.stdin.close()
        assert eventually((tmp_path / "pids").exists)
        runner.send_signal(signal.SIGKILL)

    assert all_gone(tmp_path)


def test_files_that_fail_to_import_stop_nothing_else(tmp_path):
    files = {
        "cases/missing.py": "x = 1\nimport no_such_module",
        "cases/syntax.py": "x = 1\n\ndef (",
        "cases/fatal.py": "import os\nos.abort()",
        "cases/optional.py": "import pytest\npytest.importorskip('no_such_module')",
        "cases/sub/conftest.py": "raise ValueError('nested')",
        "cases/sub/test_below.py": "def test_below(): pass",
        "cases/test_fine.py": "def test_fine(): pass",
        "other/conftest.py": "raise ValueError('first')",
    }
    results = by_name(run(tmp_path, files, cases=("cases", "other")))

    assert results.pop("test_fine").status == "pass"
    assert "no_such_module" in results.pop("cases/optional.py").reason
    assert sorted(
        (one.kind, one.file, one.line) for r in results.values() for one in r.findings
    ) == [
        ("crash", "cases/fatal.py", 2),
        ("error", "cases/missing.py", 2),
        ("error", "cases/sub/conftest.py", 1),
        ("error", "cases/syntax.py", 3),
        ("error", "other/conftest.py", 1),
    ]


def test_a_file_that_hangs_on_import_is_a_timeout(tmp_path, monkeypatch):
    monkeypatch.setattr(supervisor, "IMPORT_SECONDS", 6)
    files = {"cases/slow.py": "import time\ntime.sleep(600)", "cases/a.py": "def test_a(): pass"}

    assert list(map(kinds, run(tmp_path, files, timeout=3))) == [["timeout"], []]


def test_an_abandoned_stream_does_not_answer_the_next_call(tmp_path):
    files = {"cases/a.py": "def test_a(): pass\ndef test_b(): pass\ndef test_c(): pass"}
    with Worker(job(tmp_path, files)) as worker:
        a, b, c = worker.collect()
        next(worker.execute([a, b]))
        unknown, last = worker.execute([Cell("gone", "here"), c])

    assert kinds(unknown) == ["error"]
    assert (last.cell, last.status) == (c, "pass")


def test_a_gpu_fault_costs_one_result_and_the_process(tmp_path):
    source = """
        import os
        from gradmatrix.worker import driver

        def test_illegal_access():
            driver.fault = lambda: "CUDA_ERROR_ILLEGAL_ADDRESS"

        def test_next():
            pass
    """
    faulty, following = run(tmp_path, {"cases/a.py": source})

    assert kinds(faulty) == ["crash"]
    assert "ILLEGAL_ADDRESS" in faulty.findings[0].message
    assert following.status == "pass"


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"keyword": "a and and"}, UsageProblem, "-k"),
        ({"pytest_args": ("--no-such-flag",)}, UsageProblem, "--no-such-flag"),
        ({"cases": ("nowhere",)}, UsageProblem, "nowhere"),
        ({"python": "./no-python"}, WorkerError, "no-python"),
        ({"env": {"PYTHONPATH": "broken"}}, WorkerError, "no pytest here"),
    ],
)
def test_a_worker_that_cannot_serve_says_why(tmp_path, options, error, words):
    files = {"cases/a.py": "def test_a(): pass", "broken/pytest.py": "1 / int('no pytest here')"}
    with pytest.raises(error, match=words) as raised:
        run(tmp_path, files, **options)

    assert raised.type is error


def test_a_worker_whose_memory_keeps_growing_is_replaced(tmp_path):
    source = """
        import os, resource, sys, types
        import gradmatrix as gm, pytest

        @pytest.mark.parametrize("n", range(110))
        @gm.case(1, order=0)
        def leaks(xp, x, n):
            resource.getrusage = lambda who: types.SimpleNamespace(ru_maxrss=2**30 * (n + 1))
            open(f"{os.getpid()}.pid", "w").close()
            return x
    """
    results = run(tmp_path, {"cases/a.py": source})

    assert [result.status for result in results] == ["pass"] * 110
    assert len(list(tmp_path.glob("*.pid"))) == 2
