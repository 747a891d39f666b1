# /// script
# dependencies = [
#     "filelock>=3.13", "jinja2>=3.1", "nox>=2025.2.9", "numpy>=1.23", "packaging>=23",
#     "pydantic>=2.6", "pytest>=7.4", "pyyaml>=6.0.1", "rich>=13", "tox>=4.21", "tox-uv-bare", "uv",
# ]
# ///
"""The front door. `nox` runs the matrix, and `nox --list` shows the other sessions.

Arguments after `--` go on to the session's command.
"""

import json
import os
import sys
from pathlib import Path

import nox

# The checkout's own packages, uninstalled, for this process and those that it starts.
sys.path.insert(0, str(Path(__file__).resolve().with_name("library")))
sys.path.insert(0, str(Path(__file__).resolve().with_name("harness")))
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [*sys.path[:2], os.getenv("PYTHONPATH")]))

from gradmatrix.nox import add_sessions, run

PROJECT = nox.project.load_toml("pyproject.toml")
MAX_BISECTIONS = 3

nox.options.default_venv_backend = "uv|virtualenv"
nox.options.error_on_missing_interpreters = True

add_sessions("matrix.yaml")


def require_own_environment(session: nox.Session) -> None:
    """Where a package of the header above is missing, nox moves to an environment without CuPy."""
    if Path(sys.prefix).name == "_nox_script_mode":
        session.error("this needs your own environment: `pip install .`, or `--script-mode none`")


def install(session: nox.Session, *groups: str) -> None:
    session.install("-e", ".", *nox.project.dependency_groups(PROJECT, *groups))


@nox.session(default=False)
def tests(session: nox.Session) -> None:
    """Run the tests that need neither PyTorch nor JAX."""
    install(session, "test")
    session.run("pytest", "-n", "auto", "-m", "not peers", *session.posargs)


# pip rather than uv, since pip's own settings can choose a CPU build of PyTorch.
@nox.session(default=False, python="3.11", venv_backend="virtualenv")
def peers(session: nox.Session) -> None:
    """Run the tests that need PyTorch or JAX."""
    install(session, "test", "peers")
    session.run("pytest", "-n", "auto", "-m", "peers", *session.posargs)


@nox.session(default=False)
def lint(session: nox.Session) -> None:
    """Check style, types and layers."""
    install(session, "lint")
    session.run("ruff", "check")
    session.run("ruff", "format", "--check")
    session.run("mypy")
    session.run("lint-imports")


@nox.session(default=False, venv_backend="none")
def gpu(session: nox.Session) -> None:
    """Run the cases on the GPU, with this environment's CuPy and with CuPy 13 laid over it."""
    require_own_environment(session)
    run(session, "run", "--runtime=cupy-here,cupy-13", "--require=cuda,cuda-unified,cuda-host")


@nox.session(default=False, venv_backend="none", name="gpu-tests")
def gpu_tests(session: nox.Session) -> None:
    """Run the tests that need a GPU, with this environment's CuPy, PyTorch, Triton and JAX."""
    require_own_environment(session)
    session.run(
        *(sys.executable, "-m", "pytest", "-m", "gpu", *session.posargs),
        "--ignore=tests/harness/oracle",  # which has none, and imports HIPS autograd
        env={"XLA_PYTHON_CLIENT_PREALLOCATE": "false"},  # or JAX would take most of the memory
        external=True,
    )


@nox.session(default=False, venv_backend="none")
def sanitize(session: nox.Session) -> None:
    """Run dualcast's cases under compute-sanitizer. Arguments go to pytest, such as `-n 8`."""
    require_own_environment(session)
    session.run(
        *("compute-sanitizer", "--error-exitcode=1", "--show-backtrace=device", "--padding=32"),
        *(sys.executable, "-m", "pytest", "-p", "support.unpooled", "-o", "testpaths=cases"),
        *("--gm-stack=dualcast", "--gm-device=cuda", *session.posargs),
        env={"PYTHONPATH": os.pathsep.join([os.environ["PYTHONPATH"], "tests"])},
        external=True,
    )


@nox.session(default=False, venv_backend="none")
def merge(session: nox.Session) -> None:
    """Join results and compare them with the baseline: nox -s merge -- shards/*"""
    run(session, "merge")


@nox.session(default=False, venv_backend="none")
def nightly(session: nox.Session) -> None:
    """Try the newest releases, and bisect what broke against the matching old runtime."""
    runtimes = "old,new,nvrtc-old,nvrtc-new,jax-old,jax-new"
    try:
        run(session, "run", "--recreate", f"--runtime={runtimes}")
    except nox.command.CommandFailed:
        session.posargs.clear()  # they were meant for `run`
        for cell in broken_by_an_upgrade(Path("reports/results.json"))[:MAX_BISECTIONS]:
            ends = [f"--from={cell['runtime'].replace('new', 'old')}", f"--to={cell['runtime']}"]
            axes = [
                f"--{axis}={cell[axis]}" for axis in ("stack", "device", "eltype") if cell[axis]
            ]
            run(session, "bisect", *ends, *axes, "--", cell["case"], success_codes=[0, 1, 3])
        run(session, "report")
        raise


def broken_by_an_upgrade(results: Path) -> list[dict[str, str]]:
    """One cell of each case that fails in a new runtime and passes in its old one."""
    cells = json.loads(results.read_text())["results"] if results.exists() else []

    def place(cell: dict[str, str]) -> tuple[str, ...]:
        axes = (cell[axis] for axis in ("case", "stack", "device", "eltype", "variant"))
        return (cell["runtime"].replace("new", "old"), *axes)

    passed = {place(cell) for cell in cells if cell["status"] == "pass"}
    failed = [cell for cell in cells if cell["status"] == "fail" and "new" in cell["runtime"]]
    return list({cell["case"]: cell for cell in failed if place(cell) in passed}.values())


@nox.session(default=False, venv_backend="none")
def benchmark(session: nox.Session) -> None:
    """Run a file of benchmarks/ with this environment's libraries: nox -s benchmark -- gpu_speed"""
    if not session.posargs:
        scripts = sorted(Path("benchmarks").glob("*.py"))
        names = [path.stem for path in scripts if "__main__" in path.read_text(encoding="utf-8")]
        session.error(f"after `--`, name one of {', '.join(names)}")
    name, *arguments = session.posargs
    session.run(sys.executable, f"benchmarks/{name}.py", *arguments, external=True)


@nox.session(default=False, venv_backend="none")
def bench(session: nox.Session) -> None:
    """Time dualcast on the GPU against this environment's CuPy, JAX and PyTorch."""
    require_own_environment(session)
    session.posargs.insert(0, "gpu_speed")
    benchmark(session)
