"""Runs over runtimes that are really built, with no network."""

import http.server
import threading

from support.projects import RIGHT_CASE, Project, write_wheel

USES_TOY = """
import toy

def test_version():
    assert toy.__version__ == "1.0"
"""


def test_a_broken_runtime_stops_no_other_and_a_saved_lock_repeats_a_run(tmp_path):
    matrix = """
        stacks: numpy
        runtimes:
          good: {inherit: true, index: wheels, packages: toy}
          broken: {inherit: true, index: wheels, packages: toy==9}
          again: {inherit: true, index: wheels, lock: reports/locks/good.txt, default: false}
    """
    project = Project(tmp_path, matrix, test_toy=USES_TOY)
    project.env["UV_OFFLINE"] = "1"
    write_wheel(tmp_path / "wheels", "toy", "1.0")
    assert "toy==9" in project.run("run", status=3)
    first = project.stored()
    assert first["runtimes"]["good"]["packages"]["toy"] == "1.0"
    assert [(one["runtime"], one["status"]) for one in first["results"]] == [("good", "pass")]
    write_wheel(tmp_path / "wheels", "toy", "2.0")
    project.run("run", "--runtime", "again")
    assert (
        project.stored()["runtimes"]["again"]["packages"] == first["runtimes"]["good"]["packages"]
    )


class Refusing(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_error(401)

    def log_message(self, *arguments):
        pass


def test_credentials_reach_no_result_report_or_log(tmp_path):
    leak = """
        import os

        def test_leak():
            print(os.environ["SERVICE_TOKEN"], os.environ["PLAIN"])
            raise RuntimeError(os.environ["SERVICE_TOKEN"])
    """
    with http.server.HTTPServer(("127.0.0.1", 0), Refusing) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        index = f"http://me:hunter2pass@127.0.0.1:{server.server_port}/simple"
        matrix = f"""
            stacks: autograd
            eltypes: float64
            runtimes:
              here: {{inherit: true, env: {{SERVICE_TOKEN: swordfish, PLAIN: a1b2c3d4e5f6g7}}}}
              private: {{inherit: true, packages: [toy, "--index-url {index}"]}}
        """
        project = Project(tmp_path, matrix, test_leak=leak, right=RIGHT_CASE)
        output = project.run("run", status=3)
        server.shutdown()
    assert "***" in project.results("cases/test_leak.py::test_leak")[0]["findings"][0]["message"]
    written = [path for path in tmp_path.rglob("*") if path.is_file() and path.suffix != ".yaml"]
    for content in [output.encode(), *(path.read_bytes() for path in written)]:
        assert not any(one in content for one in (b"hunter2pass", b"swordfish", b"a1b2c3d4e5f6g7"))


def test_a_credential_among_a_tests_parameters_is_hidden_and_loses_no_result(tmp_path):
    source = """
        import os, pytest

        @pytest.mark.parametrize("key", [os.environ["A_KEY"], os.environ["B_KEY"], "plain"])
        def test_key(key):
            assert key != os.environ["B_KEY"]
    """
    matrix = "runtimes: {here: {inherit: true, env: {A_KEY: sesame-a, B_KEY: sesame-b}}}"
    project = Project(tmp_path, matrix, keys=source)
    assert "sesame" not in project.run("run", status=1) + project.run("list")
    assert project.statuses() == {
        "cases/keys.py::test_key[***]": "pass",
        "cases/keys.py::test_key[***1]": "fail",
        "cases/keys.py::test_key[plain]": "pass",
    }


def test_a_bad_keyword_gets_one_line(tmp_path):
    output = Project(tmp_path, right=RIGHT_CASE).run("run", "-k", "(", status=2)
    assert "runtimes.here: Wrong expression passed to '-k'" in output.splitlines()[-1]
