"""A user's folder with a matrix and cases, driven through the real command."""

import json
import os
import subprocess
import sys
import textwrap
import time
import zipfile
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]

SMALL_MATRIX = """
stacks: autograd
eltypes: [float64]
runtimes: {here: {inherit: true}}
"""

RIGHT_CASE = """
import gradmatrix as gm

@gm.case(gm.array(3))
def right(xp, x):
    return xp.sin(x)
"""


class Project:
    def __init__(self, root, matrix=SMALL_MATRIX, **cases):
        self.root = root
        self.env = {
            **{name: value for name, value in os.environ.items() if name != "GITHUB_ACTIONS"},
            "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",  # workers start sooner
            "PYTHONPATH": os.pathsep.join(str(REPOSITORY / one) for one in ("harness", "library")),
        }
        root.mkdir(parents=True, exist_ok=True)
        if matrix:
            self.write("matrix.yaml", matrix)
        for name, source in cases.items():
            self.write(f"cases/{name}.py", source)

    def write(self, name, text):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"), encoding="utf-8")
        return path

    def start(self, *arguments):
        return subprocess.Popen(
            [sys.executable, "-m", "gradmatrix", *map(str, arguments)],
            cwd=self.root,
            env=self.env,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
        )

    def finish(self, process, status):
        try:
            output, _ = process.communicate(timeout=240)
        finally:
            process.kill()
        assert process.returncode == status, output
        assert "Traceback (most recent call last)" not in output or status == 1, output
        return output

    def run(self, *arguments, status=0):
        return self.finish(self.start(*arguments), status)

    def stored(self, out="reports"):
        return json.loads((self.root / out / "results.json").read_text())

    def results(self, case=None, out="reports"):
        return [one for one in self.stored(out)["results"] if case in (None, one["case"])]

    def statuses(self, out="reports"):
        return {one["case"]: one["status"] for one in self.results(out=out)}

    def line_of(self, name, text):
        lines = (self.root / name).read_text().splitlines()
        [number] = [number for number, line in enumerate(lines, 1) if text in line]
        return number


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.05)
    return value


def is_running(pid):
    state = subprocess.run(["ps", "-o", "state=", "-p", str(pid)], capture_output=True, text=True)
    return state.stdout.strip()[:1] not in ("", "Z")


def write_wheel(folder, name, version, source="", requires=()):
    """A wheel of one module, which has `__version__`."""
    folder.mkdir(parents=True, exist_ok=True)
    info = f"{name}-{version}.dist-info"
    needs = "".join(f"Requires-Dist: {line}\n" for line in requires)
    with zipfile.ZipFile(folder / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
        wheel.writestr(f"{name}/__init__.py", f"__version__ = {version!r}\n{source}")
        wheel.writestr(
            f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{needs}"
        )
        wheel.writestr(
            f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
        )
        wheel.writestr(
            f"{info}/RECORD",
            f"{name}/__init__.py,,\n{info}/METADATA,,\n{info}/WHEEL,,\n{info}/RECORD,,\n",
        )
