"""Scaled dot-product attention."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from dualcast.core.array import Array
from dualcast.nn.activations import softmax
from dualcast.nn.layers import Dense
from dualcast.nn.parameters import STATIC, Seed
from dualcast.ops import reductions
from dualcast.ops.creation import positions
from dualcast.ops.eltypes import converted, result_type, widened
from dualcast.ops.functions import where
from dualcast.ops.operands import operands
from dualcast.ops.views import matrix_transpose, reshape, swapaxes
from dualcast.scalar import dtypes


def attention(query: Any, key: Any, value: Any, *, mask: Any = None, causal: bool = False) -> Array:
    """softmax(query keyᵀ / √size) value, over the last two axes: (positions, size).

    A query sees a key where the boolean `mask` is true, and if `causal`, only up to its own
    position. One that sees none gives zeros.
    """
    query, key, value = operands(query, key, value)
    dtype = result_type(query, key, value)
    scores = widened(query) @ matrix_transpose(widened(key)) / math.sqrt(query.shape[-1])
    if mask is not None:
        _, mask = operands(scores, mask)
        if mask.dtype != dtypes.bool_:
            raise TypeError(f"mask must be boolean, true where a key is seen, not {mask.dtype}")
    if causal:
        rows, columns = scores.shape[-2:]
        earlier = positions(columns, scores._place) <= positions(rows, scores._place, 1)
        mask = earlier if mask is None else mask & earlier
    if mask is None:
        return converted(softmax(scores) @ widened(value), dtype)
    sees_any = reductions.any(mask, -1, keepdims=True)
    weights = softmax(where(mask | ~sees_any, scores, -math.inf))
    return converted(where(sees_any, weights, 0) @ widened(value), dtype)


@dataclass(frozen=True, eq=False)
class MultiHeadAttention:
    """Attention over (…, positions, size), in `heads` slices of the last axis at once."""

    query: Dense
    key: Dense
    value: Dense
    output: Dense
    heads: int = field(default=1, metadata=STATIC)

    @classmethod
    def create(
        cls, size: int, heads: int, *, seed: Seed, dtype: Any = dtypes.float32
    ) -> MultiHeadAttention:
        if heads < 1 or size % heads:
            raise ValueError(f"a size of {size} cannot be shared equally among {heads} heads")
        rng = np.random.default_rng(seed)
        query, key, value, output = (
            Dense.create(size, size, seed=rng, dtype=dtype) for _ in "qkvo"
        )
        return cls(query, key, value, output, heads)

    def __call__(
        self, x: Any, context: Any = None, *, mask: Any = None, causal: bool = False
    ) -> Array:
        """`x` attends to `context` or itself. `mask` broadcasts to (…, heads, queries, keys)."""
        context = x if context is None else context
        parts = self.query(x), self.key(context), self.value(context)
        shapes = [(*one.shape[:-1], self.heads, one.shape[-1] // self.heads) for one in parts]
        split = (swapaxes(one, -2, -3) for one in map(reshape, parts, shapes))
        mixed = swapaxes(attention(*split, mask=mask, causal=causal), -2, -3)
        return self.output(reductions.merged_last(mixed, (mixed.ndim - 2, mixed.ndim - 1)))
