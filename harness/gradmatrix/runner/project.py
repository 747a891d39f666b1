"""What a user's project says that it needs, wherever its pyproject.toml keeps that."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from gradmatrix.config import UsageError, values
from gradmatrix.runner.runtimes.requirements import parse_requirement, read_lines, read_toml

_FORMS: dict[type, str] = {dict: "a table", list: "a list of strings", str: "a string"}


@dataclass(frozen=True)
class Project:
    pythons: SpecifierSet
    dependencies: list[Requirement]
    extras: Mapping[str, list[Requirement]]
    packages_every_folder: bool  # it leaves setuptools to find its code in a flat layout


def read_project(root: Path) -> Project | None:
    """None for a folder that pip could not install."""
    file = _Pyproject(root / "pyproject.toml")
    is_declared = file.get(dict, "project") or file.get(dict, "build-system")
    if not (is_declared or file.get(dict, "tool", "poetry") or (root / "setup.py").exists()):
        return None
    extras = file.get(dict, "project", "optional-dependencies")
    return Project(
        pythons=file.pythons(),
        dependencies=file.requirements("project", "dependencies") or _kept_elsewhere(file, root),
        extras={one: file.requirements("project", "optional-dependencies", one) for one in extras},
        packages_every_folder=_packages_every_folder(file, root),
    )


class _Pyproject:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._settings = read_toml(path) if path.exists() else {}

    def get(self, form: type, *key: str) -> Any:
        """The value at `key`, or an empty one."""
        parent = self.get(dict, *key[:-1]) if key[:-1] else self._settings
        value = parent.get(key[-1], form())
        items = value if isinstance(value, list) else []
        if not isinstance(value, form) or not all(isinstance(item, str) for item in items):
            raise self._fault(key, f"give {_FORMS[form]} here")
        return value

    def requirements(self, *key: str) -> list[Requirement]:
        try:
            return _here(Requirement(values.requirement(line)) for line in self.get(list, *key))
        except ValueError as error:
            raise self._fault(key, str(error)) from None

    def pythons(self) -> SpecifierSet:
        key: tuple[str, ...] = ("project", "requires-python")
        if not (text := self.get(str, *key)):
            key = ("tool", "poetry", "dependencies", "python")
            text = _from_poetry(self.get(str, *key))
        try:
            return SpecifierSet(text)
        except ValueError:
            raise self._fault(key, f"{text!r} is not a range of versions, as in >=3.10") from None

    def _fault(self, key: Iterable[str], mend: str) -> UsageError:
        return UsageError(f"{self._path}: {'.'.join(key)}: {mend}")


def _kept_elsewhere(file: _Pyproject, root: Path) -> list[Requirement]:
    """Poetry's table, or else the requirements files that a build reads."""
    lines = [
        name + _from_poetry(bound if isinstance(bound, str) else bound.get("version", ""))
        for name, bound in file.get(dict, "tool", "poetry", "dependencies").items()
        if name != "python"
        and (isinstance(bound, str) or (isinstance(bound, dict) and not bound.get("optional")))
    ]
    is_dynamic = "dependencies" in file.get(list, "project", "dynamic")
    if not lines and (is_dynamic or not file.get(dict, "project")):
        named = file.get(dict, "tool", "setuptools", "dynamic", "dependencies").get("file")
        names = named if isinstance(named, list) else [named or "requirements.txt"]
        paths = [root / str(name) for name in names]
        lines = [line for path in paths if path.exists() for line in read_lines(path)]
    return _here(filter(None, map(parse_requirement, lines)))


def _from_poetry(bound: str) -> str:
    """Of Poetry's own forms, such as ^1.2 and ~1.2, only the lower bound is needed."""
    if own := re.match(r"[\^~]?\s*(\d+(\.\d+)*)", bound):
        return f">={own[1]}"
    return re.sub(r"(?<=\d) +(?=[<>!])", ",", bound.partition("|")[0].strip("* "))


def _here(requirements: Iterable[Requirement]) -> list[Requirement]:
    """Less those for other platforms. One for another Python may be for a runtime's."""
    pythons = [
        {"python_version": f"3.{n}", "python_full_version": f"3.{n}.0"} for n in range(10, 20)
    ]
    return [one for one in requirements if not one.marker or any(map(one.marker.evaluate, pythons))]


def _packages_every_folder(file: _Pyproject, root: Path) -> bool:
    backend = file.get(str, "build-system", "build-backend") or "setuptools"
    named = {"packages", "py-modules", "package-dir"} & {*file.get(dict, "tool", "setuptools")}
    is_laid_out = any((root / name).exists() for name in ("src", "setup.py", "setup.cfg"))
    is_setuptools = file.get(dict, "project") and backend.startswith("setuptools")
    return bool(is_setuptools) and not (named or is_laid_out)
