"""Gathers the loops that feed each other row by row, as in a softmax, into chains.

A GPU runs a chain as one kernel that reads each row once, where the loops would read it in turn.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from dualcast.devices.base import Chain, Native, Shape, Stage
from dualcast.fusion.graph import CallNode, LoopNode, Node, Value
from dualcast.fusion.loop import Loop, keep_outputs

MOST_STAGES = 24
LONGEST_ROW = 8192  # elements that fit in the registers of a block


def chained(nodes: Sequence[Node], outputs: Sequence[Value]) -> list[Node]:
    """An equivalent program. The values that are needed outside a chain keep their identity."""
    pending, done = [part for node in nodes for part in _by_launch(node)], []
    while pending:
        head = pending[0]
        if isinstance(head, LoopNode) and _folds_rows(head, head.loop.shape):
            before, members, after = _gather(pending, head.loop.shape, head.place)
            if sum(member.loop.shape == head.loop.shape for member in members) > 1:
                needed = {*outputs, *(value for node in after for value in node.inputs)}
                done += [*before, _merged(members, needed)]
                pending = after
                continue
        done.append(pending.pop(0))
    return done


def _by_launch(node: Node) -> Iterator[Node]:
    if not isinstance(node, LoopNode) or len(node.loop.launches) == 1:
        yield node
        return
    for launch in node.loop.launches:
        function = keep_outputs(node.loop.function, launch.outputs)
        loop = Loop(function, node.loop.shape, tuple(node.loop.outputs[i] for i in launch.outputs))
        inputs = [value if i in launch.operands else None for i, value in enumerate(node.inputs)]
        yield LoopNode(inputs, loop, node.place, outputs=[node.outputs[i] for i in launch.outputs])


def _gather(
    nodes: list[Node], shape: Shape, place: Any
) -> tuple[list[Node], list[LoopNode], list[Node]]:
    """Sorts nodes into those that can go before the chain, into it, and after it."""
    before: list[Node] = []
    members: list[LoopNode] = []
    after: list[Node] = []
    inside: set[Value | None] = set()  # what later stages can read
    late: set[Value | None] = set()  # what exists only once the chain has ended
    for position, node in enumerate(nodes):
        if len(members) == MOST_STAGES or (isinstance(node, CallNode) and node.has_effect):
            return before, members, after + nodes[position:]
        is_ready = late.isdisjoint(node.inputs)
        if is_ready and isinstance(node, LoopNode) and node.place == place and _fits(node, shape):
            members.append(node)
            for value, output in zip(node.outputs, node.loop.outputs, strict=True):
                space = _row_shape(shape) if output.fold else node.loop.shape
                in_place = _padded(value.shape, shape) == _padded(space, shape)
                known = in_place and (not output.fold or _folds_rows(node, shape))
                (inside if known else late).add(value)
        elif is_ready and inside.isdisjoint(node.inputs):
            before.append(node)
        else:
            after.append(node)
            late.update(node.outputs)
    return before, members, after


def _fits(node: LoopNode, shape: Shape) -> bool:
    own = node.loop.shape
    if not _is_plain(node) or (own != shape and _padded(own, shape) != _row_shape(shape)):
        return False
    folded = _folded(node)
    spans_all = math.prod(own[axis] for axis in folded) == math.prod(own) > 1
    return not any(node.loop.launches[0].sweep.folds) or spans_all or _folds_rows(node, shape)


def _folds_rows(node: LoopNode, shape: Shape) -> bool:
    is_whole = node.loop.shape == shape and 0 not in shape and _is_plain(node)
    return is_whole and _folded(node) == [len(shape) - 1] and shape[-1] <= LONGEST_ROW


def _is_plain(node: LoopNode) -> bool:
    """Whether it is on a device, and has no shared arguments."""
    launch = node.loop.launches[0]
    return node.place is not None and not launch.buffers and not launch.sweep.function.accumulators


def _folded(node: LoopNode) -> list[int]:
    return [axis for axis in node.loop.launches[0].sweep.axes if node.loop.shape[axis] != 1]


def _row_shape(shape: Shape) -> Shape:
    return (*shape[:-1], 1)


def _padded(shape: Shape, like: Shape) -> Shape:
    return (1,) * (len(like) - len(shape)) + shape


def _merged(members: list[LoopNode], needed: set[Value | None]) -> CallNode:
    shape = members[0].loop.shape
    reads = [[node.inputs[i] for i in node.loop.launches[0].operands] for node in members]
    made = [value for node in members for value in node.outputs]
    operands = [x for x in dict.fromkeys(x for read in reads for x in read) if x not in made]
    numbers = {value: number for number, value in enumerate([*operands, *made])}
    stages = tuple(
        Stage(
            node.loop.launches[0].sweep,
            node.loop.shape,
            tuple(numbers[value] for value in read),
            {numbers[value]: value.shape for value in node.outputs},
            folds_all=bool(_folded(node)) and not _folds_rows(node, shape),
        )
        for node, read in zip(members, reads, strict=True)
    )
    outputs = [value for value in made if value in needed]
    chain = Chain(shape, stages, tuple(numbers[value] for value in outputs))
    return CallNode(operands, partial(_run, chain, *members[0].place), outputs=outputs)


def _run(chain: Chain, device: Any, memory: Any, operands: list[Native]) -> list[Native]:
    return device.chain(chain, operands, memory)
