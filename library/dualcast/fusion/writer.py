"""Writes one loop that does the work of several over the same index space."""

from __future__ import annotations

from typing import Any

from dualcast.fusion.graph import LoopNode, Value
from dualcast.fusion.loop import Loop, Output
from dualcast.scalar import ir
from dualcast.scalar.builder import Builder


def side_by_side(*nodes: LoopNode) -> LoopNode:
    """For loops of which none reads another's outputs."""
    writer = LoopWriter()
    for node in nodes:
        writer.inline(node, [False] * len(node.inputs))
    return writer.finish(list(nodes), {value for node in nodes for value in node.outputs})


class LoopWriter:
    def __init__(self) -> None:
        self.builder = Builder()
        self.computed: dict[Value, Any] = {}
        self.params: dict[tuple[Value, bool], Any] = {}

    def inline(self, node: LoopNode, computed: list[bool]) -> None:
        function = node.loop.function
        args = map(self._argument, node.inputs, function.params, computed)
        results, accumulators = self.builder.call(function, list(args))
        self.computed.update(zip(node.outputs, [*results, *accumulators], strict=True))

    def _argument(self, value: Value | None, param: ir.Var | ir.Buffer, computed: bool) -> Any:
        is_buffer = isinstance(param, ir.Buffer)
        if value is None:
            return param if is_buffer else 0
        if computed:
            return self.computed[value]
        if value.constant is not None and not is_buffer:
            return value.constant
        if (value, is_buffer) not in self.params:
            self.params[value, is_buffer] = self.builder.parameter_like(param)
        return self.params[value, is_buffer]

    def finish(self, roots: list[LoopNode], stored: set[Value]) -> LoopNode:
        outputs: dict[Value, Output] = {
            value: output
            for root in roots
            for value, output in zip(root.outputs, root.loop.outputs, strict=True)
            if value in stored
        }
        sums = [value for value in outputs if isinstance(self.computed[value], ir.Buffer)]
        results = [value for value in outputs if value not in sums]
        function = self.builder.finish(
            "fused", [self.computed[x] for x in results], [self.computed[x] for x in sums]
        )
        loop = Loop(function, roots[0].loop.shape, tuple(outputs[x] for x in results + sums))
        inputs = [value for value, _ in self.params]
        return LoopNode(inputs, loop, roots[0].place, outputs=results + sums)
