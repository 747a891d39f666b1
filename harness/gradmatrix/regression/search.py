"""Binary search along a line of candidates, some of which cannot be judged."""

from __future__ import annotations

import itertools
from collections.abc import Callable


def find_edge(count: int, has_changed: Callable[[int], bool | None]) -> tuple[int, int]:
    """Two candidates, one unchanged and one changed, with none that can be judged between them.

    The first candidate is known to be unchanged and the last to be changed; neither is tried.
    `has_changed` gives None for a candidate that it cannot judge.
    """
    low, high = 0, count - 1
    unjudged: set[int] = set()
    while True:
        # Bad candidates come in runs, so go on in the widest stretch that has not shown one.
        fences = [low, *sorted(index for index in unjudged if low < index < high), high]
        start, stop = max(itertools.pairwise(fences), key=lambda gap: gap[1] - gap[0])
        if stop - start < 2:
            return low, high
        middle = (start + stop) // 2
        changed = has_changed(middle)
        if changed is None:
            unjudged.add(middle)
        elif changed:
            high = middle
        else:
            low = middle
