"""Derivatives by plain central differences, for a subject that has none in double precision.

They are cheap enough to repeat at each neighbour, where their own errors count as noise.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from gradmatrix.worker.oracle.differences import unit
from gradmatrix.worker.oracle.layout import signed
from gradmatrix.worker.oracle.precision import Precision, typical

_MOST_BLOCKS = 256


class Blocks:
    """A gradient as signed sums over blocks of a span. A short span has one entry to a block."""

    def __init__(
        self, value: Callable[[np.ndarray], np.ndarray], x: np.ndarray, eps: float, span: range
    ) -> None:
        self.value, self.eps, self.span = value, eps, span
        self.step = eps**0.4
        self.scale = np.maximum(np.abs(np.nan_to_num(x, posinf=0, neginf=0)), typical(x) / 16 or 1)
        self.width = -(-len(span) // _MOST_BLOCKS)
        self.starts = np.array(span[:: self.width])
        self.direction = self.scale
        if self.width > 1:
            self.direction = self.scale * np.sign(signed(np.random.default_rng(5), len(x)))

    def block(self, place: int) -> range:
        """The block that holds a place, or else the next one."""
        start = self.starts[min(int(np.searchsorted(self.starts, place)), len(self.starts) - 1)]
        return range(start, min(start + self.width, self.span.stop))

    def loosened(self, precision: Precision) -> Precision:
        """With room for the error of differences, and for nudges that reach past their step."""
        return precision._replace(
            eps=max(precision.eps, self.step / 8),
            tolerance=max(precision.tolerance, 2.0**-22, 16 * self.eps**0.6),
        )

    def forward(self, x: np.ndarray, tangent: np.ndarray) -> np.ndarray:
        shrink = np.median(self.scale / unit(x).clip(1))
        return self._slope(x, tangent * shrink) / shrink

    def reverse(self, x: np.ndarray, cotangent: np.ndarray) -> np.ndarray:
        sums = np.zeros(len(x))
        for start in self.starts:
            block, direction = self.block(start), np.zeros(len(x))
            direction[block.start : block.stop] = self.direction[block.start : block.stop]
            sums[start] = cotangent @ self._slope(x, direction)
        return sums / self.scale

    def summed(self, gradient: np.ndarray) -> np.ndarray:
        """A whole gradient in the form that `reverse` gives."""
        sums, terms = np.zeros(len(gradient)), (gradient * self.direction)[: self.span.stop]
        sums[self.starts] = np.add.reduceat(terms, self.starts)
        return sums / self.scale

    def _slope(self, x: np.ndarray, direction: np.ndarray) -> np.ndarray:
        ahead, behind = (self.value(x + t * direction) for t in (self.step, -self.step))
        return np.where(ahead == behind, 0.0, ahead - behind) / (2 * self.step)
