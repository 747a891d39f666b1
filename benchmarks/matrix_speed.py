"""Times the runner against its targets, which are set for two cores.

python benchmarks/matrix_speed.py [default] [scaling]
"""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

REPOSITORY = Path(__file__).resolve().parents[1]

# The runner's own peak, without its workers'. Linux counts it in KiB.
MEASURED_MAIN = """
import resource, sys
from gradmatrix.cli import main
status = main()
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)
sys.exit(status)
"""

SCALING_MATRIX = """
stacks: [numpy]
eltypes: [float16, float32, float64, complex64, complex128]
runtimes: {here: {inherit: true}}
"""

SCALING_CASES = """
import gradmatrix as gm
import pytest

@pytest.mark.parametrize("number", range({count}))
@gm.case(gm.array(4), order=0)
def doubled(xp, x, number):
    return x + x
"""


class Measured(NamedTuple):
    seconds: float
    megabytes: float
    results: list[dict[str, str]]


class Figure(NamedTuple):
    name: str
    value: float
    limit: float


def run(folder: Path, *arguments: str) -> Measured:
    env = {**os.environ, "UV_CACHE_DIR": str(folder / ".uv")}  # so that "from nothing" downloads
    began = time.perf_counter()
    command = [sys.executable, "-c", MEASURED_MAIN, "run", *arguments]
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
    seconds = time.perf_counter() - began
    if done.returncode:
        sys.exit(f"the run exited {done.returncode}:\n{done.stdout[-3000:]}{done.stderr[-3000:]}")
    results = json.loads((folder / "reports" / "results.json").read_text())["results"]
    return Measured(seconds, float(done.stdout.split()[-1]), results)


def default(folder: Path) -> Iterator[Figure]:
    shutil.copy(REPOSITORY / "matrix.yaml", folder)
    shutil.copytree(REPOSITORY / "cases", folder / "cases")
    yield Figure("default matrix from nothing, s", run(folder).seconds, 240)
    built = run(folder)
    ran = [result for result in built.results if result["status"] != "unavailable"]
    name = f"default matrix, built: {len(built.results):,} results, {len(ran):,} available, s"
    yield Figure(name, built.seconds, 120)
    case = next(result["case"] for result in ran if result["status"] == "pass")
    yield Figure(f"one case ({case}), s", run(folder, "--runtime=new", f"--case={case}").seconds, 3)


def scaling(folder: Path) -> Iterator[Figure]:
    (folder / "matrix.yaml").write_text(SCALING_MATRIX)
    (folder / "cases").mkdir()
    runs = []
    for count in (2_000, 20_000):
        (folder / "cases" / "many.py").write_text(SCALING_CASES.format(count=count))
        runs.append(run(folder))
    few, many = runs
    sizes = f"{len(many.results):,} results ({many.seconds:.0f} s) over {len(few.results):,}"
    yield Figure(f"time of {sizes}", many.seconds / few.seconds, 11)
    yield Figure(f"runner's memory at {len(many.results):,} results, MB", many.megabytes, 500)


def main() -> int:
    parts = {"default": default, "scaling": scaling}
    missed = False
    for name in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as folder:
            for figure in parts[name](Path(folder)):
                missed |= figure.value > figure.limit
                print(
                    f"{figure.name:<72} {figure.value:7.1f}  (at most {figure.limit})", flush=True
                )
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
