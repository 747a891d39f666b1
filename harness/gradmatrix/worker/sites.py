"""Source sites: whose code a file holds, and how a finding names a line in it."""

from __future__ import annotations

import linecache
import os
import re
import sys
import sysconfig
from dataclasses import replace
from functools import cache
from pathlib import Path
from traceback import walk_tb

from gradmatrix.results import ASSERTIONS, Finding
from gradmatrix.worker.stacks import BUILT_IN
from gradmatrix.worker.statements import statements_at

_INSTALLED = re.compile(r".*/(site|dist)-packages/")
_STANDARD_LIBRARY = sysconfig.get_path("stdlib") + os.sep
PYTEST = ("_pytest", "pluggy")
PLUMBING = ("gradmatrix", *PYTEST, *BUILT_IN)


@cache
def is_inside(file: str, packages: tuple[str, ...]) -> bool:
    """Whether a file that is running belongs to one of these packages."""
    paths = (getattr(sys.modules.get(name), "__path__", ()) for name in packages)
    return any(file.startswith(folder + os.sep) for path in paths for folder in path)


@cache
def is_users(file: str, plumbing: tuple[str, ...] = PLUMBING) -> bool:
    standard = file.startswith(_STANDARD_LIBRARY) and not _INSTALLED.match(file)
    return not (standard or file.startswith("<") or is_inside(file, plumbing))


@cache
def portable_path(file: str, root: Path) -> str:
    """A name for the file that is the same in every runtime and on every machine."""
    if installed := _INSTALLED.match(file):
        return file[installed.end() :]
    return Path(os.path.relpath(root / file, root)).as_posix()


def placed(finding: Finding, root: Path) -> Finding:
    """The finding with a portable path and its line's text."""
    if finding.file is None:
        return finding
    source = finding.source or linecache.getline(str(root / finding.file), finding.line or 0)
    return replace(finding, file=portable_path(finding.file, root), source=source.strip() or None)


def error_finding(error: BaseException) -> Finding:
    """An exception, at the last of the user's lines that it passed."""
    name = type(error).__name__
    finding = Finding("error", f"{name}: {error}".strip()[:2000], cause=name)
    if isinstance(error, SyntaxError) and error.filename and is_users(error.filename):
        return replace(finding, file=error.filename, line=error.lineno)
    if name in ASSERTIONS:
        finding = replace(finding, statements=statements_of(error))
    for frame, line in reversed(list(walk_tb(error.__traceback__))):
        code = frame.f_code
        if is_users(code.co_filename):
            return replace(finding, file=code.co_filename, line=line, function=code.co_name)
    return finding


def statements_of(error: BaseException) -> str | None:
    """The last of the user's statements that an exception passed, then its callers in the test."""
    passed = [(frame.f_code.co_filename, line) for frame, line in walk_tb(error.__traceback__)]
    places = [(file, line) for file, line in passed if line and is_users(file)]
    # The calls in between are the business of the code under test, which may rearrange them.
    tests = [file for file, _ in places if Path(file).name.startswith("test")]
    home = next(iter(tests or (file for file, _ in places if not _INSTALLED.match(file))), None)
    return statements_at([*places[-1:], *(one for one in reversed(places) if one[0] == home)])
