"""Turns a function of the IR into Python source over NumPy values, once."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from dualcast.devices.cpu.masks import narrow, rounds, select
from dualcast.scalar import dtypes, ir
from dualcast.scalar.table import ROWS

# On NumPy's scalars an operator is twenty times as quick as its ufunc.
_OPERATORS: dict[Any, str] = {
    np.add: "+",
    np.subtract: "-",
    np.multiply: "*",
    np.equal: "==",
    np.not_equal: "!=",
    np.less: "<",
    np.less_equal: "<=",
    np.greater: ">",
    np.greater_equal: ">=",
}

_bytecode = lru_cache(4096)(compile)  # the source names no eltype, so many functions share one


def compile_function(
    function: ir.Function, stored: Sequence[dtypes.DType | None] = ()
) -> Callable[..., Any]:
    """Gives `run(lanes, *parameters, *accumulators, *destinations)`.

    A result with an eltype in `stored` is written to its destination; the rest are returned. Steps
    that are not arithmetic go to a method of their buffer, or else of `lanes`, by their first word.
    """
    writer = _Writer(function, stored)
    exec(_bytecode(writer.source(), f"<dualcast {function.name}>", "exec"), writer.namespace)
    return writer.namespace.pop("run")


def private_bytes(function: ir.Function, space: str) -> int:
    """What the function's own buffers of one space take."""
    own = (buffer for buffer in ir.buffers(function.body) if buffer.space == space)
    return sum((buffer.size or 0) * buffer.dtype.itemsize for buffer in own)


def _reads(statement: ir.Statement) -> list[Any]:
    return [name for inner in ir.walk((statement,)) for name in ir.operands_of(inner)]


class _Writer:
    def __init__(self, function: ir.Function, stored: Sequence[dtypes.DType | None]) -> None:
        self.function = function
        self.namespace: dict[str, Any] = {"narrow": narrow, "rounds": rounds, "where": np.where}
        self.names: dict[Any, str] = {}
        self.lines: list[str] = []
        results = list(zip(function.results, stored, strict=True))
        self.returned = [result for result, dtype in results if dtype is None]
        self.stores = {
            f"out{i}": (result, dtype)
            for i, (result, dtype) in enumerate(results)
            if dtype is not None
        }
        self.direct: dict[Any, str] = {
            one: out for out, (one, dtype) in self.stores.items() if one.dtype == dtype
        }

    def source(self) -> str:
        function = self.function
        given = [*map(self.name, function.params + function.accumulators), *self.stores]
        self.lines.append(f"def run(lanes, {', '.join(given)}):")
        read = [name for statement in function.body for name in _reads(statement)]
        for name in dict.fromkeys([*read, *ir.mutated(function.body), *function.results]):
            if isinstance(name, ir.Buffer) and name.space in ("local", "shared"):
                self.write(1, f"{self.name(name)} = lanes.allocate({self.constant(name)})")
            elif isinstance(name, ir.Var) and name.mutable:
                self.write(1, f"{self.name(name)} = {self.constant(name.dtype.type(0))}")
        self.block(function.body, "True", 1)
        for out, (result, dtype) in self.stores.items():
            self.write(1, f"{out}[...] = {self.converted(result, dtype)}")
        self.write(1, f"return [{', '.join(map(self.name, self.returned))}]")
        return "\n".join(self.lines)

    def write(self, depth: int, line: str) -> None:
        self.lines.append(" " * depth + line)

    def constant(self, value: Any) -> str:
        name = f"c{len(self.namespace)}"
        self.namespace[name] = value
        return name

    def name(self, name: Any) -> str:
        if name not in self.names:
            known = isinstance(name, ir.Const)
            self.names[name] = self.constant(name.value) if known else f"v{len(self.names)}"
        return self.names[name]

    def block(self, block: ir.Block, mask: str, depth: int) -> None:
        if not block:
            self.write(depth, "pass")
        reads = [_reads(statement) for statement in block]
        last_read = {name: i for i, names in enumerate(reads) for name in names}
        own = {one.target for one in block if isinstance(one, ir.Step)} - {*self.function.results}
        for i, statement in enumerate(block):
            if isinstance(statement, ir.Step):
                unread = statement.target in own and statement.target not in last_read
                self.step(statement, mask, depth, unread)
            else:
                self.control(statement, mask, depth)
            # Freed at once, a temporary's memory is used again while it is still in the cache.
            for name in dict.fromkeys(reads[i]):
                if name in own and last_read[name] == i and not name.mutable:
                    self.write(depth, f"del {self.name(name)}")

    def control(self, statement: ir.If | ir.For | ir.While, mask: str, depth: int) -> None:
        inner, subject = f"m{depth}", self.name(ir.operands_of(statement)[0])
        if isinstance(statement, ir.For):
            counter = self.name(statement.counter)
            self.write(depth, f"for {counter}, {inner} in rounds({mask}, {subject}):")
            self.block(statement.body, inner, depth + 1)
        elif isinstance(statement, ir.While):
            self.write(depth, f"{inner} = {mask}")
            self.write(depth, f"while ({inner} := narrow({inner}, {subject})) is not False:")
            self.block(statement.body, inner, depth + 1)
        else:
            self.write(depth, f"if{depth} = {subject}")  # the first branch may change a mutable one
            for sign, branch in (("", statement.then), ("~", statement.orelse)):
                if branch:
                    taken = f"narrow({mask}, {sign}if{depth})"
                    self.write(depth, f"if ({inner} := {taken}) is not False:")
                    self.block(branch, inner, depth + 1)

    def step(self, step: ir.Step, mask: str, depth: int, unread: bool) -> None:
        target = step.target
        if target is None or (unread and ir.has_effect(step)):
            bare = ir.Step(None, step.op, step.args, step.text, step.location)
            self.write(depth, self.delegated(bare, mask))
            return
        name = self.name(target)
        if step.op == "convert":
            value = self.converted(step.args[0], target.dtype)
            if target.mutable and mask != "True":
                value = f"{value} if {mask} is True else where({mask}, {value}, {name})"
        elif step.op in ROWS:
            value = self.arithmetic(step)
        else:
            value = self.delegated(step, mask)
        self.write(depth, f"{name} = {value}")

    def converted(self, atom: ir.Atom, dtype: dtypes.DType) -> str:
        if atom.dtype == dtype:
            return self.name(atom)
        return f"{self.constant(dtypes.cast)}({self.name(atom)}, {self.constant(dtype)})"

    def arithmetic(self, step: ir.Step) -> str:
        meaning, args = ROWS[step.op].numpy, [self.name(arg) for arg in step.args]
        if step.op == "where":
            meaning = select
        elif isinstance(meaning, np.ufunc) and step.target in self.direct:
            args.append(f"out={self.direct[step.target]}")
            del self.stores[self.direct[step.target]]
        elif meaning in _OPERATORS and dtypes.kind(step.args[0].dtype) != "c":
            return f" {_OPERATORS[meaning]} ".join(args)
        return f"{self.constant(meaning)}({', '.join(args)})"

    def delegated(self, step: ir.Step, mask: str) -> str:
        args = [self.constant(step), mask, *map(self.name, step.args)]
        family = step.op.partition("_")[0]
        if step.args and isinstance(step.args[0], ir.Buffer):
            return f"{args.pop(2)}.{family}(lanes, {', '.join(args)})"
        return f"lanes.{family}_step({', '.join(args)})"
