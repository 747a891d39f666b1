"""The keys of the matrix file."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path, PurePosixPath
from typing import Annotated, Any, Literal

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from pydantic import AfterValidator as After
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from gradmatrix.config import values
from gradmatrix.results import Cell, Finding, RuntimeRecord

MAX_RUNTIMES = 200

_Listed = BeforeValidator(lambda value: value if isinstance(value, (list, tuple)) else [value])
_Names = BeforeValidator(lambda value: value.split(",") if isinstance(value, str) else value)
_Unique = After(lambda items: tuple(dict.fromkeys(items)))
_Split = BeforeValidator(lambda value: shlex.split(value) if isinstance(value, str) else value)
_Some = Field(min_length=1)

Text = Annotated[str, _Some]
Texts = Annotated[tuple[Text, ...], _Listed, _Unique]
Stacks = Annotated[tuple[Annotated[str, After(values.stack)], ...], _Some, _Names, _Unique]
Devices = Annotated[tuple[Annotated[str, After(values.device)], ...], _Some, _Names, _Unique]
Eltypes = Annotated[tuple[Annotated[str, After(values.eltype)], ...], _Some, _Names, _Unique]
Variants = Annotated[tuple[Annotated[str, After(values.variant)], ...], _Some, _Names, _Unique]
Packages = Annotated[tuple[Annotated[str, After(values.package)], ...], _Listed]
Arguments = Annotated[tuple[str, ...], _Split]
Name = Annotated[str, After(values.runtime_name)]


class _Model(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, str_strip_whitespace=True)


class RuntimeSpec(_Model):
    """How to build a runtime. Empty `stacks`, `devices` and `cases` mean the matrix's."""

    python: Annotated[str, After(values.python)] | None = None
    packages: Packages = ()
    inherit: bool = False
    resolution: Literal["highest", "lowest"] = "highest"
    lock: Text | None = None
    groups: Texts = ()
    index: Text | None = None
    env: Mapping[str, str] = {}
    stacks: Stacks = ()
    devices: Devices = ()
    cases: Texts = ()
    pytest_args: Arguments = ()
    default: bool = True
    # Set by code alone, never by the file.
    constraints: tuple[str, ...] = Field((), repr=False)  # bound a package without asking for it
    overrides: tuple[str, ...] = Field((), repr=False)  # replace what any package asks of it
    folder: Path | None = Field(None, repr=False)  # where its cases run, if not the matrix's root
    commit: str | None = Field(None, repr=False)  # of that folder, if it was fetched
    error: str | None = Field(None, repr=False)  # why it cannot be built, if already known

    @model_validator(mode="after")
    def _inherit_keeps_the_interpreter(self) -> RuntimeSpec:
        if self.inherit and self.python:
            raise ValueError("'inherit' uses the current interpreter; remove it or 'python'")
        return self


class CellPattern(_Model):
    """Some cells. An axis that is left out matches everything, and `*` matches any text."""

    case: Texts = ()
    runtime: Texts = ()
    stack: Stacks = ()
    device: Devices = ()
    eltype: Annotated[tuple[Annotated[str, After(values.eltype_label)], ...], _Names] = ()
    variant: Variants = ()
    when: Annotated[tuple[Annotated[str, After(values.condition)], ...], _Listed] = ()
    reason: str = ""

    @model_validator(mode="after")
    def _names_something(self) -> CellPattern:
        if not (self.when or any(getattr(self, axis) for axis in Cell._fields)):
            raise ValueError(f"this would match everything; name one of {', '.join(Cell._fields)}")
        return self

    def names(self, case: str) -> bool:
        return _fits(self.case, [case, case.partition("[")[0]])

    def matches(self, cell: Cell, record: RuntimeRecord) -> bool:
        eltype = cell.eltype or ""
        return (
            self.names(cell.case)
            and _fits(self.runtime, [cell.runtime])
            and _fits(self.stack, [cell.stack])
            and _fits(self.device, [cell.device])
            and _fits(self.eltype, [eltype, *eltype.split("+")])
            and _fits(self.variant, [cell.variant])
            and all(_holds(condition, record) for condition in self.when)
        )

    def describe(self) -> str:
        keys = [key for key in (*Cell._fields, "when", "kind") if getattr(self, key, ())]
        return ", ".join(f"{key}: {' '.join(getattr(self, key))}" for key in keys)


class Known(CellPattern):
    """Findings that are understood, and do not fail a run."""

    kind: Annotated[tuple[Annotated[str, After(values.kind)], ...], _Names] = ()
    reason: Text


class Allow(_Model):
    """A source site whose fallbacks and transfers are intended."""

    file: Text
    function: Text | None = None
    line: int | None = None
    source: Text | None = None
    reason: Text

    def covers(self, finding: Finding) -> bool:
        file = PurePosixPath(self.file.replace("\\", "/")).as_posix()
        return (
            finding.kind in ("scalar-fallback", "host-transfer")
            and _fits((file, f"*/{file}"), [finding.file])
            and self.function in (None, finding.function)
            and self.line in (None, finding.line)
            and (self.source or "") in (finding.source or "")
        )


class Downstream(_Model):
    """Another project, whose suite runs with ours laid over its pins."""

    name: Name | None = None
    path: Text | None = None
    git: Text | None = None
    ref: Text | None = None
    tests: Texts = ("tests",)
    python: Annotated[str, After(values.python)] | None = None
    packages: Packages = ()
    extras: Texts = ()
    groups: Texts = ()
    lock: Text | None = None
    index: Text | None = None
    env: Mapping[str, str] = {}
    pytest_args: Arguments = ()
    default: bool = True

    @model_validator(mode="after")
    def _has_one_source(self) -> Downstream:
        if (self.path is None) == (self.git is None):
            raise ValueError("give either 'path' or 'git'")
        return self


class Matrix(_Model):
    cases: Annotated[Texts, _Some] = ("cases",)
    stacks: Stacks = ("dualcast",)
    eltypes: Eltypes = ("float16", "float32", "float64", "complex64", "complex128")
    devices: Devices = ("cpu",)
    variants: Variants = ("eager",)
    timeout: float = Field(60, gt=0, le=86_400)
    runtimes: Mapping[Name, RuntimeSpec] = Field(min_length=1, max_length=MAX_RUNTIMES)
    known: Annotated[tuple[Known, ...], _Listed] = ()
    exclude: Annotated[tuple[CellPattern, ...], _Listed] = ()
    allow: Annotated[tuple[Allow, ...], _Listed] = ()
    downstream: Annotated[tuple[Downstream, ...], _Listed] = ()
    # Set by code alone, never by the file.
    path: Path = Field(Path("matrix.yaml"), repr=False)  # as the user named it
    scratch: Path | None = Field(None, repr=False)  # where to build, for throwaway runtimes

    @property
    def root(self) -> Path:
        """The folder that every path in the file is relative to."""
        return self.path.absolute().parent.resolve()

    @property
    def work_folder(self) -> Path:
        return self.scratch or self.root / ".gradmatrix"

    def spec(self, name: str) -> RuntimeSpec:
        """A runtime's spec, with what it leaves to the matrix filled in."""
        if name not in self.runtimes:
            raise values.UsageError(
                f"{self.path}: {values.unknown('runtime', name, self.runtimes)}"
            )
        spec = self.runtimes[name]
        shared = ("stacks", "devices", "cases")
        return spec.model_copy(update={k: getattr(spec, k) or getattr(self, k) for k in shared})

    def with_runtime(self, name: str, spec: RuntimeSpec, **changes: Any) -> Matrix:
        """This matrix with one more runtime, or one replaced: `spec` with `changes` made."""
        runtimes = {**self.runtimes, name: spec.model_copy(update=changes)}
        return self.model_copy(update={"runtimes": runtimes})


def _fits(patterns: tuple[str, ...], names: Iterable[str | None]) -> bool:
    return not patterns or any(name and _glob(patterns).fullmatch(name) for name in names)


@cache
def _glob(patterns: tuple[str, ...]) -> re.Pattern[str]:
    # Not fnmatch, which would read the brackets of `case[id]` as a set of characters.
    return re.compile("|".join(".*".join(map(re.escape, re.split(r"\*+", p))) for p in patterns))


def _holds(condition: str, record: RuntimeRecord) -> bool:
    wanted = _requirement(condition)
    name = canonicalize_name(wanted.name)
    version = record.python if name == "python" else record.packages.get(name)
    return version is not None and wanted.specifier.contains(version, prereleases=True)


_requirement = cache(Requirement)
