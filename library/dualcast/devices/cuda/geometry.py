"""Spreads a layout over a GPU. Nothing here is compiled in, so a new size needs no new kernel."""

from __future__ import annotations

import math
from typing import NamedTuple

from dualcast.devices.cuda.layout import THREADS, Layout

_WARP = 32
_MOST_BLOCKS = 2**31 - 1
MOST_TILES = 1 << 13  # that blocks share, since each needs a counter
# Blocks that wait for arithmetic end at different times. With several in turn, no place idles long.
_WAVES = 4


class Geometry(NamedTuple):
    grid: tuple[int, int]
    tiles: int  # blocks' worth of teams
    parts: int  # blocks that share a tile
    team_size: int
    team_gap: int

    @property
    def slots(self) -> int:
        """Teams in a block."""
        return THREADS // self.team_size


def spread(layout: Layout, resident: int, accumulates: bool) -> Geometry:
    """`resident` is how many blocks the GPU runs at once.

    A block that has totals to hand in should do so rarely, so such a grid is about that large.
    """
    resident = min(resident * (_WAVES if layout.is_heavy else 1), MOST_TILES)
    form, packs = layout.form, layout.packs
    kept, walked = math.prod(packs[: form.kept]), math.prod(packs[form.kept :])
    rounds = divide_up(walked, form.unroll)
    if not form.kept:
        if form.folds or accumulates:
            parts = min(divide_up(rounds, THREADS), resident)
        else:
            parts = max(divide_up(rounds, THREADS), min(divide_up(walked, THREADS), resident))
        parts = min(max(1, parts), _MOST_BLOCKS)
        return Geometry((parts, 1), 1, parts, THREADS, 1)

    size = _team_size(layout, kept, rounds, resident)
    slots = THREADS // size
    tiles = divide_up(kept, slots)
    parts = max(1, min(resident // max(1, tiles), divide_up(rounds, 2 * size)))
    blocks = max(1, min(tiles, resident if accumulates else _MOST_BLOCKS))
    return Geometry((blocks, parts), tiles, parts, size, slots if form.lane_is_kept else 1)


def _team_size(layout: Layout, kept: int, rounds: int, resident: int) -> int:
    # The threads along the lane. With fewer, a warp reaches along the other side too.
    across = _WARP // layout.form.width if layout.crossed else _WARP
    # Large enough to fill the GPU, and no larger than there is work for.
    filling = min(power_above(divide_up(resident * THREADS, max(1, kept))), power_above(rounds))
    if layout.form.lane_is_kept:
        largest = THREADS // min(across, power_above(kept))
        narrow = kept < across or (layout.crossed and rounds >= largest)
        return largest if narrow else min(filling, largest)
    least = min(across, power_above(rounds))
    return min(THREADS, max(least, filling, 1 if layout.crossed else power_above(rounds // 4)))


def divide_up(total: int, part: int) -> int:
    return -(-total // part)


def power_above(number: int) -> int:
    """The least power of two that is at least the number."""
    return 1 << max(0, number - 1).bit_length()
