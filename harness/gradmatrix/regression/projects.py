"""The user's own Python projects."""

from __future__ import annotations

from pathlib import Path

from gradmatrix.config import Matrix


def own_projects(matrix: Matrix) -> list[Path]:
    """The local projects that the runtimes install, or else the one beside the matrix file."""
    lines = [line for spec in matrix.runtimes.values() for line in spec.packages]
    places = [line.removeprefix("-e ").strip().partition("[")[0] for line in lines]
    named = [
        (matrix.root / place).resolve() for place in places if "/" in place or place in (".", "..")
    ]
    return list(dict.fromkeys(filter(is_project, named))) or [*filter(is_project, [matrix.root])]


def is_project(folder: Path) -> bool:
    return any((folder / name).is_file() for name in ("pyproject.toml", "setup.py"))
