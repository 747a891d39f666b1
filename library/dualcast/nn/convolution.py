"""Convolutions and pooling over (batch, channels, *space), in any number of dimensions.

Each gathers one strided view for each position in the window, so their derivatives need no rule.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, TypeVar

import numpy as np

from dualcast.core.array import Array
from dualcast.core.interpreter import bind
from dualcast.devices.base import Shape
from dualcast.nn.parameters import STATIC, Seed, uniform
from dualcast.ops import reductions
from dualcast.ops.axes import integers
from dualcast.ops.eltypes import converted, result_type, widened
from dualcast.ops.joining import pad, stack
from dualcast.ops.operands import operand, operands
from dualcast.ops.products import tensordot
from dualcast.ops.slicing import Key, Slice, embed
from dualcast.ops.views import moveaxis, reshape, standalone, unstack
from dualcast.scalar.dtypes import float32

Sizes = int | Sequence[int]  # one for all the spatial axes, or one for each
_Layer = TypeVar("_Layer", bound="_Filters")


def _each(sizes: Sizes, count: int, name: str, least: int) -> Shape:
    found = integers(sizes)
    found = found * count if len(found) == 1 else found
    if len(found) != count or min(found) < least:
        raise ValueError(f"{name} must be 1 or {count} integers of at least {least}, not {sizes}")
    return found


class _Windows:
    def __init__(self, window: Shape, stride: Sizes, padding: Sizes, dilation: Sizes = 1) -> None:
        self.window = window
        self.stride = _each(stride, len(window), "stride", 1)
        self.padding = _each(padding, len(window), "padding", 0)
        self.dilation = _each(dilation, len(window), "dilation", 1)
        self.reach = [(n - 1) * gap + 1 for n, gap in zip(window, self.dilation, strict=True)]

    def keys(self, padded: Shape) -> list[Key]:
        """For each position in the window, where it falls as the window moves."""
        axes = zip(padded[2:], self.reach, self.stride, self.dilation, strict=True)
        offsets = [
            [range(start, start + size - reach + 1, step) for start in range(0, reach, gap)]
            for size, reach, step, gap in axes
        ]
        if not all(axis[0] for axis in offsets):
            raise ValueError(f"a window of {self.window} does not fit in {padded[2:]}")
        return [(range(padded[0]), range(padded[1]), *key) for key in itertools.product(*offsets)]

    def gather(self, x: Array, fill: float = 0) -> Array:
        """Gives (batch, channels, position in the window, *space)."""
        if any(self.padding):
            x = pad(x, [(0, 0), (0, 0), *((n, n) for n in self.padding)], constant_values=fill)
        return stack([bind(Slice(key), x) for key in self.keys(x.shape)], 2)


@dataclass(frozen=True, eq=False)
class _Filters:
    weight: Array
    bias: Array | None = None
    stride: Sizes = field(default=1, metadata=STATIC)
    padding: Sizes = field(default=0, metadata=STATIC)
    dilation: Sizes = field(default=1, metadata=STATIC)
    _input_axis: ClassVar[int]  # of the weight

    @classmethod
    def create(
        cls: type[_Layer],
        inputs: int,
        outputs: int,
        window: Sequence[int],
        *,
        seed: Seed,
        bias: bool = True,
        dtype: Any = float32,
        **settings: Sizes,
    ) -> _Layer:
        if not isinstance(window, (tuple, list)):
            raise TypeError(f"window must have a size for each axis, as in (3, 3), not {window}")
        rng, fan_in = np.random.default_rng(seed), inputs * math.prod(window)
        channels = (outputs, inputs) if cls._input_axis else (inputs, outputs)
        weight = uniform(rng, (*channels, *window), fan_in, dtype)
        return cls(weight, uniform(rng, (outputs,), fan_in, dtype) if bias else None, **settings)

    def _prepare(self, x: Any) -> tuple[Array, Array, _Windows]:
        x, weight = operands(x, self.weight)
        if x.ndim != weight.ndim or x.ndim < 3 or x.shape[1] != weight.shape[self._input_axis]:
            raise ValueError(
                f"weights of shape {weight.shape} need an input of shape (batch, "
                f"{weight.shape[self._input_axis]}) and {weight.ndim - 2} more axes, not {x.shape}"
            )
        windows = _Windows(weight.shape[2:], self.stride, self.padding, self.dilation)
        return x, reshape(weight, (*weight.shape[:2], math.prod(windows.window))), windows

    def _biased(self, y: Array) -> Array:
        if self.bias is None:
            return standalone(y)
        return y + reshape(self.bias, (-1, *(1,) * (y.ndim - 2)))


class Conv(_Filters):
    """Cross-correlation with `weight`, of shape (outputs, inputs, *window)."""

    _input_axis = 1

    def __call__(self, x: Any) -> Array:
        x, weight, windows = self._prepare(x)
        return self._biased(moveaxis(tensordot(windows.gather(x), weight, ((1, 2), (1, 2))), -1, 1))


@dataclass(frozen=True, eq=False)
class ConvTranspose(_Filters):
    """The transpose of `Conv`, with `weight` of shape (inputs, outputs, *window)."""

    output_padding: Sizes = field(default=0, metadata=STATIC)
    _input_axis = 0

    def __call__(self, x: Any) -> Array:
        x, weight, windows = self._prepare(x)
        parts = moveaxis(tensordot(widened(x), widened(weight), (1, 0)), (-1, -2), (0, 2))
        axes = zip(x.shape[2:], windows.stride, windows.reach, strict=True)
        covered = (len(x), weight.shape[1], *((n - 1) * step + reach for n, step, reach in axes))
        extra = _each(self.output_padding, x.ndim - 2, "output_padding", 0)
        shape = (*covered[:2], *(n + more for n, more in zip(covered[2:], extra, strict=True)))
        spread = embed(shape, windows.keys(covered), unstack(parts))
        inner = (slice(n, size - n) for n, size in zip(windows.padding, shape[2:], strict=True))
        return self._biased(converted(spread[(..., *inner)], result_type(x, weight)))


def _pooled(x: Any, window: Sizes, stride: Sizes | None, padding: Sizes, fill: float) -> Array:
    x = operand(x)
    if x.ndim < 3:
        raise ValueError(f"pooling takes (batch, channels, *space), not shape {x.shape}")
    sizes = _each(window, x.ndim - 2, "window", 1)
    return _Windows(sizes, sizes if stride is None else stride, padding).gather(x, fill)


def max_pool(x: Any, /, window: Sizes, stride: Sizes | None = None, padding: Sizes = 0) -> Array:
    """The largest element of each window. Windows lie side by side unless `stride` is given."""
    return reductions.max(_pooled(x, window, stride, padding, -math.inf), 2)


def avg_pool(x: Any, /, window: Sizes, stride: Sizes | None = None, padding: Sizes = 0) -> Array:
    """The mean of each window, in which padding counts as zeros."""
    return reductions.mean(_pooled(x, window, stride, padding, 0), 2)
