"""The interpreter of jit, which records a graph, and the program that it becomes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NoReturn

from dualcast.core.array import Array, Storage
from dualcast.core.basic import BroadcastTo, Reshape
from dualcast.core.errors import TracingError
from dualcast.core.interpreter import (
    Interpreter,
    before_write,
    described,
    lowered,
    place_of,
    run_loop,
    run_routine,
    trace_of,
)
from dualcast.core.primitive import Arrays, Fusible, Primitive
from dualcast.core.sharing import ARGUMENT, lend
from dualcast.devices.base import Native
from dualcast.fusion.graph import CallNode, LoopNode, Node, Value
from dualcast.fusion.rows import chained
from dualcast.fusion.schedule import fuse


class Stager(Interpreter):
    differentiates = False

    def __init__(self) -> None:
        super().__init__()
        self.nodes: list[Node] = []
        self.arguments: list[Value] = []
        self.captured: dict[int, tuple[Array, Value]] = {}
        self.roots: dict[Value, Value] = {}  # of views
        self.written: set[Value] = set()
        # Arguments and captured arrays may be views of each other on any call.
        self._outside = Storage()

    def argument(self, x: Array) -> Array:
        self.arguments.append(Value(x.shape, x.dtype))
        return self._from_outside(x, self.arguments[-1])

    def lift(self, x: Array) -> Array:
        trace = trace_of(x)
        if trace is self:
            return x
        if trace is not None:
            raise TracingError("jit cannot capture a value that another thread is tracing")
        if x._place is None:
            return self._from_outside(x, Value((), x.dtype, constant=x._data))
        _, value = self.captured.setdefault(id(x), (x, Value(x.shape, x.dtype)))
        return self._from_outside(x, value)

    def _from_outside(self, x: Array, value: Value) -> Array:
        traced = Array(x.shape, x.dtype, x._place, value, self, self._outside)
        traced._weak, traced._base = x._weak, None if x._weak else ARGUMENT
        return traced

    def process(self, primitive: Primitive, inputs: Arrays) -> list[Array]:
        place, values = place_of(primitive, inputs), [x._data for x in inputs]
        node: Node
        specs: Sequence[Any]
        if isinstance(primitive, Fusible):
            loop = lowered(primitive, tuple(x._spec for x in inputs))
            read = [value if index in loop.reads else None for index, value in enumerate(values)]
            node, specs = LoopNode(read, loop, place), loop.outputs
        else:
            assert place is not None
            specs = described(primitive, inputs)
            run = partial(run_routine, primitive, place, specs)
            node = CallNode(values, run, primitive.has_effect, isinstance(primitive, BroadcastTo))
            node.reshapes = isinstance(primitive, Reshape)
        node.outputs = [Value(spec.shape, spec.dtype, node) for spec in specs]
        self.nodes.append(node)
        if primitive.is_view:
            self.roots[node.outputs[0]] = self.root(values[0])
        self.written.update(self.root(values[position]) for position in primitive.writes)
        return [Array(value.shape, value.dtype, place, value, self) for value in node.outputs]

    def root(self, value: Value) -> Value:
        return self.roots.get(value, value)

    def reveal(self, x: Array, action: str, loses_gradient: bool) -> NoReturn:
        if self.finished:
            self.release(x)
        raise TracingError(
            f"{action} needs the value of a {x._summary()} array, which jit does not have while it "
            "records the function once for all calls: choose with dc.where or inside dc.broadcast, "
            "name the argument in static_argnums, or move this step out of the compiled function"
        )

    def release(self, x: Array) -> NoReturn:
        raise TracingError(
            "this array was left behind by a function under jit and has no value: return it from "
            "that function, rather than storing it elsewhere"
        )


class Program:
    """Runs a fused graph. Each value has a slot, which is emptied after its last use."""

    def __init__(self, stager: Stager, results: Arrays) -> None:
        outputs: list[Value] = [x._data for x in results]
        nodes = chained(fuse(stager.nodes, outputs), outputs)
        self._captured = [x for x, _ in stager.captured.values()]
        outside = [*stager.arguments, *(value for _, value in stager.captured.values())]
        used = (value for node in nodes for value in (*node.inputs, *node.outputs))
        slots = {
            value: slot for slot, value in enumerate(dict.fromkeys([*outside, *used, *outputs]))
        }
        self._blank = [value and value.constant for value in slots][len(outside) :]
        self._written = [slots[value] for value in outside if value in stager.written]
        last_use = {value: node for node in nodes for value in (*node.outputs, *node.inputs)}
        self._steps = [
            (
                _runner(node),
                [slots[value] for value in node.inputs],
                [slots[value] for value in node.outputs],
                [
                    slots[x]
                    for x in {*node.inputs, *node.outputs} - {*outputs}
                    if last_use[x] is node
                ],
            )
            for node in nodes
        ]
        roots = [stager.root(value) for value in outputs]
        self._results = [
            (slots[value], x._hollow(), x._weak, slots.get(root, -1), is_own)
            for x, value, root in zip(results, outputs, roots, strict=True)
            for is_own in [root is value and root.producer is not None and roots.count(root) == 1]
        ]

    def __call__(self, arguments: Arrays) -> list[Array]:
        outside = [*arguments, *self._captured]
        for slot in self._written:
            before_write(outside[slot])
        slots = [x._data for x in outside] + self._blank
        for run, inputs, outputs, dead in self._steps:
            for slot, native in zip(outputs, run([slots[slot] for slot in inputs]), strict=True):
                slots[slot] = native
            for slot in dead:
                slots[slot] = None
        results = []
        for slot, like, weak, root, is_own in self._results:
            storage = outside[root]._storage if 0 <= root < len(outside) else None
            x = Array(like.shape, like.dtype, like._place, slots[slot], storage=storage)
            x._weak = weak
            results.append(x if is_own else lend(x))
        return results


def _runner(node: Node) -> Callable[[list[Native]], list[Native]]:
    if isinstance(node, LoopNode):
        return partial(run_loop, node.loop, node.place)
    assert isinstance(node, CallNode)
    return node.run
