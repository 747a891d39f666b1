"""Seeded random arrays. Each element is a hash of a key and its position, so devices agree."""

from __future__ import annotations

import math
import operator
from dataclasses import dataclass
from typing import Any

import numpy as np

from dualcast.core.array import Array, Spec
from dualcast.core.errors import TracingError
from dualcast.core.interpreter import bind, stager
from dualcast.core.place import Place, common_place, resolve_place
from dualcast.core.primitive import Primitive
from dualcast.devices.base import Device, Native
from dualcast.kernel.streams import _GOLDEN, _mix
from dualcast.ops.axes import as_shape, broadcast_shapes
from dualcast.ops.creation import positions
from dualcast.ops.eltypes import astype, finfo, floating, result_type
from dualcast.ops.operands import operand, operands
from dualcast.ops.pointwise import fused
from dualcast.ops.sorting import argsort
from dualcast.ops.views import broadcast_to, reshape
from dualcast.scalar import dtypes
from dualcast.scalar.operand import op

# fmt: off
__all__ = [
    "Generator", "default_rng", "integers", "normal", "permutation", "random", "seed",
    "standard_normal", "uniform",
]
# fmt: on

Name = str | None


@dataclass(frozen=True, eq=False)
class NextKey(Primitive):
    """An effect, so that each call of a compiled function draws anew."""

    generator: Generator
    place: Place
    has_effect = True

    def destination(self, place: Place | None) -> Place:
        return self.place

    def describe(self, *inputs: Array) -> Spec:
        return Spec((), dtypes.uint64)

    def evaluate(self, device: Device, *natives: Native) -> Native:
        return device.xp.full((), self.generator._next_key(), dtypes.uint64)


def _bits(key: Any, index: Any) -> Any:
    return _mix(_mix(key + astype(index, dtypes.uint64) * _GOLDEN) ^ key)


def _fraction(bits: Any, dtype: dtypes.DType) -> Any:
    """In [0, 1), with no more digits than the eltype keeps, so that it cannot round up to 1."""
    digits = 1 - round(math.log2(finfo(dtype).eps))
    return astype(bits >> (64 - digits), dtypes.widened(dtype)) * 2.0**-digits


def _uniform(key: Any, index: Any, zero: Any, low: Any, high: Any) -> Any:
    low, high = (astype(bound, dtypes.widened(zero.dtype)) for bound in (low, high))
    return low + (high - low) * _fraction(_bits(key, index), zero.dtype)


def _normal(key: Any, index: Any, zero: Any, loc: Any, scale: Any) -> Any:
    wide, bits = dtypes.widened(zero.dtype), _bits(key, index)
    real = dtypes.real_of(wide)
    energy = -op.log(1 - _fraction(bits, real))  # by the Box–Muller transform
    angle = 2 * math.pi * _fraction(_mix(bits + _GOLDEN), real)
    if dtypes.is_complex(wide):
        standard = op.sqrt(energy) * op.complex(op.cos(angle), op.sin(angle))
    else:
        standard = op.sqrt(2 * energy) * op.cos(angle)
    return astype(loc, wide) + astype(scale, wide) * standard


def _integers(key: Any, index: Any, zero: Any, low: Any, span: Any) -> Any:
    bits = _bits(key, index)
    return low + op.where(span == 0, bits, bits % span)  # a span of 2**64 comes as 0


class Generator:
    """A stream of random arrays. One seed gives the same on every device and version of NumPy."""

    def __init__(self, seed: int | None = None) -> None:
        self._keys = np.random.PCG64(None if seed is None else operator.index(seed))
        self._maker = None if seed is None else stager()  # seeded there, it restarts in each call

    def _next_key(self) -> Any:
        return np.uint64(self._keys.random_raw())

    def _draw(
        self, formula: Any, size: Any, dtype: Any, device: Name, memory: Name, *parameters: Any
    ) -> Array:
        given = operands(*parameters)
        shape = broadcast_shapes(*(x.shape for x in given)) if size is None else as_shape(size)
        place = resolve_place(device, memory, common_place(x._place for x in given))
        is_fixed = stager() in (None, self._maker)
        key = self._next_key() if is_fixed else bind(NextKey(self, place))
        index = reshape(positions(math.prod(shape), place), shape)
        given = [broadcast_to(x, shape) if x.ndim else x for x in given]
        return fused(formula, key, index, dtypes.cast_number(0, dtype), *given, dtype=dtype)

    def uniform(
        self,
        low: Any = 0.0,
        high: Any = 1.0,
        size: Any = None,
        dtype: Any = None,
        *,
        device: Name = None,
        memory: Name = None,
    ) -> Array:
        """Real numbers between two bounds, in which it differentiates."""
        dtype = _eltype(dtype, "f", low, high)
        return self._draw(_uniform, size, dtype, device, memory, low, high)

    def random(
        self, size: Any = None, dtype: Any = None, *, device: Name = None, memory: Name = None
    ) -> Array:
        """Real numbers in [0, 1)."""
        return self.uniform(0.0, 1.0, size, dtype, device=device, memory=memory)

    def normal(
        self,
        loc: Any = 0.0,
        scale: Any = 1.0,
        size: Any = None,
        dtype: Any = None,
        *,
        device: Name = None,
        memory: Name = None,
    ) -> Array:
        """`loc + scale * standard_normal`, which differentiates in both."""
        dtype = _eltype(dtype, "fc", loc, scale)
        return self._draw(_normal, size, dtype, device, memory, loc, scale)

    def standard_normal(
        self, size: Any = None, dtype: Any = None, *, device: Name = None, memory: Name = None
    ) -> Array:
        """Normal numbers of mean 0 and variance 1. A complex one has half in each part."""
        return self.normal(0.0, 1.0, size, dtype, device=device, memory=memory)

    def integers(
        self,
        low: int,
        high: int | None = None,
        size: Any = None,
        dtype: Any = dtypes.int64,
        *,
        device: Name = None,
        memory: Name = None,
    ) -> Array:
        """Integers of `range(low, high)`, or of `range(low)`."""
        low, high = map(operator.index, (0, low) if high is None else (low, high))
        dtype = _eltype(dtype, "iu")
        if not (low < high and dtypes.fits(low, dtype) and dtypes.fits(high - 1, dtype)):
            raise ValueError(f"range({low}, {high}) is empty, or does not fit {dtype}")
        words = (np.uint64(one % 2**64) for one in (low, high - low))
        return self._draw(_integers, size, dtype, device, memory, *words)

    def permutation(self, x: Any, /, *, device: Name = None, memory: Name = None) -> Array:
        """`arange(x)` in random order, or an array with its first axis so."""
        if isinstance(x, (int, np.integer)):
            return argsort(self.integers(0, 2**63, x, device=device, memory=memory))
        x = operand(x)
        return x[self.permutation(len(x), device=x.device, memory=x.memory)]


def _eltype(dtype: Any, kinds: str, *parameters: Any) -> dtypes.DType:
    dtype = floating(result_type(*operands(*parameters))) if dtype is None else result_type(dtype)
    if dtypes.kind(dtype) not in kinds:
        raise TypeError(f"this distribution does not give {dtype}")
    return dtype


def default_rng(seed: int | Generator | None = None) -> Generator:
    """A generator from a seed, or from the system's entropy."""
    return seed if isinstance(seed, Generator) else Generator(seed)


_shared = Generator()
random, uniform, integers = _shared.random, _shared.uniform, _shared.integers
normal, standard_normal, permutation = _shared.normal, _shared.standard_normal, _shared.permutation


def seed(seed: int | None = None) -> None:
    """Restarts the generator that this module's functions share."""
    if stager():
        raise TracingError("jit would seed only its first call: use dc.random.default_rng(seed)")
    _shared._keys = Generator(seed)._keys
