"""`m[i]` as a view, as in NumPy, where a transformation holds the integer in an array."""

from __future__ import annotations

from dataclasses import dataclass

from dualcast.core.array import Array, Spec
from dualcast.core.interpreter import bind
from dualcast.core.primitive import Linear
from dualcast.core.rebinding import Mirror
from dualcast.devices.base import Device, Native
from dualcast.ops.axes import resized
from dualcast.ops.creation import positions
from dualcast.ops.eltypes import converted
from dualcast.ops.functions import where
from dualcast.scalar import dtypes


def in_bounds(index: int, axis: int, size: int) -> int:
    if not -size <= index < size:
        raise IndexError(f"index {index} is out of bounds for axis {axis} with size {size}")
    return index % size


@dataclass(frozen=True)
class Window(Linear):
    """Takes an array and an integer on the host. The axis stays, with a length of 1."""

    axis: int
    is_view = takes_numbers = True

    def describe(self, *inputs: Array) -> Spec:
        return Spec(resized(inputs[0].shape, self.axis, 1), inputs[0].dtype)

    def evaluate(self, device: Device, *natives: Native) -> Native:
        x, index = natives
        start = in_bounds(int(index), self.axis, x.shape[self.axis])
        return x[(*[slice(None)] * self.axis, slice(start, start + 1))]

    def adjoint(self, cotangent: Array, position: int, *inputs: Array) -> Array:
        return where(self.covers(*inputs), cotangent, False)

    def covers(self, x: Array, index: Array) -> Array:
        size = x.shape[self.axis]
        steps = positions(size, x._place, x.ndim - 1 - self.axis)
        return steps == converted(index, dtypes.int64) % size


def window(x: Array, axis: int, index: Array) -> Array:
    primitive, index = Window(axis), index._alias()
    step = Mirror(
        lambda whole: bind(primitive, whole, index),
        lambda whole, part: where(primitive.covers(whole, index), part, whole),
    )
    view = step.read(x)
    # After a change the view is taken again, for which the primitive alone lacks the index.
    view._steps = (*view._steps[:-1], (step, x.shape))
    return view
