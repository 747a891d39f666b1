"""The requirements that a project declares."""

from __future__ import annotations

from packaging.requirements import Requirement
from packaging.version import Version

from gradmatrix.config import Matrix, UsageError, values
from gradmatrix.regression.projects import own_projects
from gradmatrix.runner.runtimes.requirements import read_toml


def declared_requirements(matrix: Matrix) -> list[Requirement]:
    """Those that come from an index: a path or a URL has no bounds."""
    files = [project / "pyproject.toml" for project in own_projects(matrix)]
    found = []
    for path in files or [matrix.root / "pyproject.toml"]:
        project = read_toml(path).get("project") if path.exists() else None
        lines = project.get("dependencies") if isinstance(project, dict) else None
        if not isinstance(lines, list):
            raise UsageError(f"{path}: project.dependencies: missing; list the requirements there")
        try:
            found += [Requirement(values.requirement(str(line))) for line in lines]
        except ValueError as error:
            raise UsageError(f"{path}: project.dependencies: {error}") from None
    return [requirement for requirement in found if not requirement.url]


def applies(requirement: Requirement, python: str) -> bool:
    markers = {"python_full_version": python, "python_version": ".".join(python.split(".")[:2])}
    return requirement.marker is None or requirement.marker.evaluate(markers)


def as_constraint(requirement: Requirement) -> str:
    marker = f" ; {requirement.marker}" if requirement.marker else ""
    return f"{requirement.name}{requirement.specifier}{marker}"


def has_lower_bound(requirement: Requirement) -> bool:
    return any(
        one.operator in ("==", "===")
        or (one.operator in (">=", ">", "~=") and Version(one.version) > Version("0"))
        for one in requirement.specifier
    )


def has_upper_bound(requirement: Requirement) -> bool:
    return any(one.operator in ("<", "<=", "==", "===", "~=") for one in requirement.specifier)
