"""The detector for any code on CUDA: callbacks from the driver, through NVIDIA's CUPTI."""

from __future__ import annotations

import ctypes
import os
import re
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from ctypes import POINTER, byref, c_char_p, c_int, c_size_t, c_uint32, c_uint64, c_void_p
from functools import cache
from pathlib import Path
from typing import Any

from gradmatrix.worker import driver
from gradmatrix.worker.watch.tally import Element, Tally

# From cupti_callbacks.h and cupti_driver_cbid.h, which promise never to renumber them.
DRIVER_API = 1
API_ENTER = 0
READS = {
    278: "cuMemcpyDtoH_v2",
    279: "cuMemcpyDtoHAsync_v2",
    398: "cuMemcpyDtoH_v2_ptds",
    422: "cuMemcpyDtoHAsync_v2_ptsz",
}
COPIES = {  # in whichever direction their addresses say
    305: "cuMemcpy",
    306: "cuMemcpyAsync",
    408: "cuMemcpy_ptds",
    418: "cuMemcpyAsync_ptsz",
}
LAUNCHES = {
    307: "cuLaunchKernel",
    442: "cuLaunchKernel_ptsz",
    477: "cuLaunchCooperativeKernel",
    478: "cuLaunchCooperativeKernel_ptsz",
    514: "cuGraphLaunch",
    515: "cuGraphLaunch_ptsz",
    652: "cuLaunchKernelEx",
    653: "cuLaunchKernelEx_ptsz",
}

# These read their own counters and pivots as they iterate, which is no walk of the user's.
_SOLVERS = re.compile(r"/lib(cusolver|cusparse|cublas|cudnn|magma|torch_cuda_linalg)[^/]*$")
_LIBC = ctypes.CDLL(None)
_DEEPEST = 48  # native frames
_LARGEST_ELEMENT = 16
_ALIGNMENT = 256  # of every allocation, by the driver and by the stacks' pools


class Copy(ctypes.Structure):
    """How the parameters of every read and copy begin."""

    _fields_ = (("target", c_uint64), ("source", c_uint64), ("size", c_size_t))

    def is_read(self) -> bool:
        return driver.is_on_gpu(self.source) and not driver.is_on_gpu(self.target)


class Call(ctypes.Structure):
    """How CUpti_CallbackData begins."""

    _fields_ = (("site", c_int), ("function", c_char_p), ("copy", POINTER(Copy)))


Callback = ctypes.CFUNCTYPE(None, c_void_p, c_int, c_uint32, POINTER(Call))


class Subscriber:
    """CUPTI allows a process one subscriber, so this one lasts and its callbacks come and go."""

    def __init__(self, library: Any) -> None:
        self._library = library
        self._handle = c_void_p()
        self._tally: Tally | None = None
        self._wanted: set[int] = set()
        self._enabled: set[int] = set()
        self._under_way: dict[int, int] = {}  # the call that each thread is in
        self._settling = threading.RLock()
        self._callback = Callback(self._on_call)  # kept, since CUPTI holds only its address
        if library.cuptiSubscribe(byref(self._handle), self._callback, None):
            raise OSError("CUPTI refused a subscriber")
        if not self._enable(READS, True) or not self._enable(READS, False):
            library.cuptiUnsubscribe(self._handle)
            raise OSError("CUPTI refused a callback")

    @contextmanager
    def watch(self, tally: Tally) -> Iterator[None]:
        self._tally, self._wanted = tally, {*READS, *COPIES, *LAUNCHES}
        self._settle()
        try:
            yield
        finally:
            self._tally, self._wanted = None, set()
            self._settle()

    def _settle(self) -> None:
        """A call keeps its callback until it returns.

        If CUPTI misses its end, it takes that thread's later calls for nested ones, and hides them.
        """
        with self._settling:
            needed = self._wanted.union(self._under_way.copy().values())
            self._enable(needed - self._enabled, True)
            self._enable(self._enabled - needed, False)
            self._enabled = needed

    def _enable(self, calls: Iterable[int], on: bool) -> bool:
        enable = self._library.cuptiEnableCallback
        statuses = [enable(int(on), self._handle, DRIVER_API, call) for call in calls]
        return not any(statuses)

    def _on_call(self, _: object, domain: int, call: int, data: Any) -> None:
        if data.contents.site == API_ENTER:
            self._under_way[threading.get_ident()] = call
            self._settle()
            if tally := self._tally:
                self._count(tally, call, data.contents.copy)
        else:
            self._under_way.pop(threading.get_ident(), None)
            self._settle()

    def _count(self, tally: Tally, call: int, parameters: Any) -> None:
        tally.used("cuda")
        if call in LAUNCHES:  # one shows that the GPU was used; more only cost time
            self._wanted = self._wanted.difference(LAUNCHES)
        elif call in READS or parameters.contents.is_read():
            copy = parameters.contents
            # Fresh scalars, such as logged losses, all lie at the start of an allocation.
            element = Element(copy.size, copy.source % _ALIGNMENT)
            is_element = copy.size <= _LARGEST_ELEMENT and not any(map(_SOLVERS.search, callers()))
            tally.read(copy.size, element if is_element else None)


def callers() -> Iterator[str]:
    """The shared library of each native call that led here."""
    addresses = (c_void_p * _DEEPEST)()
    return map(_library_at, addresses[: _LIBC.backtrace(addresses, _DEEPEST)])


@cache
def _library_at(address: int) -> str:
    found = (c_char_p * 4)()  # a Dl_info, which begins with the path
    return os.fsdecode(found[0] or b"") if _LIBC.dladdr(c_void_p(address), found) else ""


@cache
def subscriber() -> Subscriber | None:
    """None without a driver, without CUPTI, or while a profiler holds it."""
    if driver.library() is not None:
        for path in libraries():
            with suppress(OSError):
                return Subscriber(ctypes.CDLL(path))
    return None


def libraries() -> list[str]:
    """Where CUPTI may be. One that a stack has loaded must be used, since two would clash."""
    if loaded := re.search(r"/.*/libcupti[^/\n]*$", Path("/proc/self/maps").read_text(), re.M):
        return [loaded[0]]
    wheels = [path for entry in sys.path for path in Path(entry).glob("nvidia/*/lib/libcupti.so*")]
    toolkit = Path(os.environ.get("CUDA_PATH") or os.environ.get("CUDA_HOME") or "/usr/local/cuda")
    installed = [toolkit / folder / "libcupti.so" for folder in ("lib64", "extras/CUPTI/lib64")]
    return [*map(str, wheels + installed), "libcupti.so"]
