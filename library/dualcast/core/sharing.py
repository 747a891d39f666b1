"""Arrays change in place, yet a gradient needs values as they were. This reconciles the two."""

from __future__ import annotations

from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from dualcast.core.array import Array, Storage
from dualcast.core.basic import Copy
from dualcast.core.interpreter import (
    before_write,
    bind,
    is_differentiated,
    stager,
    trace_of,
)
from dualcast.core.place import Place, host_place
from dualcast.devices import get_device
from dualcast.devices.base import Native
from dualcast.scalar import dtypes
from dualcast.scalar.dtypes import DType

ARGUMENT = object()  # the `_base` of a traced argument, which stands for the caller's array


def snapshot(x: Array) -> Array:
    """The value that `x` has now. It is copied only if its memory is about to be written."""
    if is_differentiated(x) or x._place is None:
        return x._alias()
    jit = stager()
    if jit is not None:
        x = jit.lift(x)
    return bind(Copy(x.dtype), x) if x._storage.exposed else _watch(x._alias())


def _watch(x: Array) -> Array:
    if x._storage.snapshots is None:
        x._storage.snapshots = WeakValueDictionary()
    x._storage.snapshots[id(x)] = x
    return x


def lend(x: Array) -> Array:
    """A snapshot that users may have: to them it is an array of their own."""
    lent = snapshot(x)
    lent._borrowed = id(lent) in (lent._storage.snapshots or ())
    return lent


def become_lent(x: Array, value: Array) -> None:
    lent = lend(value)
    x._become(lent)
    if lent._borrowed:
        _watch(x)._borrowed = True


def adopt(native: Native, place: Place | None = None, dtype: DType | None = None) -> Array:
    """An array on the memory of a NumPy or CuPy array."""
    dtype = dtype or dtypes.as_dtype(native.dtype)
    if isinstance(native, np.ndarray):
        if isinstance(native, np.ma.MaskedArray):
            raise TypeError("dualcast has no masked arrays: pass x.filled(value)")
        is_swapped = native.dtype != dtype
        native, place = np.asarray(native, dtype), place or host_place()
        if is_swapped:  # this is a copy, where a write would be lost
            native.flags.writeable = False
    else:
        device = get_device("cuda")
        place = Place(device, device.memory_of(native) or "device")
        native = native.view(dtypes.uint16) if dtype.kind == "V" else native
    return Array(native.shape, dtype, place, native, storage=Storage(exposed=True))


def export(x: Array, action: str) -> Native:
    """The array's own memory, for another library to keep and to write to."""
    trace = trace_of(x)
    if trace is not None:
        trace.reveal(x, action, loses_gradient=True)
    if x._place is None:
        return np.array(x._data)
    before_write(x)
    x._storage.exposed = True
    return x._data


def upload(host: np.ndarray[Any, Any], place: Place) -> Array:
    """A fresh array that holds a NumPy array's elements."""
    dtype = dtypes.as_dtype(host.dtype)
    x = Array(host.shape, dtype, place, place.device.upload(np.asarray(host, dtype), place.memory))
    # Each call of a compiled function gets its own, since it may be written to.
    x = bind(Copy(dtype), x) if stager() else x
    x._is_cell = True
    return x


def is_native(value: Any) -> bool:
    """Whether it is a NumPy or CuPy array, without importing CuPy."""
    classes = type(value).__mro__
    return any(one.__name__ == "ndarray" and one.__module__ in ("numpy", "cupy") for one in classes)
