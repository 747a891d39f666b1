"""Random numbers in kernels. They are integer arithmetic in the IR, so every device agrees."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from dualcast.kernel.intrinsics import position
from dualcast.scalar import dtypes
from dualcast.scalar.builder import Symbol
from dualcast.scalar.frontend.flow import current
from dualcast.scalar.frontend.values import convert, described, integer, is_number, kind_of
from dualcast.scalar.operand import op

_GOLDEN = 0x9E3779B97F4A7C15


def _mix(bits: Any) -> Any:
    """SplitMix64's finaliser: a bijection of 64 bits, each of which affects all the others."""
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB
    return bits ^ (bits >> 31)


class RandomStream:
    """SplitMix64, mixed again with a key so that no stream is a shifted copy of another."""

    def __init__(self, seed: Symbol, stream: Symbol) -> None:
        self._builder = seed.builder
        self._key = _mix(_mix(seed + _GOLDEN) + stream * _GOLDEN)
        self._state = self._builder.variable(dtypes.uint64, "random", _mix(self._key ^ seed))

    def description(self) -> str:
        return "a random stream"

    def bits(self) -> Any:
        """A uint64."""
        state = self._builder.read(self._state) + _GOLDEN
        self._builder.assign(self._state, state)
        return _mix(_mix(state) ^ self._key)

    def uniform(self, dtype: Any = np.float64) -> Any:
        """A float32 or float64 in [0, 1)."""
        dtype = dtypes.as_dtype(dtype)
        if dtype not in (dtypes.float32, dtypes.float64):
            raise TypeError(f"random numbers are float32 or float64, not {dtype}")
        digits = np.finfo(dtype).nmant + 1
        return convert(self.bits() >> (64 - digits), dtype) * 2.0**-digits

    def normal(self, dtype: Any = np.float64) -> Any:
        """A standard normal number, by the Box–Muller transform."""
        radius = op.sqrt(-2 * op.log(1 - self.uniform(dtype)))
        return radius * op.cos(2 * math.pi * self.uniform(dtype))

    def integers(self, low: Any, high: Any = None) -> Any:
        """An integer of `range(low, high)`, or of `range(low)`."""
        low, high = (0, low) if high is None else (low, high)
        low, high = integer(low, "a bound"), integer(high, "a bound")
        self._builder.effect("check", [low < high], "there is no integer in this range")
        return low + integer(self.bits() % convert(high - low, dtypes.uint64))


def _thread_number() -> Any:
    number = 0
    for axis in "zyx":
        number = number * position(f"gridDim.{axis}") + position(f"blockIdx.{axis}")
        number = number * position(f"blockDim.{axis}") + position(f"threadIdx.{axis}")
    return number


def random_stream(seed: Any, stream: Any = None) -> RandomStream:
    """A generator for one thread. Streams are independent; by default each thread has its own."""
    builder = current("dc.random_stream", in_kernel=True).builder
    stream = _thread_number() if stream is None else stream
    for value in (seed, stream):
        if not is_number(value) or kind_of(value) not in "iu":
            raise TypeError(f"a seed and a stream must be integers, not {described(value)}")
    words = (one % 2**64 if isinstance(one, int) else one for one in (seed, stream))
    return RandomStream(
        *(builder.convert(convert(one, dtypes.uint64), dtypes.uint64) for one in words)
    )
