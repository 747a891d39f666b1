"""DLPack capsules. NumPy and CuPy make and open them, and we relabel what those would mislabel.

bfloat16 passes through both as uint16. Managed memory goes out as device memory, which it also
is, since neither PyTorch nor JAX takes the other label.
"""

from __future__ import annotations

import ctypes
from typing import Any

import numpy as np

from dualcast.core.array import Array
from dualcast.core.sharing import adopt
from dualcast.devices import get_device
from dualcast.devices.base import Native
from dualcast.scalar import dtypes
from dualcast.scalar.dtypes import DType

HOST, _CUDA, _MANAGED = 1, 2, 13  # kinds of device
_UNSIGNED, _BFLOAT = 1, 4  # kinds of number
_TENSOR_OFFSETS = {b"dltensor": 0, b"dltensor_versioned": 32}  # by the capsule's name

# Prototypes of our own, since all users of ctypes.pythonapi share its functions' types.
_name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_address_in = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _Tensor(ctypes.Structure):
    """How a DLTensor begins."""

    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
    )


def _tensor_in(capsule: Any) -> _Tensor:
    name = _name_of(capsule)
    return _Tensor.from_address(_address_in(capsule, name) + _TENSOR_OFFSETS[name])


def device_of(native: Native) -> tuple[int, int]:
    kind, number = native.__dlpack_device__()
    return _CUDA if kind == _MANAGED else kind, number


def capsule_of(native: Native, dtype: DType, options: dict[str, Any]) -> Any:
    if options.get("dl_device") == device_of(native):
        options = {name: one for name, one in options.items() if name != "dl_device"}
    is_for_host = options.get("dl_device") == (HOST, 0)
    if is_for_host and options.get("copy") is False and native.__dlpack_device__()[0] == _CUDA:
        # The standard's error, where CuPy has a ValueError.
        raise BufferError("a GPU array cannot go to the host without a copy")
    is_bfloat16 = dtype.name == "bfloat16"
    capsule = (native.view(dtypes.uint16) if is_bfloat16 else native).__dlpack__(**options)
    tensor = _tensor_in(capsule)
    if is_bfloat16:
        tensor.code = _BFLOAT
    if tensor.device_type == _MANAGED:
        tensor.device_type = _CUDA
    return capsule


class _Offer:
    """Another library's array, as NumPy and CuPy can take it."""

    def __init__(self, source: Any) -> None:
        self.source, self.is_bfloat16 = source, False

    def __dlpack_device__(self) -> tuple[int, int]:
        return self.source.__dlpack_device__()

    def __dlpack__(self, **options: Any) -> Any:
        capsule = self.source.__dlpack__(**options)
        tensor = _tensor_in(capsule)
        self.is_bfloat16 = (tensor.code, tensor.bits) == (_BFLOAT, 16)
        if self.is_bfloat16:
            tensor.code = _UNSIGNED
        return capsule


def received(source: Any) -> Array:
    """An array on the memory of another library's."""
    offer, is_on_gpu = _Offer(source), source.__dlpack_device__()[0] in (_CUDA, _MANAGED)
    native = (get_device("cuda").xp if is_on_gpu else np).from_dlpack(offer)
    if not offer.is_bfloat16:
        return adopt(native)
    dtype = dtypes.as_dtype("bfloat16")
    return adopt(native if is_on_gpu else native.view(dtype), dtype=dtype)
