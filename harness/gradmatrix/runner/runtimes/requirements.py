"""Reads requirements from where users keep them: requirements files, locks and groups."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from gradmatrix.config import UsageError, unknown
from gradmatrix.runner.commands import find_uv, run_command

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib


def parse_requirement(line: str) -> Requirement | None:
    """None for a line that names no package: a path, a URL or an option."""
    try:
        return Requirement(line.partition(" --")[0])
    except InvalidRequirement:
        return None


def read_lines(path: Path) -> list[str]:
    return _lines(_read(path))


def read_requirements(path: Path) -> list[str]:
    """The lines of a requirements file, or the dependencies of a pyproject.toml."""
    if path.name != "pyproject.toml":
        return read_lines(path)
    project = read_toml(path).get("project", {})
    lines = project.get("dependencies", []) if isinstance(project, dict) else None
    if not isinstance(lines, list):
        raise UsageError(f"{path}: project.dependencies: give a list of strings here")
    return list(map(str, lines))


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(_read(path))
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{path} is not valid TOML: {error}") from None


def read_lock(path: Path, groups: Iterable[str]) -> list[str]:
    """The pins of a requirements file, a pylock.toml or a uv.lock."""
    if path.name == "uv.lock":
        flags = ["--frozen", "--no-hashes", "--no-default-groups", "--no-emit-project"]
        flags += [f"--group={group}" for group in groups]
        done = run_command([find_uv(), "export", "--project", path.parent, *flags])
        if done.returncode:
            raise UsageError(f"uv cannot export {path}: {done.stderr.strip()}")
        return _lines(done.stdout)
    if path.suffix == ".toml":
        return [
            f"{one['name']}=={one['version']}" + (f" ; {one['marker']}" if "marker" in one else "")
            for one in read_toml(path).get("packages", [])
            if "version" in one
        ]
    if "[[package]]" in (lines := read_lines(path)):
        raise UsageError(f"export {path.name} as a requirements file or a pylock.toml")
    return lines


def read_group(pyproject: Path, name: str, within: tuple[str, ...] = ()) -> Iterator[str]:
    """A dependency group, with the groups that it includes."""
    table = read_toml(pyproject).get("dependency-groups", {})
    groups: dict[str, Any] = {canonicalize_name(key): items for key, items in table.items()}
    name = canonicalize_name(name)
    if name not in groups:
        raise UsageError(f"{pyproject.name} has an {unknown('group', name, groups)}")
    if name in within:
        raise UsageError(f"the group {name!r} of {pyproject.name} includes itself")
    for item in groups[name]:
        if isinstance(item, str):
            yield item
        else:
            yield from read_group(pyproject, item["include-group"], (*within, name))


def _lines(text: str) -> list[str]:
    joined = text.replace("\\\n", " ").splitlines()
    return [line for one in joined if (line := re.sub(r"(^|\s)#.*", "", one).strip())]


def _read(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise UsageError(f"cannot read {path}; save it as UTF-8") from None
