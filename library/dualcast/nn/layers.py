"""Dense layers, embeddings, dropout and the LSTM cell."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from dualcast.core.array import Array
from dualcast.nn.activations import sigmoid
from dualcast.nn.parameters import Seed, uniform
from dualcast.ops import random
from dualcast.ops.functions import tanh, where
from dualcast.ops.operands import operand
from dualcast.ops.products import matmul
from dualcast.ops.random import Generator
from dualcast.ops.views import split
from dualcast.scalar.dtypes import float32


@dataclass(frozen=True, eq=False)
class Dense:
    """x @ weight + bias, over the last axis."""

    weight: Array
    bias: Array | None = None

    @classmethod
    def create(
        cls, inputs: int, outputs: int, *, seed: Seed, bias: bool = True, dtype: Any = float32
    ) -> Dense:
        rng = np.random.default_rng(seed)
        weight = uniform(rng, (inputs, outputs), inputs, dtype)
        return cls(weight, uniform(rng, (outputs,), inputs, dtype) if bias else None)

    def __call__(self, x: Any) -> Array:
        y = matmul(x, self.weight)
        return y if self.bias is None else y + self.bias


@dataclass(frozen=True, eq=False)
class Embedding:
    """A row of `weight` for each integer."""

    weight: Array

    @classmethod
    def create(cls, count: int, size: int, *, seed: Seed, dtype: Any = float32) -> Embedding:
        return cls(uniform(np.random.default_rng(seed), (count, size), 1, dtype))

    def __call__(self, indices: Any) -> Array:
        return operand(self.weight)[indices, :]


@dataclass(frozen=True, eq=False)
class LSTMCell:
    """One step of an LSTM. Its gates lie in the order input, forget, cell, output."""

    from_input: Dense
    from_hidden: Dense

    @classmethod
    def create(cls, inputs: int, size: int, *, seed: Seed, dtype: Any = float32) -> LSTMCell:
        rng = np.random.default_rng(seed)
        from_input = Dense.create(inputs, 4 * size, seed=rng, dtype=dtype)
        return cls(from_input, Dense.create(size, 4 * size, seed=rng, bias=False, dtype=dtype))

    def __call__(self, x: Any, state: tuple[Array, Array] | None = None) -> tuple[Array, Array]:
        """The next (hidden, cell) state. The first is zeros."""
        gates = self.from_input(x)
        hidden, cell = state or (None, 0)
        if hidden is not None:
            gates = gates + self.from_hidden(hidden)
        admit, keep, candidate, reveal = split(gates, 4, axis=-1)
        cell = sigmoid(keep) * cell + sigmoid(admit) * tanh(candidate)
        return sigmoid(reveal) * tanh(cell), cell


def dropout(x: Any, /, rate: float, generator: Any) -> Array:
    """Zeroes a share of the elements, chosen by a dc.random generator, and scales the rest up."""
    if not 0 <= rate < 1:
        raise ValueError(f"the rate of dropout must be at least 0 and below 1, not {rate}")
    if not isinstance(generator, Generator) and generator is not random:
        raise TypeError(f"dropout needs a dc.random.default_rng(seed), not {generator!r}")
    x = operand(x)
    draws = generator.random(x.shape, dtype=float32, device=x.device, memory=x.memory)
    return where(draws < rate, 0, x / (1 - rate))
