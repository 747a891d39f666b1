"""Decides what shares a kernel.

Nodes are sorted into stages, each as early as its inputs allow. A stage runs its calls, and then
one loop for each index space. An elementwise value is computed again inside whatever loop reads it,
and is stored only if a call, the caller or a loop over another space needs it.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from dualcast.fusion.graph import CallNode, LoopNode, Node, Value, needed_nodes
from dualcast.fusion.writer import LoopWriter
from dualcast.scalar import ir

# Limits on one kernel, which keep compile time, registers and the parameter list in bounds.
MOST_NODES, MOST_OPERANDS = 256, 40
# A later stage computes a value again only while that is cheaper than storing and loading it.
MOST_REPEATED_NODES, MOST_REPEATED_ARRAYS = 32, 4


def fuse(nodes: Sequence[Node], outputs: Sequence[Value]) -> list[Node]:
    """An equivalent program with fewer loops. The values that it stores keep their identity."""
    for node in nodes:
        if isinstance(node, LoopNode):
            pairs = zip(node.inputs, node.loop.function.params, strict=True)
            node.inputs = [_unbroadcast(x) if isinstance(p, ir.Var) else x for x, p in pairs]
    return list(_Schedule(needed_nodes(nodes, outputs), outputs).program())


def _unbroadcast(value: Value | None) -> Value | None:
    while value and isinstance(value.producer, CallNode) and value.producer.broadcasts:
        value = value.producer.inputs[0]
    return value


class _Schedule:
    def __init__(self, nodes: list[Node], outputs: Sequence[Value]) -> None:
        self.order = {node: position for position, node in enumerate(nodes)}
        self.stage: dict[Node, int] = {}
        self.stored: set[Value] = set(outputs)
        self.inlined: dict[Node, set[Value]] = {}  # the inputs that a node may compute itself
        self.cones: dict[Node, tuple[set[Node], set[Value]]] = {}  # what it then runs, and reads
        self.floor = self.last = 0
        for node in nodes:
            self._place(node)

    def _ready(self, value: Value) -> int:
        """The first stage that can read the value from memory."""
        producer = value.producer
        return 0 if producer is None else self.stage[producer] + isinstance(producer, LoopNode)

    def _place(self, node: Node) -> None:
        inputs = {value for value in node.inputs if value is not None and value.constant is None}
        inlined = self._inlinable(node) if isinstance(node, LoopNode) else set()
        stage = self._earliest(inputs, inlined)
        inlined = {x for x in inlined if self._stage_of(x) == stage or self._is_cheap(x)}
        members, reads = self._cone(node, inputs, inlined)
        if len(members) > MOST_NODES or len(reads) > MOST_OPERANDS:
            inlined, members, reads = set(), {node}, inputs
            stage = self._earliest(inputs, inlined)
        if isinstance(node, CallNode) and node.has_effect:
            stage = self.floor = self.last + 1
        self.stage[node], self.inlined[node], self.cones[node] = stage, inlined, (members, reads)
        self.stored |= inputs - inlined
        self.last = max(self.last, stage)

    def _stage_of(self, value: Value) -> int:
        assert value.producer is not None
        return self.stage[value.producer]

    def _earliest(self, inputs: set[Value], inlined: set[Value]) -> int:
        stages = (self._stage_of(x) if x in inlined else self._ready(x) for x in inputs)
        return max([self.floor, *stages])

    def _inlinable(self, node: LoopNode) -> set[Value]:
        pairs = list(zip(node.inputs, node.loop.function.params, strict=True))
        shared = {value for value, param in pairs if isinstance(param, ir.Buffer)}
        return {
            value
            for value, _ in pairs
            if value is not None and value not in shared and _is_elementwise(value)
            if self._stage_of(value) >= self.floor
            if value.shape == node.loop.shape or math.prod(value.shape) == 1
        }

    def _is_cheap(self, value: Value) -> bool:
        assert value.producer is not None
        members, reads = self.cones[value.producer]
        arrays = sum(math.prod(read.shape) == math.prod(value.shape) > 1 for read in reads)
        return len(members) <= MOST_REPEATED_NODES and arrays <= MOST_REPEATED_ARRAYS

    def _cone(
        self, node: Node, inputs: set[Value], inlined: set[Value]
    ) -> tuple[set[Node], set[Value]]:
        members, reads = {node}, inputs - inlined
        for value in inlined:
            assert value.producer is not None
            members |= self.cones[value.producer][0]
            reads |= self.cones[value.producer][1]
        return members, reads

    def program(self) -> Iterator[Node]:
        calls: defaultdict[int, list[Node]] = defaultdict(list)
        loops: defaultdict[int, dict[Any, list[LoopNode]]] = defaultdict(dict)
        for node, stage in self.stage.items():
            if not isinstance(node, LoopNode):
                calls[stage].append(node)
            elif not self.stored.isdisjoint(node.outputs):
                loops[stage].setdefault((node.loop.shape, node.place), []).append(node)
        for stage in range(self.last + 1):
            yield from calls[stage]
            for group in loops[stage].values():
                yield from (self._merge(batch, stage) for batch in self._batches(group))

    def _batches(self, group: list[LoopNode]) -> Iterator[list[LoopNode]]:
        batch: list[LoopNode] = []
        members: set[Node] = set()
        operands: set[Value] = set()
        for node in group:
            runs, reads = self.cones[node]
            touched = reads | self.stored.intersection(node.outputs)
            if batch and (
                len(members | runs) > MOST_NODES or len(operands | touched) > MOST_OPERANDS
            ):
                yield batch
                batch, members, operands = [], set(), set()
            batch.append(node)
            members |= runs
            operands |= touched
        yield batch

    def _computes(self, node: Node, value: Value | None, stage: int) -> bool:
        """Whether a loop of this stage computes the node's input, where it might have loaded it."""
        if value is None or value not in self.inlined[node]:
            return False
        return value not in self.stored or self._ready(value) > stage

    def _merge(self, roots: list[LoopNode], stage: int) -> LoopNode:
        members, pending = set(roots), list(roots)
        while pending:
            node = pending.pop()
            for value in node.inputs:
                if value and self._computes(node, value, stage) and value.producer not in members:
                    assert isinstance(value.producer, LoopNode)
                    members.add(value.producer)
                    pending.append(value.producer)
        writer = LoopWriter()
        for node in sorted(members, key=self.order.__getitem__):
            writer.inline(node, [self._computes(node, value, stage) for value in node.inputs])
        return writer.finish(roots, self.stored)


def _is_elementwise(value: Value) -> bool:
    producer = value.producer
    if not isinstance(producer, LoopNode):
        return False
    position = producer.outputs.index(value)
    is_result = position < len(producer.loop.function.results)
    return (
        is_result
        and not producer.loop.outputs[position].fold
        and value.shape == producer.loop.shape
    )
