"""The CUDA driver, which every stack shares."""

from __future__ import annotations

import ctypes
from ctypes import byref, c_char_p, c_int, c_uint, c_void_p
from functools import cache
from typing import Any

_MEMORY_TYPE, _DEVICE_MEMORY = 2, 2  # CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_MEMORYTYPE_DEVICE


@cache
def library() -> Any:
    """The driver, or None on a machine without one. Loading it does not start it."""
    try:
        return ctypes.CDLL("libcuda.so.1")
    except OSError:
        return None


def is_on_gpu(address: int) -> bool:
    # The form for several attributes, since the other takes ordinary memory for an error.
    kind = c_uint()
    library().cuPointerGetAttributes(
        1, byref(c_int(_MEMORY_TYPE)), byref(c_void_p(ctypes.addressof(kind))), c_void_p(address)
    )
    return kind.value == _DEVICE_MEMORY


def fault() -> str | None:
    """Wait for each GPU in use, and name the error that has made one useless to this process."""
    cuda, count = library(), c_int()
    if cuda is None or cuda.cuDeviceGetCount(byref(count)):  # an error: CUDA was never started
        return None
    for device in range(count.value):
        flags, active, context = c_uint(), c_int(), c_void_p()
        cuda.cuDevicePrimaryCtxGetState(device, byref(flags), byref(active))
        if not active.value:
            continue
        status = cuda.cuDevicePrimaryCtxRetain(byref(context), device)
        if not status:
            cuda.cuCtxPushCurrent_v2(context)
            status = cuda.cuCtxSynchronize()
            cuda.cuCtxPopCurrent_v2(byref(context))
            cuda.cuDevicePrimaryCtxRelease_v2(device)
        if status:
            name = c_char_p()
            cuda.cuGetErrorName(status, byref(name))
            return (name.value or b"CUDA error %d" % status).decode()
    return None
