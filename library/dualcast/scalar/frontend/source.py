"""Finds the syntax tree that a function was compiled from."""

from __future__ import annotations
import __future__

import ast
import dis
import linecache
import sys
import warnings
from bisect import bisect_left
from collections.abc import Iterator
from functools import lru_cache
from types import CodeType
from typing import Any, TypeAlias

Definition: TypeAlias = "ast.FunctionDef | ast.Lambda"

# How a method call is compiled depends on the module's imports, and so do the lengths of jumps.
_SYNONYMS = {"LOAD_METHOD": "LOAD_ATTR", "CALL_METHOD": "CALL_FUNCTION"}
_PADDING = ("NOP", "PUSH_NULL", "EXTENDED_ARG")


def definition_of(function: Any) -> Definition | None:
    """None if the source cannot be read, or has been edited since it ran."""
    code = function.__code__
    return next(filter(None, (_find(code, source) for source in _sources(function))), None)


def _sources(function: Any) -> Iterator[str]:
    file = function.__code__.co_filename
    yield "".join(linecache.getlines(file, function.__globals__))
    linecache.checkcache(file)
    yield "".join(linecache.getlines(file, function.__globals__))
    if file == "<string>" and sys.argv[:1] == ["-c"]:
        yield sys.orig_argv[-len(sys.argv)]


@lru_cache(1024)
def _find(code: CodeType, source: str) -> Definition | None:
    candidates = _definitions(source).get((code.co_name, code.co_firstlineno), [])
    if any(name.startswith("@py") for name in code.co_names + code.co_varnames):
        return next(iter(candidates), None)  # pytest has rewritten its assertions
    wanted = _essence(code)
    return next((node for node in candidates if _essence(_compiled(node, code)) == wanted), None)


@lru_cache(32)
def _definitions(source: str) -> dict[tuple[str, int], list[Definition]]:
    found: dict[tuple[str, int], list[Definition]] = {}
    try:
        tree = ast.parse(source)
    except SyntaxError:
        return found
    for node in ast.walk(tree):
        if isinstance(node, ast.Lambda):
            found.setdefault(("<lambda>", node.lineno), []).append(node)
        elif isinstance(node, ast.FunctionDef):
            first = min(part.lineno for part in [node, *node.decorator_list])  # type: ignore[attr-defined]
            found.setdefault((node.name, first), []).append(node)
    return found


def _compiled(node: Definition, like: CodeType) -> CodeType:
    """Compiles a definition alone, inside a function that provides its free variables."""
    name = getattr(node, "name", "_")
    is_global = "pass" if name in like.co_freevars else f"global {name}"
    module: Any = ast.parse(f"def outer({', '.join(like.co_freevars)}): {is_global}")
    inner = ast.copy_location(ast.Expr(node), node) if isinstance(node, ast.Lambda) else node
    module.body[0].body.append(inner)
    flags = like.co_flags & __future__.annotations.compiler_flag
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", SyntaxWarning)  # given once already
        (outer,) = nested_code(compile(module, like.co_filename, "exec", flags, dont_inherit=True))
    return list(nested_code(outer))[-1]  # lambdas among its defaults come first


def nested_code(code: CodeType) -> Iterator[CodeType]:
    return (one for one in code.co_consts if isinstance(one, CodeType))


def _essence(code: CodeType) -> list[Any]:
    """What the code does, leaving out what depends on where it was compiled."""
    essence: list[Any] = [code.co_varnames, code.co_argcount]
    real = [one for one in dis.get_instructions(code) if one.opname not in _PADDING]
    offsets = [one.offset for one in real]
    for one in real:
        value = one.argval
        if isinstance(value, CodeType):
            value = _essence(value)
        elif one.opcode in dis.hasjrel + dis.hasjabs:
            value = bisect_left(offsets, one.argval)
        elif isinstance(value, str):
            value = value.rpartition(".<locals>.")[2]  # Python 3.10 holds qualified names
        elif not isinstance(value, frozenset):
            value = repr(value)
        essence.append((_SYNONYMS.get(one.opname, one.opname), value))
    return essence
