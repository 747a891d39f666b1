"""Tells tox and uv where a runtime's interpreter and packages are."""

from __future__ import annotations

import html
import os
import re
from pathlib import Path

from packaging.utils import canonicalize_name

from gradmatrix.config import Matrix
from gradmatrix.runner.files import write_atomically
from gradmatrix.runner.runtimes.recipe import Recipe, read_recipe

_NOT_PASSED = re.compile(
    r"TOX(?!_UV)|FORCE_COLOR|UV_(EXTRA_)?INDEX_URL|UV_SYSTEM_PYTHON|UV_NO_INDEX"
)


def uv_variables(matrix: Matrix, name: str, scratch: Path) -> dict[str, str]:
    """The whole environment under which uv sees what a build of this runtime would see."""
    return tool_variables(read_recipe(matrix, name), scratch)


def tool_variables(recipe: Recipe, scratch: Path) -> dict[str, str]:
    sources = recipe.sources
    indexes, links = list(sources.indexes), list(sources.find_links)
    if sources.wheel_folder and sources.use_default_index:
        indexes.insert(0, _write_index(sources.wheel_folder, scratch))
        links.remove(str(sources.wheel_folder))
    shell = {**os.environ, **recipe.variables}
    ours = {
        "UV_INDEX": " ".join(indexes),
        "UV_DEFAULT_INDEX": sources.default_index,
        "UV_FIND_LINKS": ",".join(link if "://" in link else Path(link).as_uri() for link in links),
        "PATH": os.pathsep.join([*_pyenv_folders(recipe.python), *os.get_exec_path(shell)]),
        "NO_COLOR": "1",
    }
    passed = {name: value for name, value in shell.items() if not _NOT_PASSED.match(name)}
    return passed | {name: value for name, value in ours.items() if value}


def _write_index(wheels: Path, index: Path) -> str:
    """As an index a folder owns its names; as mere links, a public namesake could win."""
    pages: dict[str, list[str]] = {}
    for path in sorted(wheels.glob("*-[0-9]*")):
        name = canonicalize_name(re.split(r"-\d", path.name)[0])
        pages.setdefault(name, []).append(f'<a href="{path.as_uri()}">{html.escape(path.name)}</a>')
    index.mkdir(parents=True, exist_ok=True)
    for page, links in pages.items():
        write_atomically(index / page / "index.html", "\n".join(links))
    return index.as_uri()


def _pyenv_folders(version: str) -> list[str]:
    """uv sees pyenv's inactive interpreters only when their own folders are on PATH."""
    versions = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv", "versions")
    found = [path for path in versions.glob("3.*") if f"{path.name}.".startswith(f"{version}.")]
    found.sort(key=lambda path: [int(part) for part in re.findall(r"\d+", path.name)], reverse=True)
    return [str(path / "bin") for path in found]
