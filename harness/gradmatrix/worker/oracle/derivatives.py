"""A double-precision derivative against differences.

Probes confirm most claims cheaply. The few that remain get a full sweep of steps on each side,
and are compared with the derivative's own values close by, which tell a kink from a fault.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import numpy as np

from gradmatrix.worker.oracle.claims import Claims, Reverse
from gradmatrix.worker.oracle.differences import SAFETY, STEP, Side, Slope
from gradmatrix.worker.oracle.layout import LARGE, moved, signed
from gradmatrix.worker.oracle.precision import SINGLE, largest, sensitivity

_MOST_SWEEPS = 6  # for each kind of suspect
_NEARBY = 2.0**-10
_JUMP = 1e-3  # a relative change that no smooth derivative makes between close samples
_SINGLE_RESOLUTION = 2.0**-7  # of the largest slope: what differences in float32 can vouch for


class Wrong(Exception):
    """A claim that differences refute."""

    def __init__(self, claims: Claims, entries: np.ndarray, low: float, high: float) -> None:
        self.claims, self.entries = claims, entries
        self.low, self.high = low, high  # they differ at a kink


class Confirmed(NamedTuple):
    sensitivity: float | None
    kink: int | None = None  # an entry at which the function is not smooth
    doubt: str | None = None  # why nothing could be decided


def verify(claims: Claims) -> Confirmed:
    """Raises `Wrong` unless the derivative is right at the point and, if in doubt, close by."""
    try:
        confirmed = _verify_around(claims)
    except Wrong:
        if not claims.passes_through_single():
            raise
    else:
        is_sharp = not confirmed.doubt and (confirmed.sensitivity or 0) < _JUMP
        if (is_sharp and confirmed.kink is None) or not claims.passes_through_single():
            return confirmed
    return _verify_around(claims.in_single())


def _verify_around(claims: Claims) -> Confirmed:
    here = _Inquiry(claims).run()
    if here.kink is None and here.doubt is None and not claims.may_jump:
        return here
    x = claims.surface.x
    shifts = _NEARBY * signed(claims.rng, len(x))
    near = _verify_if_defined(claims, moved(x, shifts))
    if near is None or (near.doubt and (shifts[x == 0] < 0).any()):  # the domain may begin at 0
        near = _verify_if_defined(claims, moved(x, np.abs(shifts)))
    if near is None:  # and end at 1
        near = _verify_if_defined(claims, moved(x, np.abs(shifts) * np.where(x == 0, 1, -1)))
    if here.kink is not None:
        _verify_if_defined(claims, moved(x, -shifts))  # each branch has a rule of its own
    if near is None or near.doubt or (near.kink is not None and not here.doubt):
        return here
    return near._replace(kink=here.kink)


def _verify_if_defined(claims: Claims, x: np.ndarray) -> Confirmed | None:
    try:
        there = claims.near(x)
    except Exception:  # outside the function's domain
        return None
    return _Inquiry(there).run()


class _Inquiry:
    def __init__(self, claims: Claims) -> None:
        self.claims, self.surface, self.values = claims, claims.surface, claims.values
        self.kink: int | None = None
        self.radius = max(2.0**-30, 64 * self.surface.eps)
        self.is_large = len(self.values) + len(self.surface.y) > LARGE

    def run(self) -> Confirmed:
        claims, values = self.claims, self.values
        judged = claims.judged()
        finite = np.isfinite(values[judged])
        left = np.concatenate([claims.sift(judged[finite]), judged[~finite]])
        if len(left):
            left = self._pursue(left)
        bounds = np.maximum(claims.bounds, 2 * claims.allowance)
        found = sensitivity(bounds[judged], values[judged])
        doubt = self._doubt(found, left, judged)
        is_zero = not doubt and (found or 0) > 0.5
        return Confirmed(None if is_zero else found, self.kink, doubt)

    def _doubt(self, found: float | None, left: np.ndarray, judged: np.ndarray) -> str | None:
        values = self.values
        if not self.surface.finite.any() or not np.isfinite(values[judged]).any():
            return "the value or its derivative is nowhere finite in double precision"
        if not self.surface.whole and not np.isfinite(values[judged]).all():
            return "the value is partly infinite or NaN in double precision"
        is_single = self.surface.eps >= SINGLE.eps
        resolution = (_SINGLE_RESOLUTION if is_single else _JUMP) * self.claims.scale
        enough = np.maximum(resolution, SAFETY * self.claims.allowance[left])
        unresolved = (self.claims.bounds[left] > enough).any()
        if not (unresolved or (found or 0) > 0.5) or self._is_noise():
            return None
        if is_single:
            return (
                "differences are lost in arithmetic below double precision; "
                "give the case a `reference` that computes in double"
            )
        return "differences do not converge, or are lost in the rounding of the value"

    def _is_noise(self) -> bool:
        """Whether the derivative is zero but for rounding."""
        claims, x = self.claims, self.surface.x
        scaled = [claims.derivative(x, claims.weights * by) / by for by in (0.7, 0.9, 1.1, 1.3)]
        return largest(np.ptp([*self.samples, *scaled], axis=0)) >= largest(self.values) / 4 > 0

    @cached_property
    def samples(self) -> np.ndarray:
        return np.array(list(islice(self._sampled(), 4 if self.is_large else 8)))

    def _sampled(self, held: np.ndarray | None = None) -> Iterator[np.ndarray]:
        """The derivative at points so close that it changes only by jumping."""
        x = self.surface.x
        while True:
            shifts = self.radius * signed(self.claims.rng, len(x))
            if held is not None:
                shifts[held] = 0
            for point in (moved(x, shifts), moved(x, -shifts)):
                try:
                    yield self.claims.at(point)
                except Exception:  # outside the function's domain
                    yield np.full(self.values.shape, np.nan)

    def _pursue(self, left: np.ndarray) -> np.ndarray:
        """Examine the likeliest faults among these entries. Those still in doubt come back."""
        claims, values, samples = self.claims, self.values[left], self.samples[:, left]
        low, high = np.fmin.reduce(samples), np.fmax.reduce(samples)
        spread, size = high - low, np.maximum(np.abs(low), np.abs(high))
        excess = np.maximum(low - values, values - high) - claims.allowance[left]
        outside = ~(excess <= 0) & ~((excess <= spread) & (spread <= _JUMP * size))
        # Among very many slopes some pass through 0 close by, which is no jump.
        least = _JUMP * np.maximum(size, self.is_large * _JUMP * claims.scale)
        jumping = ~outside & ((spread > least) | np.isnan(samples).any(axis=0))

        oddness = np.nan_to_num(np.fmin(excess, size + 1e-300) / (spread + _JUMP * size + 1e-300))
        for entry in left[outside][np.argsort(-oddness[outside], kind="stable")][:_MOST_SWEEPS]:
            self._examine(np.array([entry]))
        for entry in left[jumping][np.argsort(-spread[jumping])][:3]:
            if self._bends(entry):
                self._note_kink(entry)
            else:
                self._examine(np.array([entry]))
        for tied in islice(self._uneven_ties(left[jumping]), 2):
            self._examine(tied)

        steady = left[~outside & ~jumping]
        for entry in islice(claims.suspects(steady), _MOST_SWEEPS):
            self._examine(np.array([entry]))
        return steady

    def _note_kink(self, entry: int) -> None:
        size = np.abs(np.append(self.samples[:, entry], self.values[entry])).max()
        is_noise = 0 < size < 1e3 * self.surface.eps * self.claims.scale  # in place of a true zero
        if self.kink is None and not is_noise:
            self.kink = int(entry)

    def _bends(self, entry: int) -> bool:
        direction, weights = self.claims.line(np.array([entry]))
        probe, used = self.surface.probe(direction, STEP), weights != 0
        gap, error = (abs(weights[used] @ part[used]) for part in (probe.gap, probe.error))
        noise = np.abs(weights[used]) @ probe.rounding[used]
        return bool(gap > max(0.1 * np.ptp(self.samples[:, entry]), SAFETY * (noise + error)))

    def _uneven_ties(self, jumping: np.ndarray) -> Iterator[np.ndarray]:
        """Equal inputs may share a slope in any way, but the shares must add up to it."""
        if not isinstance(self.claims, Reverse) or not len(jumping):
            return
        _, groups = np.unique(self.surface.x, return_inverse=True)
        claimed = np.bincount(groups, self.values)
        sums = np.array([np.bincount(groups, sample) for sample in self.samples])
        allowed = np.bincount(groups, self.claims.allowance) + 1e3 * np.ptp(sums, axis=0)
        uneven = np.flatnonzero(np.abs(claimed - sums[0]) > allowed)
        for group in np.intersect1d(uneven, groups[jumping]):
            yield np.flatnonzero(groups == group)

    def _examine(self, entries: np.ndarray) -> None:
        """Sweep both sides along one line. Raises `Wrong` if nothing explains the claim."""
        claims, entry = self.claims, int(entries[0])
        claim, samples = float(self.values[entries].sum()), self.samples[:, entries].sum(axis=1)
        direction, weights = claims.line(entries)
        allowance = float(claims.allowance[entries].sum())
        is_steady = bool(np.abs(samples - claim).max() <= _JUMP * abs(claim))
        if self.is_large and is_steady and (plain := self.surface.plain_slope(direction, weights)):
            miss = abs(claim - plain.value)
            if miss <= allowance:
                claims.bounds[entries] = np.fmin(claims.bounds[entries], allowance)
                return None
            if miss > 2 * allowance + 100 * (plain.error + np.ptp(samples)):
                raise Wrong(claims, entries, plain.value, plain.value)
        *both, changed = self.surface.sides(direction, weights)
        sides = [side for side in both if side.converged]
        is_smooth = len(sides) == 2 and any(
            one.admits(other.value, other.error + claims.precision.tolerance * abs(one.value))
            for one in sides[0].slopes
            for other in sides[1].slopes
        )
        if not is_smooth and not (is_steady and len(sides) < 2):
            self._note_kink(entry)
        is_on_a_tread = claim == 0 and any(side.starts_flat for side in both)
        if is_steady and not sides and not is_on_a_tread:
            sides = [side for side in both if side.slopes]
        if not sides:
            return
        best = min((side.slopes[0] for side in sides), key=lambda slope: slope.error)
        if not np.isfinite(claim):
            if is_smooth and self._is_smooth_around(entries, best, sides):
                raise Wrong(claims, entries, best.value, best.value)
            return self._note_kink(entry)

        hidden = self._hidden(entries, weights, changed, claim)
        for slope in (slope for side in sides for slope in side.slopes):
            if slope.admits(claim, allowance + hidden):
                claims.bounds[entries] = np.fmin(claims.bounds[entries], slope.error + hidden)
                return None
        low = high = best.value
        if len(sides) == 2 and not is_smooth:
            low, high = self._between(sides, direction, weights)
            if low - allowance <= claim <= high + allowance:
                return None
        if any(side.flat for side in sides) and self._is_saturated(entries, weights, claim):
            claims.bounds[entries] = abs(claim)
            return None
        secant = max(side.secant for side in sides) if is_smooth else None
        if not self._is_scattered(entries, claim, best, secant):
            raise Wrong(claims, entries, low, high)
        return None

    def _hidden(
        self, entries: np.ndarray, weights: np.ndarray, changed: np.ndarray, claim: float
    ) -> float:
        """How much of the claim may come from outputs too large for any step to change."""
        hidden = self.surface.absorbed(weights * ~changed)
        if isinstance(self.claims, Reverse) and hidden > self.claims.allowance[entries].sum():
            seen = self.claims.derivative(self.surface.x, self.claims.weights * changed)
            return float(np.fmin(hidden, abs(claim - seen[entries].sum())))
        return hidden

    def _between(
        self, sides: list[Side], direction: np.ndarray, weights: np.ndarray
    ) -> tuple[float, float]:
        """The slopes at a kink, where each output may take either of its own two."""
        left, right = (side.slopes[0] for side in sides)
        step, used = min(STEP, *(side.step for side in sides)), weights != 0
        gaps = np.abs(weights * self.surface.probe(direction, step).gap)[used].sum()
        half = np.fmax(abs(right.value - left.value), gaps * 1.001) / 2 + left.error + right.error
        middle = (left.value + right.value) / 2
        return middle - half, middle + half

    def _is_saturated(self, entries: np.ndarray, weights: np.ndarray, claim: float) -> bool:
        """Where the value is flat, a slope may have been rounded away inside the function."""
        if abs(claim) <= 64 * self.surface.eps * largest(weights):
            return True
        try:
            inward = [self.claims.at(self.surface.x / 4**k)[entries].sum() for k in (1, 2, 4)]
        except Exception:
            return False
        return abs(claim) <= 2.0**-20 * largest(np.array(inward))

    def _close_by(self, entries: np.ndarray) -> np.ndarray:
        """More samples of these entries, with the inputs that they belong to held still."""
        held = entries if isinstance(self.claims, Reverse) else None
        jumps = (np.ptp(self.samples, axis=0) > _JUMP * np.abs(self.samples).max(axis=0)).any()
        count = 2 if not jumps else 8 if self.is_large else 48
        return np.array([one[entries].sum() for one in islice(self._sampled(held), count)])

    def _is_smooth_around(self, entries: np.ndarray, best: Slope, sides: list[Side]) -> bool:
        """A function can be smooth along each input and still not along two together."""
        x, shifts = self.surface.x, self.radius * signed(self.claims.rng, len(self.surface.x))
        used = self.claims.line(entries)[1] != 0
        changes = [self.surface.change(moved(x, sign * shifts))[used] for sign in (1, -1)]
        if not (self.surface.whole and np.isfinite(changes).all()):
            return False
        samples = np.append(self._close_by(entries), self.samples[:, entries].sum(axis=1))
        departure = largest(samples - best.value) - best.error
        return departure <= _JUMP * max(abs(best.value), *(side.secant for side in sides))

    def _is_scattered(
        self, entries: np.ndarray, claim: float, expected: Slope, secant: float | None
    ) -> bool:
        """Whether the derivative's own jumps or noise close by reach as far as the claim.

        `secant` is given where the line is smooth.
        """
        miss = abs(claim - expected.value)
        groups = [self._close_by(entries), self.samples[:, entries].sum(axis=1)]
        # Noise that swamps a slope which differences see clearly is a fault. Only a jump, of the
        # size of the function's own slopes, from a kink across this line can excuse that.
        if secant is not None and 2 * miss > abs(expected.value) > 4 * expected.error:
            groups = groups[:1] if np.ptp(groups[0]) > _JUMP * secant else []
        for samples in groups:
            low, high = np.fmin.reduce(samples), np.fmax.reduce(samples)
            spread = high - low
            has_many = ((samples > low + spread / 16) & (samples < high - spread / 16)).any()
            margin = spread * (2 if has_many else _JUMP)
            if low - margin <= claim <= high + margin and spread + 2 * margin >= miss / 2:
                self.claims.bounds[entries] = np.fmin(self.claims.bounds[entries], 2 * miss)
                return True
        return False
