"""Sorting and searching. NaN counts as larger than any number."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from dualcast.core.array import Array, Spec
from dualcast.core.interpreter import bind
from dualcast.core.primitive import Arrays, Derivatives, Primitive
from dualcast.devices.base import Device, Native
from dualcast.ops.axes import folded_shape, one_axis, sorted_axes
from dualcast.ops.creation import positions
from dualcast.ops.eltypes import converted, floating, promoted, widened
from dualcast.ops.functions import isnan, where
from dualcast.ops.gathering import Gather, scatter_add
from dualcast.ops.operands import as_arrays, operand
from dualcast.ops.ordinals import ordinals
from dualcast.ops.reductions import check_ordered, mean, merged_last
from dualcast.ops.scans import cumsum, shifted
from dualcast.ops.views import flip, ravel, reshape, standalone
from dualcast.scalar import dtypes

__all__ = ["argmax", "argmin", "argsort", "median", "searchsorted", "sort"]


def _lines(x: Array, indices: Any, axis: int) -> tuple[Any, ...]:
    """An index for every axis: the given one on `axis`, and each line's own on the rest."""
    return tuple(
        indices if i == axis else positions(size, x._place, x.ndim - 1 - i)
        for i, size in enumerate(x.shape)
    )


def _stable(device: Device) -> dict[str, str]:
    return {"kind": "stable"} if device.xp is np else {}  # CuPy has no other kind


def taken_along(x: Array, indices: Any, axis: int) -> Array:
    return x[_lines(x, indices, axis)]


@dataclass(frozen=True)
class Argsort(Primitive):
    axis: int

    def describe(self, *inputs: Array) -> Spec:
        return Spec(inputs[0].shape, dtypes.int64)

    def evaluate(self, device: Device, *natives: Native) -> Native:
        (x,) = natives
        if not x.size:
            return device.xp.zeros(x.shape, dtypes.int64)
        return device.xp.argsort(x, self.axis, **_stable(device))


@dataclass(frozen=True)
class Sort(Primitive):
    """Of integers."""

    axis: int

    def describe(self, *inputs: Array) -> Spec:
        return inputs[0]._spec

    def evaluate(self, device: Device, *natives: Native) -> Native:
        (x,) = natives
        return device.xp.sort(x, self.axis, **_stable(device)) if x.size else x.copy()


@dataclass(frozen=True)
class ShareTies(Primitive):
    """Leaves a sorted array as it is, but for its derivative."""

    axis: int
    remembers_outputs = False

    def describe(self, *inputs: Array) -> Spec:
        return inputs[0]._spec

    def evaluate(self, device: Device, *natives: Native) -> Native:
        return natives[0].copy()

    def tangent(self, tangents: Derivatives, inputs: Arrays, outputs: Arrays) -> Derivatives:
        (move,), (x,), axis = tangents, inputs, self.axis
        assert move is not None
        # Equal elements form a run, and each of them moves by the run's mean.
        steps = positions(x.shape[axis], x._place, x.ndim - 1 - axis)
        starts = (x != shifted(x, axis, 1, 0)) & (steps > 0)
        runs = _lines(x, cumsum(starts, axis), axis)
        totals = scatter_add(x.shape, move, runs)
        sizes = scatter_add(x.shape, converted(steps >= 0, x.dtype), runs)
        return [bind(Gather(), totals, *runs) / bind(Gather(), sizes, *runs)]


def _keys(x: Any, axis: int | None, name: str) -> tuple[Array, int]:
    """The array in an eltype that every library orders, and the axis."""
    x = ravel(x) if axis is None else operand(x)
    check_ordered(x, name)
    keys = converted(x, dtypes.uint8) if x.dtype == dtypes.bool_ else widened(x)
    return keys, one_axis(axis or 0, x.ndim)


def sort(
    x: Any, /, axis: int | None = -1, *, descending: bool = False, stable: bool = True
) -> Array:
    """The elements in order along an axis. It is always stable. Ties share their gradients."""
    x = operand(x)
    keys, axis = _keys(x, axis, "sort")
    if descending:
        return standalone(flip(sort(flip(converted(keys, x.dtype), axis), axis), axis))
    if keys.dtype.kind != "f":
        return converted(bind(Sort(axis), keys), x.dtype)
    return converted(bind(ShareTies(axis), taken_along(keys, argsort(keys, axis), axis)), x.dtype)


def argsort(
    x: Any, /, axis: int | None = -1, *, descending: bool = False, stable: bool = True
) -> Array:
    """The indices that sort an axis. It is always stable."""
    keys, axis = _keys(x, axis, "argsort")
    if descending:
        return keys.shape[axis] - 1 - flip(argsort(flip(keys, axis), axis), axis)
    return bind(Argsort(axis), *ordinals(keys))


@dataclass(frozen=True)
class ArgExtreme(Primitive):
    routine: str
    axis: int
    keepdims: bool

    @property
    def name(self) -> str:
        return self.routine

    def describe(self, *inputs: Array) -> Spec:
        return Spec(folded_shape(inputs[0].shape, (self.axis,), self.keepdims), dtypes.int64)

    def evaluate(self, device: Device, *natives: Native) -> Native:
        return getattr(device.xp, self.routine)(natives[0], axis=self.axis, keepdims=self.keepdims)


def _arg_extreme(routine: str, x: Any, axis: int | None, keepdims: bool) -> Array:
    x = operand(x)
    keys, line = _keys(x, axis, routine)
    check_ordered(keys, routine, (line,))
    (keys,) = ordinals(keys, nan_first=routine == "argmin")
    found = bind(ArgExtreme(routine, line, bool(keepdims)), keys)
    return reshape(found, (1,) * x.ndim) if keepdims and axis is None else found


def argmax(x: Any, /, axis: int | None = None, *, keepdims: bool = False) -> Array:
    """The index of the first largest element, or NaN, along an axis or in flat order."""
    return _arg_extreme("argmax", x, axis, keepdims)


def argmin(x: Any, /, axis: int | None = None, *, keepdims: bool = False) -> Array:
    """The index of the first least element, or NaN, along an axis or in flat order."""
    return _arg_extreme("argmin", x, axis, keepdims)


@dataclass(frozen=True)
class SearchSorted(Primitive):
    side: str

    def describe(self, *inputs: Array) -> Spec:
        return Spec(inputs[1].shape, dtypes.int64)

    def evaluate(self, device: Device, *natives: Native) -> Native:
        table, values = natives
        if not table.size:
            return device.xp.zeros(values.shape, dtypes.int64)
        return device.xp.searchsorted(table, values, self.side)


def searchsorted(x1: Any, x2: Any, /, side: str = "left", sorter: Any = None) -> Array:
    """Where each of `x2` would go in the sorted vector `x1`, before or after its equals."""
    if side not in ("left", "right"):
        raise ValueError(f"side is 'left' or 'right', not {side!r}")
    table, values = map(widened, promoted(*as_arrays(x1, x2)))
    check_ordered(table, "searchsorted")
    if table.ndim != 1:
        raise ValueError(f"searchsorted looks in a vector, not in shape {table.shape}")
    table = table if sorter is None else table[sorter]
    return bind(SearchSorted(side), *ordinals(table, values))


def median(x: Any, /, axis: Any = None, *, keepdims: bool = False) -> Array:
    """The middle element over some axes, or the mean of the middle two."""
    x = operand(x)
    axes = sorted_axes(axis, x.ndim)
    check_ordered(x, "the median", axes)
    ordered = sort(merged_last(converted(x, floating(x.dtype)), axes))
    size, largest = ordered.shape[-1], ordered[..., -1]
    middle = mean(ordered[..., (size - 1) // 2 : size // 2 + 1], -1)
    result = where(isnan(largest), largest, middle)
    return standalone(reshape(result, folded_shape(x.shape, axes, keepdims)))
