"""Chooses where a sweep keeps its shared arguments, and the sums that are their gradients."""

from __future__ import annotations

from typing import Literal

from dualcast.devices.cuda.analysis import UNROLLED_TRIPS, constants
from dualcast.scalar import ir

Residence = Literal["registers", "shared", "global"]
_REGISTER_BYTES = 256  # for the arguments, and as much again for the accumulators
_SHARED_BYTES = 32 * 1024


def residences(function: ir.Function) -> dict[ir.Buffer, Residence]:
    """For each buffer parameter and each accumulator.

    A short accumulator is a thread's own even if its offsets vary, and so are not registers'.
    """
    known = constants(function.body)
    loads = (step.args for step in ir.steps(function.body) if step.op == "load")
    varying = {buffer for buffer, offset in loads if offset not in known}
    tables = [param for param in function.params if isinstance(param, ir.Buffer)]
    places: dict[ir.Buffer, Residence] = dict.fromkeys([*tables, *function.accumulators], "global")
    for buffers in ([one for one in tables if one not in varying], function.accumulators):
        short = [one for one in buffers if 0 < (one.size or 0) <= UNROLLED_TRIPS]
        places.update(dict.fromkeys(_fitting(short, _REGISTER_BYTES), "registers"))
    left = [one for one in function.accumulators if one.size and places[one] == "global"]
    places.update(dict.fromkeys(_fitting(left, _SHARED_BYTES), "shared"))
    return places


def size_in_bytes(buffer: ir.Buffer) -> int:
    return (buffer.size or 0) * buffer.dtype.itemsize


def _fitting(buffers: list[ir.Buffer], room: int) -> list[ir.Buffer]:
    chosen = []
    for buffer in sorted(buffers, key=size_in_bytes):
        room -= size_in_bytes(buffer)
        if room >= 0:
            chosen.append(buffer)
    return chosen
