"""Layer and batch normalisation. Statistics are taken in single precision at least."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

from dualcast.core.array import Array
from dualcast.nn.parameters import STATIC
from dualcast.ops import reductions
from dualcast.ops.creation import ones, zeros
from dualcast.ops.eltypes import converted, floating, result_type, widened
from dualcast.ops.functions import abs2, sqrt
from dualcast.ops.operands import operand
from dualcast.ops.views import ravel, reshape
from dualcast.scalar import dtypes
from dualcast.transforms import stop_gradient


def _moments(x: Array, axes: tuple[int, ...]) -> tuple[Array, Array]:
    mean = reductions.mean(x, axes, keepdims=True)
    return mean, reductions.mean(abs2(x - mean), axes, keepdims=True)


def _checked(x: Any, axis: int, scale: Array) -> tuple[Array, dtypes.DType]:
    x = operand(x)
    if x.ndim < 1 + (axis > 0) or (x.shape[axis],) != scale.shape:
        raise ValueError(f"this layer needs {len(scale)} along axis {axis}, not shape {x.shape}")
    return widened(x), floating(result_type(x, scale))


@dataclass(frozen=True, eq=False)
class LayerNorm:
    """Normalises the last axis of each item."""

    scale: Array
    bias: Array
    eps: float = field(default=1e-5, metadata=STATIC)

    @classmethod
    def create(cls, size: int, *, eps: float = 1e-5, dtype: Any = dtypes.float32) -> LayerNorm:
        return cls(ones(size, dtype), zeros(size, dtype), eps)

    def __call__(self, x: Any) -> Array:
        x, dtype = _checked(x, -1, self.scale)
        mean, variance = _moments(x, (-1,))
        return converted((x - mean) / sqrt(variance + self.eps) * self.scale + self.bias, dtype)


@dataclass(frozen=True, eq=False)
class BatchNorm:
    """Normalises each channel, along axis 1. The running statistics get no gradient."""

    scale: Array
    bias: Array
    mean: Array
    variance: Array
    momentum: float = field(default=0.1, metadata=STATIC)
    eps: float = field(default=1e-5, metadata=STATIC)

    @classmethod
    def create(cls, channels: int, *, dtype: Any = dtypes.float32, **settings: Any) -> BatchNorm:
        wide = dtypes.widened(dtypes.as_dtype(dtype))
        statistics = zeros(channels, wide), ones(channels, dtypes.real_of(wide))
        return cls(ones(channels, dtype), zeros(channels, dtype), *statistics, **settings)

    def __call__(self, x: Any) -> Array:
        """Normalises by the running statistics."""
        return self._normalised(x, *stop_gradient((self.mean, self.variance)))

    def train(self, x: Any) -> tuple[Array, BatchNorm]:
        """Normalises by the batch's own statistics, and gives the layer with them blended in."""
        wide, _ = _checked(x, 1, self.scale)
        count = wide.size // wide.shape[1]
        if count < 2:
            raise ValueError(f"batch statistics need two values a channel, not shape {wide.shape}")
        mean, variance = map(ravel, _moments(wide, (0, *range(2, wide.ndim))))

        def blended(running: Array, latest: Array) -> Array:
            value = running + self.momentum * (latest - running)
            return stop_gradient(converted(value, running.dtype))

        unbiased = blended(self.variance, variance * (count / (count - 1)))
        updated = replace(self, mean=blended(self.mean, mean), variance=unbiased)
        return self._normalised(x, mean, variance), updated

    def _normalised(self, x: Any, mean: Array, variance: Array) -> Array:
        x, dtype = _checked(x, 1, self.scale)
        parts = mean, self.scale / sqrt(widened(variance) + self.eps), self.bias
        mean, gain, bias = (reshape(part, (-1, *(1,) * (x.ndim - 2))) for part in parts)
        return converted((x - mean) * gain + bias, dtype)
