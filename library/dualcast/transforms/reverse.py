"""Reverse mode: primitives go on a tape, which a loop, not a recursion, then walks backwards."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple, TypeGuard

from dualcast.core.array import Array
from dualcast.core.basic import Copy, filled, project
from dualcast.core.interpreter import bind_all
from dualcast.core.primitive import Arrays, Derivatives, Linear, Primitive
from dualcast.core.sharing import snapshot
from dualcast.devices.events import backward_pass
from dualcast.ops.mapping import Contributions, Cotangent, Cotangents, Map, MapAdjoint, Seeds
from dualcast.ops.slicing import Slice
from dualcast.transforms.differentiator import Custom, Differentiator, Pullback, moving_outputs
from dualcast.transforms.flows import Flows, Node

_STEPPED = ("sign", "angle")  # of a real number, though that of a complex one has a slope


class Entry(NamedTuple):
    primitive: Primitive
    sources: Sequence[Node | None]
    targets: Sequence[Node | None]
    inputs: Arrays  # hollow, where the backward pass does not read them
    outputs: Arrays = ()
    pullback: Pullback | None = None  # of a custom rule


@dataclass(frozen=True, eq=False)
class _Checkpoint(Primitive):
    """A stretch of tape that keeps only what came into it, and is run again on the way back."""

    entries: list[Entry]


class Reverse(Differentiator):
    def __init__(self) -> None:
        super().__init__()
        self.tape: list[Entry] = []
        self.takes_mask: set[Node | None] = set()  # the nodes whose makers pass a mask on
        self._nodes = itertools.count()
        self._has_steps = False  # a traced value was compared or rounded, which leaves no entry
        self._forgotten: set[Node] | None = None  # inside a checkpoint: the nodes made there

    def source(self, x: Array) -> Array:
        return self.wrap_argument(x, next(self._nodes))

    def process(self, primitive: Primitive, inputs: Arrays) -> list[Array]:
        primals, sources = zip(*map(self.unwrap, inputs), strict=True)
        wanted = [node is not None for node in sources]
        outputs: Arrays
        pullback = None
        if isinstance(primitive, Custom):
            outputs, pullback = self.run_custom(primitive, primals)
        else:
            outputs = bind_all(primitive, primals)
        moving = moving_outputs(primitive, wanted, outputs)
        if not any(moving):
            self._has_steps |= primitive.name != "imag"
            return list(outputs)
        targets = [next(self._nodes) if moves else None for moves in moving]
        if isinstance(primitive, (Map, MapAdjoint)) or _moves_only(primitive):
            self.takes_mask.update(targets)
        if self._forgotten is not None:
            saved = _saved(primals, sources, [node not in self._forgotten for node in sources])
            self._forgotten.update(node for node in targets if node is not None)
            entry = Entry(primitive, sources, targets, saved)
        elif pullback is not None:
            entry = Entry(primitive, sources, targets, [x._hollow() for x in primals], (), pullback)
        else:
            saved = _saved(primals, sources, primitive.remembers(primals, wanted))
            results = _saved(outputs, targets, [primitive.remembers_outputs] * len(outputs))
            entry = Entry(primitive, sources, targets, saved, results)
        self.tape.append(entry)
        pairs = zip(outputs, targets, strict=True)
        return [output if node is None else self.wrap(output, node) for output, node in pairs]

    @contextmanager
    def checkpoint(self) -> Iterator[None]:
        if self._forgotten is not None:
            yield
            return
        made: set[Node] = set()
        start, self._forgotten = len(self.tape), made
        try:
            yield
        finally:
            self._forgotten, entries = None, self.tape[start:]
            entering = {
                node: x
                for entry in entries
                for node, x in zip(entry.sources, entry.inputs, strict=True)
                if node is not None and node not in made
            }
            whole = Entry(_Checkpoint(entries), [*entering], [*made], [*entering.values()])
            self.tape[start:] = [whole]

    def backward(
        self, outputs: Arrays, cotangents: Cotangents, sources: Arrays, *, keep_tape: bool = False
    ) -> Cotangents:
        """Takes cotangents of this interpreter's outputs back to its sources."""
        flows, tape = Flows(), list(self.tape) if keep_tape else self.tape
        with backward_pass():
            for output, cotangent in zip(outputs, cotangents, strict=True):
                if cotangent is not None and output._trace is self:
                    flows.add(output._data.tag, cotangent, output)
            while tape:
                entry = tape.pop()
                arrived = [flows.take(node) for node in entry.targets]
                if isinstance(entry.primitive, Slice) and arrived[0] is not None:
                    (node,), (x,) = entry.sources, entry.inputs
                    part = arrived[0] if node in self.takes_mask else Cotangent(arrived[0].value)
                    flows.add_slice(node, part, x, entry.primitive.key)
                elif any(cotangent is not None for cotangent in arrived):
                    for position, cotangent in _contributions(entry, arrived, self._wanted(entry)):
                        flows.add(entry.sources[position], cotangent, entry.inputs[position])
            return [flows.take(source._data.tag) for source in sources]

    def _wanted(self, entry: Entry) -> Seeds:
        return tuple(
            "absent" if node is None else "masked" if node in self.takes_mask else "plain"
            for node in entry.sources
        )

    def is_linear(self) -> bool:
        """Whether what is on the tape is linear: no derivative then needs a traced value."""
        if self._has_steps or any(entry.primitive.name in _STEPPED for entry in self.tape):
            return False
        return not any(
            node is not None and x._data is not None
            for entry in self.tape
            for node, x in zip(entry.sources, entry.inputs, strict=True)
        )


class Recording(NamedTuple):
    """A function's run. Its arrays are private handles, which stay traced after the run."""

    trace: Reverse
    sources: Arrays
    outputs: Arrays

    def values(self) -> list[Array]:
        return [x._data.primal if x._trace is self.trace else x for x in self.outputs]

    def pull_back(self, cotangents: Derivatives, *, keep_tape: bool = False) -> Derivatives:
        seeds = [None if value is None else Cotangent(value) for value in cotangents]
        found = self.trace.backward(self.outputs, seeds, self.sources, keep_tape=keep_tape)
        return [None if cotangent is None else cotangent.value for cotangent in found]


def record(function: Callable[[list[Array]], Arrays], inputs: Arrays) -> Recording:
    trace = Reverse()
    with trace.active():
        arguments = [trace.source(x) for x in inputs]
        sources = [x._alias() for x in arguments]
        outputs = [trace.unwrap(output) for output in function(arguments)]
    private = [primal if node is None else trace.wrap(primal, node) for primal, node in outputs]
    return Recording(trace, sources, private)


def _saved(arrays: Arrays, nodes: Sequence[Node | None], kept: Sequence[bool]) -> list[Array]:
    # Users hold no handle on a traced value's primal, but may write to a constant at any time.
    return [
        x._hollow() if not keep else x if node is not None else snapshot(x)
        for x, node, keep in zip(arrays, nodes, kept, strict=True)
    ]


def _contributions(entry: Entry, arrived: Cotangents, wants: Seeds) -> Contributions:
    primitive = entry.primitive
    if isinstance(primitive, (Map, MapAdjoint)):
        yield from primitive.contributions(arrived, entry.inputs, wants)
        return
    if isinstance(primitive, _Checkpoint):
        found = _replay(entry, primitive.entries, arrived)
        yield from ((position, one) for position, one in enumerate(found) if one is not None)
        return
    wanted = [want != "absent" for want in wants]
    values = [None if cotangent is None else cotangent.value for cotangent in arrived]
    if entry.pullback is not None:
        results: Derivatives | None = entry.pullback(values)
    else:
        results = primitive.pullback(values, entry.inputs, entry.outputs, wanted)
    if results is None:
        results = _transposed_tangent(entry, values, wanted)
    live = None
    if (
        _moves_only(primitive)
        and wants[0] == "masked"
        and arrived[0]
        and arrived[0].live is not None
    ):
        live = primitive.adjoint(arrived[0].live, 0, *entry.inputs)
    for position, result in enumerate(results):
        if result is not None and wanted[position]:
            yield position, Cotangent(result, live)


def _moves_only(primitive: Primitive) -> TypeGuard[Linear]:
    """Views and copies only move elements about, so a mask moves with them."""
    return isinstance(primitive, Linear) and (primitive.is_view or isinstance(primitive, Copy))


def _transposed_tangent(entry: Entry, values: Derivatives, wanted: list[bool]) -> Derivatives:
    seeds: list[Array | None] = []

    def linear(moves: list[Array]) -> Arrays:
        remaining = iter(moves)
        tangents = [next(remaining) if is_wanted else None for is_wanted in wanted]
        results = entry.primitive.tangent(tangents, entry.inputs, entry.outputs)
        triples = list(zip(results, entry.outputs, values, strict=True))
        seeds.extend(value for result, _, value in triples if result is not None)
        return [project(result, like) for result, like, _ in triples if result is not None]

    zeros = [filled(0, x) for x, is_wanted in zip(entry.inputs, wanted, strict=True) if is_wanted]
    found = iter(record(linear, zeros).pull_back(seeds))
    return [next(found) if is_wanted else None for is_wanted in wanted]


def _replay(whole: Entry, entries: list[Entry], arrived: Cotangents) -> Cotangents:
    def again(entering: list[Array]) -> Arrays:
        values = dict(zip(whole.sources, entering, strict=True))
        for entry in entries:
            pairs = zip(entry.sources, entry.inputs, strict=True)
            inputs = [x if node is None else values[node] for node, x in pairs]
            values.update(zip(entry.targets, bind_all(entry.primitive, inputs), strict=True))
        return [values[node] for node in whole.targets]

    trace, sources, outputs = record(again, whole.inputs)
    trace.takes_mask.update(source._data.tag for source in sources)
    return trace.backward(outputs, arrived, sources)
