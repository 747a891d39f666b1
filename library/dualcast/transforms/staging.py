"""The interpreter of jit, which records a graph, and the program that it becomes."""

from __future__ import annotations

import zlib
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, NoReturn

import numpy as np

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
from dualcast.fusion.early_sums import with_early_sums
from dualcast.fusion.graph import CallNode, LoopNode, Node, Value
from dualcast.fusion.rows import chained
from dualcast.fusion.schedule import fuse
from dualcast.transforms.assumptions import Assumptions

_FROM_ANOTHER_THREAD = "jit cannot capture a value that another thread is tracing"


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
        self.assumptions = Assumptions()
        self._checksums: list[tuple[Native, int]] = []

    def argument(self, x: Array) -> Array:
        value = Value(x.shape, x.dtype)
        if x._place is None:
            self.assumptions.add_number(value, len(self.arguments), x._data)
        self.arguments.append(value)
        return self._from_outside(x, value)

    def lift(self, x: Array) -> Array:
        trace = trace_of(x)
        if trace is self:
            return x
        if trace is not None:
            raise TracingError(_FROM_ANOTHER_THREAD)
        if x._place is None:
            return self._from_outside(x, Value((), x.dtype, constant=x._data))
        if id(x) not in self.captured and x._storage.exposed and isinstance(x._data, np.ndarray):
            self._checksums.append((x._data, _checksum(x._data)))
        _, value = self.captured.setdefault(id(x), (x, Value(x.shape, x.dtype)))
        return self._from_outside(x, value)

    def depend_on(self, x: Array | np.ndarray[Any, Any]) -> None:
        self.assumptions.read(x, self.written)

    def is_within(self, x: Array, low: float, high: float) -> bool:
        if x._place is not None:
            self.reveal(x, "this use of a Python integer", loses_gradient=False)
        return self.assumptions.is_within(x._data, low, high)

    def check_captured(self) -> None:
        """The program reads captured memory when it runs, too late for what was there before."""
        if any(_checksum(native) != checksum for native, checksum in self._checksums):
            raise TracingError(
                "a NumPy array was changed in place after this function used it, which jit cannot "
                "record: make a new array each time, or change one made by dc.asarray"
            )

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
        if place is None and isinstance(node, LoopNode):
            self.assumptions.add_step(node)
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


def _checksum(native: Native) -> int:
    return zlib.crc32(native.tobytes())


class _Step(NamedTuple):
    run: Callable[[list[Native]], list[Native]]
    inputs: list[int]
    outputs: list[int]
    spent: list[int]


class _Result(NamedTuple):
    slot: int
    like: Array
    weak: bool
    is_own: bool  # nothing else that the caller gets or has shares its memory
    outside: int | None  # the argument or captured array that it is a view of


class Program:
    """Runs a fused graph. Each value has a slot, which is emptied after its last use."""

    def __init__(self, stager: Stager, results: Arrays) -> None:
        outputs: list[Value] = [x._data for x in results]
        nodes = chained(with_early_sums(fuse(stager.nodes, outputs)), outputs)
        outside = [*stager.arguments, *(value for _, value in stager.captured.values())]
        last_use = {value: node for node in nodes for value in (*node.inputs, *node.outputs)}
        values = list(dict.fromkeys([*outside, *last_use, *outputs]))
        slots = {value: slot for slot, value in enumerate(values)}
        returned, roots = set(outputs), Counter(map(stager.root, outputs))

        def step(node: Node) -> _Step:
            touched = {*node.inputs, *node.outputs} - returned
            spent = [value for value in touched if last_use[value] is node]
            numbered = ([slots[one] for one in some] for some in (node.inputs, node.outputs, spent))
            return _Step(_runner(node), *numbered)

        def result(x: Array) -> _Result:
            root = stager.root(x._data)
            is_own = root is x._data and root.producer is not None and roots[root] == 1
            viewed = slots[root] if root in outside else None
            return _Result(slots[x._data], x._hollow(), x._weak, is_own, viewed)

        self._captured = [x for x, _ in stager.captured.values()]
        self._blank = [value and value.constant for value in values[len(outside) :]]
        self._written = {value: slots[value] for value in outside if value in stager.written}
        self.assumptions = stager.assumptions
        self.gives_numbers = any(x._weak for x in results)
        self._steps, self._results = list(map(step, nodes)), list(map(result, results))

    def __call__(self, arguments: Arrays) -> list[Array]:
        if self._captured and any(map(trace_of, self._captured)):
            raise TracingError(_FROM_ANOTHER_THREAD)
        outside = [*arguments, *self._captured]
        for value, slot in self._written.items():
            before_write(outside[slot])
            self.assumptions.check_write(value, outside[slot])
        slots = [x._data for x in outside] + self._blank
        for run, inputs, outputs, spent in self._steps:
            for slot, native in zip(outputs, run([slots[slot] for slot in inputs]), strict=True):
                slots[slot] = native
            for slot in spent:
                slots[slot] = None
        results = []
        for slot, like, weak, is_own, viewed in self._results:
            storage = None if viewed is None else outside[viewed]._storage
            x = Array(like._shape, like._dtype, like._place, slots[slot], None, storage)
            x._weak = weak
            results.append(x if is_own else lend(x))
        return results


def _runner(node: Node) -> Callable[[list[Native]], list[Native]]:
    if isinstance(node, LoopNode):
        return node.loop.run_on(node.place) if node.place else partial(run_loop, node.loop, None)
    assert isinstance(node, CallNode)
    return node.run
