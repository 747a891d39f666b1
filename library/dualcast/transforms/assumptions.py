"""What Python learnt of values while jit recorded. The recording holds only while that does."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from dualcast.core.array import Array
from dualcast.core.basic import may_overlap
from dualcast.core.errors import TracingError
from dualcast.core.interpreter import run_loop, trace_of
from dualcast.core.primitive import Arrays
from dualcast.fusion.graph import LoopNode, Value
from dualcast.fusion.loop import Loop


class _Read(NamedTuple):
    source: Callable[[], Any]  # gives the array, or None once nothing can change it
    elements: Any
    written: frozenset[Value]  # by the function, before this read


class _Step(NamedTuple):
    loop: Loop
    inputs: Sequence[Value | None]
    outputs: Sequence[Value]


class Assumptions:
    def __init__(self) -> None:
        self._reads: dict[Any, _Read] = {}
        self._ranges: dict[tuple[Value, float, float], bool] = {}
        self._positions: dict[Value, int] = {}  # of the arguments that are host numbers
        self._steps: dict[Value, _Step] = {}  # for the host numbers that follow from them
        self._recorded: dict[Value, Any] = {}

    def add_number(self, value: Value, position: int, number: Any) -> None:
        self._positions[value], self._recorded[value] = position, number

    def add_step(self, node: LoopNode) -> None:
        step = _Step(node.loop, node.inputs, node.outputs)  # since fusion rewrites the node
        self._steps.update(dict.fromkeys(node.outputs, step))

    def is_within(self, value: Value, low: float, high: float) -> bool:
        found = low <= self._number(value, self._recorded) <= high
        return self._ranges.setdefault((value, low, high), found)

    def _number(self, value: Value, known: dict[Any, Any]) -> Any:
        pending = [value]
        while pending:  # not a recursion, since the chain may be as long as a user's loop
            last = pending.pop()
            if last.constant is not None:
                known[last] = last.constant
            elif last not in known:
                loop, inputs, outputs = self._steps[last]
                if missing := [one for one in inputs if one is not None and one not in known]:
                    pending += [last, *missing]
                else:
                    found = run_loop(loop, None, [known.get(one) for one in inputs])
                    known.update(zip(outputs, found, strict=True))
        return known[value].item()

    def read(self, x: Array | np.ndarray[Any, Any], written: set[Value]) -> None:
        # A NumPy array that the function made for itself is soon gone, and need not be checked.
        is_owner = isinstance(x, np.ndarray) and x.base is None
        read = _Read(weakref.ref(x) if is_owner else lambda: x, _elements(x), frozenset(written))
        key = id(x), len(written)
        earlier = self._reads.get(key)
        if earlier is None or earlier.source() is not x:
            self._reads[key] = read
        elif earlier.elements != read.elements:  # NumPy changed it meanwhile, so both must hold
            self._reads[len(self._reads)] = read

    def hold(self, arguments: Arrays) -> bool:
        if self._ranges:
            known = {value: arguments[at]._data for value, at in self._positions.items()}
            for (value, low, high), expected in self._ranges.items():
                if (low <= self._number(value, known) <= high) != expected:
                    return False
        for source, elements, _ in self._reads.values():
            if (x := source()) is not None and _elements(x) != elements:
                return False
        return True

    def check_write(self, value: Value, target: Array) -> None:
        """The function's own writes wait until it runs, too late for what Python has read."""
        for source, _, written in self._reads.values():
            x = source() if value in written else None
            native = x._data if isinstance(x, Array) else x
            if isinstance(native, type(target._data)) and may_overlap(native, target._data):
                raise TracingError(
                    "this function changes an array in place and then needs its value, for a "
                    "branch, a number or a shape, which jit does not have while it records: "
                    "choose with dc.where, or move one of the steps out of the compiled function"
                )


def _elements(x: Array | np.ndarray[Any, Any]) -> Any:
    if isinstance(x, Array):
        if trace_of(x) is not None:
            return None
        x = np.asarray(x._data) if x._place is None else x._place.device.download(x._data, x.dtype)
    return x.shape, x.dtype, x.tobytes()
