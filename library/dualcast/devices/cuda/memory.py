"""The three kinds of memory, each held in a `cupy.ndarray`.

Every kind comes from a CuPy pool, which hands a freed block out again only on the stream that it
was made for. Whatever fills it anew is queued behind the work that still reads it, or waits for it.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from dualcast.devices.base import Memory, Native, Shape
from dualcast.scalar.dtypes import DType, uint16


def storage_of(dtype: DType) -> DType:
    """CuPy 13 has no bfloat16, so its bits are held as uint16."""
    return uint16 if dtype.name == "bfloat16" else dtype


class Allocator:
    def __init__(self, cupy: Any) -> None:
        cuda, runtime = cupy.cuda, cupy.cuda.runtime
        self._cupy, self._runtime = cupy, runtime
        flags = runtime.hostAllocPortable | runtime.hostAllocMapped
        free_host = runtime.freeHost  # at exit, the last blocks go after the module is emptied
        pinned = cuda.PythonFunctionAllocator(
            lambda size, gpu: runtime.hostAlloc(size, flags),
            lambda address, gpu: free_host(address),
        )
        self.pools = {
            "unified": cuda.MemoryPool(cuda.malloc_managed),
            "host": cuda.MemoryPool(pinned.malloc),
        }
        self._kinds: dict[int, Memory] = {
            runtime.memoryTypeManaged: "unified",
            runtime.memoryTypeHost: "host",
        }

    def array(self, shape: Shape, storage: DType, memory: Memory) -> Native:
        try:
            if memory == "device":
                return self._cupy.ndarray(shape, storage)
            # An empty array gets a byte too, since only an address tells its kind.
            block = self.pools[memory].malloc(max(1, math.prod(shape) * storage.itemsize))
            return self._cupy.ndarray(shape, storage, block)
        except MemoryError as error:
            size = math.prod(shape) * storage.itemsize
            raise MemoryError(
                f"out of {memory} memory: GPU {self._runtime.getDevice()} cannot get {size:,} "
                f"bytes for an array of shape {shape}. CuPy says: {error}"
            ) from None

    def fill(self, native: Native, host: np.ndarray[Any, Any], memory: Memory) -> None:
        """Returns once the caller is free to change `host`."""
        if not host.size:
            return
        stream = self._cupy.cuda.get_current_stream()
        if memory == "host":  # the CPU makes this copy, and queued work may still read the block
            stream.synchronize()
        native.set(host.view(native.dtype))
        # The driver stages a copy from pageable memory at once, but reads other kinds later.
        if self._runtime.pointerGetAttributes(host.ctypes.data).type in self._kinds:
            stream.synchronize()

    def kind_of(self, native: Native) -> Memory:
        address = native.data.mem.ptr
        if not address:
            return "device"
        return self._kinds.get(self._runtime.pointerGetAttributes(address).type, "device")
