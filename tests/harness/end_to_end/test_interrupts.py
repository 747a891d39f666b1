import signal

import pytest

from support.projects import Project, is_running, wait_until

SLOW = """
import os, pathlib, subprocess, time

def test_quick():
    assert os.getpid()

def test_slow():
    child = subprocess.Popen(["sleep", "600"])
    pathlib.Path("pids.tmp").write_text(f"{os.getpid()} {child.pid}")
    os.rename("pids.tmp", "pids")
    time.sleep(600)
"""


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_leaves_no_process_and_a_report_of_what_finished(tmp_path, stop):
    project = Project(tmp_path, test_slow=SLOW)
    process = project.start("run")
    wait_until((tmp_path / "pids").exists)
    process.send_signal(stop)
    project.finish(process, 130)
    wait_until(lambda: not any(map(is_running, (tmp_path / "pids").read_text().split())), 10)
    assert project.stored()["complete"] is False
    assert project.statuses() == {"cases/test_slow.py::test_quick": "pass"}
    assert "interrupted" in (tmp_path / "reports" / "summary.md").read_text()
    project.run("report")
