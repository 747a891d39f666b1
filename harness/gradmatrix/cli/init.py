"""Write a matrix file and first cases for the project in this folder. Nothing is overwritten."""

from __future__ import annotations

import argparse
import json
import re
import shlex
import sys
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from gradmatrix.cli import options
from gradmatrix.config import UsageError
from gradmatrix.runner.project import Project, count_imports, read_project

# The oldest releases that cases can run on. A project's own higher bound still decides.
_FLOORS = {
    "numpy": "1.23",
    "scipy": "1.9",
    "autograd": "1.5",
    "jax": "0.4.30",
    "torch": "2.1",
    "cupy": "13",
}
# Each stack, with the packages that bring it along.
_USERS = {
    "torch": {"torch", "torchvision", "torchaudio", "lightning", "pytorch-lightning", "timm"},
    "jax": {"jax", "flax", "equinox", "optax", "diffrax", "numpyro", "dm-haiku"},
    "autograd": {"autograd"},
    "dualcast": {"gradmatrix"},
    "cupy": {"cupy"},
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
  lowest:  # the oldest wheels that the project admits and that cases can run on
    python: "{python}"
    resolution: lowest
    packages: {packages}
  newest:{newest_python}
    packages: {project}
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
    project, imports = read_project(matrix.parent), count_imports(matrix.parent)
    if project.install or project.extras or project.grouped or _most_imported(imports):
        text, cases = _for_project(project, imports, matrix.parent / "pyproject.toml")
    else:
        text, cases = _FOUNDING_MATRIX, _founding_cases()
    folder = "cases"
    if project.packages_every_folder:
        folder = "tests/cases"  # one of the few names that setuptools passes over
        print(
            "note: setuptools would take reports/ for a package and refuse to build; name yours "
            'in pyproject.toml, as in [tool.setuptools.packages.find] include = ["yours*"]'
        )
    _create(matrix, f"cases: [{folder}]\n{text}")
    for name, source in cases.items():
        _create(matrix.parent / folder / name, source)
    print(
        "Next: gradmatrix run" + f" -m {shlex.quote(str(matrix))}" * (args.matrix != "matrix.yaml")
    )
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


def _founding_cases() -> dict[str, str]:
    package = Path(__file__).resolve().parents[1]
    in_wheel, in_checkout = package / "founding", package.parents[1] / "cases" / "founding"
    folder = in_wheel if in_wheel.is_dir() else in_checkout
    return {path.name: path.read_text(encoding="utf-8") for path in sorted(folder.glob("*.py"))}


def _for_project(
    project: Project, imports: Counter[str], pyproject: Path
) -> tuple[str, dict[str, str]]:
    stack, extra, added = _find_stack(project, imports)
    wanted = [*project.dependencies, *added]
    is_extra = extra and project.install == ["."]
    packages = [f".[{extra}]"] if is_extra else [*project.install, *map(str, added)]
    pythons = _pythons(project, pyproject)
    current = f"3.{sys.version_info.minor}"
    nearest = pythons[0] if pythons[0] > current else pythons[-1]
    matrix = _PROJECT_MATRIX.format(
        stack=stack,
        devices={"cupy": "cuda", "numpy": "cpu", "autograd": "cpu"}.get(stack, "cpu, cuda"),
        python=pythons[0],
        packages=json.dumps([*packages, *_lower_bounds(stack, wanted)]),
        newest_python="" if current in pythons else f'\n    python: "{nearest}"',
        project=json.dumps(packages),
    )
    return matrix, {"example.py": _example(stack)}


def _find_stack(project: Project, imports: Counter[str]) -> tuple[str, str, list[Requirement]]:
    """The project's stack, the extra that brings it, if any, and what it takes besides."""
    if stack := _stack_among(project.dependencies):
        return stack, "", []
    for extra, wanted in [*project.extras.items(), ("", project.grouped)]:
        # Here gradmatrix is for testing the project, which need not use dualcast.
        if stack := _stack_among(one for one in wanted if _family(one.name) != "gradmatrix"):
            # A group's other members are tools, whose oldest releases are of no interest.
            return stack, extra, [one for one in wanted if extra or _stack_among([one]) == stack]
    stack = _most_imported(imports) or "numpy"
    if stack == "numpy":
        print("note: found no stack but numpy; if you use one, name it in `stacks` and `packages`")
        return stack, "", []
    package = "cupy-cuda12x" if stack == "cupy" else stack
    print(
        f"note: the code imports {stack}, which no dependency that init can read brings, so each "
        f"runtime adds {package}; edit `packages` to bound it, and to add what else the code needs"
    )
    return stack, "", [Requirement(package)]


def _stack_among(wanted: Iterable[Requirement]) -> str | None:
    families = {_family(one.name) for one in wanted}
    return next((stack for stack, users in _USERS.items() if families & users), None)


def _most_imported(imports: Counter[str]) -> str | None:
    """dualcast comes with gradmatrix, and its users import NumPy as well."""
    stack = max(["torch", "jax", "autograd", "cupy"], key=imports.__getitem__)
    if imports[stack]:
        return stack
    return "numpy" if imports["numpy"] and not imports["dualcast"] else None


def _lower_bounds(stack: str, wanted: Iterable[Requirement]) -> list[str]:
    """The lines that keep `lowest` from releases too old to install or to run a case."""
    named = [(canonicalize_name(one.name), one) for one in wanted]
    implied = {"numpy", *({stack} & {"torch", "jax"})}
    from_index = {*implied, *(name for name, _ in named)} - {name for name, one in named if one.url}
    floors = []
    for name in sorted(from_index):
        parts = [part for other, one in named if other == name for part in one.specifier]
        if floor := _FLOORS.get(_family(name)):
            caps = [part for part in parts if part.operator in ("<", "<=", "==", "~=")]
            if all(cap.contains(floor) or _is_above(cap.version, floor) for cap in caps):
                floors.append(f"{name}>={floor}")
            else:
                print(
                    f"note: {name} is held below {floor}, the oldest that cases are known to run on"
                )
        elif all(part.operator[0] in "<!" for part in parts):
            print(f"note: {name} has no lower bound, so `lowest` gets its very first wheel")
    return [*floors, f"--only-binary={','.join(sorted(from_index))}"]


def _is_above(version: str, floor: str) -> bool:
    return Version(version.removesuffix(".*")) > Version(floor)


def _family(name: str) -> str:
    return re.sub(r"(?<=^cupy)-(cuda|rocm).*", "", canonicalize_name(name))


def _pythons(project: Project, pyproject: Path) -> list[str]:
    versions = [f"3.{minor}" for minor in range(10, 40)]
    if admitted := [one for one in versions if any(project.pythons.filter([one, f"{one}.99"]))]:
        return admitted
    mend = f"'{project.pythons}' must admit Python 3.10 or newer"
    raise UsageError(f"{pyproject}: project.requires-python: {mend}")


def _example(stack: str) -> str:
    if stack in ("numpy", "cupy"):
        adjoint = _ADJOINT.format(stack={"numpy": "NumPy", "cupy": "CuPy"}[stack])
        return _EXAMPLE.format(adjoint=adjoint, options=", vjp=adjoint", result="xp.matmul(a, x)")
    return _EXAMPLE.format(adjoint="", options="", result="xp.sin(xp.matmul(a, x))")
