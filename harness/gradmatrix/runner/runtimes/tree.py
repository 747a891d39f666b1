"""Which files in a folder make up the project: all but what tools left there, and credentials."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from pathlib import Path

_NEVER = re.compile(
    r"\.(git|hg|svn|gradmatrix|tox|nox|env.*|netrc)|.*\.egg-info|node_modules|__pycache__"
)
_PYTEST_SETTINGS = (".pytest.ini", ".pytest.toml")
_OUTPUTS = ("build", "dist", "target")
_BUILD_FILES = {"pyproject.toml", "setup.py", "CMakeLists.txt", "meson.build", "Makefile"}


def project_files(project: Path, follow_links: bool = False) -> Iterator[Path]:
    for text, subfolders, names in os.walk(project, followlinks=follow_links):
        folder = Path(text)
        if folder != project and (_is_generated({*names, *subfolders}) or _loops(folder)):
            subfolders.clear()
            continue
        builds = not _BUILD_FILES.isdisjoint(names)
        is_top = builds or folder == project
        subfolders[:] = [name for name in subfolders if _belongs(folder / name, is_top, builds)]
        yield from (folder / name for name in names if _belongs(folder / name, is_top, builds))


def _belongs(path: Path, is_top: bool, builds: bool) -> bool:
    if builds and path.name in _OUTPUTS and path.is_dir():
        return (path / "__init__.py").exists()
    # Hidden files at the top are tools' settings and tokens. Further down they are data.
    if is_top and path.name.startswith("."):
        return path.name in _PYTEST_SETTINGS
    return not _NEVER.fullmatch(path.name)


def _is_generated(names: set[str]) -> bool:
    """Whether it is an environment, a cache such as Cargo's target, or a report."""
    is_marked = not names.isdisjoint({"pyvenv.cfg", "conda-meta", "CACHEDIR.TAG"})
    return is_marked or names >= {"results.json", "junit.xml"}


def _loops(folder: Path) -> bool:
    return folder.is_symlink() and any(map(folder.samefile, folder.parents))
