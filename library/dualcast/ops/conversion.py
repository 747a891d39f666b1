"""Makes arrays from other data, and moves them between devices."""

from __future__ import annotations

from typing import Any

import numpy as np

from dualcast.core.array import Array
from dualcast.core.basic import move
from dualcast.core.interpreter import note_read
from dualcast.core.place import Place, common_place, resolve_place
from dualcast.core.sharing import adopt, is_native, upload
from dualcast.core.trees import tree_map
from dualcast.devices import get_device
from dualcast.ops.dlpack import received
from dualcast.ops.eltypes import converted, copied, result_type
from dualcast.ops.joining import stack
from dualcast.ops.operands import Structured, check_fits, operand
from dualcast.scalar import dtypes
from dualcast.scalar.dtypes import DType
from dualcast.scalar.operand import NUMBERS

__all__ = ["array", "asarray", "copy", "to_device", "to_numpy"]

_NEEDS_COPY = "copy=False, but this eltype, device or kind of data needs a copy"


def asarray(
    obj: Any,
    /,
    dtype: Any = None,
    *,
    device: str | None = None,
    memory: str | None = None,
    copy: bool | None = None,
) -> Array:
    """An array of numbers, of nested lists, or of another library's array.

    Data on the host is copied unless `copy=False`. An array on a GPU is shared unless `copy=True`.
    """
    dtype = None if dtype is None else dtypes.as_dtype(dtype)
    if isinstance(obj, (list, tuple, range, *NUMBERS)):
        if copy is False:
            raise ValueError(_NEEDS_COPY)
        return from_python(obj, dtype, device, memory)
    if isinstance(obj, Structured):
        obj = obj.to_dense()
    if _is_foreign_bfloat16(obj):
        obj = received(obj)
        obj = obj._data if isinstance(obj._data, np.ndarray) else obj
    if not isinstance(obj, Array):
        if not hasattr(obj, "__cuda_array_interface__"):
            return _from_host(np.asanyarray(obj), dtype, resolve_place(device, memory), copy)
        obj = adopt(get_device("cuda").xp.asarray(obj))
    place = resolve_place(device, memory, obj._place)
    dtype = obj.dtype if dtype is None else dtype
    check_fits(obj, dtype)
    result = move(converted(obj, dtype), place)
    if copy is False and result is not obj:
        raise ValueError(_NEEDS_COPY)
    return copied(obj) if copy and result is obj else result


def _is_foreign_bfloat16(obj: Any) -> bool:
    """PyTorch's or JAX's, which neither kind of array interface can describe."""
    return (
        not is_array(obj)
        and hasattr(obj, "__dlpack__")
        and "bfloat16" in str(getattr(obj, "dtype", ""))
    )


def _from_host(host: Any, dtype: DType | None, place: Place, copy: bool | None) -> Array:
    shared = adopt(host, place)  # which refuses masked arrays and eltypes that we lack
    dtype = shared.dtype if dtype is None else dtype
    if copy is False:
        if dtype != host.dtype or place.device.xp is not np:
            raise ValueError(_NEEDS_COPY)
        return shared
    note_read(host)
    with np.errstate(all="ignore"):
        return upload(dtypes.cast(shared._data, dtype), place)


def from_python(
    obj: Any, dtype: DType | None, device: str | None = None, memory: str | None = None
) -> Array:
    if arrays := _arrays_within(obj):
        place = resolve_place(device, memory, common_place(x._place for x in arrays))
        return _stacked(obj, result_type(*_eltypes(obj)) if dtype is None else dtype, place)
    note_read(obj)
    host = np.asarray(obj)
    if dtype is not None and dtype != host.dtype:
        if dtype.kind in "iu" and host.dtype.kind in "iu" and host.size:
            for extreme in (host.min(), host.max()):  # old NumPy would wrap it round
                dtypes.cast_number(int(extreme), dtype)
        with np.errstate(all="ignore"):
            host = np.asarray(obj, dtypes.float64 if dtypes.is_half(dtype) else dtype)
            host = host.astype(dtype, copy=False)
    return upload(host, resolve_place(device, memory))


def _arrays_within(obj: Any) -> list[Array]:
    """The arrays in nested lists, NumPy's apart. It refuses what is no number."""
    if isinstance(obj, (np.ndarray, range, *NUMBERS)):
        return []
    if not isinstance(obj, (list, tuple)):
        return [operand(obj)]
    if set(map(type, obj)).issubset(dtypes.PYTHON_NUMBERS):
        return []
    return [x for item in obj for x in _arrays_within(item)]


def _eltypes(obj: Any) -> list[Any]:
    if isinstance(obj, (list, tuple, range)):
        return [leaf for item in obj for leaf in _eltypes(item)]
    return [obj]


def _stacked(obj: Any, dtype: DType, place: Place) -> Array:
    if isinstance(obj, (list, tuple)) and _arrays_within(obj):
        return stack([_stacked(item, dtype, place) for item in obj])
    return asarray(obj, dtype, device=place.device.name, memory=place.memory)


def array(
    obj: Any, /, dtype: Any = None, *, device: str | None = None, memory: str | None = None
) -> Array:
    """`asarray` that always copies."""
    return asarray(obj, dtype, device=device, memory=memory, copy=True)


def copy(x: Any, /) -> Array:
    """A contiguous copy, in the same place."""
    return copied(operand(x))


def is_array(value: Any) -> bool:
    return isinstance(value, Array) or is_native(value)


def to_device(tree: Any, device: str, memory: str | None = None) -> Any:
    """Moves an array, or each in nested containers. One that is there already is not copied."""
    resolve_place(device, memory)
    return tree_map(lambda x: asarray(x, device=device, memory=memory) if is_array(x) else x, tree)


def to_numpy(tree: Any) -> Any:
    """A NumPy copy of an array, or of each in nested containers."""
    return tree_map(lambda x: operand(x)._read("dc.to_numpy") if is_array(x) else x, tree)
