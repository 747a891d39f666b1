"""Makes the first values of parameters, the same on every device."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from dualcast.core.array import Array
from dualcast.devices.base import Shape
from dualcast.ops.conversion import asarray
from dualcast.scalar import dtypes

Seed = int | np.random.Generator
STATIC = {"static": True}  # for a layer's field that gradients, optimisers and jit leave alone


def uniform(rng: np.random.Generator, shape: Shape, fan_in: int, dtype: Any) -> Array:
    """Values within ±1/√fan_in, in both parts if they are complex."""
    dtype, limit = dtypes.as_dtype(dtype), 1 / math.sqrt(max(fan_in, 1))
    real, imaginary = rng.uniform(-limit, limit, (2, *shape))
    return asarray(real + 1j * imaginary if dtypes.is_complex(dtype) else real, dtype=dtype)
