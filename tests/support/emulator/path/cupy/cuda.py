"""The part of `cupy.cuda` that dualcast uses."""

from .machine import Device, Stream, get_current_stream
from .memory import (
    MemoryPointer,
    MemoryPool,
    PythonFunctionAllocator,
    UnownedMemory,
    alloc,
    malloc_managed,
    runtime,
)
from .toolchain import Module, driver, nvrtc

__all__ = [
    "Device",
    "MemoryPointer",
    "MemoryPool",
    "Module",
    "PythonFunctionAllocator",
    "Stream",
    "UnownedMemory",
    "alloc",
    "driver",
    "get_current_stream",
    "malloc_managed",
    "nvrtc",
    "runtime",
]
