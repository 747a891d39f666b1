"""Saves the pass of a sum that waits only for a factor, as the gradient of a norm for the norm.

The terms are summed without the factor by the loop that it comes from, and scaled afterwards.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from dualcast.fusion.graph import CallNode, LoopNode, Node, Value
from dualcast.fusion.loop import Loop, Output, without_unused
from dualcast.fusion.schedule import MOST_OPERANDS
from dualcast.fusion.totals import LEAST_SHRINKING
from dualcast.fusion.writer import side_by_side
from dualcast.scalar import ir
from dualcast.scalar.factoring import factored

_REACH = 8  # nodes to look back over
_MOST_STEPS = 512


def with_early_sums(nodes: Sequence[Node]) -> list[Node]:
    """An equivalent program, but for rounding. Its values keep their identity."""
    done: list[Node] = []
    has_moved = False
    for node in nodes:
        if not isinstance(node, LoopNode):
            done.append(node)
        elif parts := _split(node, done):
            has_moved = True
            for part in parts:
                _add(part, done)
        elif has_moved and math.prod(node.loop.shape) == 1:  # it may share a scaling's launch
            _add(node, done)
        else:
            done.append(node)
    return done


def _host(node: LoopNode, done: list[Node]) -> tuple[int, set[Value | None]] | None:
    """The last loop that could do this one's work too, and what does not exist before that."""
    late: set[Value | None] = set()
    for position in reversed(range(len(done))[-_REACH:]):
        other = done[position]
        late.update(other.outputs)
        if isinstance(other, CallNode) and other.has_effect:
            return None
        if isinstance(other, LoopNode) and _space(other) == _space(node):
            operands = {*other.inputs, *other.outputs, *node.inputs, *node.outputs}
            steps = len(other.loop.function.body) + len(node.loop.function.body)
            fits = len(operands) <= MOST_OPERANDS and steps <= _MOST_STEPS
            return (position, late) if fits else None
    return None


def _space(node: LoopNode) -> tuple[object, ...]:
    return node.loop.shape, node.place


def _add(node: LoopNode, done: list[Node]) -> None:
    host = _host(node, done)
    if host and host[1].isdisjoint(node.inputs):
        other = done[host[0]]
        assert isinstance(other, LoopNode)
        done[host[0]] = side_by_side(other, node)
    else:
        done.append(node)


def _split(node: LoopNode, done: list[Node]) -> list[LoopNode] | None:
    """The loop of sums that need not wait, and then a small one to scale each."""
    loop = node.loop
    host = _host(node, done) if _only_sums(loop) else None
    if host is None:
        return None
    operands = dict(zip(loop.function.params, node.inputs, strict=True))
    shared = {param for param, x in operands.items() if x and math.prod(x.shape) == 1}
    late = {param for param, x in operands.items() if x in host[1]}
    found = factored(loop.function, shared, late) if late and late <= shared else None
    if found is None:
        return None
    pairs = zip(loop.outputs, found.terms.results, strict=True)
    wide = tuple(output._replace(dtype=term.dtype) for output, term in pairs)
    sums = _node(found.terms, loop.shape, wide, node.inputs, node.place)
    sums.outputs = [Value(output.shape, output.dtype, sums) for output in wide]
    parts = [sums]
    for scaling, total, value in zip(found.scalings, sums.outputs, node.outputs, strict=True):
        inputs = [*node.inputs, total]
        shapes = (x.shape for i in without_unused(scaling)[1] if (x := inputs[i]))
        outputs = (Output(value.shape, value.dtype),)
        parts.append(_node(scaling, np.broadcast_shapes(*shapes), outputs, inputs, node.place))
        parts[-1].outputs = [value]
    return parts


def _only_sums(loop: Loop) -> bool:
    size = math.prod(loop.shape)
    least = max(2, min(size, LEAST_SHRINKING))
    return all(
        output.fold == "add" and math.prod(loop.shape[axis] for axis in output.axes) >= least
        for output in loop.outputs
    )


def _node(
    function: ir.Function,
    shape: tuple[int, ...],
    outputs: tuple[Output, ...],
    inputs: Sequence[Value | None],
    place: object,
) -> LoopNode:
    function, used = without_unused(function)
    return LoopNode([inputs[i] for i in used], Loop(function, shape, outputs), place)
