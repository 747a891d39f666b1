"""Runs statements and calls. `break`, `continue` and `return` set flags in the call's frame."""

from __future__ import annotations

import ast
import inspect
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from dualcast.scalar.frontend.arithmetic import OPERATORS, operate
from dualcast.scalar.frontend.errors import CompileError
from dualcast.scalar.frontend.expressions import Expressions, get_item, set_item
from dualcast.scalar.frontend.flow import RETURNED, current
from dualcast.scalar.frontend.joining import UNUSED, Conflict
from dualcast.scalar.frontend.ranks import Demand, demands, unmet
from dualcast.scalar.frontend.records import Record, attribute
from dualcast.scalar.frontend.scopes import Scope, bound_names, own_nodes
from dualcast.scalar.frontend.sequences import List, each
from dualcast.scalar.frontend.source import Definition
from dualcast.scalar.frontend.text import concatenated, literal, require, text_of
from dualcast.scalar.frontend.values import negation
from dualcast.scalar.frontend.views import Cell

SKIPPING, BROKE, RESULT = "is skipping", "has broken", "its result"
_JUMPS = (ast.Return, ast.Break, ast.Continue, ast.Raise)


class Closure:
    """A function whose calls are inlined."""

    def __init__(
        self,
        node: Definition,
        scope: Scope,
        default: Callable[[str], Any],
        wanted: frozenset[Demand] = frozenset(),
    ) -> None:
        self.node, self.scope, self.default, self.demands = node, scope, default, wanted
        self.name = getattr(node, "name", "<lambda>")
        self.__signature__ = _signature(node.args)

    def description(self) -> str:
        return f"the function {self.name}"

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        flow, node, arguments = current(), self.node, self._arguments(args, kwargs)
        body: list[Any] = node.body if isinstance(node.body, list) else [node.body]
        frame, caller = Call(self.scope, bound_names(body) | set(arguments)), flow.builder.location
        for name, value in arguments.items():
            frame[name] = value
        try:
            result = (
                frame.run(body) if isinstance(node, ast.FunctionDef) else frame.evaluate(body[0])
            )
        except CompileError as error:
            error.callers += [caller] if caller else []
            raise
        if not any(isinstance(one, _KEEP_FRAME) for one in own_nodes(body)):
            flow.state = {key: value for key, value in flow.state.items() if key[0] is not frame}
        if isinstance(result, Conflict):
            raise TypeError(f"{self.name} returns {result.reason}")
        return None if result is UNUSED else result

    def _arguments(self, args: Any, kwargs: Any) -> dict[str, Any]:
        parameters = self.__signature__.parameters
        try:
            arguments = self.__signature__.bind(*args, **kwargs).arguments
        except TypeError as error:
            raise TypeError(f"{self.name}: {error}") from None
        if reason := unmet(self.demands, list(parameters), arguments):
            raise TypeError(f"{self.name}: {reason}")
        for name, parameter in parameters.items():
            if name not in arguments:
                empty: dict[Any, Any] = {parameter.VAR_POSITIONAL: (), parameter.VAR_KEYWORD: {}}
                is_rest = parameter.kind in empty
                arguments[name] = empty[parameter.kind] if is_rest else self.default(name)
        return arguments


_KEEP_FRAME = (ast.Lambda, ast.FunctionDef, ast.GeneratorExp)


def defaults_of(args: ast.arguments) -> dict[str, ast.expr]:
    positional = zip(reversed(args.posonlyargs + args.args), reversed(args.defaults), strict=False)
    named = zip(args.kwonlyargs, args.kw_defaults, strict=True)
    return {arg.arg: default for arg, default in [*positional, *named] if default is not None}


def _signature(args: ast.arguments) -> inspect.Signature:
    parameter, defaults = inspect.Parameter, defaults_of(args)
    groups: Any = {
        parameter.POSITIONAL_ONLY: args.posonlyargs,
        parameter.POSITIONAL_OR_KEYWORD: args.args,
        parameter.VAR_POSITIONAL: [args.vararg],
        parameter.KEYWORD_ONLY: args.kwonlyargs,
        parameter.VAR_KEYWORD: [args.kwarg],
    }
    return inspect.Signature(
        [
            parameter(arg.arg, kind, default=defaults.get(arg.arg, parameter.empty))
            for kind, group in groups.items()
            for arg in filter(None, group)
        ]
    )


class Call(Expressions):
    def run(self, body: Sequence[ast.stmt]) -> Any:
        self._flags(False)
        self[RESULT] = UNUSED
        self.block([*body, ast.copy_location(ast.Return(None), body[-1])])
        return self[RESULT]

    def _flags(self, value: Any) -> None:
        self[SKIPPING] = self[BROKE] = self[RETURNED] = value

    def define(self, node: Definition) -> Closure:
        defaults = {name: self.evaluate(one) for name, one in defaults_of(node.args).items()}
        parameters = (one for one in ast.walk(node.args) if isinstance(one, ast.arg))
        annotations = {
            one.arg: ast.unparse(one.annotation).rpartition(".")[2]
            for one in parameters
            if one.annotation
        }
        return Closure(node, self, defaults.__getitem__, demands(annotations, {}))

    def block(self, body: Sequence[ast.stmt]) -> None:
        for at, statement in enumerate(body):
            if self[SKIPPING] is not False:
                self.flow.branch(self[SKIPPING], self._skip, partial(self._resume, body[at:]))
                return
            if isinstance(statement, ast.If) and isinstance(statement.body[-1], _JUMPS):
                # The rest is an else branch in all but name, and as one it needs no flag.
                whole = ast.If(statement.test, statement.body, [*statement.orelse, *body[at + 1 :]])
                self.evaluate(ast.copy_location(whole, statement))
                return
            self.evaluate(statement)

    def _skip(self) -> None:
        self[SKIPPING] = True

    def _resume(self, body: Sequence[ast.stmt]) -> None:
        self._flags(False)
        self[RESULT] = UNUSED
        self.block(body)

    def _Expr(self, node: ast.Expr) -> None:
        self.evaluate(node.value)

    def _Pass(self, node: ast.stmt) -> None:
        pass

    _Global = _Nonlocal = _Pass  # `bound_names` has dealt with them

    def _Import(self, node: ast.Import) -> None:
        for alias in node.names:
            module, top = self.imported(alias.name), alias.name.partition(".")[0]
            self.assign(alias.asname or top, module if alias.asname else self.imported(top))

    def _ImportFrom(self, node: ast.ImportFrom) -> None:
        module = self.imported("." * node.level + (node.module or ""))
        for alias in node.names:
            self.assign(alias.asname or alias.name, attribute(module, alias.name))

    def _FunctionDef(self, node: ast.FunctionDef) -> None:
        function = self.define(node)
        for decorator in reversed(node.decorator_list):
            function = self.evaluate(decorator)(function)
        self.assign(node.name, function)

    def _Assign(self, node: ast.Assign) -> None:
        value = self.evaluate(node.value)
        for target in node.targets:
            self.store(target, value)

    def _AnnAssign(self, node: ast.AnnAssign) -> None:
        if node.value is not None:
            self.store(node.target, self.evaluate(node.value))

    def _AugAssign(self, node: ast.AugAssign) -> None:
        target = node.target
        if isinstance(target, ast.Subscript):
            container, index = self.evaluate(target.value), self.evaluate(target.slice)
            old, store = get_item(container, index), partial(set_item, container, index)
        else:
            old, store = self.evaluate(target), partial(self.store, target)
        change = self.evaluate(node.value)
        if isinstance(old, Cell):  # in place, as for any array
            old.write(operate(type(node.op), old, change))
        elif isinstance(old, List) and isinstance(node.op, ast.Add):
            old.extend(change)
        elif isinstance(old, List) and isinstance(node.op, ast.Mult):
            old.repeat(change)
        elif isinstance(old, Record) and (
            method := old.method(f"__i{OPERATORS[type(node.op)][1]}__")
        ):
            store(method(change))
        else:
            store(operate(type(node.op), old, change))

    def _Assert(self, node: ast.Assert) -> None:
        def fail() -> None:
            message = self.evaluate(node.msg) if node.msg else ast.unparse(node.test)
            require(False, concatenated([literal("assertion failed: "), text_of(message)]))

        self.flow.branch(self.condition(node.test), lambda: None, fail)

    def _Raise(self, node: ast.Raise) -> None:
        if node.exc is None:
            raise TypeError("device code has no exception to raise again")
        call = node.exc if isinstance(node.exc, ast.Call) else ast.Call(node.exc, [], [])
        parts = [ast.unparse(call.func), *map(self.evaluate, call.args)]
        message = concatenated(map(text_of, parts), ": ")
        if self.flow.depth == 0 and not message.values:
            raise TypeError(f"this always raises {message.template.format()}")
        require(False, message)
        self._flags(True)

    def _Return(self, node: ast.Return) -> None:
        result = node.value and self.evaluate(node.value)
        self[RESULT] = result
        self._flags(True)

    def _Break(self, node: ast.Break) -> None:
        self[SKIPPING] = self[BROKE] = True

    def _Continue(self, node: ast.Continue) -> None:
        self[SKIPPING] = True

    def _If(self, node: ast.If) -> None:
        paths = (partial(self.block, path) for path in (node.body, node.orelse))
        self.flow.branch(self.condition(node.test), *paths)

    def _iterate(self, body: Sequence[ast.stmt]) -> None:
        self._resume(body)
        self[SKIPPING] = False

    def _For(self, node: ast.For) -> None:
        def once(item: Any) -> None:
            self.store(node.target, item)
            self._iterate(node.body)

        jumps = (ast.Break, ast.Return, ast.Raise)
        may_stop = any(isinstance(one, jumps) for one in own_nodes(node.body))
        each(self.evaluate(node.iter), once, stopped=(lambda: self[BROKE]) if may_stop else None)
        self._leave_loop(node)

    def _While(self, node: ast.While) -> None:
        def once() -> Any:
            self._iterate(node.body)
            return self.flow.branch(self[BROKE], lambda: False, lambda: self.condition(node.test))

        self.flow.repeat_while(self.condition(node.test), once)
        is_endless = isinstance(node.test, ast.Constant) and node.test.value
        if is_endless and not _breaks(node.body):
            self._flags(True)
        self._leave_loop(node)

    def _leave_loop(self, node: ast.For | ast.While) -> None:
        finished = negation(self[BROKE])
        self._flags(self[RETURNED])
        if node.orelse:
            self.flow.branch(finished, partial(self._resume, node.orelse), lambda: None)


def _breaks(nodes: Sequence[ast.AST]) -> bool:
    """Whether there is a `break` that belongs to no loop among these."""
    return any(
        isinstance(node, ast.Break)
        or _breaks(
            node.orelse if isinstance(node, (ast.For, ast.While)) else [*ast.iter_child_nodes(node)]
        )
        for node in nodes
    )
