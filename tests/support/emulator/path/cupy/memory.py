"""Allocations lie between guard bytes, and start as all one bits: NaN, or -1."""

import ctypes
from types import SimpleNamespace

import numpy as np

from . import machine

UNREGISTERED, HOST, DEVICE, MANAGED = range(4)
CAPACITY = 1 << 31  # bytes of one allocation
_GUARD = 0x4755415244A5C3E1  # as in threads.cpp, which stops a kernel that touches it
_MARGIN = 512
_blocks = {}  # by address: the memory, its kind and its GPU


class CUDARuntimeError(RuntimeError):
    pass


class OutOfMemoryError(MemoryError):
    pass


def allocate(size, kind):
    if size > CAPACITY:
        raise OutOfMemoryError(f"Out of memory allocating {size:,} bytes.")
    size += -size % 8
    words = np.full((size + 3 * _MARGIN) // 8, _GUARD, np.uint64)
    skipped = _MARGIN + -words.ctypes.data % _MARGIN
    words.view(np.uint8)[skipped : skipped + size] = 0xFF
    _blocks[words.ctypes.data + skipped] = words, kind, machine.current.gpu
    return words.ctypes.data + skipped


def free(address):
    _blocks.pop(address)[0].fill(2**64 - 1)  # or the guards would turn up in someone else's memory


def attributes(address):
    for start, (words, kind, gpu) in _blocks.copy().items():  # a collection may free one
        if start <= address < words.ctypes.data + words.nbytes:
            return SimpleNamespace(type=kind, device=gpu)
    return SimpleNamespace(type=UNREGISTERED, device=-2)


class UnownedMemory:
    def __init__(self, ptr, size, owner, device_id=-1):
        self.ptr, self.size, self._owner = ptr, size, owner
        self.device_id = machine.current.gpu if device_id < 0 else device_id


class _Memory(UnownedMemory):
    ptr = 0

    def __init__(self, size, allocate, free):
        super().__init__(allocate(size, machine.current.gpu) if size else 0, size, None)
        self._free = free

    def __del__(self):
        if self.ptr and _blocks:
            self._free(self.ptr, self.device_id)


class MemoryPointer:
    def __init__(self, mem, offset):
        self.mem, self.ptr, self.device_id = mem, mem.ptr + offset, mem.device_id

    def __add__(self, offset):
        return MemoryPointer(self.mem, self.ptr - self.mem.ptr + offset)

    def copy_from_host_async(self, address, size, stream=None):
        assert self.ptr + size <= self.mem.ptr + self.mem.size
        machine.record("upload", (stream or machine.get_current_stream()).ptr)
        ctypes.memmove(self.ptr, address, size)


class PythonFunctionAllocator:
    def __init__(self, allocate, free):
        self._functions = allocate, free

    def malloc(self, size):
        return MemoryPointer(_Memory(size, *self._functions), 0)


class MemoryPool:
    """Keeps nothing, so that a use after the last reference has gone reads poison."""

    def __init__(self, allocator):
        self.malloc = allocator


def _allocator(kind):
    functions = lambda size, gpu: allocate(size, kind), lambda address, gpu: free(address)
    return PythonFunctionAllocator(*functions).malloc


alloc, malloc_managed = _allocator(DEVICE), _allocator(MANAGED)


def _memset_async(address, value, size, stream):
    machine.record("memset", stream)
    ctypes.memset(address, value, size)


runtime = SimpleNamespace(
    CUDARuntimeError=CUDARuntimeError,
    cudaDevAttrMultiProcessorCount=16,
    hostAllocPortable=1,
    hostAllocMapped=2,
    memoryTypeHost=HOST,
    memoryTypeManaged=MANAGED,
    deviceGetAttribute=lambda attribute, gpu: {16: machine.MULTIPROCESSORS}[attribute],
    driverGetVersion=lambda: 13000,
    freeHost=free,
    getDevice=lambda: machine.current.gpu,
    getDeviceProperties=lambda gpu: {"name": b"an emulator (NOT a GPU)"},
    getDeviceCount=lambda: machine.GPUS,
    hostAlloc=lambda size, flags: allocate(size, HOST),
    memGetInfo=lambda: machine.bind_context() or (CAPACITY, CAPACITY),
    memsetAsync=_memset_async,
    pointerGetAttributes=attributes,
)
