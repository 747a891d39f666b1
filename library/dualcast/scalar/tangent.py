"""Forward mode on the IR: each variable that can move gets a dual part."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from dualcast.scalar import dtypes, ir
from dualcast.scalar.builder import Builder, Symbol
from dualcast.scalar.dual import differential
from dualcast.scalar.table import ROWS


def moving(function: ir.Function, seeds: Iterable[Any]) -> set[Any]:
    """The seeds, and every real or complex variable whose value can move with them."""
    found = set(seeds)
    candidates = [
        (step.target, step)
        for step in ir.steps(function.body)
        if step.target is not None and dtypes.is_inexact(step.target.dtype)
    ]
    count = -1
    while count != len(found):
        count = len(found)
        found.update(target for target, step in candidates if not found.isdisjoint(_sources(step)))
    return found


def _sources(step: ir.Step) -> Iterable[Any]:
    if step.op not in ROWS:
        return step.args
    return [arg for arg, rule in zip(step.args, ROWS[step.op].rules, strict=True) if rule]


def with_tangents(function: ir.Function, active: tuple[bool, ...]) -> ir.Function:
    """Takes the operands, then a tangent for each active one; gives the results, then theirs."""
    builder = Builder()
    builder.take_parameters(function)
    seeds = [param for param, is_active in zip(function.params, active, strict=True) if is_active]
    tangents = {param: builder.parameter_like(param, "d") for param in seeds}
    writer = _DualWriter(builder, moving(function, seeds), tangents)
    writer.write(function.body)
    results = [Symbol(builder, result) for result in function.results]
    moves = [writer.tangent(result) for result in function.results]
    moves = [
        builder.convert(0 if move is None else move, result.dtype)
        for move, result in zip(moves, results, strict=True)
    ]
    return builder.finish(f"{function.name}_dual", results + moves)


class _DualWriter:
    def __init__(self, builder: Builder, active: set[Any], tangents: dict[Any, Any]) -> None:
        self.builder, self.active, self.tangents = builder, active, tangents

    def tangent(self, atom: ir.Atom) -> Symbol | None:
        if atom not in self.active:
            return None
        if isinstance(atom, ir.Var) and atom.mutable:
            return self.builder.read(self._cell(atom))
        found = self.tangents.get(atom)
        return None if found is None else self.builder.convert(found, dtypes.widened(atom.dtype))

    def _cell(self, variable: ir.Var) -> ir.Var:
        fresh = ir.Var(dtypes.widened(variable.dtype), f"d{variable.name}", mutable=True)
        return self.tangents.setdefault(variable, fresh)

    def write(self, block: ir.Block) -> None:
        for statement in block:
            if isinstance(statement, ir.Step):
                self._step(statement)
            elif isinstance(statement, ir.If):
                then, orelse = self._nested(statement.then), self._nested(statement.orelse)
                self.builder.append(ir.If(statement.condition, then, orelse))
            else:
                self.builder.append(replace(statement, body=self._nested(statement.body)))

    def _nested(self, block: ir.Block) -> ir.Block:
        with self.builder.block() as statements:
            self.write(block)
        return tuple(statements)

    def _step(self, step: ir.Step) -> None:
        builder, target = self.builder, step.target
        builder.append(step)
        if target is None or target not in self.active:
            return
        move: Symbol | None
        if step.op == "load":
            offset = Symbol(builder, step.args[1])
            move = builder.step("load", [self.tangents[step.args[0]], offset], target.dtype)
        elif step.op == "convert":
            move = self.tangent(step.args[0])
        else:
            moves = [self.tangent(arg) for arg in step.args]
            args = [Symbol(builder, arg) for arg in step.args]
            move = differential(ROWS[step.op], moves, Symbol(builder, target), args)
        if target.mutable:
            builder.assign(self._cell(target), 0 if move is None else move)
        elif move is not None:
            self.tangents[target] = builder.convert(move, dtypes.widened(target.dtype))
