"""Times compiled Python on the CPU device, in CPU seconds, against its two targets.

A kernel of a million threads takes under a second with every check on, and the gradient of a
shared array costs time that is linear in its length. Exits 1 if a target is missed.
"""

from __future__ import annotations

import sys
import time
import timeit
from collections.abc import Callable
from functools import partial
from typing import Any

import dualcast as dc


@dc.kernel
def saxpy(a: float, x: Any, y: Any) -> None:
    i = dc.global_idx.x
    if i < len(x):
        y[i] += a * x[i]


def polynomial(x: Any, coefficients: Any) -> Any:
    return dc.sum(dc.broadcast(dc.evalpoly, x, dc.Ref(coefficients)))


def seconds(run: Callable[[], object]) -> float:
    return min(timeit.repeat(run, timer=time.process_time, number=1, repeat=5))


def main() -> int:
    kernel = seconds(partial(saxpy, 2.0, dc.ones(1 << 20), dc.ones(1 << 20)))
    print(f"saxpy over 2^20 threads: {kernel * 1e3:.0f} ms")
    gradient, x = dc.jit(dc.grad(polynomial, argnums=(0, 1))), dc.linspace(0.5, 1, 1 << 14)
    each = {n: seconds(partial(gradient, x, dc.ones(n))) / n for n in (8, 64, 1024)}
    for length, cost in each.items():
        print(f"gradient of {length} coefficients at 2^14 points: {cost * 1e6:.0f} µs for each")
    return 0 if kernel < 1 and each[1024] < 3 * each[64] else 1


if __name__ == "__main__":
    sys.exit(main())
