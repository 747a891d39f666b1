"""Slopes from differences, each with an estimate of its own error."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gradmatrix.worker.oracle.precision import largest

SAFETY = 8.0  # how far an estimated error may fall short of the real one
STEP = 2.0**-14  # the usual one for a probe
_RATIO = 2.7  # between steps; a power of two would let rounding errors repeat themselves
_WIDEST = 0.25
_FINEST = 2.0**-45


class Probe(NamedTuple):
    """Of each output, along one direction."""

    slope: np.ndarray
    error: np.ndarray  # how much the slope changed with the step; its sign is arbitrary
    gap: np.ndarray  # the right slope less the left one
    rounding: np.ndarray  # what rounding the outputs alone does to the slope
    changed: np.ndarray


class Slope(NamedTuple):
    value: float
    error: float

    def admits(self, claim: float, allowance: float = 0.0) -> bool:
        return abs(claim - self.value) <= self.error + allowance


class Side(NamedTuple):
    """One side of a point. Noise or fine structure can give it one slope at each of two scales."""

    slopes: list[Slope]  # the most precise first
    converged: bool
    flat: bool  # nothing changed over a long way
    secant: float  # the size of the slope over the widest steps
    step: float  # the one at which it converged
    starts_flat: bool = False  # the finest steps changed nothing


class Surface:
    """A function around a point. Outputs that are not finite at the point are left out."""

    def __init__(self, function: Callable[[np.ndarray], np.ndarray], x: np.ndarray, eps: float):
        self.function, self.x, self.eps = function, x, eps
        y = function(x)
        self.finite = np.isfinite(y)
        self.whole = bool(self.finite.all())
        self.y = np.where(self.finite, y, 0.0)

    def at(self, x: np.ndarray) -> Surface:
        return Surface(self.function, x, self.eps)

    def change(self, x: np.ndarray) -> np.ndarray:
        """Subtracted output by output, so that those which stay the same add no noise."""
        try:
            change = self.function(x) - self.y
        except Exception:  # the step left the function's domain
            return np.full(self.y.shape, np.nan)
        return change if self.whole else np.where(self.finite, change, 0.0)

    def probe(self, direction: np.ndarray, step: float) -> Probe:
        """Central differences at two steps, extrapolated: four evaluations."""
        step *= (self.eps / 2.0**-52) ** 0.25
        near = step / _RATIO
        a, b, c, d = (self.change(self.x + t * direction) for t in (step, -step, near, -near))
        wide, close = (a - b) / (2 * step), (c - d) / (2 * near)
        bend = (c + d) / near  # shrinks with the step where the function is smooth
        gap = (bend * _RATIO - (a + b) / step) / (_RATIO - 1)
        return Probe(
            slope=close + (close - wide) / (_RATIO**2 - 1),
            error=close - wide,
            gap=np.where(np.abs(gap) < 0.02 * np.abs(bend), 0.0, gap),
            rounding=(np.abs(self.y) + np.abs(c)) * (self.eps / near),
            changed=(a != 0) | (b != 0),
        )

    def plain_slope(self, direction: np.ndarray, weights: np.ndarray) -> Slope | None:
        """The slope, if probes at two scales find it smooth: a sixth of the cost of `sides`."""
        wide, fine = (self.probe(direction, step) for step in (STEP, 2.0**-21))
        value = float(weights @ wide.slope)
        doubts = (wide.error, wide.gap, fine.gap, fine.slope - wide.slope)
        error = sum(abs(float(weights @ one)) for one in doubts) + norm(weights * wide.rounding)
        return Slope(value, error) if error < 1e-4 * abs(value) else None

    def sides(self, direction: np.ndarray, weights: np.ndarray) -> tuple[Side, Side, np.ndarray]:
        """The left and right slopes of the weighted outputs, and which outputs ever changed."""
        steps = _steps(self.x, direction, self.eps)
        used = np.flatnonzero(weights) if not weights.all() else slice(None)
        changed = np.zeros(self.y.shape, bool)
        rises = np.empty((2, len(steps)))
        for row, sign in enumerate((-1, 1)):
            for column, step in enumerate(steps):
                change = self.change(self.x + sign * step * direction)
                changed |= change != 0
                rises[row, column] = sign * (weights[used] @ change[used])
        floor = self.eps * norm((weights * self.y)[changed]) + 1e-320
        jitter = self.eps * reach(self.x, direction)  # the rounding of the step itself
        left, right = (_side(steps, row, floor, jitter) for row in rises)
        return left, right, changed

    def absorbed(self, weights: np.ndarray) -> float:
        """The slope that rounding the outputs can hide even from the widest step."""
        return SAFETY * self.eps * norm(weights * self.y) / _WIDEST


def norm(values: np.ndarray) -> float:
    top = np.abs(values).max(initial=0.0)
    return float(top * np.linalg.norm(values / top) if 0 < top < np.inf else top)


def unit(x: np.ndarray) -> np.ndarray:
    """The scale of a step in each element. One that is not finite stays where it is."""
    return np.where(np.isfinite(x), np.maximum(np.abs(x), 1.0), 0.0)


def reach(x: np.ndarray, direction: np.ndarray) -> float:
    """The step that doubles the smallest element that moves, if that is less than 1."""
    moving = (direction != 0) & (x != 0)
    return float(np.abs(x[moving] / direction[moving]).min(initial=1.0))


def _steps(x: np.ndarray, direction: np.ndarray, eps: float) -> np.ndarray:
    """From wide to fine, on the scale of 1 and on that of the element."""
    finest = max(_FINEST, eps / 16)
    ladder = _WIDEST / 3.3 ** np.arange(np.log(_WIDEST / finest) / np.log(3.3))
    scale = reach(x, direction)
    if scale < finest:
        return np.concatenate([ladder, ladder * scale])
    return _WIDEST / 3.3 ** np.arange(np.log(_WIDEST / finest / scale) / np.log(3.3))


def _side(steps: np.ndarray, rises: np.ndarray, floor: float, jitter: float) -> Side:
    secant = largest(rises[:3] / steps[:3])
    still = int(np.argmax(np.append(rises[::-1] != 0, True)))  # how many fine steps changed nothing
    if still and steps[-still] >= 2.0**-6:
        return Side([Slope(0.0, SAFETY * floor / steps[-still])], True, True, secant, steps[-still])
    if still:  # the outputs move in jumps, and the first one shows their size
        floor = max(floor, abs(rises[-still - 1]) / SAFETY)
        steps, rises = steps[:-still], rises[:-still]
    values, errors = _extrapolated(steps, rises / steps)
    steps = steps[3 : 3 + len(values)]
    # Noise is an absolute error in the rise, so what finer steps show holds at this one too.
    noise = np.maximum.accumulate((errors * steps)[::-1])[::-1]
    errors = SAFETY * (np.maximum(noise, floor) + jitter * np.abs(values)) / steps
    scales = _plateaus(values[:-2], errors[:-2])
    good = [k for k in scales if errors[k] <= 0.05 * max(abs(values[k]), secant)]
    best = sorted(good or scales, key=lambda k: errors[k] / max(abs(values[k]), secant, 1e-320))
    slopes = [Slope(float(values[k]), float(errors[k])) for k in best]
    return Side(slopes, bool(good), False, secant, steps[best[0]] if best else 0.0, still > 0)


def _extrapolated(steps: np.ndarray, quotients: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Neville's scheme to a step of 0, over each four steps in a row."""
    lower = quotients
    for order in (1, 2, 3):
        ratio = steps[order:] / steps[:-order]
        lower, quotients = quotients, (quotients[1:] - ratio * quotients[:-1]) / (1 - ratio)
    errors = np.maximum(np.abs(np.diff(quotients)), np.abs(quotients - lower[1:])[:-1])
    return quotients[:-1], errors


def _plateaus(values: np.ndarray, errors: np.ndarray) -> list[int]:
    """From fine to wide, the best step of each run of steps that agree."""
    best: list[int] = []
    for k in np.flatnonzero(np.isfinite(values + errors))[::-1]:
        if not best or abs(values[k] - values[best[-1]]) > errors[k] + errors[best[-1]]:
            best.append(k)
        elif errors[k] < errors[best[-1]]:
            best[-1] = k
    return best
