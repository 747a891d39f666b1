"""The cell's own result against the double-precision one.

Rounding errors change from one representable point to the next, and faults do not. So an element
that strays past the plain allowance is measured at neighbours, where the two can be told apart.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import cycle, islice
from typing import NamedTuple

import numpy as np

from gradmatrix.worker.oracle.layout import LARGE, Layout, Slot
from gradmatrix.worker.oracle.precision import (
    DOUBLE,
    SINGLE,
    Precision,
    largest,
    sensitivity,
    shortened,
    typical,
)

Evaluate = Callable[[np.ndarray], np.ndarray]
_FAR = 2.0**-5


class Differs(Exception):
    def __init__(
        self, entry: int, actual: np.ndarray, expected: np.ndarray, arithmetic: str | None = None
    ) -> None:
        self.entry, self.actual, self.expected = entry, actual, expected
        self.arithmetic = arithmetic  # the coarser arithmetic that reproduces the result


class Agreement(NamedTuple):
    sensitivity: float | None
    error: float  # the largest that was seen
    doubt: str | None = None


class Comparison:
    """Two functions of a point, which holds the inputs and then any cotangent or tangent."""

    def __init__(
        self,
        actual: Evaluate,
        expected: Evaluate,
        point: np.ndarray,
        layout: Layout,
        precision: Precision,
        inputs: int,
        results: Sequence[Slot],
    ) -> None:
        self.actual, self.expected, self.point, self.layout = actual, expected, point, layout
        self.precision, self.inputs = precision, inputs
        self.got, self.want = actual(point), expected(point)
        self.error = self.got - self.want
        self.miss = np.abs(self.error)
        self.allowance = precision.allowance(self.want)
        self.sizes = [math.prod(slot.shape) for slot in results]
        self.doubt: str | None = None

    def run(self, exact: np.ndarray | None = None, may_overflow: bool = True) -> Agreement:
        """Raises `Differs`. For a value, `exact` marks the integers; a derivative has None."""
        self.is_value = exact is not None
        self.is_integer = np.zeros(self.miss.shape, bool) if exact is None else exact
        self.allowance[self.is_integer] = 0
        within = self.miss <= self.allowance
        if not (within & np.isfinite(self.miss)).all():
            self.rng = np.random.default_rng(2)
            self._explain(np.flatnonzero(~self._needs_no_reason(within, exact)), may_overflow)
        found = sensitivity(2 * np.fmax(self.allowance, self.miss), self.want)
        if self._is_zero(self.miss):
            found = None
        return Agreement(found, largest(self.miss), self.doubt)

    def _needs_no_reason(self, within: np.ndarray, exact: np.ndarray | None) -> np.ndarray:
        got, want = self.got, self.want
        lost = ~np.isfinite(got)
        overflows = np.abs(want) * (1 + self.precision.tolerance) > self.precision.largest
        if exact is None:  # differences have had their say on a derivative that is not finite
            return within | overflows | ~np.isfinite(want)
        if got.dtype.kind == "c" or want.dtype.kind == "c":  # libraries mix inf and NaN freely
            same = lost & (overflows | ~np.isfinite(want))
        else:
            same = (overflows & (got == np.sign(want) * np.inf)) | (np.isnan(got) & np.isnan(want))
            # A mask that is made of `finfo(x.dtype).min` has another value in each eltype.
            reach = got * np.sign(want) / self.precision.largest, np.abs(want) / DOUBLE.largest
            same |= overflows & (np.minimum(*reach) > 2.0**-4)
        return (within & np.isfinite(self.miss)) | same

    def _explain(self, suspects: np.ndarray, may_overflow: bool) -> None:
        if not len(suspects):
            return
        if not len(self.point):
            self._explain_without_inputs(suspects)
            return
        self.noise = np.zeros(self.miss.shape)
        self.persists = np.ones(self.miss.shape, bool)
        self.is_zero = np.abs(self.want) <= 1e-4 * self.miss
        self._check_bias()
        left = self._not_noise(suspects)
        noisy = np.setdiff1d(suspects, left)
        if len(left):
            left = self._not_sensitive(left)
        if len(left) and not self.is_integer[left].any():
            left = self._not_range(left, may_overflow)
        if len(left):
            badness = np.nan_to_num(self.miss[left] / self.allowance[left], nan=np.inf)
            raise Differs(int(left[np.argmax(badness)]), self.got, self.want)
        self._check_arithmetic()
        allowance = np.fmax(self.allowance, self.miss)
        is_swamped = (sensitivity(allowance, self.want) or 0) > 0.5 and not self._is_zero(allowance)
        if is_swamped or self._swamps_an_array(noisy):
            self.doubt = self.doubt or "rounding in this eltype is as large as the result"

    def _explain_without_inputs(self, suspects: np.ndarray) -> None:
        """With no floating-point input to move, a slight error cannot be told from rounding."""
        is_slight = self.miss <= self.precision.tolerance * self._largest_beside(self.want)
        gross = suspects[~is_slight[suspects] | self.is_integer[suspects]]
        if len(gross):
            raise Differs(int(gross[0]), self.got, self.want)
        self.doubt = "a small element is off, and with no floating-point input that may be rounding"

    def _swamps_an_array(self, noisy: np.ndarray) -> bool:
        """Noise of the size of one input's whole gradient could as well be an erratic fault."""
        top = self._largest_beside(self.want)[noisy]
        gross = noisy[(self.miss[noisy] > top / 2) & ~self.is_zero[noisy]]
        return len(gross) > 0 and not self._is_sensitive(gross, self.miss[gross] / 4).all()

    def _largest_beside(self, values: np.ndarray) -> np.ndarray:
        """For each element, the largest in its own array: another array may have another scale."""
        arrays = np.split(values, np.cumsum(self.sizes)[:-1], axis=-1)
        return np.repeat(list(map(largest, arrays)), self.sizes)

    def _is_zero(self, errors: np.ndarray) -> bool:
        """Whether the true result is nothing beside these rounding errors."""
        return largest(self.want) <= 1e-4 * largest(errors)

    def _shifts(self, radius: float) -> np.ndarray:
        return self.rng.uniform(-radius, radius, len(self.point))

    def _both(self, point: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        point = self.layout.rounded(point)
        return self._safely(self.actual, point), self._safely(self.expected, point)

    def _safely(self, function: Evaluate, point: np.ndarray) -> np.ndarray:
        try:
            return function(point).reshape(self.want.shape)
        except Exception:  # outside the function's domain
            return np.full(self.want.shape, np.nan)

    def _neighbours(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Near ones keep the point's conditioning, and far ones stir coarser roundings."""
        near = min(_FAR, max(2.0**-20, 256 * self.precision.eps))
        far = 2.0**-16 if self.precision.eps == DOUBLE.eps else _FAR
        for radius in cycle((near, far)):
            yield self._both(self.point * (1 + self._shifts(radius)))

    def _check_bias(self) -> None:
        """A common factor shows in the median, even where it hides in each element's noise."""
        size = np.abs(self.want)
        live = np.flatnonzero((size > 64 * self.precision.tiny) & np.isfinite(self.miss))
        if len(live) < 8:
            return
        larger = live[size[live] >= np.median(size[live])]
        ratios = [(self.error[larger] / self.want[larger]).real]
        floor = self.precision.tolerance
        if not floor < abs(np.median(ratios)) < np.inf:
            return
        for got, want in islice(self._neighbours(), 2 if len(larger) > 100 else 10):
            ratios.append((got[larger] / want[larger]).real - 1)
        pooled = np.concatenate(ratios)
        pooled = pooled[np.isfinite(pooled)]
        bias = np.median(pooled)
        spread = np.median(np.abs(pooled - bias))
        is_dropped = abs(bias + 1) < 0.01  # saturation does that too
        if abs(bias) < max(floor, 5 * spread) or is_dropped:
            return
        nudged = self._safely(self.expected, self.point * (1 + self._shifts(self.precision.eps)))
        if abs(bias) > 4 * np.median(np.abs(nudged[larger] / self.want[larger] - 1)):
            nearest = larger[np.argmin(np.abs(ratios[0] - bias))]
            raise Differs(int(nearest), self.got, self.want)

    def _not_noise(self, left: np.ndarray) -> np.ndarray:
        """A neighbour's error is noise as far as it is not the same offset or the same factor."""
        first: np.ndarray | None = None
        most = 12 if len(self.point) > LARGE else 36
        for count, (got, want) in enumerate(islice(self._neighbours(), most), start=1):
            first = got - want if first is None else first
            here, there = self.error[left], got[left] - want[left]
            scaled = here * want[left] / self.want[left]
            change = np.fmin(np.abs(there - here), np.abs(there - scaled))
            seen = np.fmin(np.abs(there), change)
            # In place of a true zero, rounding leaves now nothing and now the same last bit.
            seen = np.where(self.is_zero[left], np.fmax(seen, np.abs(there - first[left])), seen)
            self.noise[left] = np.fmax(self.noise[left], np.where(np.isfinite(seen), seen, 0))
            self.persists[left] &= ~(change > self.miss[left] / 2)
            factor = np.where(self.persists[left] | (count <= 6), 2, 4)
            allowed = self.allowance[left] + factor * self.noise[left]
            cleared = self.miss[left] <= allowed
            self.allowance[left[cleared]] = allowed[cleared]
            left = left[~cleared]
            hopeful = (self.miss[left] < 30 * self.noise[left]) | ~self.persists[left]
            hopeful |= self.is_zero[left]
            if not len(left) or (count >= 4 and not hopeful.any()):
                break
        return left

    def _not_sensitive(self, left: np.ndarray) -> np.ndarray:
        # A derivative's weights are nudged as well, which accounts for its noise once already.
        allowance = (np.add if self.is_value else np.fmax)(self.allowance, self.noise)
        return left[~self._is_sensitive(left, allowance[left])]

    def _is_sensitive(self, left: np.ndarray, allowance: np.ndarray) -> np.ndarray:
        """Rounding inside acts like a nudge to the inputs, and may pick another branch."""
        is_half = self.precision.eps > SINGLE.eps
        radius = self.precision.eps * (2 if is_half else 64)
        samples, own = [self.want[left]], np.where(self.point == 0, 1.0, np.abs(self.point))
        # Half precision soon adds a small element to a larger number, and rounds it on that scale.
        shared = np.concatenate([np.fmax(own[at], typical(own[at])) for at in self.layout.spans])
        for count in range(2 if len(self.point) > LARGE else 32 if is_half else 16):
            shifts = self._shifts(radius) * np.nan_to_num(shared if count >= 16 else own, posinf=0)
            shifts[self.inputs :] /= 2  # a weight is rounded fewer times than an input
            for point in (self.point + shifts, self.point - shifts):
                samples.append(self._safely(self.expected, point)[left])
            cleared = self._is_among(self.got[left], np.array(samples), allowance)
            if cleared.all() and count:
                break
        spread = np.fmax.reduce(np.abs(np.array(samples) - self.want[left]))
        self.allowance[left[cleared]] += spread[cleared]
        return cleared

    @staticmethod
    def _is_among(got: np.ndarray, samples: np.ndarray, allowance: np.ndarray) -> np.ndarray:
        among = np.ones(got.shape, bool)
        for part in (np.real, np.imag):
            low, high = np.fmin.reduce(part(samples)), np.fmax.reduce(part(samples))
            margin = np.nan_to_num(allowance) + (high - low) / 4
            among &= (low - margin <= part(got)) & (part(got) <= high + margin)
        finite = np.isfinite(samples)
        at_edge = finite.any(axis=0) & ~finite.all(axis=0)
        size = np.abs(samples)
        at_pole = (size[1:].max(axis=0) > 4 * size[1:].min(axis=0)) & (size[0] > np.median(size, 0))
        return among | at_edge | (at_pole & ~np.isfinite(got))

    def _not_range(self, left: np.ndarray, may_overflow: bool) -> np.ndarray:
        """Saturation, absorption and overflow come and go with the size of the inputs."""
        got, miss, eps = self.got[left], self.miss[left], self.precision.eps
        top = largest(self.point[: self.inputs]) or 1.0
        inward = [2.0**-power for power in (1, 2, 3, 5, 7, 10, 11)]
        scales = [*inward, 1 / top, *1.7 ** np.arange(1, 17), -0.25, -4]
        if len(self.point) > LARGE:
            scales = inward[-2:] if np.isfinite(got).all() else [1 / top]
        pairs = [self._both(self._scaled(scale)) for scale in scales]
        gots, wants = (np.array([pair[side][left] for pair in pairs]) for side in (0, 1))
        errors, sizes = np.abs(gots - wants), np.abs(wants)

        # A saturated rule subtracts numbers of the size that the result has nearer the origin.
        inner = np.nan_to_num(np.abs([want for _, want in pairs[: len(inward)]]))
        is_bounded = inner[-1] <= 1.5 * inner[max(-2, -len(inner))]
        lost = 2 * eps * self._largest_beside(np.vstack([inner * is_bounded, self.want]))[left]
        is_stuck = self._is_stuck(left)
        is_clean = self.persists[left] & (miss > 100 * self.noise[left])  # a factor or an offset
        lost[is_clean & ~is_stuck & (miss < np.abs(self.want[left]) / 2)] = 0
        # What a stuck result lacks was absorbed, if it comes back in coarse steps elsewhere.
        is_coarse = (errors > self.precision.tolerance * sizes) & (errors < 0.5 * sizes)
        steps = (np.diff(np.sort(np.vstack([got, gots]), axis=0), axis=0) != 0).sum(axis=0)
        comes_back = steps >= min(2, len(scales) // 2)
        absorbed = np.where(is_coarse & is_stuck & comes_back, errors, 0.0).max(axis=0)
        cleared = miss <= np.maximum.reduce([lost, 8 * absorbed, 2 * eps * self.is_zero[left]])
        if not cleared.all():
            cleared |= self._has_rounded_coefficients(left)
        if may_overflow:
            recovers = ~np.isfinite(got) & (errors <= 0.1 * sizes).any(axis=0)
            if recovers.any():
                self.doubt = "something overflows inside at these inputs, in this eltype"
            cleared |= recovers
        return left[~cleared]

    def _has_rounded_coefficients(self, left: np.ndarray) -> np.ndarray:
        """A table of cosines is rounded alike at every neighbour, on the scale of its largest."""
        if self.precision.eps == DOUBLE.eps:
            return np.zeros(len(left), bool)
        is_slight = self.miss <= self.precision.tolerance * self._largest_beside(self.want)
        doubled = self._safely(self.expected, self._scaled(2))
        is_linear = doubled == self.want * (2 if self.is_value else 1)
        return (is_slight & is_linear & (self.got != 0) & (self.want != 0))[left]

    def _is_stuck(self, left: np.ndarray) -> np.ndarray:
        """Whether each result has vanished, or stays exactly the same while the true one moves."""
        stuck = np.abs(self.got[left]) <= 1e-3 * np.abs(self.want[left])
        for scale in (1 - _FAR, 1 + _FAR, 1 - _FAR / 32):
            got, want = (one[left] for one in self._both(self._scaled(scale)))
            moves = np.abs(want - self.want[left]) > 2 * self.precision.eps * np.abs(want)
            stuck |= moves & (got == self.got[left])
        return stuck

    def _scaled(self, scale: float) -> np.ndarray:
        return np.concatenate([self.point[: self.inputs] * scale, self.point[self.inputs :]])

    def _check_arithmetic(self) -> None:
        """Noise is no excuse where cutting the operands or the result short reproduces it."""
        if self.precision.declared or self.precision.eps > SINGLE.eps:
            return
        if typical(self.error) < self.precision.tolerance * typical(self.want) / 2:
            return
        formats = [("tf32", 11, np.rint), ("tf32", 11, np.trunc), ("bfloat16", 8, np.rint)]
        if self.precision.eps == DOUBLE.eps:
            formats = [("float32", 24, np.rint)]
        others = [self.layout.rounded(self._scaled(scale)) for scale in (0.37, 1.9)]
        for name, bits, cut in formats:
            if all(self._is_cut(point, bits, cut) for point in (self.point, *others)):
                entry = int(np.argmax(np.nan_to_num(self.miss)))
                raise Differs(entry, self.got, self.want, arithmetic=name)

    def _is_cut(self, point: np.ndarray, bits: int, cut: np.ufunc) -> bool:
        got, want = self._both(point)
        error, short = typical(got - want), shortened(point, bits, cut)
        inputs_only = np.concatenate([short[: self.inputs], point[self.inputs :]])
        models = [self._safely(self.expected, one) for one in (short, inputs_only)]
        if got.dtype.kind != "c":
            models += [shortened(one.real, bits, cut) for one in (*models, want)]
        fits = any(np.isfinite(one).all() and 16 * typical(got - one) < error for one in models)
        return fits and error < 2.0 ** (3 - bits) * typical(want)
