"""Gathers the loops that feed each other row by row, as in a softmax, into chains.

A GPU runs a chain as one kernel that reads each row once, where the loops would read it in turn.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

from dualcast.devices.base import Chain, Shape, Stage
from dualcast.fusion.graph import CallNode, LoopNode, Node, Value, needed_nodes
from dualcast.fusion.loop import Loop, keep_outputs
from dualcast.fusion.totals import in_two_steps

MOST_STAGES = 24
LONGEST_ROW = 8192  # elements that fit in the registers of a block


def chained(nodes: Sequence[Node], outputs: Sequence[Value]) -> list[Node]:
    """An equivalent program. The values that are needed outside a chain keep their identity."""
    pending = [part for node in nodes for part in _parts(node)]
    done: list[Node] = []
    while pending:
        head = pending[0]
        if isinstance(head, LoopNode) and _folds_rows(head):
            gathering = _Gathering(head, pending)
            if len(gathering.members) > 1:
                pending = needed_nodes(gathering.after, outputs)
                needed = {*outputs, *(value for node in pending for value in node.inputs)}
                done += [*gathering.before, gathering.merged(needed)]
                continue
        done.append(pending.pop(0))
    return done


def _parts(node: Node) -> Sequence[Node]:
    """Loops of one launch each. A fold along rows goes first, for the others to join its chain."""
    if not isinstance(node, LoopNode) or len(node.loop.launches) == 1:
        return [node]
    parts = list(_by_launch(node))
    if any(map(_folds_rows, parts)):
        return sorted(parts, key=_folds_rows, reverse=True)
    return [part for step in in_two_steps(node) for part in _by_launch(step)]


def _by_launch(node: LoopNode) -> Iterator[LoopNode]:
    for launch in node.loop.launches:
        function = keep_outputs(node.loop.function, launch.outputs)
        loop = Loop(function, node.loop.shape, tuple(node.loop.outputs[i] for i in launch.outputs))
        inputs = [value if i in launch.operands else None for i, value in enumerate(node.inputs)]
        yield LoopNode(inputs, loop, node.place, outputs=[node.outputs[i] for i in launch.outputs])


class _Gathering:
    """Sorts nodes into those that can go before the head's chain, into it, and after it."""

    def __init__(self, head: LoopNode, nodes: list[Node]) -> None:
        self.shape, self.place = head.loop.shape, head.place
        self.row_shape = (*self.shape[:-1], 1)
        self.before: list[Node] = []
        self.members: list[LoopNode] = []
        self.after: list[Node] = []
        # The shape in which later stages can read a value: the chain's, or one for each row.
        self.inside: dict[Value | None, Shape] = {}
        self.aliases: dict[Value | None, Value | None] = {}  # reshaped values, to what made them
        self.late: set[Value | None] = set()  # what exists only once the chain has ended
        for position, node in enumerate(nodes):
            if len(self.members) == MOST_STAGES or (isinstance(node, CallNode) and node.has_effect):
                self.after += nodes[position:]
                break
            self._sort(node)

    def _sort(self, node: Node) -> None:
        is_ready = self.late.isdisjoint(node.inputs)
        if is_ready and isinstance(node, LoopNode) and self._fits(node):
            self.members.append(node)
            for value, output in zip(node.outputs, node.loop.outputs, strict=True):
                if output.fold and self._folds_all(node):
                    self.late.add(value)
                else:
                    self.inside[value] = self.row_shape if output.fold else self._space(node)
        elif is_ready and self.inside.keys().isdisjoint(node.inputs):
            self.before.append(node)
        else:
            self.after.append(node)
            if isinstance(node, CallNode) and node.reshapes and node.inputs[0] in self.inside:
                (source,), (alias,) = node.inputs, node.outputs
                self.inside[alias] = self.inside[source]
                self.aliases[alias] = self.aliases.get(source, source)
            else:
                self.late.update(node.outputs)

    def _fits(self, node: LoopNode) -> bool:
        own, space = node.loop.shape, self._space(node)
        if node.place != self.place or not _is_plain(node):
            return False
        spans_all = math.prod(own[axis] for axis in _folded(node)) == math.prod(own) > 1
        if any(output.fold for output in node.loop.outputs) and not (
            spans_all or (own == self.shape and _folds_rows(node))
        ):
            return False
        reads = [value for value in node.inputs if value is not None]
        if own == space:
            inner = (x for x in reads if x in self.inside)
            return all((1,) * (len(own) - len(x.shape)) + x.shape == self.inside[x] for x in inner)
        # Without its last axis, a loop is one for each row if it brings in no rows of its own.
        return own == self.shape[:-1] and all(
            x.shape == own and self.inside[x] == space
            if x in self.inside
            else math.prod(x.shape) == 1
            for x in reads
        )

    def _space(self, node: LoopNode) -> Shape:
        return self.shape if node.loop.shape == self.shape else self.row_shape

    def _folds_all(self, node: LoopNode) -> bool:
        return bool(_folded(node)) and not (node.loop.shape == self.shape and _folds_rows(node))

    def merged(self, needed: set[Value | None]) -> CallNode:
        made = [value for node in self.members for value in node.outputs]
        reads = [
            [
                self.aliases.get(node.inputs[i], node.inputs[i])
                for i in node.loop.launches[0].operands
            ]
            for node in self.members
        ]
        operands = list(dict.fromkeys(x for read in reads for x in read if x not in self.inside))
        numbers = {value: number for number, value in enumerate([*operands, *made])}
        stages = tuple(
            Stage(
                node.loop.launches[0].sweep,
                self._space(node),
                tuple(numbers[value] for value in read),
                tuple(numbers[value] for value in node.outputs),
                self._folds_all(node),
            )
            for node, read in zip(self.members, reads, strict=True)
        )
        outputs = [value for value in made if value in needed]
        chain = Chain(self.shape, stages, {numbers[value]: value.shape for value in outputs})
        run = self.place.device.chain(chain, self.place.memory)
        return CallNode(operands, run, outputs=outputs)


def _folds_rows(node: LoopNode) -> bool:
    shape = node.loop.shape
    along_rows = _folded(node) == [len(shape) - 1] and shape[-1] <= LONGEST_ROW
    return along_rows and 0 not in shape and _is_plain(node)


def _is_plain(node: LoopNode) -> bool:
    """Whether it is on a device, and has no shared arguments."""
    launch = node.loop.launches[0]
    return node.place is not None and not launch.buffers and not launch.sweep.function.accumulators


def _folded(node: LoopNode) -> list[int]:
    return [axis for axis in node.loop.launches[0].sweep.axes if node.loop.shape[axis] != 1]
