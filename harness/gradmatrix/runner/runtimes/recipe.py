"""Everything that decides what a runtime holds, gathered so that any change to it is seen."""

from __future__ import annotations

import hashlib
import os
import re
import shlex
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from gradmatrix.config import Matrix, RuntimeSpec, UsageError, values
from gradmatrix.runner.credentials import remember_secrets, without_credentials
from gradmatrix.runner.runtimes import requirements as reading
from gradmatrix.runner.runtimes.tree import project_files

_OPTION = re.compile(r"(--[\w-]+|-\w)[\s=]*(.*)")
_LOCAL = re.compile(r"(?:[\w.-]+(?P<before>\[.*?\])?\s*@\s*)?(?P<path>.+?)(?P<after>\[[^/]*\])?")
_METADATA = ("pyproject.toml", "setup.py", "setup.cfg")
_COMPILED = {".c", ".cc", ".cpp", ".cu", ".cuh", ".h", ".hpp", ".pyx", ".pxd", ".rs", ".f90"}


class BuildError(Exception):
    """A runtime could not be built. The message is the reason, free of credentials."""


@dataclass
class Sources:
    """Where a runtime's packages come from."""

    indexes: list[str] = field(default_factory=list)  # searched first, in this order
    find_links: list[str] = field(default_factory=list)
    use_default_index: bool = True
    default_index: str | None = None  # None leaves it to uv's own configuration
    wheel_folder: Path | None = None  # an `index` that is a folder; it is in `find_links` too


@dataclass
class Recipe:
    root: Path
    spec: RuntimeSpec
    variables: dict[str, str]  # the spec's `env`, expanded
    helpers: list[str] = field(default_factory=list)  # what the stacks add, if it is missing
    requirements: list[str] = field(default_factory=list)
    constraints: list[str] = field(default_factory=list)
    overrides: list[str] = field(default_factory=list)
    options: list[str] = field(default_factory=list)  # for `uv pip install`
    sources: Sources = field(default_factory=Sources)
    watched: list[Path] = field(default_factory=list)  # files whose change means a new build

    @property
    def python(self) -> str:
        """A version, or an interpreter's path."""
        python = self.spec.python or sys.executable
        return python if re.fullmatch(r"3\.[\d.]+t?", python) else str(self._path(python))

    def key(self, *more: object) -> str:
        lists = (self.helpers, self.requirements, self.constraints, self.overrides, self.options)
        settings = {name: value for name, value in self.variables.items() if name[:3] == "UV_"}
        stamps = [(path, path.stat().st_mtime_ns) for path in self.watched if path.exists()]
        parts = (self.python, self.spec.resolution, lists, self.sources, settings, stamps, more)
        return hashlib.sha256(without_credentials(repr(parts)).encode()).hexdigest()[:12]

    def expand(self, text: str) -> str:
        known = {**os.environ, **self.variables}
        return re.sub(r"\$\{(\w+)\}", lambda found: known.get(found[1], found[0]), text)

    def add(self, lines: Iterable[str], into: list[str], files: tuple[Path, ...] = ()) -> None:
        """Takes in lines of a requirements file; `files` are those that led to them."""
        for line in map(self.expand, lines):
            remember_secrets({"": line}, from_matrix=False)
            if option := _OPTION.fullmatch(line):
                self._add_option(option[1], option[2], into, files)
            else:
                into.append(self._located(line))

    def add_index(self, index: str) -> None:
        remember_secrets({"": index}, from_matrix=False)
        if "://" in index and not index.startswith("file:"):
            self.sources.indexes.append(index)
        elif any((folder := self._existing(index)).glob("*/index.html")):
            self.sources.indexes.append(folder.as_uri())
            self.watched += sorted(folder.glob("*/index.html"))
        else:
            self.sources.wheel_folder = folder
            self._add_links(index)

    def _add_option(self, flag: str, text: str, into: list[str], files: tuple[Path, ...]) -> None:
        value = text.strip("\"'")
        if flag in ("-r", "--requirement", "-c", "--constraint"):
            path = (files[-1].parent / value).resolve() if files else self._path(value)
            if path in files:
                raise UsageError(f"{path} includes itself")
            target = self.constraints if flag in ("-c", "--constraint") else into
            self.add(reading.read_requirements(path), target, (*files, path))
        elif flag in ("-e", "--editable"):
            into.append(self._located(value if re.search(r"[:/]", value) else f"./{value}"))
        elif flag in ("-f", "--find-links"):
            self._add_links(value)
        elif flag in ("-i", "--index-url"):
            self.sources.default_index = value
        elif flag == "--extra-index-url":
            self.add_index(value)
        elif flag == "--no-index":
            self.sources.use_default_index = False
        else:
            self.options += (
                ["--prerelease=allow"] if flag == "--pre" else [flag, *shlex.split(text)]
            )

    def _add_links(self, place: str) -> None:
        if "://" not in place or place.startswith("file:"):
            folder = self._existing(place)
            self.watched += sorted(folder.glob("*"))
            place = str(folder)
        self.sources.find_links.append(place)

    def _located(self, line: str) -> str:
        """A local project or archive as an absolute URL, and any other line as it is."""
        found = _LOCAL.fullmatch(line)
        named = reading.parse_requirement(line)
        if not found or re.search(r"(?<!file)://|git\+", line):
            return line
        if named and not named.url and not line.endswith((".whl", ".zip", ".tar.gz")):
            return line
        if not re.search(r"^[.~]|[/\\]|\.(whl|zip|tar\.gz)$", found["path"]):
            return values.requirement(line)
        path = self._existing(found["path"])
        url = path.as_uri() + (found["before"] or found["after"] or "")
        if path.is_file():
            self.watched.append(path)
            return url
        # Pure Python is installed in place, so that an edit needs no build at all.
        sources = sorted(file for file in project_files(path) if file.suffix in {".py", *_COMPILED})
        is_compiled = any(source.suffix in _COMPILED for source in sources)
        self.watched += [path / name for name in _METADATA] + (sources if is_compiled else [])
        self.watched += sorted(path.glob("requirements*.txt"))
        return url if is_compiled else f"-e {url}"

    def _path(self, text: str) -> Path:
        text = url2pathname(urlsplit(text).path) if text.startswith("file:") else text
        return Path(os.path.abspath(self.root / os.path.expanduser(text)))

    def _existing(self, text: str) -> Path:
        if not (path := self._path(text)).exists():
            raise UsageError(f"{path} does not exist; a path starts from the matrix file's folder")
        return path


def read_recipe(matrix: Matrix, name: str) -> Recipe:
    spec = matrix.spec(name)
    recipe = Recipe(matrix.root, spec, {}, helpers=_helpers(spec, matrix))
    for variable, value in spec.env.items():
        recipe.variables[variable] = recipe.expand(value)
    remember_secrets(os.environ, from_matrix=False)
    remember_secrets(recipe.variables, from_matrix=True)

    def add_lock() -> None:
        path = matrix.root / str(spec.lock)
        recipe.add(reading.read_lock(path, spec.groups), recipe.requirements, (path,))

    def add_groups() -> None:
        for group in spec.groups:
            recipe.add(
                reading.read_group(matrix.root / "pyproject.toml", group), recipe.requirements
            )

    steps: dict[str, Callable[[], None]] = {
        "index": lambda: recipe.add_index(recipe.expand(str(spec.index))),
        "packages": lambda: recipe.add(spec.packages, recipe.requirements),
        "lock": add_lock,
        "groups": add_groups,
        "constraints": lambda: recipe.add(spec.constraints, recipe.constraints),
        "overrides": lambda: recipe.add(spec.overrides, recipe.overrides),
    }
    for key, step in steps.items():
        try:
            if getattr(spec, key):
                step()
        except (UsageError, ValueError) as error:
            raise UsageError(f"{matrix.path}: runtimes.{name}.{key}: {error}") from None
    _follow_the_shell(recipe.sources, {**os.environ, **recipe.variables})
    if not recipe.sources.use_default_index:
        recipe.options.append("--no-index")
    return recipe


def package_sources(matrix: Matrix, name: str) -> Sources:
    return read_recipe(matrix, name).sources


def _helpers(spec: RuntimeSpec, matrix: Matrix) -> list[str]:
    needs_bfloat16 = "bfloat16" in matrix.eltypes and {"dualcast", "cupy"} & set(spec.stacks)
    wanted = {"array-api-compat": "torch" in spec.stacks, "ml-dtypes": needs_bfloat16}
    return [helper for helper, is_wanted in wanted.items() if is_wanted]


def _follow_the_shell(sources: Sources, shell: dict[str, str]) -> None:
    """uv ignores pip's variables, but whoever set them means them to hold here too."""

    def setting(*names: str) -> str:
        return next((shell[name] for name in names if shell.get(name)), "")

    default_index = setting("UV_DEFAULT_INDEX", "UV_INDEX_URL", "PIP_INDEX_URL")
    sources.default_index = sources.default_index or default_index or None
    sources.indexes += setting("UV_INDEX", "UV_EXTRA_INDEX_URL", "PIP_EXTRA_INDEX_URL").split()
    links = [*setting("UV_FIND_LINKS").split(","), *setting("PIP_FIND_LINKS").split()]
    sources.find_links += [
        link if "://" in link else os.path.abspath(link)
        for link in links
        if "://" in link or os.path.exists(link)
    ]
    if setting("UV_NO_INDEX", "PIP_NO_INDEX").lower() in ("1", "true", "yes", "on"):
        sources.use_default_index = False
