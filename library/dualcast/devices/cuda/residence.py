"""Chooses where a sweep keeps its shared arguments, and the sums that are their gradients."""

from __future__ import annotations

from typing import Any, Literal

from dualcast.devices.cuda.analysis import UNROLLED_TRIPS, is_unrolled
from dualcast.scalar import ir
from dualcast.scalar.table import ROWS

Residence = Literal["registers", "shared", "global"]
_REGISTER_BYTES = 256  # for the arguments, and as much again for the accumulators
_SHARED_BYTES = 32 * 1024


def residences(function: ir.Function) -> dict[ir.Buffer, Residence]:
    """For each buffer parameter and each accumulator.

    A short accumulator is a thread's own even if its offsets vary, and so are not registers'.
    """
    varying = _indexed_at_run_time(function.body)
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


def _indexed_at_run_time(body: ir.Block) -> set[ir.Buffer]:
    """The buffers with a load whose offset is still unknown once loops are unrolled."""
    known: set[Any] = set()
    varying = set()

    def is_known(atom: Any) -> bool:
        return isinstance(atom, ir.Const) or atom in known

    for statement in ir.walk(body):
        if isinstance(statement, ir.For) and is_unrolled(statement):
            known.add(statement.counter)
        elif isinstance(statement, ir.Step) and statement.target is not None:
            arithmetic = statement.op in ROWS or statement.op == "convert"
            if arithmetic and not statement.target.mutable and all(map(is_known, statement.args)):
                known.add(statement.target)
            elif statement.op == "load" and not is_known(statement.args[1]):
                varying.add(statement.args[0])
    return varying
