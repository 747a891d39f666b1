"""What Python learnt of values while jit recorded. The recording holds only while that does."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from dualcast.core.array import Array
from dualcast.core.basic import may_overlap
from dualcast.core.errors import TracingError
from dualcast.core.interpreter import trace_of
from dualcast.core.primitive import Arrays
from dualcast.fusion.graph import Value


class _Read(NamedTuple):
    source: Callable[[], Any]  # gives the array, or None once nothing can change it
    elements: Any
    written: frozenset[Value]  # by the function, before this read


class Assumptions:
    def __init__(self) -> None:
        self._reads: dict[Any, _Read] = {}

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
        return all(
            (x := source()) is None or _elements(x) == elements
            for source, elements, _ in self._reads.values()
        )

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
