"""The statements that led to a failure, in a form that survives moving and reformatting them."""

from __future__ import annotations

import ast
import linecache
import warnings
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)


class _Statement(NamedTuple):
    lines: range
    scope: ast.AST  # the function or module that holds it
    node: ast.stmt

    @property
    def code(self) -> str:
        """A compound statement is known by its first line."""
        return ast.unparse(self.node).partition("\n")[0]


def statements_at(places: Iterable[tuple[str, int]]) -> str | None:
    """The statement at each file and line, one to a line of text."""
    # A lambda or a comprehension has a frame of its own, within its caller's statement.
    found = dict.fromkeys(filter(None, (_statement_at(*place) for place in places)))
    return "\n".join(found) or None


def _statement_at(file: str, line: int) -> str | None:
    statements = _parsed("".join(linecache.getlines(file)))
    around = [one for one in statements if line in one.lines]
    if not around:
        return None
    own, code = around[-1], around[-1].code
    twins = [one for one in statements if one.scope is own.scope and one.code == code]
    return code if len(twins) == 1 else f"{code}  # {twins.index(own) + 1} of {len(twins)}"


@lru_cache(maxsize=8)
def _parsed(text: str) -> list[_Statement]:
    try:
        with warnings.catch_warnings():  # the import has given them once
            warnings.simplefilter("ignore")
            module = ast.parse(text)
        _blur_lambdas(module)
        return list(_statements(module, module))
    except (SyntaxError, ValueError, RecursionError):  # such as a template, or a file since edited
        return []


def _statements(parent: ast.AST, scope: ast.AST) -> Iterator[_Statement]:
    """In the order of the source."""
    for node in ast.iter_child_nodes(parent):
        if isinstance(node, ast.stmt):
            lines = range(node.lineno, (node.end_lineno or node.lineno) + 1)
            yield _Statement(lines, scope, node)
        if not isinstance(node, ast.expr):
            yield from _statements(node, node if isinstance(node, _FUNCTIONS) else scope)


def _blur_lambdas(module: ast.Module) -> None:
    """Mending a part of `vjp=lambda ...`, or renaming a lambda's parameter, makes no new call."""
    for node in ast.walk(module):
        if isinstance(node, ast.keyword) and isinstance(node.value, ast.Lambda):
            node.value = ast.Constant(...)
        elif isinstance(node, ast.Lambda):
            names = {one.arg: f"_{place}" for place, one in enumerate(node.args.args)}
            for inner in ast.walk(node):
                if isinstance(inner, ast.arg):
                    inner.arg = names.get(inner.arg, inner.arg)
                elif isinstance(inner, ast.Name):
                    inner.id = names.get(inner.id, inner.id)
