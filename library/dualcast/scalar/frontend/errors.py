"""Errors that point at the user's own line."""

from __future__ import annotations

import linecache

from dualcast.scalar.ir import Location


class CompileError(TypeError):
    """Device code uses something that cannot be compiled. It has `file` and `line`."""

    def __init__(self, problem: str, file: str, line: int) -> None:
        super().__init__(problem, file, line)
        self.problem, self.file, self.line = problem, file, line
        self.callers: list[Location] = []

    def __str__(self) -> str:
        lines = [f"{self.file}:{self.line}: {self.problem}"]
        if source := linecache.getline(self.file, self.line).strip():
            lines.append(f"    {source}")
        lines += [f"  called from {file}:{line}" for file, line in self.callers]
        return "\n".join(lines)


def located(error: Exception, location: Location | None) -> Exception:
    """The error to raise for one that arose at `location`."""
    if location is None or isinstance(error, (CompileError, RecursionError)):
        return error
    plain = type(error) in (TypeError, ValueError)
    return CompileError(str(error) if plain else f"{type(error).__name__}: {error}", *location)
