"""Removes repeated and unused work from a function, without changing any result's bits."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace
from typing import Any

from dualcast.scalar import ir


def simplify(function: ir.Function) -> ir.Function:
    aliases: dict[Any, Any] = {}
    body = _share(function.body, aliases, {})
    results = tuple(aliases.get(result, result) for result in function.results)
    needed = _needed(body, [*results, *function.accumulators])
    return replace(function, body=_prune(body, needed), results=results)


def _share(block: ir.Block, aliases: dict[Any, Any], seen: dict[Any, Any]) -> ir.Block:
    """Drops copies, steps that repeat one in scope, and those that undo a `complex`."""
    kept: list[ir.Statement] = []
    for statement in block:
        operands = tuple(aliases.get(name, name) for name in ir.operands_of(statement))
        inner = [_share(one, aliases, dict(seen)) for one in ir.blocks_of(statement)]
        if isinstance(statement, ir.If):
            kept.append(ir.If(operands[0], *inner))
        elif isinstance(statement, ir.For):
            kept.append(ir.For(statement.counter, operands[0], *inner))
        elif isinstance(statement, ir.While):
            kept.append(ir.While(operands[0], *inner))
        else:
            step = ir.Step(
                statement.target, statement.op, operands, statement.text, statement.location
            )
            same = _earlier_value(step, seen)
            if same is None:
                kept.append(step)
            else:
                aliases[step.target] = same
    return tuple(kept)


def _earlier_value(step: ir.Step, seen: dict[Any, Any]) -> ir.Atom | None:
    if step.target is None or step.target.mutable or ir.has_effect(step):
        return None
    if any(_may_change(arg) for arg in step.args):
        return None
    if step.op == "convert" and step.args[0].dtype == step.target.dtype:
        return step.args[0]
    first = seen.setdefault((step.op, step.text, step.target.dtype, step.args), step.target)
    if step.op == "complex":
        real, imag = step.args
        for reading, part in (("real", real), ("convert", real), ("imag", imag)):
            seen[reading, "", part.dtype, (first,)] = part
    return None if first is step.target else first


def _may_change(operand: Any) -> bool:
    if isinstance(operand, ir.Buffer):
        return operand.space != "argument" or operand.size is None
    return isinstance(operand, ir.Var) and operand.mutable


def _product(step: ir.Step) -> Any:
    """What a step exists to produce, or None if it must run regardless."""
    if step.op == "accumulate" or (step.op == "store" and step.args[0].space == "local"):
        return step.args[0]
    return None if ir.has_effect(step) else step.target


def _needed(body: ir.Block, roots: list[Any]) -> set[Any]:
    """Everything that the roots or an effect depend on, through data or through control."""
    sources: defaultdict[Any, list[Any]] = defaultdict(list)

    def visit(block: ir.Block, controls: tuple[Any, ...]) -> None:
        for statement in block:
            if isinstance(statement, ir.Step):
                sources[_product(statement)].extend(statement.args + controls)
            for inner in ir.blocks_of(statement):
                visit(inner, controls + ir.operands_of(statement))

    visit(body, ())
    needed, pending = set(), [None, *roots]
    while pending:
        name = pending.pop()
        if name not in needed:
            needed.add(name)
            pending.extend(sources.get(name, ()))
    return needed


def _prune(block: ir.Block, needed: set[Any]) -> ir.Block:
    kept: list[ir.Statement] = []
    for statement in block:
        inner = [_prune(one, needed) for one in ir.blocks_of(statement)]
        if isinstance(statement, ir.Step):
            if _product(statement) in needed:
                kept.append(statement)
        elif isinstance(statement, ir.If):
            if any(inner):
                kept.append(ir.If(statement.condition, *inner))
        elif inner[0]:
            kept.append(replace(statement, body=inner[0]))
    return tuple(kept)
