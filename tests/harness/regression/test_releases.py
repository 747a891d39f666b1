import base64
import json
import threading
from datetime import date
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from gradmatrix.regression.releases import list_releases
from gradmatrix.runner import BuildError

FILES = [
    {"filename": "my_lib-1.10-py3-none-any.whl", "upload-time": "2024-05-06T01:02:03Z"},
    {"filename": "my-lib-1.9.tar.gz", "yanked": "broken"},
    {"filename": "my_lib-2.0-cp312-cp312-manylinux2014_x86_64.whl"},
    {"filename": "my-lib-0.1.win32.exe"},
]


class Index(BaseHTTPRequestHandler):
    def do_GET(self):
        login = "Basic " + base64.b64encode(b"me:p@ssword").decode()
        if self.headers["Authorization"] != login:
            return self.send_error(401)
        if self.path != "/simple/my-lib/":
            return self.send_error(404)
        self.send_response(200)
        self.send_header("Content-Type", "application/vnd.pypi.simple.v1+json")
        self.end_headers()
        self.wfile.write(json.dumps({"files": FILES}).encode())

    def log_message(self, *arguments):
        pass


@pytest.fixture
def address(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Index) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


def test_the_first_index_that_has_the_package(address, tmp_path):
    (tmp_path / "my-lib").mkdir()
    (tmp_path / "my-lib" / "my_lib-7.0.tar.gz").touch()
    base = f"http://me:p%40ssword@{address}"
    found = list_releases("my-lib", [f"{base}/empty", f"{base}/simple/", tmp_path.as_uri()], [])
    assert [(str(one.version), one.yanked, one.uploaded) for one in found] == [
        ("1.9", True, None),
        ("1.10", False, date(2024, 5, 6)),
        ("2.0", False, None),
    ]
    assert found[2].has_wheel_for("3.12") and not found[2].has_wheel_for("3.11")


def test_a_refusal_is_an_error_without_the_password(address):
    with pytest.raises(BuildError, match="401") as caught:
        list_releases("my-lib", [f"http://me:hunter22@{address}/simple"], [])
    assert "hunter22" not in str(caught.value)


def test_pages_and_folders_on_disk(tmp_path):
    index, wheels = tmp_path / "an index", tmp_path / "wheels"
    (index / "lib").mkdir(parents=True)
    wheels.mkdir()
    (index / "lib" / "index.html").write_text(
        '<a href="../lib-1.0%2Bcpu-py3-none-any.whl#sha256=0">a</a>'
        '<a data-yanked href="../lib-1.1-py3-none-any.whl">b</a>'
    )
    for name in ("lib-1.2-py3-none-any.whl", "library-9-py3-none-any.whl", "notes.txt"):
        (wheels / name).touch()
    found = list_releases("lib", [index.as_uri()], [wheels.as_uri()])
    assert [(str(one.version), one.yanked) for one in found] == [
        ("1.0+cpu", False),
        ("1.1", True),
        ("1.2", False),
    ]
