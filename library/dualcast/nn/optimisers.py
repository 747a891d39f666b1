"""Optimisers over nested parameters. A step changes nothing in place, so it can run under jit."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from dualcast.core.array import Array
from dualcast.ops.creation import zeros_like
from dualcast.ops.eltypes import astype
from dualcast.ops.pointwise import fused
from dualcast.scalar import dtypes
from dualcast.scalar.operand import op
from dualcast.transforms import boundary
from dualcast.transforms.boundary import Numbers


def _zeros(parameters: Any, eltype: Callable[[dtypes.DType], dtypes.DType]) -> list[Array]:
    """Running averages are kept in single precision at least."""
    arrays = map(boundary.as_inexact, Numbers(parameters).arrays)
    return [zeros_like(x, eltype(dtypes.widened(x.dtype))) for x in arrays]


def _step(
    formula: Any, parameters: Any, gradients: Any, averages: list[list[Array]], *settings: Any
) -> tuple[Any, list[list[Array]]]:
    """`formula` takes a parameter, its gradient, its averages and the settings, in one kernel."""
    tree = Numbers(parameters)
    rows = zip(tree.arrays, tree.matching(gradients, "gradient"), *averages, strict=True)
    results = [
        (x, *kept)
        if gradient is None
        else fused(formula, boundary.as_inexact(x), gradient, *kept, *settings)
        for x, gradient, *kept in rows
    ]
    updated = tree.rebuild(map(boundary.give, (result[0] for result in results), tree.forms))
    return updated, [[result[1 + i] for result in results] for i in range(len(averages))]


@dataclass(frozen=True)
class SGD:
    """Gradient descent with heavy-ball momentum."""

    learning_rate: float
    momentum: float = 0.0

    def init(self, parameters: Any) -> Any:
        """The state before the first step."""
        return [_zeros(parameters, dtypes.widened)]

    def step(self, parameters: Any, gradients: Any, state: Any) -> tuple[Any, Any]:
        """The next parameters and state."""
        return _step(_sgd, parameters, gradients, state, self.learning_rate, self.momentum)


def _sgd(x: Any, gradient: Any, velocity: Any, rate: Any, momentum: Any) -> tuple[Any, Any]:
    velocity = astype(momentum * velocity + gradient, velocity.dtype)
    return astype(x - rate * velocity, x.dtype), velocity


@dataclass(frozen=True)
class Adam:
    """Adam, by Kingma and Ba. A complex parameter's second moment is of its gradient's size."""

    learning_rate: float = 1e-3
    beta1: float = 0.9
    beta2: float = 0.999
    eps: float = 1e-8

    def init(self, parameters: Any) -> Any:
        """The state before the first step."""
        return 0, [_zeros(parameters, dtypes.widened), _zeros(parameters, dtypes.real_of)]

    def step(self, parameters: Any, gradients: Any, state: Any) -> tuple[Any, Any]:
        """The next parameters and state."""
        count, betas = state[0] + 1, (self.beta1, self.beta2)
        rate, correction = self.learning_rate / (1 - self.beta1**count), 1 - self.beta2**count
        settings = *betas, rate, correction, self.eps
        updated, averages = _step(_adam, parameters, gradients, state[1], *settings)
        return updated, (count, averages)


def _adam(x: Any, gradient: Any, mean: Any, square: Any, *settings: Any) -> tuple[Any, Any, Any]:
    beta1, beta2, rate, correction, eps = settings
    gradient = astype(gradient, mean.dtype)
    mean = beta1 * mean + (1 - beta1) * gradient
    square = beta2 * square + (1 - beta2) * op.abs2(gradient)
    return astype(x - rate * mean / (op.sqrt(square / correction) + eps), x.dtype), mean, square
