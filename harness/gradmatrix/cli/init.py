"""Write a matrix file and first cases for the project in this folder. Nothing is overwritten."""

from __future__ import annotations

import argparse
import json
import re
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name

from gradmatrix.cli import options
from gradmatrix.config import UsageError
from gradmatrix.runner.runtimes.requirements import parse_requirement, read_toml

# The oldest releases that cases can run on. A project's own higher bound still decides.
_FLOORS = {"numpy": "1.23", "scipy": "1.9", "autograd": "1.5", "jax": "0.4.30", "torch": "2.1"}
_STACK_OF = {name: name for name in ("torch", "jax", "autograd", "cupy")} | {
    "gradmatrix": "dualcast"
}

_FOUNDING_MATRIX = """\
stacks: [dualcast]
eltypes: [float32, float64, complex64, complex128]
devices: [cpu]  # add cuda, and cupy-cuda12x or cupy-cuda13x to `packages`, to test a GPU
runtimes:
  newest: {packages: [numpy]}
  # oldest: {python: "3.10", packages: [numpy==1.23.5]}
"""

_PROJECT_MATRIX = """\
stacks: [{stack}]
eltypes: [float32, float64, complex64]
devices: [{devices}]
runtimes:
  lowest:  # the oldest wheels that pyproject.toml admits and that cases can run on
    python: "{python}"
    resolution: lowest
    packages: {packages}
  newest:
    packages: ["."]
"""

_EXAMPLE = '''\
"""A first case. Call your own code in its place; each check needs no tolerance and no answer."""

import gradmatrix as gm


{adjoint}@gm.case(gm.array((3, 4), low=-1, high=1), gm.array(4, low=-1, high=1){options})
def example(xp, a, x):  # `xp` is the stack's array namespace
    return {result}
'''

_ADJOINT = '''\
def adjoint(cotangent, a, x):
    """{stack} has no autodiff, so this hand-written gradient is what gets judged."""
    return cotangent[:, None] * x.conj(), a.conj().T @ cotangent


'''


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_matrix(parser)


def execute(args: argparse.Namespace) -> int:
    matrix = Path(args.matrix)
    pyproject = matrix.parent / "pyproject.toml"
    settings = read_toml(pyproject) if pyproject.exists() else {}
    if "project" in settings or "build-system" in settings:
        text, cases = _for_project(settings.get("project", {}), pyproject)
    else:
        text, cases = _FOUNDING_MATRIX, _founding_cases()
    folder = "cases"
    if _packages_every_folder(settings, matrix.parent):
        folder = "tests/cases"  # one of the few names that setuptools passes over
        print(
            "note: setuptools would take reports/ for a package and refuse to build; name yours "
            'in pyproject.toml, as in [tool.setuptools.packages.find] include = ["yours*"]'
        )
    _create(matrix, f"cases: [{folder}]\n{text}")
    for name, source in cases.items():
        _create(matrix.parent / folder / name, source)
    print("Next: gradmatrix run" + f" -m {matrix}" * (args.matrix != "matrix.yaml"))
    return 0


def _create(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError:
        print(f"kept  {path}, which exists")
    else:
        print(f"wrote {path}")


def _packages_every_folder(settings: dict[str, Any], root: Path) -> bool:
    """Whether the project leaves it to setuptools to find its code in a flat layout."""
    backend = settings.get("build-system", {}).get("build-backend", "setuptools")
    named = {"packages", "py-modules", "package-dir"} & {
        *settings.get("tool", {}).get("setuptools", {})
    }
    is_laid_out = any((root / name).exists() for name in ("src", "setup.py", "setup.cfg"))
    return "project" in settings and backend.startswith("setuptools") and not (named or is_laid_out)


def _founding_cases() -> dict[str, str]:
    package = Path(__file__).resolve().parents[1]
    in_wheel, in_checkout = package / "founding", package.parents[1] / "cases" / "founding"
    folder = in_wheel if in_wheel.is_dir() else in_checkout
    return {path.name: path.read_text(encoding="utf-8") for path in sorted(folder.glob("*.py"))}


def _for_project(project: dict[str, Any], pyproject: Path) -> tuple[str, dict[str, str]]:
    wanted = filter(None, map(parse_requirement, project.get("dependencies", [])))
    dependencies: dict[str, Requirement] = {canonicalize_name(one.name): one for one in wanted}
    families = {re.sub(r"-(cuda|rocm).*", "", name) for name in dependencies}
    stack = next((stack for name, stack in _STACK_OF.items() if name in families), "numpy")
    for name, one in dependencies.items():
        if name not in _FLOORS and all(part.operator[0] in "<!" for part in one.specifier):
            print(f"note: {name} has no lower bound, so `lowest` gets its very first wheel")
    from_index = {"numpy", *(name for name, one in dependencies.items() if not one.url)}
    floors = [f"{name}>={floor}" for name, floor in _FLOORS.items() if name in from_index]
    matrix = _PROJECT_MATRIX.format(
        stack=stack,
        devices={"cupy": "cuda", "numpy": "cpu", "autograd": "cpu"}.get(stack, "cpu, cuda"),
        python=_oldest_python(project.get("requires-python", ""), pyproject),
        packages=json.dumps([".", *floors, f"--only-binary={','.join(sorted(from_index))}"]),
    )
    if stack in ("numpy", "cupy"):
        adjoint = _ADJOINT.format(stack={"numpy": "NumPy", "cupy": "CuPy"}[stack])
        example = _EXAMPLE.format(
            adjoint=adjoint, options=", vjp=adjoint", result="xp.matmul(a, x)"
        )
    else:
        example = _EXAMPLE.format(adjoint="", options="", result="xp.sin(xp.matmul(a, x))")
    return matrix, {"example.py": example}


def _oldest_python(requires: str, pyproject: Path) -> str:
    try:
        allowed = SpecifierSet(requires)
        return next(f"3.{n}" for n in range(10, 40) if any(allowed.filter([f"3.{n}", f"3.{n}.99"])))
    except (InvalidSpecifier, StopIteration):
        mend = f"{requires!r} must admit Python 3.10 or newer"
        raise UsageError(f"{pyproject}: project.requires-python: {mend}") from None
