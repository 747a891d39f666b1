"""The variables of a call, or of a comprehension."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from typing import Any, Protocol

from dualcast.scalar import ir
from dualcast.scalar.builder import Symbol
from dualcast.scalar.frontend.flow import Owner, current
from dualcast.scalar.frontend.joining import UNSET, UNUSED, Conflict, Perhaps


class Scope(Protocol):
    file: str

    def lookup(self, name: str) -> Any: ...

    def assign(self, name: str, value: Any) -> None: ...

    def imported(self, module: str) -> Any: ...


class Frame(Owner):
    def __init__(self, parent: Scope, names: set[str]) -> None:
        super().__init__()
        self.parent, self.names, self.file = parent, names, parent.file
        self.flow = current()

    def __getitem__(self, name: str) -> Any:
        return self.flow.state.get((self, name), UNSET)

    def __setitem__(self, name: str, value: Any) -> None:
        self.flow.state[self, name] = value

    def imported(self, module: str) -> Any:
        return self.parent.imported(module)

    def lookup(self, name: str) -> Any:
        if name not in self.names:
            return self.parent.lookup(name)
        value = self[name]
        if isinstance(value, Perhaps):
            self.flow.builder.effect("check", [value.is_set], f"{name} is read before it is set")
            value = self[name] = value.value
        if isinstance(value, Conflict):
            raise TypeError(
                f"{name} is {value.reason}, and only the device can tell which it takes"
            )
        if value is UNSET or value is UNUSED:
            raise TypeError(f"{name} is read before it is set")
        return value

    def assign(self, name: str, value: Any) -> None:
        if name not in self.names:
            self.parent.assign(name, value)
            return
        atom = value.atom if isinstance(value, Symbol) else None
        if isinstance(atom, ir.Var) and atom.name == "t":
            object.__setattr__(atom, "name", name)  # only a hint, for the generated source
        self[name] = value


def own_nodes(nodes: Sequence[ast.AST]) -> Iterator[ast.AST]:
    """Walks syntax, but not into the functions that it defines or a comprehension's targets."""
    for node in nodes:
        yield node
        if isinstance(node, ast.comprehension):
            yield from own_nodes([node.iter, *node.ifs])
        elif not isinstance(node, (ast.FunctionDef, ast.Lambda)):
            yield from own_nodes(list(ast.iter_child_nodes(node)))


def bound_names(nodes: Sequence[ast.AST]) -> set[str]:
    bound, foreign = set(), set()
    for node in own_nodes(nodes):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            bound.add(node.id)
        elif isinstance(node, ast.FunctionDef):
            bound.add(node.name)
        elif isinstance(node, ast.alias):
            bound.add(node.asname or node.name.partition(".")[0])
        elif isinstance(node, (ast.Global, ast.Nonlocal)):
            foreign.update(node.names)
    return bound - foreign
