"""A GPU's running sums and products. CuPy's have 32-bit indices, and are slow along an axis.

A team, of one thread or of a warp, walks a stretch of a line. Where lines are too few to fill the
GPU, each is cut into stretches, whose totals are found and scanned first. The cuts depend on the
shape alone, so every run gives the same bits.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np

from dualcast.core.place import Place
from dualcast.devices.base import Native
from dualcast.kernel.intrinsics import global_idx, shuffle, shuffle_up
from dualcast.kernel.routine import Routine

Combine = Callable[[Any, Any], Any]

_IS_DEVICE_CODE = True  # so that the front end compiles these functions as it would a user's
_WARP = 32
_EACH = 4  # elements that a thread reads before it writes any, to hide the memory's latency
_FILLING = 1 << 18  # threads that keep a large GPU busy
_LEAST_SHARE = 64  # elements for each thread: with fewer, a cut costs more than it saves
_SHORT = 32  # up to this length, one thread walks a line, in NumPy's order


def scan(place: Place, x: Native, axis: int, combine: Combine) -> Native:
    result = place.device.empty(x.shape, x.dtype, place.memory)
    if x.size:
        lines = math.prod(x.shape[:axis]), x.shape[axis], math.prod(x.shape[axis + 1 :])
        _scan_lines(place, x.reshape(lines), result.reshape(lines), combine)
    return result


def _scan_lines(place: Place, x: Native, out: Native, combine: Combine) -> None:
    """Along the middle axis of three. `out` may be `x`."""
    rows, length, columns = x.shape
    # Neighbouring threads should read neighbouring elements.
    team = 1 if length <= _SHORT or columns >= _WARP // 2 else _WARP
    threads = rows * columns * team
    stretch = max(_LEAST_SHARE, -(-length * threads // (team * _FILLING * _EACH)) * _EACH) * team
    parts = -(-length // stretch)
    run, totals = partial(_routine(combine, team), place.device, threads * parts, x), None
    if parts > 1:
        totals = place.device.empty((rows, parts, columns), x.dtype, "device")
        run(None, totals, np.int64(stretch))
        _scan_lines(place, totals, totals, combine)
    run(out, totals, np.int64(stretch))


@cache
def _routine(combine: Combine, team: int) -> Routine:
    gaps = tuple(1 << power for power in range(team.bit_length() - 1))

    def within_team(value: Any, member: Any) -> Any:
        for gap in gaps:
            earlier = shuffle_up(value, gap)
            value = combine(earlier, value) if member >= gap else value
        return value

    def running(x: Any, out: Any, totals: Any, stretch: Any) -> None:
        """Without `out`, it finds each stretch's total. With it, `totals` has been scanned."""
        rows, length, columns = x.shape
        number, member = divmod(global_idx.x, team)
        number, column = divmod(number, columns)
        row, part = divmod(number, 1 if totals is None else totals.shape[1])
        if row >= rows:
            return
        start = part * stretch
        end = min(start + stretch, length)
        # No neutral value leads: 0 + -0.0 and 1 * complex(inf) would change what they meet.
        carry, has_carry = x.dtype.type(0), False
        if out is not None and totals is not None and part > 0:
            carry, has_carry = totals[row, part - 1, column], True
        for first in range(start + member, end + member, team * _EACH):
            places = [first + k * team for k in range(_EACH)]
            for i, value in [(i, x[row, i, column] if i < end else carry) for i in places]:
                value = within_team(value, member)
                value = combine(carry, value) if has_carry else value
                if out is not None and i < end:
                    out[row, i, column] = value
                if out is None and i == end - 1:
                    totals[row, part, column] = value
                carry, has_carry = shuffle(value, team - 1) if team > 1 else value, True

    return Routine(running)
