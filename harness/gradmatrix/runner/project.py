"""What a user's project says that it needs, wherever its files keep that."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from gradmatrix.config import UsageError, values
from gradmatrix.runner.runtimes.requirements import parse_requirement, read_lines, read_toml
from gradmatrix.runner.runtimes.tree import project_files
from gradmatrix.runner.setup_files import setup_arguments

_FORMS: dict[type, str] = {dict: "a table", list: "a list of strings", str: "a string"}
_IMPORT = re.compile(r"^[ \t]*(?:import|from) +(\w+)", re.MULTILINE)


@dataclass(frozen=True)
class Project:
    install: list[str]  # the lines of `packages` that bring its dependencies: ["."] if it builds
    pythons: SpecifierSet
    dependencies: list[Requirement]
    extras: Mapping[str, list[Requirement]]
    grouped: list[Requirement]  # those of all dependency groups
    packages_every_folder: bool  # it leaves setuptools to find its code in a flat layout


def read_project(root: Path) -> Project:
    file, setup = _Pyproject(root / "pyproject.toml"), setup_arguments(root)
    setup_extras = setup.get("extras_require")
    setup_extras = setup_extras if isinstance(setup_extras, dict) else {}
    extras = {name: _parsed(lines) for name, lines in setup_extras.items()}
    for name in file.get(dict, "project", "optional-dependencies"):
        extras[name] = file.requirements("project", "optional-dependencies", name)
    declared = file.requirements("project", "dependencies")
    dependencies = declared or _parsed(setup.get("install_requires")) or _kept_elsewhere(file, root)
    if builds := _builds(file, root):
        install = ["."]
    elif declared:
        install = ["-r pyproject.toml"]
    elif (root / "requirements.txt").exists():
        install = ["-r requirements.txt"]
    else:
        install = list(map(str, dependencies))
    groups = file.get(dict, "dependency-groups").values()
    return Project(
        install,
        pythons=file.pythons() or _pythons_of(setup),
        dependencies=dependencies,
        extras=extras,
        grouped=[one for group in groups for one in _parsed(group)],
        packages_every_folder=builds and _packages_every_folder(file, root),
    )


def count_imports(root: Path) -> Counter[str]:
    """For each package, how many of the project's files import it."""
    sources = (path for path in project_files(root) if path.suffix == ".py" and path.is_file())
    texts = (path.read_text(encoding="utf-8", errors="replace") for path in sources)
    return Counter(name for text in texts for name in set(_IMPORT.findall(text)))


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


def _builds(file: _Pyproject, root: Path) -> bool:
    """An application does not: it runs from its folder, and setuptools may refuse its layout."""
    poetry, uv = (file.get(dict, "tool", name) for name in ("poetry", "uv"))
    if poetry.get("package-mode") is False or uv.get("package") is False:
        return False
    if poetry or file.get(dict, "build-system") or (root / "setup.py").exists():
        return True
    is_set_up = file.get(dict, "tool", "setuptools") or file.get(list, "project", "dynamic")
    return bool(file.get(dict, "project") and (is_set_up or (root / "src").is_dir()))


def _parsed(lines: object) -> list[Requirement]:
    """The requirements among lines that nothing has checked."""
    items = lines if isinstance(lines, (list, tuple)) else str(lines or "").splitlines()
    texts = (item.partition(" #")[0] for item in items if isinstance(item, str))
    return _here(filter(None, map(parse_requirement, texts)))


def _pythons_of(setup: Mapping[str, Any]) -> SpecifierSet:
    try:
        return SpecifierSet(str(setup.get("python_requires", "")))
    except ValueError:
        return SpecifierSet()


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
    return _parsed(lines)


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
