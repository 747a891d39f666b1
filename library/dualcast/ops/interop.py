"""Shares memory with other libraries, and copies and pickles arrays."""

from __future__ import annotations

from typing import Any

import numpy as np

from dualcast.core.array import Array
from dualcast.core.errors import TracingError
from dualcast.core.interpreter import trace_of
from dualcast.core.methods import register
from dualcast.core.sharing import adopt, export
from dualcast.devices import get_device
from dualcast.ops.conversion import asarray
from dualcast.ops.eltypes import copied

__all__ = ["from_dlpack"]

_HOST, _CUDA, _MANAGED = 1, 2, 13  # DLPack's kinds of device
_NO_BFLOAT16 = "NumPy and CuPy cannot hand over bfloat16: convert it with dc.astype first"


class _HiddenError(TracingError, AttributeError):
    """Fails `hasattr`, so that `cupy_array * traced` is left to us and not taken by CuPy."""


def from_dlpack(x: Any, /, *, device: str | None = None, copy: bool | None = None) -> Array:
    """An array on the memory of another library's, unless `copy` or `device` needs a copy."""
    if not isinstance(x, Array):
        is_on_gpu = x.__dlpack_device__()[0] in (_CUDA, _MANAGED)
        x = adopt((get_device("cuda").xp if is_on_gpu else np).from_dlpack(x))
    return asarray(x, device=device, copy=copy)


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
    if x.dtype.name == "bfloat16":
        raise BufferError(_NO_BFLOAT16)
    native = export(copied(x) if copy else x, "DLPack")
    # Old libraries know only `stream`, and a consumer that they refuse asks again without the rest.
    options = {"stream": stream, "max_version": max_version, "dl_device": dl_device}
    options["copy"] = False if copy is False else None
    return native.__dlpack__(**{name: one for name, one in options.items() if one is not None})


@register("__dlpack_device__")
def _dlpack_device(x: Array) -> tuple[int, int]:
    native = export(x, "DLPack") if trace_of(x) else x._data
    return native.__dlpack_device__() if x._place else (_HOST, 0)


def _cuda_array_interface(x: Array) -> dict[str, Any]:
    if x._place is None or x._place.device.xp is np:
        raise AttributeError("only an array on a GPU has __cuda_array_interface__")
    if x.dtype.name == "bfloat16":
        raise TypeError(_NO_BFLOAT16)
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
