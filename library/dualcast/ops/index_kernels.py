"""A GPU's reads and writes at arrays of indices. CuPy 13's own go astray beyond 32-bit lengths.

The indices address the leading axes of `x`, and wrap round. `values` has their broadcast shape,
then the other axes of `x`.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from dualcast.devices.base import Device, Native
from dualcast.kernel.intrinsics import atomic_add, block_idx, thread_idx
from dualcast.kernel.routine import THREADS, Routine

_IS_DEVICE_CODE = True  # so that the front end compiles these functions as it would a user's
_EACH = 4  # elements that a thread reads before it writes any, to hide the memory's latency


def read_at(device: Device, x: Native, values: Native, indices: Sequence[Native]) -> None:
    _launch(_read, device, x, values, indices)


def write_at(device: Device, x: Native, values: Native, indices: Sequence[Native]) -> None:
    _launch(_write, device, x, values, indices)


def add_at(device: Device, x: Native, values: Native, indices: Sequence[Native]) -> None:
    _launch(_add, device, x, values, indices)


def _launch(
    routine: Routine, device: Device, x: Native, values: Native, indices: Sequence[Native]
) -> None:
    if not values.size:
        return
    if not x.size:
        raise IndexError(f"an array of shape {x.shape} has no elements to index")
    shape = values.shape[: values.ndim - x.ndim + len(indices)]
    spread = (one if one.shape == shape else device.xp.broadcast_to(one, shape) for one in indices)
    # Division takes most of the time, and far less in 32 bits.
    count = np.uint32(values.size) if values.size < 2**31 else np.uint64(values.size)
    routine(device, -(-values.size // _EACH), x, values, count, *spread)


@Routine
def _read(x: Any, values: Any, count: Any, *indices: Any) -> None:
    share = _share(x, values, count, indices)
    for exists, at, found in [(exists, at, x[to]) for exists, at, to in share]:
        if exists:
            values[at] = found


@Routine
def _write(x: Any, values: Any, count: Any, *indices: Any) -> None:
    _scatter(x, values, count, indices, adds=False)


@Routine
def _add(x: Any, values: Any, count: Any, *indices: Any) -> None:
    _scatter(x, values, count, indices, adds=True)


def _scatter(x: Any, values: Any, count: Any, indices: Any, adds: bool) -> None:
    share = _share(x, values, count, indices)
    for exists, to, found in [(exists, to, values[at]) for exists, at, to in share]:
        if exists:
            if adds:
                atomic_add(x, to, found)
            else:
                x[to] = found


def _share(x: Any, values: Any, count: Any, indices: Any) -> list[tuple[Any, Any, Any]]:
    """For each of a thread's elements: whether it exists, and its place in `values` and in `x`."""
    first = count.dtype.type(block_idx.x * (THREADS * _EACH) + thread_idx.x)
    return [_element(first + k * THREADS, x, values, count, indices) for k in range(_EACH)]


def _element(number: Any, x: Any, values: Any, count: Any, indices: Any) -> tuple[Any, Any, Any]:
    at, rank = _unravelled(min(number, count - 1), values.shape), indices[0].ndim
    picked = [_wrapped(int(indices[i][at[:rank]]), x.shape[i]) for i in range(len(indices))]
    return number < count, at, (*picked, *at[rank:])


def _unravelled(number: Any, shape: Any) -> tuple[Any, ...]:
    if len(shape) <= 1:
        return (number,)[: len(shape)]
    length = number.dtype.type(shape[-1])
    before = number // length
    return (*_unravelled(before, shape[:-1]), number - before * length)


def _wrapped(index: Any, size: Any) -> Any:
    return index if 0 <= index < size else index % size
