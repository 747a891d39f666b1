"""Reads back what a kernel printed, or which assertion failed: the host's end of `dc::Log`.

Python formats the values, so the text is the CPU device's, and goes to `sys.stdout`.
"""

from __future__ import annotations

import ctypes
import struct
import warnings
from collections.abc import Sequence

import numpy as np

from dualcast.devices.base import KernelError, Shape, where_in_source, which_thread
from dualcast.scalar import ir

LOG_BYTES = 1 << 22
_CELL = 16  # bytes of the header, of a message's sender and of each value
_HEADER = struct.Struct("=4I")
_SENDER = struct.Struct("=2iq")


class Log:
    """Lies in pinned memory, which the host reads in place."""

    def __init__(self, address: int, sites: Sequence[ir.Step]) -> None:
        self._bytes = memoryview((ctypes.c_char * LOG_BYTES).from_address(address))
        self._sites = sites
        self._cells = 1 + max(len(site.args) for site in sites)
        self._capacity = (LOG_BYTES // _CELL - 1) // self._cells - 1
        _HEADER.pack_into(self._bytes, 0, 0, 0, self._capacity, self._cells)

    def deliver(self, name: str, grid: Shape, block: Shape) -> None:
        """Call it once the kernel has ended."""
        failed, printed, *_ = _HEADER.unpack_from(self._bytes)
        for slot in range(1, 1 + min(printed, self._capacity)):
            print(self._message(slot)[-1])
        if printed > self._capacity:
            lost = f"{name} printed {printed:,} lines, and only {self._capacity:,} were kept"
            warnings.warn(lost, RuntimeWarning, stacklevel=2)
        if failed:
            site, thread, number, text = self._message(0)
            place, who = where_in_source(site.location), which_thread(thread, number, block, grid)
            raise KernelError(f"{place}: in {name}, {who}: {text}")

    def _message(self, slot: int) -> tuple[ir.Step, int, int, str]:
        start = _CELL * (1 + slot * self._cells)
        number, thread, block = _SENDER.unpack_from(self._bytes, start)
        site = self._sites[number]
        values = [
            np.frombuffer(self._bytes, atom.dtype, 1, start + _CELL * i)[0]
            for i, atom in enumerate(site.args[site.op == "assert" :], 1)
        ]
        return site, thread, block, site.text.format(*map(str, values))
