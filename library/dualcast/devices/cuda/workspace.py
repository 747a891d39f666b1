"""What one host thread needs to launch kernels on one stream."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from typing import Any, NamedTuple

from dualcast.devices.base import Shape
from dualcast.devices.cuda.geometry import MOST_TILES
from dualcast.devices.cuda.memory import Allocator
from dualcast.devices.cuda.messages import LOG_BYTES, Log
from dualcast.devices.cuda.source import PARAMETER_BYTES, Source

_COUNTER_BYTES = 4 * (2 + MOST_TILES)


class Loaded(NamedTuple):
    source: Source
    function: Any  # CuPy's, which keeps its module loaded
    resident: int  # blocks of a sweep that the GPU runs at once


class Workspace:
    """Its memory is used by one kernel at a time, since a stream runs them in order.

    It holds its stream, so that no other can come to have the same handle.
    """

    def __init__(self, cupy: Any, allocator: Allocator, gpu: int, stream: Any) -> None:
        self.gpu, self.stream = gpu, stream
        self._cuda, self._allocator = cupy.cuda, allocator
        self._launch_kernel = cupy.cuda.driver.launchKernel
        self._arguments = ctypes.create_string_buffer(PARAMETER_BYTES)
        self._addresses = ctypes.c_void_p(ctypes.addressof(self._arguments))
        self._parameters = ctypes.addressof(self._addresses)
        self._counters: Any = None
        self._scratch: Any = None
        self._scratch_bytes = 0

    def scratch(self, size: int) -> tuple[int, int]:
        """The addresses of the counters, which every kernel leaves at 0, and of scratch space."""
        if self._counters is None:
            self._counters = self._cuda.alloc(_COUNTER_BYTES)
            self.clear(self._counters.ptr, _COUNTER_BYTES)
        if size > self._scratch_bytes:
            self._scratch, self._scratch_bytes = self._cuda.alloc(size), size
        return self._counters.ptr, self._scratch.ptr

    def clear(self, address: int, size: int) -> None:
        self._cuda.runtime.memsetAsync(address, 0, size, self.stream.ptr)

    def launch(self, loaded: Loaded, grid: Shape, block: Shape, values: Sequence[Any]) -> None:
        """`values` has one for each field but the first, which is the log."""
        source = loaded.source
        if not source.sites:
            return self._queue(loaded, grid, block, 0, values)
        # A block from the pool may still be in use by queued work, and the host writes to this.
        memory = self._allocator.pools["host"].malloc(LOG_BYTES)
        self.stream.synchronize()
        log = Log(memory.ptr, source.sites)
        self._queue(loaded, grid, block, memory.ptr, values)
        self.stream.synchronize()
        log.deliver(source.name, grid, block)

    def _queue(
        self, loaded: Loaded, grid: Shape, block: Shape, log: int, values: Sequence[Any]
    ) -> None:
        packer, stream = loaded.source.packer, self.stream.ptr
        if packer.size <= PARAMETER_BYTES:
            packer.pack_into(self._arguments, 0, log, *values)
        else:
            packed = ctypes.create_string_buffer(packer.pack(log, *values))
            far = self._cuda.alloc(packer.size)
            far.copy_from_host_async(ctypes.addressof(packed), packer.size, self.stream)
            ctypes.c_void_p.from_buffer(self._arguments).value = far.ptr
        self._launch_kernel(loaded.function.ptr, *grid, *block, 0, stream, self._parameters, 0)
