"""Bisects faults of released libraries, and checks each answer and its time.

python benchmarks/bisect_real_bugs.py [NAME...]

Each search starts from nothing: its time includes downloading and building both ends. It needs
a package index, Python 3.10 to 3.12, and about 5 GB of disk while it runs.
"""

from __future__ import annotations

import json
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

REPOSITORY = Path(__file__).resolve().parents[1]


class Bug(NamedTuple):
    case: str
    before: str
    after: str
    old: str  # a Python, then requirements
    new: str

    @property
    def package(self) -> str:
        return self.case.partition("_")[0]

    @property
    def target_seconds(self) -> int:
        return 300 if self.package == "jax" else 60


def jax(python: str, version: str, *others: str) -> str:
    return " ".join([python, f"jax=={version}", f"jaxlib=={version}", *others])


NUMPY_1 = ("numpy==1.26.4", "scipy==1.11.4", "ml-dtypes==0.3.1")
NUMPY_ENDS = ("3.11 numpy==1.23.5", "3.11 numpy==2.3.5")
BUGS = [
    Bug(
        "autograd_norm_complex",
        "1.8.0",
        "1.9.0",
        "3.10 autograd==1.5 numpy==1.23.5",
        "3.11 autograd==1.9.1",
    ),
    Bug("numpy_percentile_float16", "1.26.4", "2.0.0", *NUMPY_ENDS),
    Bug("numpy_clip_float16", "1.26.4", "2.0.0", *NUMPY_ENDS),
    Bug("numpy_sign_complex", "1.26.4", "2.0.0", *NUMPY_ENDS),
    # 0.4.18 is the only release with this fault that can still be installed.
    Bug(
        "jax_pow_int_exponent",
        "0.4.18",
        "0.4.19",
        jax("3.11", "0.4.18", *NUMPY_1),
        jax("3.11", "0.4.30"),
    ),
    Bug(
        "jax_arccosh_complex",
        "0.4.30",
        "0.4.31",
        jax("3.11", "0.4.23", *NUMPY_1),
        jax("3.11", "0.4.38"),
    ),
    Bug(
        "jax_ldexp_grad", "0.4.33", "0.4.34", jax("3.11", "0.4.20", *NUMPY_1), jax("3.11", "0.10.2")
    ),
    Bug("jax_ldexp_overflow", "0.4.33", "0.4.34", jax("3.11", "0.4.28"), jax("3.11", "0.5.3")),
    Bug("jax_logsumexp_where", "0.4.38", "0.5.0", jax("3.11", "0.4.30"), jax("3.11", "0.6.2")),
    Bug(
        "jax_i0_second_derivative", "0.11.1", "0.11.2", jax("3.11", "0.8.0"), jax("3.12", "0.12.1")
    ),
    Bug("jax_sinc_near_zero", "0.11.1", "0.11.2", jax("3.12", "0.9.2"), jax("3.12", "0.12.1")),
]


def bisect(bug: Bug, folder: Path) -> dict[str, Any]:
    shutil.copytree(REPOSITORY / "cases" / "peers", folder / "cases")
    runtimes = {
        name: {"python": end.split()[0], "packages": end.split()[1:]}
        for name, end in (("old", bug.old), ("new", bug.new))
    }
    matrix = {"stacks": [bug.package], "runtimes": runtimes}
    (folder / "matrix.yaml").write_text(json.dumps(matrix))
    sources = os.pathsep.join(str(REPOSITORY / part) for part in ("harness", "library"))
    command = ["bisect", bug.case, "--from", "old", "--to", "new", "--json"]
    done = subprocess.run(
        [sys.executable, "-m", "gradmatrix", *command],
        cwd=folder,
        env={**os.environ, "PYTHONPATH": sources, "XDG_CACHE_HOME": str(folder / "cache")},
        stdout=subprocess.PIPE,
    )
    return json.loads(done.stdout) if done.returncode == 0 else {}


def cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def meets_its_target(bug: Bug) -> bool:
    with tempfile.TemporaryDirectory() as folder:
        clock, cpu = time.monotonic(), cpu_seconds()
        answer = bisect(bug, Path(folder))
        seconds, cpu = time.monotonic() - clock, cpu_seconds() - cpu
    is_right = all(answer.get(key) == getattr(bug, key) for key in ("package", "before", "after"))
    verdict = "WRONG" if not is_right else "SLOW" if seconds > bug.target_seconds else "ok"
    cost = (
        f"{answer.get('builds')} builds, {seconds:.0f} s of {bug.target_seconds}, {cpu:.0f} s CPU"
    )
    print(f"{verdict:5} {bug.case}: {cost}\n      {answer.get('message')}", flush=True)
    return verdict == "ok"


def main(names: list[str]) -> int:
    chosen = [bug for bug in BUGS if not names or any(name in bug.case for name in names)]
    if not chosen:
        sys.exit(f"choose among: {', '.join(bug.case for bug in BUGS)}")
    verdicts = [meets_its_target(bug) for bug in chosen]
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
