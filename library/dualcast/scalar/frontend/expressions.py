"""Evaluates expressions."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from dualcast.scalar.builder import Symbol
from dualcast.scalar.frontend import library
from dualcast.scalar.frontend.arithmetic import compare, operate
from dualcast.scalar.frontend.errors import located
from dualcast.scalar.frontend.flow import current
from dualcast.scalar.frontend.records import attribute
from dualcast.scalar.frontend.scopes import Frame, bound_names
from dualcast.scalar.frontend.sequences import Generated, List, each, item_of
from dualcast.scalar.frontend.source import Definition
from dualcast.scalar.frontend.text import concatenated, text_of
from dualcast.scalar.frontend.values import (
    ATOMS,
    described,
    is_number,
    known,
    negation,
    truth,
)
from dualcast.scalar.frontend.views import View
from dualcast.scalar.ir import Location
from dualcast.scalar.operand import NUMBERS

_SPELLINGS = {"ClassDef": "class", "Delete": "del", "YieldFrom": "yield", "SetComp": "set"}


class Expressions(Frame):
    def evaluate(self, node: Any) -> Any:
        """Runs any node, with its line as the place of the steps and errors that it gives."""
        builder, kind = self.flow.builder, type(node).__name__
        outer, builder.location = builder.location, Location(self.file, node.lineno)
        try:
            if not hasattr(self, f"_{kind}"):
                raise TypeError(f"device code has no `{_SPELLINGS.get(kind, kind.lower())}`")
            value = known(getattr(self, f"_{kind}")(node))
        except Exception as error:
            raise located(error, builder.location) from None
        builder.location = outer
        return value

    def define(self, node: Definition) -> Any:
        raise NotImplementedError

    def store(self, target: ast.expr, value: Any) -> None:
        if isinstance(target, ast.Name):
            self.assign(target.id, value)
        elif isinstance(target, (ast.Tuple, ast.List)):
            for part, item in zip(target.elts, _unpacked(value, target.elts), strict=True):
                self.store(part.value if isinstance(part, ast.Starred) else part, item)
        elif isinstance(target, ast.Subscript):
            set_item(self.evaluate(target.value), self.evaluate(target.slice), value)
        else:
            raise TypeError("device code cannot assign to an attribute")

    def _items(self, nodes: Sequence[ast.expr]) -> tuple[Any, ...]:
        items: list[Any] = []
        for node in nodes:
            starred = isinstance(node, ast.Starred)
            items.extend(self.evaluate(node.value) if starred else [self.evaluate(node)])  # type: ignore[attr-defined]
        return tuple(items)

    def _Constant(self, node: ast.Constant) -> Any:
        return node.value

    def _Name(self, node: ast.Name) -> Any:
        return self.lookup(node.id)

    def _NamedExpr(self, node: ast.NamedExpr) -> Any:
        value = self.evaluate(node.value)
        self.assign(node.target.id, value)
        return value

    def _Tuple(self, node: ast.Tuple) -> Any:
        return self._items(node.elts)

    def _List(self, node: ast.List) -> Any:
        return List(self._items(node.elts))

    def _Dict(self, node: ast.Dict) -> Any:
        entries: dict[Any, Any] = {}
        for key, value in zip(node.keys, node.values, strict=True):
            if key is None:
                entries.update(self.evaluate(value))
            else:
                entries[_key(self.evaluate(key))] = self.evaluate(value)
        return entries

    def _Slice(self, node: ast.Slice) -> Any:
        return slice(
            *(part and self.evaluate(part) for part in (node.lower, node.upper, node.step))
        )

    def _Lambda(self, node: ast.Lambda) -> Any:
        return self.define(node)

    def _Attribute(self, node: ast.Attribute) -> Any:
        value = self.evaluate(node.value)
        if is_number(value):
            return library.number_attribute(value, node.attr)
        if isinstance(value, View) and node.attr in ("sum", "prod", "min", "max", "mean", "dot"):
            return partial(library.MEANINGS[getattr(np, node.attr)], value)
        if isinstance(value, dict) and node.attr not in ("get", "items", "keys", "values"):
            raise TypeError("device code cannot change a dict")
        return attribute(value, node.attr)

    def _Subscript(self, node: ast.Subscript) -> Any:
        return get_item(self.evaluate(node.value), self.evaluate(node.slice))

    def _UnaryOp(self, node: ast.UnaryOp) -> Any:
        if isinstance(node.op, ast.Not):
            return negation(self.condition(node.operand))
        return operate(type(node.op), self.evaluate(node.operand))

    def _BinOp(self, node: ast.BinOp) -> Any:
        left, right = self.evaluate(node.left), self.evaluate(node.right)
        is_negated = isinstance(getattr(node.right, "op", None), ast.USub)
        if isinstance(node.op, ast.Pow) and is_negated and is_number(left):
            left = library.inexact(left)  # as in Python, 2 ** -k is a float
        return operate(type(node.op), left, right)

    def _Compare(self, node: ast.Compare) -> Any:
        def chain(left: Any, at: int) -> Any:
            right = self.evaluate(node.comparators[at])
            holds = compare(type(node.ops[at]), left, right)
            if at + 1 == len(node.ops):
                return holds
            return self.flow.branch(holds, lambda: chain(right, at + 1), lambda: False)

        return chain(self.evaluate(node.left), 0)

    def condition(self, node: ast.expr) -> Any:
        if isinstance(node, ast.BoolOp):
            return self._BoolOp(node, self.condition)
        return truth(self.evaluate(node))

    def _BoolOp(self, node: ast.BoolOp, evaluate: Any = None, at: int = 0) -> Any:
        value = (evaluate or self.evaluate)(node.values[at])
        if at + 1 == len(node.values):
            return value
        is_and = isinstance(node.op, ast.And)
        decided = (not is_and) if isinstance(value, Symbol) and value.type is bool else value
        paths = [lambda: self._BoolOp(node, evaluate, at + 1), lambda: decided]
        return self.flow.branch(value, *(paths if is_and else paths[::-1]))

    def _IfExp(self, node: ast.IfExp) -> Any:
        paths = (partial(self.evaluate, path) for path in (node.body, node.orelse))
        return self.flow.branch(self.condition(node.test), *paths)

    def _Call(self, node: ast.Call) -> Any:
        function, args = self.evaluate(node.func), self._items(node.args)
        kwargs: dict[str, Any] = {}
        for keyword in node.keywords:
            value = self.evaluate(keyword.value)
            kwargs.update({keyword.arg: value} if keyword.arg else value)
        if isinstance(function, type):
            return library.construct(function, *args, **kwargs)
        if not callable(function):
            raise TypeError(f"cannot call {described(function)}")
        return function(*args, **kwargs)

    def _JoinedStr(self, node: ast.JoinedStr) -> Any:
        text = concatenated(text_of(self.evaluate(part)) for part in node.values)
        return text if text.values else text.template.format()

    def _FormattedValue(self, node: ast.FormattedValue) -> Any:
        spec = self.evaluate(node.format_spec) if node.format_spec else ""
        return text_of(self.evaluate(node.value), spec)

    def _GeneratorExp(self, node: ast.GeneratorExp | ast.ListComp) -> Generated:
        outermost = self.evaluate(node.generators[0].iter)

        def run(body: Callable[[Any], None], unroll: bool) -> None:
            inner = type(self)(self, bound_names([clause.target for clause in node.generators]))
            inner._generate(node, 0, outermost, body, unroll)

        return Generated(run)

    def _generate(
        self, node: Any, at: int, items: Any, body: Callable[[Any], None], unroll: bool
    ) -> None:
        clause = node.generators[at]

        def passing(tests: list[ast.expr]) -> None:
            if tests:
                self.flow.branch(self.condition(tests[0]), lambda: passing(tests[1:]), lambda: None)
            elif at + 1 < len(node.generators):
                self._generate(
                    node, at + 1, self.evaluate(node.generators[at + 1].iter), body, unroll
                )
            else:
                body(self.evaluate(node.elt))

        def visit(item: Any) -> None:
            self.store(clause.target, item)
            passing(clause.ifs)

        each(items, visit, unroll)

    def _ListComp(self, node: ast.ListComp) -> Any:
        return List(self._GeneratorExp(node))


def _key(key: Any) -> Any:
    if isinstance(key, tuple):
        return tuple(map(_key, key))
    if not isinstance(key, (*ATOMS, *NUMBERS)):
        raise TypeError("a dict's key must be known at compile time")
    return key


def get_item(container: Any, index: Any) -> Any:
    # A Ref is replaced by what it holds, so `ref[()]` is that too.
    is_whole = index is ... or (isinstance(index, tuple) and not index)
    if is_whole and not isinstance(container, View):
        return container
    if isinstance(container, tuple):
        return item_of(container, index)
    if not hasattr(type(container), "__getitem__") or isinstance(container, NUMBERS):
        raise TypeError(
            f"cannot index {described(container)}; to give broadcast a whole array, use dc.Ref"
        )
    return container[_key(index) if isinstance(container, dict) else index]


def set_item(container: Any, index: Any, value: Any) -> None:
    if not isinstance(container, (View, List)):
        raise TypeError(
            f"cannot assign into {described(container)}: device code changes only arrays, Refs, "
            "lists that it made itself, and what dc.local_array and dc.shared_array give"
        )
    container[index] = value


def _unpacked(value: Any, targets: Sequence[ast.expr]) -> list[Any]:
    star = next((i for i, one in enumerate(targets) if isinstance(one, ast.Starred)), None)
    if isinstance(value, View) and star is None and isinstance(value.rows().count, Symbol):
        text = f"cannot unpack {{}} values into {len(targets)} names"
        current().builder.effect("check", [value.shape[0] == len(targets), value.shape[0]], text)
        return [value[i] for i in range(len(targets))]
    if is_number(value):
        raise TypeError(f"cannot unpack {described(value)}")
    items = list(value)
    if star is not None and len(items) >= len(targets) - 1:
        end = len(items) - (len(targets) - 1 - star)
        items[star:end] = [List(items[star:end])]
    if len(items) != len(targets):
        raise ValueError(f"cannot unpack {len(items)} values into {len(targets)} names")
    return items
