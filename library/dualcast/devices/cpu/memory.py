"""The memory that a kernel's threads have in common: its arguments and its shared arrays."""

from __future__ import annotations

from collections.abc import Collection
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from dualcast.devices.base import where_in_source
from dualcast.devices.cpu.masks import Mask, active, in_range, spread
from dualcast.devices.cpu.races import Access, Shadow
from dualcast.scalar import ir

if TYPE_CHECKING:
    from dualcast.devices.cpu.threads import Threads

_ATOMICS = {
    "atomic_add": np.add,
    "atomic_min": np.minimum,
    "atomic_max": np.maximum,
    "atomic_and": np.bitwise_and,
    "atomic_or": np.bitwise_or,
    "atomic_xor": np.bitwise_xor,
}


class Memory:
    def __init__(self, name: str, flat: Any, origin: Any) -> None:
        self.name, self.flat, self.origin = name, flat, origin  # offset 0 is flat[origin]
        self.shadow: Shadow | None = None  # none where nothing writes
        self.cells = np.zeros(1, np.int64)  # the shadow's cells under flat[0]

    def load(self, lanes: Threads, step: ir.Step, mask: Mask, offset: Any) -> Any:
        places = offset + self.origin
        if self.shadow:
            self._touch(lanes, step, "reads", *active(lanes.shape, mask, lanes.numbers, places))
        return self.flat[in_range(mask, places)]

    def store(self, lanes: Threads, step: ir.Step, mask: Mask, offset: Any, value: Any) -> None:
        who, places, values = active(lanes.shape, mask, lanes.numbers, offset + self.origin, value)
        self._touch(lanes, step, "writes", who, places)
        self.flat[places] = values

    def atomic(self, lanes: Threads, step: ir.Step, mask: Mask, offset: Any, *given: Any) -> Any:
        who, places, *values = active(
            lanes.shape, mask, lanes.numbers, offset + self.origin, *given
        )
        self._touch(lanes, step, "atomically updates", who, places)
        if step.target is None and step.op in _ATOMICS:
            return _ATOMICS[step.op].at(self.flat, places, *values)
        return spread(lanes.shape, mask, _in_turn(step.op, self.flat, places, values))

    def _touch(self, lanes: Threads, step: ir.Step, access: Access, who: Any, places: Any) -> None:
        assert self.shadow is not None
        now = lanes.clock.stamp(who + lanes.first, step.location)
        for cell in self.cells:
            race = self.shadow.record(lanes.clock, access, places * len(self.cells) + cell, now)
            if race:
                other = lanes.describe(race.other - lanes.first)
                raise lanes.error(
                    step,
                    race.thread - lanes.first,
                    f"data race: it {access} an element of {self.name} that {other} {race.access} "
                    f"at {where_in_source(race.location)}",
                )


def _in_turn(op: str, flat: Any, places: Any, values: list[Any]) -> Any:
    """Applies atomic updates in the order of their threads, and gives what each one found."""
    order = np.argsort(places, kind="stable")
    _, starts, counts = np.unique(places[order], return_index=True, return_counts=True)
    old = np.empty(len(places), flat.dtype)
    if op in _ATOMICS:  # a crowded element is one scan, rather than a round for each thread
        crowded = counts > 64
        for start, count in zip(starts[crowded], counts[crowded], strict=True):
            who = order[start : start + count]
            terms = np.concatenate([flat[places[who[:1]]], values[0][who]])
            running = _ATOMICS[op].accumulate(terms, dtype=flat.dtype)
            old[who], flat[places[who[0]]] = running[:-1], running[-1]
        starts, counts = starts[~crowded], counts[~crowded]
    for turn in range(counts.max(initial=0)):
        who = order[starts[counts > turn] + turn]
        old[who] = found = flat[places[who]]
        flat[places[who]] = _updated(op, found, *(value[who] for value in values))
    return old


def _updated(op: str, old: Any, *values: Any) -> Any:
    if op == "atomic_cas":
        bits = f"V{old.itemsize}"  # as on a GPU: a NaN matches itself, and -0.0 is not 0.0
        return np.where(old.view(bits) == values[0].view(bits), values[1], old)
    return values[0] if op == "atomic_exchange" else _ATOMICS[op](old, values[0])


def shared_memory(buffer: ir.Buffer, blocks: int) -> Memory:
    """A GPU leaves it uninitialised, so it starts as all one bits: NaN, or -1."""
    size = buffer.size or 0
    flat = np.full(blocks * size * buffer.dtype.itemsize, 255, np.uint8).view(buffer.dtype)
    memory = Memory(buffer.name, flat, np.arange(blocks)[:, None] * size)
    memory.shadow = Shadow(len(flat))
    return memory


def argument_memories(given: dict[Any, Any], written: Collection[ir.Buffer]) -> dict[Any, Memory]:
    """Arguments that overlap share a shadow, so a race between two views of one array is seen."""
    memories = {
        param: _flattened(param.name, array)
        for param, array in given.items()
        if isinstance(param, ir.Buffer)
    }
    spans = {param: _span(memory.flat) for param, memory in memories.items()}
    groups: list[list[ir.Buffer]] = []
    end = 0
    for param in sorted(spans, key=lambda param: spans[param].start):
        if not groups or spans[param].start >= end:
            groups.append([])
        groups[-1].append(param)
        end = max(end, spans[param].stop)
    for group in groups:
        if any(param in written for param in group):
            start, unit = spans[group[0]].start, min(param.dtype.itemsize for param in group)
            shadow = Shadow((max(spans[param].stop for param in group) - start) // unit + 1)
            for param in group:
                first = (spans[param].start - start) // unit
                memories[param].shadow = shadow
                memories[param].cells = first + np.arange(param.dtype.itemsize // unit)
    return memories


def _flattened(name: str, array: Any) -> Memory:
    """Everything from an array's lowest address to its highest."""
    if array.size == 0:
        return Memory(name, np.empty(0, array.dtype), np.int64(0))
    axes = zip(array.shape, array.strides, strict=True)
    reaches = [(length - 1) * stride // array.itemsize for length, stride in axes]
    lowest = array[(*(slice(None, None, -1 if reach < 0 else 1) for reach in reaches), ...)]
    flat = as_strided(lowest, (sum(map(abs, reaches)) + 1,), (array.itemsize,))
    return Memory(name, flat, np.int64(-sum(reach for reach in reaches if reach < 0)))


def _span(flat: Any) -> range:
    start = flat.__array_interface__["data"][0]
    return range(start, start + flat.nbytes)
