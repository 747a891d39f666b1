"""`x[index]`, `x[index] = value` and `x.at[index]`."""

from __future__ import annotations

import operator
from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple

import numpy as np

from dualcast.core.array import INTEGER_ADVICE, Array
from dualcast.core.basic import Reshape, host_number
from dualcast.core.guard import note_scalar_indexing
from dualcast.core.interpreter import (
    bind,
    interpreters,
    is_differentiated,
    is_within,
    note_read,
    stager,
    trace_of,
)
from dualcast.core.methods import register
from dualcast.core.place import default_place
from dualcast.core.rebinding import rebind, write
from dualcast.core.sharing import is_native, upload
from dualcast.devices.base import Shape
from dualcast.ops.axes import as_shape
from dualcast.ops.conversion import asarray
from dualcast.ops.eltypes import converted, copied, placed
from dualcast.ops.functions import where
from dualcast.ops.gathering import Gather, index_shape, put, replaced, scatter_add, true_positions
from dualcast.ops.operands import check_fits, operand, operands, stands_for_integer
from dualcast.ops.slicing import Key, Overwrite, Slice, embed, sliced_shape
from dualcast.ops.views import broadcast_to, moveaxis, reshape, standalone
from dualcast.ops.windows import in_bounds, window
from dualcast.scalar import dtypes
from dualcast.scalar.operand import NUMBERS


class Selection(NamedTuple):
    """An index taken apart: a view, then arrays of indices on some of the view's axes."""

    key: Key
    axes: tuple[int, ...] = ()
    indices: tuple[Array, ...] = ()
    start: int = 0  # where the axes of the indices stand in the result
    is_element: bool = False

    def view(self, x: Array) -> Array:
        """The view, with the indexed axes first."""
        if tuple(one for one in self.key if one is not None) != tuple(map(range, x.shape)):
            view = bind(Slice(self.key), x)
        else:  # its adjoint is a view too, which jit can fuse through
            view = bind(Reshape(sliced_shape(self.key)), x)
        return moveaxis(view, self.axes, range(len(self.axes))) if self.axes else view

    def leading(self, values: Array, view: Array) -> Array:
        """Values for the selection, with the axes of the indices first."""
        picked, rest = index_shape(self.indices), view.shape[len(self.indices) :]
        spread = _fitted(values, rest[: self.start] + picked + rest[self.start :])
        return moveaxis(spread, range(self.start, self.start + len(picked)), range(len(picked)))

    def restored(self, view: Array) -> Array:
        return moveaxis(view, range(len(self.axes)), self.axes)


def _entry(x: Array, entry: Any) -> Any:
    """One part of an index, as None, ..., a slice, an integer or an array."""
    if type(entry) in (int, slice) or entry is None or entry is ...:
        return entry
    if isinstance(entry, (list, tuple, range)) and any(isinstance(one, Array) for one in entry):
        entry = operands(x, entry)[1]
    elif isinstance(entry, (list, tuple, range, bool, np.bool_)):
        note_read(entry)
        entry = np.asarray(entry)
        entry = entry if entry.size else entry.astype(dtypes.int64)
    if isinstance(entry, Array) or is_native(entry):
        if entry.dtype.kind not in "biu":
            advice = INTEGER_ADVICE if isinstance(entry, Array) and is_differentiated(entry) else ""
            raise IndexError(
                f"an array of indices holds integers or booleans, not {entry.dtype}{advice}"
            )
        if not isinstance(entry, np.ndarray):
            return operand(entry)
        note_read(entry)
        return entry if entry.ndim or entry.dtype == bool else int(entry)
    try:
        return operator.index(entry)
    except TypeError:
        raise IndexError(
            f"an index is made of integers, slices, None, ... and arrays, not {entry!r}"
        ) from None


def _width(entry: Any) -> int:
    """How many axes an entry takes."""
    if entry is None or entry is ...:
        return 0
    return entry.ndim if getattr(entry, "dtype", None) == dtypes.bool_ else 1


def _index_arrays(x: Array, entry: Any, axis: int) -> list[Array]:
    """Indices on the array's device, for the axes that an array in an index takes."""
    is_mask, place = entry.dtype == dtypes.bool_, x._place or default_place()
    if is_mask and any(n not in (0, m) for n, m in zip(entry.shape, x.shape[axis:], strict=False)):
        raise IndexError(f"a mask of shape {entry.shape} does not fit {x.shape} at axis {axis}")
    if isinstance(entry, Array):
        if is_mask:
            return list(true_positions(reshape(entry, entry.shape or 1), "indexing with a mask"))
        if entry.size and not x.shape[axis]:
            raise IndexError(f"axis {axis} has size 0, so any index is out of bounds")
        size = x.shape[axis]
        if entry._place is None and not is_within(entry, -size, size - 1):
            raise IndexError(f"an integer index is out of bounds for axis {axis} with size {size}")
        return [converted(placed(x, entry)[1], dtypes.int64)]
    if is_mask:
        return [upload(one, place) for one in np.atleast_1d(entry).nonzero()]
    for extreme in (entry.min(), entry.max()) if entry.size else ():
        in_bounds(int(extreme), axis, x.shape[axis])
    return [upload(entry.astype(dtypes.int64), place)]


def select(x: Array, index: Any) -> Selection:
    entries = [_entry(x, one) for one in (index if isinstance(index, tuple) else (index,))]
    spare, ellipses = x.ndim - sum(map(_width, entries)), sum(one is ... for one in entries)
    if spare < 0 or ellipses > 1:
        problem = "only one ... is allowed" if spare >= 0 else "too many indices"
        raise IndexError(f"{problem} for an array of shape {x.shape}")
    key: list[int | range | None] = []
    axes: list[int] = []
    indices: list[Array] = []
    axis = 0
    for entry in entries if ellipses else [*entries, ...]:
        width = spare if entry is ... else _width(entry)
        if isinstance(entry, slice):
            key.append(range(x.shape[axis])[entry])
        elif isinstance(entry, int):
            key.append(in_bounds(entry, axis, x.shape[axis]))
        elif entry is ...:
            key += map(range, x.shape[axis : axis + width])
        elif entry is None:
            key.append(None)
        else:
            first = len(sliced_shape(tuple(key)))
            indices += _index_arrays(x, entry, axis)
            axes += range(first, first + max(width, 1))
            key += [*map(range, x.shape[axis : axis + width])] or [None]
        axis += width
    if not indices:
        return Selection(tuple(key), is_element=not ellipses and not sliced_shape(tuple(key)))
    # As in NumPy, integers count as arrays here, and arrays that stand apart put their axes first.
    picks = [i for i, one in enumerate(entries) if isinstance(one, (int, Array, np.ndarray))]
    start = axes[0] if picks[-1] - picks[0] == len(picks) - 1 else 0
    return Selection(tuple(key), tuple(axes), tuple(indices), start)


def _guard(x: Array, key: Key) -> None:
    if x.ndim and stager() is None:
        note_scalar_indexing(x.device, x.dtype.itemsize, (_offset(x), key))


def _offset(x: Array) -> Hashable:
    """Where a view starts in its memory, which tells `row[0]` of one row from another's."""
    while (trace := trace_of(x)) is not None:
        x = trace.reveal(x, "scalar indexing", loses_gradient=False)
    native = x._data
    if not isinstance(native, np.ndarray):
        return native.data.ptr - native.data.mem.ptr
    base = native.base
    return native.ctypes.data - base.ctypes.data if isinstance(base, np.ndarray) else 0


def _narrowed(x: Array, index: Any) -> tuple[Array, Any]:
    """Turns each such integer into a view and a 0, unless the index gives a copy anyway."""
    entries = list(index) if isinstance(index, tuple) else [index]
    if not any(map(stands_for_integer, entries)):
        return x, index
    entries = [_entry(x, one) for one in entries]
    spare, axis = x.ndim - sum(map(_width, entries)), 0
    is_plain = all(stands_for_integer(one) or not hasattr(one, "dtype") for one in entries)
    is_element = spare == 0 and all(stands_for_integer(one) or type(one) is int for one in entries)
    if is_plain and not is_element and spare >= 0 and sum(one is ... for one in entries) <= 1:
        for position, entry in enumerate(entries):
            if stands_for_integer(entry):
                x, entries[position] = window(x, axis, entry), 0
            axis += spare if entry is ... else _width(entry)
    return x, tuple(entries)


@register("__getitem__")
def getitem(x: Array, index: Any) -> Array:
    if interpreters():
        x, index = _narrowed(x, index)
    selection = select(x, index)
    if selection.is_element:
        _guard(x, selection.key)
        return copied(selection.view(x) if x.ndim else x)
    view = selection.view(x)
    if not selection.indices:
        return view
    rank, start = len(index_shape(selection.indices)), selection.start
    gathered = bind(Gather(), view, *selection.indices)
    return standalone(moveaxis(gathered, range(rank), range(start, start + rank)))


def _value_for(x: Array, value: Any) -> Array:
    if isinstance(value, NUMBERS):
        _check_real(x, dtypes.concrete(dtypes.type_of(value)))
        return host_number(dtypes.cast_number(value, x.dtype))
    if isinstance(value, (list, tuple, range, np.ndarray)):
        value = asarray(value, device=x.device, memory=x.memory)
    value = operand(value)
    _check_real(x, value.dtype)
    check_fits(value, x.dtype)
    return value


def _check_real(x: Array, dtype: dtypes.DType) -> None:
    if dtypes.is_complex(dtype) and x.dtype.kind not in "cb":
        raise TypeError(f"{x.dtype} cannot hold {dtype} values: take dc.real of them first")


def _trimmed(values: Array, shape: Shape) -> Array:
    """Without the leading axes of size 1 that `shape` lacks."""
    extra = values.ndim - len(shape)
    is_trimmed = extra > 0 and set(values.shape[:extra]) == {1}
    return reshape(values, values.shape[extra:]) if is_trimmed else values


def _fitted(values: Array, shape: Shape) -> Array:
    return broadcast_to(_trimmed(values, shape), as_shape(shape))


def _masked_fill(x: Array, index: Any, value: Array) -> Array | None:
    """`x[mask] = number` needs no count from the device, so it also works under jit."""
    is_mask = isinstance(index, Array) and index.dtype == dtypes.bool_
    if not is_mask or value.ndim or index.shape != x.shape[: index.ndim]:
        return None
    mask = reshape(index, index.shape + (1,) * (x.ndim - index.ndim))
    return where(mask, converted(value, x.dtype), x)


def _updated(x: Array, selection: Selection, value: Array) -> Array:
    x, value = placed(x, converted(value, x.dtype))
    if selection.indices:
        view = selection.view(x)
        changed = replaced(view, selection.leading(value, view), selection.indices)
        value = selection.restored(changed)
        if selection.key == tuple(map(range, x.shape)):
            return standalone(value)
    return bind(Overwrite(selection.key), x, _fitted(value, sliced_shape(selection.key)))


def _write(x: Array, selection: Selection, value: Array) -> None:
    view = selection.view(x)
    if selection.indices:
        _, value = placed(x, converted(value, x.dtype))
        put(view, selection.leading(value, view), selection.indices)
    else:
        write(view, _trimmed(value, view.shape))


def _is_followed(x: Array, value: Array) -> bool:
    return is_differentiated(x) or is_differentiated(value) or x._place is None


def setitem(x: Array, index: Any, value: Any) -> None:
    value = _value_for(x, value)
    if (whole := _masked_fill(x, index, value)) is not None:
        write(x, whole)
        return
    selection = select(x, index)
    if selection.is_element:
        _guard(x, selection.key)
    if _is_followed(x, value):
        rebind(x, _updated(x, selection, value))
    else:
        _write(x, selection, value)


@register("__iter__")
def _iterate(x: Array) -> Iterator[Array]:
    return (getitem(x, i) for i in range(len(x)))


class At:
    """`x.at[index].set(value)` and `.add(value)` give a changed copy, which gradients follow."""

    def __init__(self, x: Array, index: Any = ...) -> None:
        self._x, self._index = x, index

    def __getitem__(self, index: Any) -> At:
        return At(self._x, index)

    def _select(self) -> Selection:
        selection = select(self._x, self._index)
        if selection.is_element:
            _guard(self._x, selection.key)
        return selection

    def set(self, value: Any) -> Array:
        x, value = self._x, _value_for(self._x, value)
        whole = _masked_fill(x, self._index, value)
        if whole is not None:
            return whole
        selection = self._select()
        if _is_followed(x, value) or not selection.indices:
            return _updated(x, selection, value)
        result = copied(x)
        _write(result, selection, value)
        return result

    def add(self, value: Any) -> Array:
        """Each value at a repeated index is added."""
        selection = self._select()
        x, value = placed(self._x, _value_for(self._x, value))
        value = converted(value, dtypes.widened(x.dtype))
        if selection.indices:
            view = selection.view(x)
            summed = scatter_add(view.shape, selection.leading(value, view), selection.indices)
            value = selection.restored(summed)
        value = _fitted(value, sliced_shape(selection.key))
        if selection.key != tuple(map(range, x.shape)):
            value = embed(x.shape, [selection.key], [value])
        return converted(x + value, x.dtype)


register("at")(property(At))
