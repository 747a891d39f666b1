"""The primitives that the engine itself needs, to copy, project and assign."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from dualcast.core.array import Array, Spec
from dualcast.core.interpreter import bind
from dualcast.core.place import Place
from dualcast.core.primitive import Fusible, Linear, Primitive
from dualcast.devices.base import Device, Native, Shape
from dualcast.fusion.loop import Loop, Output, conversion, copy_native, copying
from dualcast.scalar import dtypes
from dualcast.scalar.dtypes import DType

READ_ONLY = "this array is a broadcast, read-only or byte-swapped: write to a copy of it"


@dataclass(frozen=True)
class Copy(Fusible, Linear):
    """A fresh array, perhaps of another eltype, kind of memory or (by broadcasting) shape."""

    dtype: DType
    place: Place | None = None
    shape: Shape | None = None

    def destination(self, place: Place | None) -> Place | None:
        return self.place or place

    def lower(self, *inputs: Spec) -> Loop:
        shape = inputs[0].shape if self.shape is None else self.shape
        return Loop(conversion(inputs[0].dtype, self.dtype), shape, (Output(shape, self.dtype),))

    def adjoint(self, cotangent: Array, position: int, *inputs: Array) -> Array:
        return cotangent


@dataclass(frozen=True)
class Transfer(Linear):
    """A copy on another device."""

    source: Device
    place: Place
    dtype: DType

    def destination(self, place: Place | None) -> Place:
        return self.place

    def describe(self, *inputs: Array) -> Spec:
        return inputs[0]._spec

    def evaluate(self, device: Device, *natives: Native) -> Native:
        host = natives[0] if self.source.xp is np else self.source.download(natives[0], self.dtype)
        return device.upload(host, self.place.memory)

    def adjoint(self, cotangent: Array, position: int, *inputs: Array) -> Array:
        return cotangent


@dataclass(frozen=True)
class BroadcastTo(Linear):
    shape: Shape
    is_view = True

    def describe(self, *inputs: Array) -> Spec:
        (x,) = inputs
        sizes = zip(reversed(x.shape), reversed(self.shape), strict=False)
        if x.ndim > len(self.shape) or any(old not in (1, new) for old, new in sizes):
            raise ValueError(f"cannot broadcast shape {x.shape} to {self.shape}")
        return Spec(self.shape, x.dtype)

    def evaluate(self, device: Device, *natives: Native) -> Native:
        return device.xp.broadcast_to(natives[0], self.shape)

    def written(self, x: Array, value: Array) -> Array:
        raise ValueError(READ_ONLY)

    def adjoint(self, cotangent: Array, position: int, *inputs: Array) -> Array:
        return cotangent


@dataclass(frozen=True)
class Reshape(Linear):
    shape: Shape
    is_view = True

    def describe(self, *inputs: Array) -> Spec:
        (x,) = inputs
        if math.prod(self.shape) != x.size:
            raise ValueError(f"cannot reshape {x.shape} to {self.shape}")
        return Spec(self.shape, x.dtype)

    def evaluate(self, device: Device, *natives: Native) -> Native:
        (x,), result = natives, natives[0].reshape(self.shape)
        memory = None if x.flags.c_contiguous else device.memory_of(x)
        if memory and device.memory_of(result) != memory:  # CuPy copies into device memory
            return copy_native(device, result, result.dtype, memory)
        return result

    def adjoint(self, cotangent: Array, position: int, *inputs: Array) -> Array:
        return bind(Reshape(inputs[0].shape), cotangent)


@dataclass(frozen=True)
class Sum(Fusible, Linear):
    """Adds over sorted `axes` in `dtype`, half precision in float32. Booleans give their `or`."""

    axes: tuple[int, ...]
    shape: Shape  # of the output, with or without the axes
    dtype: DType

    def lower(self, *inputs: Spec) -> Loop:
        (x,) = inputs
        function = conversion(x.dtype, dtypes.widened(self.dtype))
        fold: Any = "maximum" if self.dtype == dtypes.bool_ else "add"
        output = Output(self.shape, self.dtype, fold if self.axes else None, self.axes)
        return Loop(function, x.shape, (output,))

    def adjoint(self, cotangent: Array, position: int, *inputs: Array) -> Array:
        # The engine broadcasts it, as a view: the gradient of a sum is never allocated.
        return restore_axes(cotangent, self.axes, inputs[0].shape)


@dataclass(frozen=True)
class Assign(Primitive):
    """Writes the second input, broadcast and converted, over the first."""

    source: DType
    target: DType
    has_effect = True
    writes = (0,)

    def describe(self, *inputs: Array) -> list[Spec]:
        BroadcastTo(inputs[0].shape).describe(inputs[1])
        return []

    def evaluate(self, device: Device, *natives: Any) -> list[Native]:
        target, value = natives
        check_writable(target)
        is_array = not isinstance(value, np.generic)
        if is_array and may_overlap(target, value):
            value = copy_native(device, value, self.source, "device")
        device.sweep(copying(self.source, self.target), target.shape, [value], "device", target)
        return []


def may_overlap(first: Native, second: Native) -> bool:
    if isinstance(first, np.ndarray):
        return np.may_share_memory(first, second)
    # CuPy's own test misses arrays that reached it separately, such as through DLPack.
    (start, stop), (other_start, other_stop) = _addresses(first), _addresses(second)
    return start < other_stop and other_start < stop


def _addresses(native: Native) -> tuple[int, int]:
    spans = [(size - 1) * stride for size, stride in zip(native.shape, native.strides, strict=True)]
    start = native.data.ptr + sum(span for span in spans if span < 0)
    return start, start + sum(map(abs, spans)) + native.itemsize


def check_writable(native: Native) -> None:
    pairs = zip(native.shape, native.strides, strict=True)
    repeats = native.size and any(size > 1 and stride == 0 for size, stride in pairs)
    if repeats or not getattr(native.flags, "writeable", True):
        raise ValueError(READ_ONLY)


def reshape(x: Array, shape: Shape) -> Array:
    return x if x.shape == shape else bind(Reshape(shape), x)


def restore_axes(folded: Array, axes: tuple[int, ...], shape: Shape) -> Array:
    """Makes the result of a fold over `axes` broadcast against the `shape` that it came from."""
    kept = tuple(1 if axis in axes else size for axis, size in enumerate(shape))
    if (1,) * (len(kept) - folded.ndim) + folded.shape == kept:
        return folded
    return reshape(folded, kept)


def broadcast_axes(shape: Shape, full: Shape) -> tuple[int, ...]:
    """The axes along which an array of `shape` is repeated to fill `full`."""
    padded = (1,) * (len(full) - len(shape)) + shape
    return tuple(axis for axis, size in enumerate(padded) if size == 1 and full[axis] != 1)


def move(x: Array, place: Place) -> Array:
    if x._place == place:
        return x
    if x._place is None or x._place.device is place.device:
        return bind(Copy(x.dtype, place), x)
    return bind(Transfer(x._place.device, place, x.dtype), x)


def host_number(number: Any) -> Array:
    type_ = dtypes.type_of(number)
    dtype = dtypes.concrete(type_)
    if type_ is int and not dtypes.fits(number, dtype):
        dtype = dtypes.uint64
    x = Array((), dtype, None, dtypes.cast_number(number, dtype))
    x._weak = dtypes.is_weak(type_)
    return x


def filled(number: Any, like: Array) -> Array:
    """A read-only constant with the shape, eltype and place of `like`, in one element's memory."""
    return project(host_number(dtypes.cast_number(number, like.dtype)), like)


def project(x: Array, like: Array) -> Array:
    """Turns what a rule gave into a derivative for `like`: of its shape, eltype and place."""
    if x.shape != like.shape:
        full = np.broadcast_shapes(x.shape, like.shape)
        if full != like.shape:
            x = x if x.shape == full else bind(BroadcastTo(full), x)
            axes = broadcast_axes(like.shape, full)
            x = bind(Sum(axes, like.shape, like.dtype), x) if axes else reshape(x, like.shape)
    if x.dtype != like.dtype:
        x = bind(Copy(like.dtype), x)
    if like._place is not None:
        x = move(x, like._place)
    return x if x.shape == like.shape else bind(BroadcastTo(like.shape), x)
