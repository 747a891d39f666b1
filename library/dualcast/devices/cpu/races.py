"""Finds data races, by remembering who last touched each element.

Two accesses race unless they come from one thread, a barrier of their common block lies between
them, both read or both are atomic. An access is kept as a stamp: its tick above its thread.
"""

from __future__ import annotations

from typing import Any, Literal, NamedTuple

import numpy as np

from dualcast.scalar import ir

Access = Literal["reads", "writes", "atomically updates"]
_THREAD_BITS = 36
_THREAD = (1 << _THREAD_BITS) - 1


class Race(NamedTuple):
    thread: int
    other: int
    access: Access  # the other's
    location: ir.Location | None  # the other's


class Clock:
    """Counts the memory steps of one launch. Tick 0 is never used: a stamp of 0 is no access."""

    def __init__(self, block_size: int) -> None:
        self.block_size = block_size
        self.locations: list[ir.Location | None] = [None]

    def start(self, blocks: range) -> None:
        self._first_block, self._barriers = blocks.start, np.zeros(len(blocks), np.int64)

    def barrier(self, blocks: Any) -> None:
        np.copyto(self._barriers, len(self.locations), where=blocks)

    def stamp(self, threads: Any, location: ir.Location | None) -> Any:
        self.locations.append(location)
        return threads | (len(self.locations) - 1 << _THREAD_BITS)

    def block_of(self, stamps: Any) -> Any:
        return (stamps & _THREAD) // self.block_size

    def unordered(self, earlier: Any, now: Any) -> Any:
        """Which of the earlier accesses could as well have come after the ones made now."""
        rivals = (earlier != 0) & ((earlier ^ now) & _THREAD != 0)
        if not rivals.any():
            return rivals
        block = self.block_of(now)
        recent = earlier >> _THREAD_BITS >= self._barriers[block - self._first_block]
        return rivals & (recent | (self.block_of(earlier) != block))


class Shadow:
    """For each kind of access and each element: the last stamp, and one by another thread."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.stamps: dict[Access, tuple[Any, Any]] = {}

    def record(self, clock: Clock, access: Access, places: Any, now: Any) -> Race | None:
        for kind, witnesses in self.stamps.items():
            if kind != access or kind == "writes":
                for stamps in witnesses[: 1 if kind == "writes" else 2]:
                    if race := _race(clock, kind, stamps[places], now):
                        return race
        if access not in self.stamps:
            self.stamps[access] = np.zeros(self.size, np.int64), np.zeros(self.size, np.int64)
        last, other = self.stamps[access]
        before = last[places]
        last[places] = now
        winners = last[places]
        if access == "writes":
            return _race(clock, access, winners, now)
        for displaced in (before, now):
            _keep_rivals(clock, other, places, displaced, winners)
        return None


def _race(clock: Clock, access: Access, earlier: Any, now: Any) -> Race | None:
    racing = clock.unordered(earlier, now)
    if not racing.any():
        return None
    mine, theirs = int(now[racing][0]), int(earlier[racing][0])
    return Race(mine & _THREAD, theirs & _THREAD, access, clock.locations[theirs >> _THREAD_BITS])


def _keep_rivals(clock: Clock, other: Any, places: Any, displaced: Any, winners: Any) -> None:
    """A witness from another block is kept for good, since no barrier can order it."""
    rivals = clock.unordered(displaced, winners)
    if not rivals.any():
        return
    places, displaced, block = places[rivals], displaced[rivals], clock.block_of(winners[rivals])
    held = other[places]
    replaceable = (held == 0) | (clock.block_of(held) == block)
    for chosen in (replaceable, clock.block_of(displaced) != block):
        other[places[chosen]] = displaced[chosen]
