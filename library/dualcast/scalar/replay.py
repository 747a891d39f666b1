"""Writes a function again so that every value it ever holds has a name, for reverse mode to use."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

from dualcast.scalar import dtypes, ir
from dualcast.scalar.builder import Builder, Symbol

Values: TypeAlias = "dict[Any, Any]"  # from the function's own names to what they hold now


class Played(NamedTuple):
    """A statement, and what it takes to go back over it."""

    statement: ir.Statement
    operands: Sequence[Any]  # for a loop, the number of rounds that it made
    result: Symbol | None = None
    before: Values | None = None  # for control flow: the variables that it touches, on entry


class Replayer:
    def __init__(self, builder: Builder, function: ir.Function) -> None:
        self.builder = builder
        self.values: Values = {
            param: param if isinstance(param, ir.Buffer) else Symbol(builder, param)
            for param in function.params
        }

    def value(self, name: Any) -> Any:
        if isinstance(name, ir.Const):
            return Symbol(self.builder, name)
        return self.values[name] if name in self.values else self.builder.convert(0, name.dtype)

    def play(self, block: ir.Block) -> list[Played]:
        return [
            self._step(statement) if isinstance(statement, ir.Step) else self._control(statement)
            for statement in block
        ]

    def _step(self, step: ir.Step) -> Played:
        args = [self.value(arg) for arg in step.args]
        if step.target is None:  # a check, which the forward pass has already made
            return Played(step, args)
        if step.op == "convert":
            result = self.builder.convert(args[0], step.target.dtype)
        else:
            result = self.builder.step(step.op, args, step.target.dtype, step.text)
        self.values[step.target] = result
        return Played(step, args, result)

    def _control(self, statement: ir.If | ir.For | ir.While) -> Played:
        before = {variable: self.value(variable) for variable in variables_of(statement)}
        subject = self.value(ir.operands_of(statement)[0])
        if isinstance(statement, ir.If):
            self._branch(statement, subject, before)
        elif isinstance(statement, ir.For):
            self.rounds(statement, subject)
        else:
            subject = self._count_rounds(statement)
        return Played(statement, [subject], before=before)

    def _branch(self, statement: ir.If, condition: Symbol, before: Values) -> None:
        cells = self._cells((statement,))
        branches = []
        for block in (statement.then, statement.orelse):
            self.values.update(before)
            with self.builder.block() as statements:
                self.play(block)
                self._save(cells)
            branches.append(tuple(statements))
        self.builder.append(ir.If(condition.atom, *branches))
        self._restore(cells)

    def rounds(
        self, loop: ir.For | ir.While, count: Any, on_entry: Callable[[Symbol], None] | None = None
    ) -> None:
        """Plays the first `count` rounds of a loop."""
        cells = self._cells(loop.body)
        with self.builder.repeat(count) as index:
            self._restore(cells)
            if on_entry is not None:
                on_entry(index)
            self.round(loop, index)
            self._save(cells)
        self._restore(cells)

    def round(self, loop: ir.For | ir.While, index: Symbol) -> list[Played]:
        if isinstance(loop, ir.For):
            self.values[loop.counter] = index
        return self.play(loop.body)

    def _count_rounds(self, loop: ir.While) -> Symbol:
        builder = self.builder
        cells, count = self._cells(loop.body), builder.variable(dtypes.int64, "rounds")
        going = builder.variable(dtypes.bool_, "going", self.value(loop.condition))
        with builder.block() as body:
            self._restore(cells)
            self.play(loop.body)
            self._save(cells)
            builder.assign(count, builder.read(count) + 1)
            builder.assign(going, self.value(loop.condition))
        builder.append(ir.While(going, tuple(body)))
        self._restore(cells)
        return builder.read(count)

    def _cells(self, block: ir.Block) -> dict[ir.Var, ir.Var]:
        return {
            variable: self.builder.variable(variable.dtype, variable.name, self.value(variable))
            for variable in ir.mutated(block)
        }

    def _save(self, cells: dict[ir.Var, ir.Var]) -> None:
        for variable, cell in cells.items():
            self.builder.assign(cell, self.value(variable))

    def _restore(self, cells: dict[ir.Var, ir.Var]) -> None:
        self.values.update({variable: self.builder.read(cell) for variable, cell in cells.items()})


def variables_of(statement: ir.Statement) -> list[ir.Var]:
    """The mutable variables that a statement reads or sets, at any depth."""
    read = (name for inner in ir.walk((statement,)) for name in ir.operands_of(inner))
    mutable = [name for name in read if isinstance(name, ir.Var) and name.mutable]
    return list(dict.fromkeys(mutable + ir.mutated((statement,))))
