"""What is tried in a search, and what comes of it."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date

from gradmatrix.results import Result, Run
from gradmatrix.runner import BuildError
from gradmatrix.runner.request import is_whole_file


@dataclass(frozen=True)
class Wish:
    """The packages to try, as far as they can be had together."""

    home: str  # the configured runtime that lends its interpreter and its index
    fixed: Mapping[str, str]  # a package, and a requirement that must hold
    preferred: Mapping[str, str] = field(default_factory=dict)  # pins that move only if they must
    limits: tuple[str, ...] = ()  # constraints on where they move to
    as_of: date | None = None  # leaves out what was uploaded later


@dataclass(frozen=True)
class Trial:
    """A set of packages, and what the cases did with it."""

    home: str
    pins: Mapping[str, str]  # a package, and the requirement that installs it
    versions: Mapping[str, str] = field(default_factory=dict)  # as read inside, with "python"
    results: tuple[Result, ...] = ()
    error: str | None = None  # why it could not be resolved or built

    @classmethod
    def of(cls, run: Run, runtime: str) -> Trial:
        if not run.complete:
            raise KeyboardInterrupt
        record = run.runtimes[runtime]
        if record.error or not record.python:
            return cls(runtime, {}, error=record.error or "none of its devices is present")
        pins = {name: f"{name}=={version}" for name, version in record.packages.items()}
        results = tuple(result for result in run.results if result.cell.runtime == runtime)
        versions = {**record.packages, "python": record.python}
        return cls(runtime, {**pins, **record.origins}, versions, results)

    def built(self) -> Trial:
        if self.error:
            raise BuildError(f"runtime {self.home} could not be built: {self.error}")
        return self

    def obstacle(self) -> str | None:
        """Why no case got to run, in one line."""
        if self.error:
            return f"does not install: {one_line(self.error)}"
        reasons = [import_failure(result) for result in self.results]
        return next(iter(reasons), "does not have the case") if all(reasons) else None


def pinned_version(pin: str | None) -> str | None:
    """None for a package that comes from a path or a URL."""
    found = re.fullmatch(r"[\w.-]+==([\w.!+-]+)", pin or "")
    return found[1] if found else None


def is_by_path(requirement: str) -> bool:
    """Whether it names a path or a URL, and so must not be looked up in an index."""
    return "/" in requirement or requirement.removeprefix("-e ") == "."


def import_failure(result: Result) -> str | None:
    """Why the result says nothing of the code under test, if it does not."""
    if result.status in ("skipped", "unavailable"):
        return f"leaves the case {result.status}: {one_line(result.reason or '')}"
    for finding in result.findings:
        at_import = (
            finding.cause in ("ImportError", "ModuleNotFoundError")
            or finding.function == "<module>"
            or re.match(r"\s*(import|from) ", finding.source or "")
        )
        if is_whole_file(result.cell) or (finding.kind == "error" and at_import):
            return f"does not import: {one_line(finding.message)}"
    return None


def one_line(text: str) -> str:
    """Both ends of a long message are kept, since a tool gives its root cause last."""
    line = " ".join(re.sub(r"[×│├╰─▶]", " ", text).split())
    return line if len(line) <= 300 else f"{line[:120]} ... {line[-175:]}"
