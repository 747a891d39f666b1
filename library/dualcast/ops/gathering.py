"""Reads and writes at arrays of indices. Each primitive indexes the leading axes of its array."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dualcast.core.array import Array, Spec
from dualcast.core.basic import Assign, check_writable, may_overlap
from dualcast.core.errors import TracingError
from dualcast.core.interpreter import bind, bind_all, note_read, stager, trace_of, unstaged
from dualcast.core.place import Place
from dualcast.core.primitive import Arrays, Linear, OwnKernel, Primitive
from dualcast.devices.base import Device, Native, Shape
from dualcast.ops.creation import positions
from dualcast.ops.eltypes import converted, copied, placed
from dualcast.ops.functions import where
from dualcast.ops.index_kernels import add_at, read_at, write_at
from dualcast.ops.reductions import count_nonzero
from dualcast.ops.views import broadcast_to, reshape
from dualcast.scalar import dtypes


def index_shape(indices: Arrays) -> Shape:
    shapes = [index.shape for index in indices]
    try:
        return shapes[0] if len(shapes) == 1 else np.broadcast_shapes(*shapes)
    except ValueError:
        listed = " and ".join(map(str, shapes))
        raise IndexError(f"index arrays of shapes {listed} do not broadcast together") from None


@dataclass(frozen=True)
class Gather(OwnKernel, Linear):
    """Takes an array and its indices."""

    def describe(self, *inputs: Array) -> Spec:
        x, *indices = inputs
        return Spec(index_shape(indices) + x.shape[len(indices) :], x.dtype)

    def evaluate(self, device: Device, *natives: Native) -> Native:
        x, *indices = natives
        # With an axis added, NumPy does not take a 0-d index for an integer and give a view.
        return x[tuple(index[None] for index in np.broadcast_arrays(*indices))][0, ...]

    def launch(self, place: Place, *natives: Native) -> list[Native]:
        x, *indices = natives
        shape = index_shape(indices) + x.shape[len(indices) :]
        values = place.device.empty(shape, x.dtype, place.memory)
        read_at(place.device, x, values, indices)
        return [values]

    def adjoint(self, cotangent: Array, position: int, *inputs: Array) -> Array:
        return scatter_add(inputs[0].shape, cotangent, inputs[1:])


@dataclass(frozen=True)
class ScatterAdd(OwnKernel, Linear):
    """Zeros, with values added at their indices. Those have 32 bits or more."""

    shape: Shape

    def describe(self, *inputs: Array) -> Spec:
        return Spec(self.shape, inputs[0].dtype)

    def evaluate(self, device: Device, *natives: Native) -> Native:
        values, *indices = natives
        result = np.zeros(self.shape, values.dtype)
        if values.size:
            np.add.at(result, tuple(indices), values)
        return result

    def launch(self, place: Place, *natives: Native) -> list[Native]:
        values, *indices = natives
        result = place.device.empty(self.shape, values.dtype, place.memory)
        Assign(values.dtype, values.dtype).evaluate(place.device, result, values.dtype.type(0))
        add_at(place.device, result, values, indices)
        return [result]

    def adjoint(self, cotangent: Array, position: int, *inputs: Array) -> Array:
        return bind(Gather(), cotangent, *inputs[1:])


def scatter_add(shape: Shape, values: Array, indices: Arrays) -> Array:
    dtype = values.dtype
    wide = converted(values, dtypes.widened(dtype) if dtypes.is_inexact(dtype) else dtypes.int64)
    spread = broadcast_to(wide, index_shape(indices) + shape[len(indices) :])
    return converted(bind(ScatterAdd(shape), spread, *indices), dtype)


@dataclass(frozen=True)
class Put(Primitive):
    """Takes an array, values of its eltype, and their indices, and writes them in place."""

    has_effect = True
    writes = (0,)

    def describe(self, *inputs: Array) -> list[Spec]:
        return []

    def evaluate(self, device: Device, *natives: Any) -> list[Native]:
        target, *rest = natives
        check_writable(target)
        values, *indices = (x.copy() if may_overlap(target, x) else x for x in rest)
        if device.xp is not np:
            shape = index_shape(indices) + target.shape[len(indices) :]
            write_at(device, target, device.xp.broadcast_to(values, shape), indices)
        elif values.size:
            target[tuple(indices)] = values
        return []


def put(target: Array, values: Array, indices: Arrays) -> None:
    bind_all(Put(), placed(target, values, *indices))


def replaced(x: Array, values: Array, indices: Arrays) -> Array:
    """What `put` would make of the array, in operations that a gradient can follow.

    Of the values at a repeated index, only one lands. Finding that one first makes the value and
    the gradient agree on it, on any device.
    """
    shape, rank = index_shape(indices), len(indices)
    count, indexed, rest = math.prod(shape), x.shape[:rank], x.shape[rank:]
    if not count:
        return copied(x)
    # Negative where nothing lands, and all different so that the adjoint's additions do not queue.
    sources = reshape(positions(math.prod(indexed), x._place) % count - count, indexed)
    put(sources, reshape(positions(count, x._place), shape), indices)
    landed = bind(Gather(), reshape(broadcast_to(values, shape + rest), (count, *rest)), sources)
    return where(reshape(sources >= 0, indexed + (1,) * len(rest)), landed, x)


@dataclass(frozen=True)
class Nonzero(Primitive):
    count: int

    def describe(self, *inputs: Array) -> list[Spec]:
        return [Spec((self.count,), dtypes.int64)] * inputs[0].ndim

    def evaluate(self, device: Device, *natives: Native) -> list[Native]:
        # NumPy's are views of one array.
        return [device.xp.ascontiguousarray(one) for one in device.xp.nonzero(natives[0])]


def require_concrete(x: Array, action: str) -> None:
    """Refuses a value that jit does not know yet, where it would decide a shape."""
    while (trace := trace_of(x)) is not None:
        if not trace.differentiates:
            raise TracingError(
                f"{action} gives a shape that depends on the data, which jit does not have: "
                "keep the shape with dc.where, or do this outside jit"
            )
        x = trace.reveal(x, action, loses_gradient=False)
    note_read(x)


def true_positions(mask: Array, action: str) -> Sequence[Array]:
    """The indices where an array is not zero. The host reads how many there are."""
    require_concrete(mask, action)
    with unstaged():
        mask = converted(mask, dtypes.bool_)
        found = bind_all(Nonzero(int(count_nonzero(mask))), [mask])
    return [copied(one) for one in found] if stager() else found
