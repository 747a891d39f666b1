"""Basic indexing: views by integers, slices and new axes, and their adjoints."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

from dualcast.core.array import Array, Spec
from dualcast.core.basic import filled
from dualcast.core.interpreter import bind
from dualcast.core.primitive import Linear
from dualcast.devices.base import Device, Native, Shape
from dualcast.ops.eltypes import converted, widened

# An entry for each axis of the array, in bounds, and None for each new one. Unlike a slice, a
# range is hashable and knows its length.
Key: TypeAlias = "tuple[int | range | None, ...]"


def _native_key(key: Key) -> tuple[Any, ...]:
    return (*(_as_slice(one) if isinstance(one, range) else one for one in key), ...)


def _as_slice(steps: range) -> slice:
    if len(steps) <= 1:  # its step may be too large for a stride
        return slice(steps.start, steps.start + 1) if steps else slice(0, 0)
    return slice(steps.start, steps.stop if steps.stop >= 0 else None, steps.step)


def sliced_shape(key: Key) -> Shape:
    return tuple(1 if one is None else len(one) for one in key if not isinstance(one, int))


@dataclass(frozen=True)
class Slice(Linear):
    key: Key
    is_view = True

    def describe(self, *inputs: Array) -> Spec:
        return Spec(sliced_shape(self.key), inputs[0].dtype)

    def evaluate(self, device: Device, *natives: Native) -> Native:
        return natives[0][_native_key(self.key)]

    def adjoint(self, cotangent: Array, position: int, *inputs: Array) -> Array:
        return embed(inputs[0].shape, [self.key], [cotangent])

    def written(self, x: Array, value: Array) -> Array:
        return bind(Overwrite(self.key), x, value)


def concatenated(device: Device, natives: Sequence[Native], axis: int) -> Native:
    # CuPy joins many small pieces in one kernel, for which it cuts their strides to 32 bits.
    near = [x.copy() if x.nbytes < 2**31 <= max(map(abs, x.strides)) else x for x in natives]
    return device.xp.concatenate(near, axis)


@dataclass(frozen=True)
class Embed(Linear):
    """Zeros, with each input added at its key. Only a lone input may be half precision."""

    shape: Shape
    keys: tuple[Key, ...]

    def describe(self, *inputs: Array) -> Spec:
        return Spec(self.shape, inputs[0].dtype)

    @cached_property
    def _tiling(self) -> tuple[int, list[tuple[int, Shape]]] | None:
        """The axis along which the inputs just fill the array, and each in turn with its shape."""
        boxes = [
            [range(one, one + 1) if isinstance(one, int) else one for one in key if one is not None]
            for key in self.keys
        ]
        cut = {d for box in boxes for d, n in enumerate(self.shape) if box[d] != range(n)}
        if len(cut) != 1:
            return None
        (axis,), end, order = cut, 0, []
        for i, box in sorted(enumerate(boxes), key=lambda pair: pair[1][axis].start):
            if box[axis] != range(end, end := end + len(box[axis])):
                return None
            order.append((i, tuple(map(len, box))))
        return (axis, order) if end == self.shape[axis] else None

    def evaluate(self, device: Device, *natives: Native) -> Native:
        if self._tiling:
            axis, order = self._tiling
            return concatenated(device, [natives[i].reshape(shape) for i, shape in order], axis)
        result = device.xp.zeros(self.shape, natives[0].dtype)
        result[_native_key(self.keys[0])] = natives[0]
        for key, native in zip(self.keys[1:], natives[1:], strict=True):
            part = result[_native_key(key)]
            part += native
        return result

    def adjoint(self, cotangent: Array, position: int, *inputs: Array) -> Array:
        return bind(Slice(self.keys[position]), cotangent)


def embed(shape: Shape, keys: Sequence[Key], parts: Sequence[Array]) -> Array:
    """The summed adjoints of any number of slices of one array, in one array's time."""
    wide = parts if len(parts) == 1 else [widened(part) for part in parts]
    return converted(bind(Embed(shape, tuple(keys)), *wide), parts[0].dtype)


@dataclass(frozen=True)
class Overwrite(Linear):
    """A copy of the first input, with the second, of the same eltype, broadcast at the key."""

    key: Key

    def describe(self, *inputs: Array) -> Spec:
        return inputs[0]._spec

    def evaluate(self, device: Device, *natives: Native) -> Native:
        result = natives[0].copy()
        result[_native_key(self.key)] = natives[1]
        return result

    def adjoint(self, cotangent: Array, position: int, *inputs: Array) -> Array:
        part = bind(Slice(self.key), cotangent)
        return part if position else bind(self, cotangent, filled(0, part))


def axis_key(shape: Shape, axis: int, index: int | slice) -> Key:
    """The key that indexes one axis and keeps the rest."""
    return tuple(range(n)[index] if i == axis else range(n) for i, n in enumerate(shape))


def along(x: Array, axis: int, index: int | slice) -> Array:
    return bind(Slice(axis_key(x.shape, axis, index)), x)
