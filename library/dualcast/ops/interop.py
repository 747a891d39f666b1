"""Shares memory with other libraries, and copies and pickles arrays."""

from __future__ import annotations

from typing import Any

import numpy as np

from dualcast.core.array import Array
from dualcast.core.errors import TracingError
from dualcast.core.interpreter import trace_of
from dualcast.core.methods import register
from dualcast.core.sharing import export
from dualcast.ops import dlpack
from dualcast.ops.conversion import asarray
from dualcast.ops.eltypes import copied

__all__ = ["from_dlpack"]


class _HiddenError(TracingError, AttributeError):
    """Fails `hasattr`, so that `cupy_array * traced` is left to us and not taken by CuPy."""


def from_dlpack(x: Any, /, *, device: str | None = None, copy: bool | None = None) -> Array:
    """An array on the memory of another library's, unless `copy` or `device` needs a copy."""
    if not hasattr(x, "__dlpack__"):
        raise TypeError(f"from_dlpack takes an array that has __dlpack__, not a {type(x).__name__}")
    return asarray(x if isinstance(x, Array) else dlpack.received(x), device=device, copy=copy)


@register("__dlpack__")
def _dlpack(
    x: Array,
    /,
    *,
    stream: Any = None,
    max_version: tuple[int, int] | None = None,
    dl_device: tuple[int, int] | None = None,
    copy: bool | None = None,
) -> Any:
    native = export(copied(x) if copy else x, "DLPack")
    # Old libraries know only `stream`, and a consumer that they refuse asks again without the rest.
    options = {"stream": stream, "max_version": max_version, "dl_device": dl_device}
    options["copy"] = False if copy is False else None
    given = {name: one for name, one in options.items() if one is not None}
    return dlpack.capsule_of(native, x.dtype, given)


@register("__dlpack_device__")
def _dlpack_device(x: Array) -> tuple[int, int]:
    native = export(x, "DLPack") if trace_of(x) else x._data
    return dlpack.device_of(native) if x._place else (dlpack.HOST, 0)


def _cuda_array_interface(x: Array) -> dict[str, Any]:
    if x._place is None or x._place.device.xp is np:
        raise AttributeError("only an array on a GPU has __cuda_array_interface__")
    if x.dtype.name == "bfloat16":
        raise TypeError("__cuda_array_interface__ has no bfloat16: use that library's from_dlpack")
    try:
        return export(x, "a function of CuPy or another GPU library").__cuda_array_interface__
    except TracingError as error:
        raise _HiddenError(*error.args) from None


def _refuse_cupy(x: Array) -> Any:
    """CuPy's kernels look for this hook, which lets us say why they cannot have a traced value."""
    if trace_of(x) is None:
        raise AttributeError("CuPy may use this array's memory")
    return lambda *args, **options: export(x, "a function of CuPy")


register("__cuda_array_interface__")(property(_cuda_array_interface))
register("__cupy_override_elementwise_kernel__")(property(_refuse_cupy))
register("__cupy_override_reduction_kernel__")(property(_refuse_cupy))
register("__copy__")(copied)
register("__deepcopy__")(lambda x, memo: copied(x))


@register("__reduce__")
def _reduce(x: Array) -> tuple[Any, ...]:
    return unpickled, (x._read("pickling"), x.device, x.memory)


def unpickled(host: Any, device: str, memory: str) -> Array:
    """Stored pickles name this function, so it must stay."""
    return asarray(host, device=device, memory=memory)
