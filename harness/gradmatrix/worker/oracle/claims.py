"""What a mode of differentiation claims at a point, and cheap ways to confirm most of it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from gradmatrix.worker.oracle.differences import SAFETY, STEP, Probe, Surface, norm, reach, unit
from gradmatrix.worker.oracle.layout import signed
from gradmatrix.worker.oracle.precision import SINGLE, Precision, largest, typical

Derivative = Callable[[np.ndarray, np.ndarray], np.ndarray]
_MOST_PROBES = 150
_MOST_POINTINGS = 5
_DWARFED = 2.0**-10


class Claims:
    """A vector of slopes. Entry k says that along `line(k)` the function has this slope."""

    may_jump = False  # what was taken for noise could as well be a jump at the point

    def __init__(
        self,
        derivative: Derivative,
        surface: Surface,
        weights: np.ndarray,
        tangent: np.ndarray,
        precision: Precision,
    ) -> None:
        self.derivative, self.surface, self.precision = derivative, surface, precision
        self.weights = self._usable(weights)  # the cotangent or tangent of the derivative
        self.tangent = tangent  # the first direction to probe, which both modes share
        self.values = self.at(surface.x)
        self.allowance = precision.allowance(self.values)
        self.scale = largest(self.values) or 1.0
        self.bounds = np.full(self.values.shape, np.inf)  # on the error of each, so far
        self.rng = np.random.default_rng(1)

    def at(self, x: np.ndarray) -> np.ndarray:
        return self.derivative(x, self.weights)

    def near(self, x: np.ndarray) -> Claims:
        surface = self.surface.at(x)
        return type(self)(self.derivative, surface, self.weights, self.tangent, self.precision)

    def reweighted(self, weights: np.ndarray) -> Claims:
        return type(self)(self.derivative, self.surface, weights, self.tangent, self.precision)

    def passes_through_single(self) -> bool:
        """Whether a double run casts down inside. It is then linear to single precision only."""
        if self.surface.eps >= SINGLE.eps:
            return False
        return 2.0**-30 < self._unevenness(1.1) < 2.0**-16

    def passes_through_half(self) -> bool:
        """Differences then see steps. Rounding, unlike a fault, is blind to a power of two."""
        if self.surface.eps >= SINGLE.eps:
            return False
        return 2.0**-16 <= self._unevenness(1.1) < 2.0**-5 and self._unevenness(2) < 2.0**-20

    def _unevenness(self, factor: float) -> float:
        """How far the derivative is from scaling with its weights, beside its own size."""
        error = self.derivative(self.surface.x, factor * self.weights) / factor - self.values
        return typical(error) / (typical(self.values) or np.inf)

    def in_single(self) -> Claims:
        surface = Surface(self.surface.function, self.surface.x, SINGLE.eps)
        precision = self.precision._replace(
            tolerance=max(self.precision.tolerance, SINGLE.tolerance),
            declared=max(self.precision.declared, 32 * SINGLE.eps),
        )
        return type(self)(self.derivative, surface, self.weights, self.tangent, precision)

    def unconfirmed(self, group: np.ndarray) -> np.ndarray:
        return group[~(self.bounds[group] <= self.allowance[group])]

    def _tighten(self, group: np.ndarray | slice, miss: np.ndarray, error: np.ndarray) -> None:
        """Close agreement is no accident, so it counts however large the probe's own error."""
        bounds = 2 * miss + np.where(2 * miss <= self.allowance[group], 0.0, SAFETY * error)
        self.bounds[group] = np.fmin(self.bounds[group], bounds)

    def _usable(self, weights: np.ndarray) -> np.ndarray:
        return weights

    def judged(self) -> np.ndarray:
        """The entries that differences can speak of."""
        raise NotImplementedError

    def line(self, entries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The direction and the weights of the outputs that give the sum of these entries."""
        raise NotImplementedError

    def sift(self, group: np.ndarray) -> np.ndarray:
        """The entries of the group that a few probes could not confirm."""
        raise NotImplementedError

    def suspects(self, group: np.ndarray) -> Iterator[int]:
        """Single entries of a sifted group, as long as the caller goes on."""
        raise NotImplementedError


class _Residual(NamedTuple):
    miss: float  # the slope less the claimed one
    gap: float
    error: float
    rounding: float

    @property
    def size(self) -> float:
        return abs(self.miss) + abs(self.gap)

    @property
    def disagrees(self) -> bool:
        return self.size > SAFETY * (self.error + self.rounding)


class Reverse(Claims):
    """A gradient. One probe along a joint direction confirms every entry that stands out of it."""

    probes = 0
    _noise = np.inf  # what the sift's previous round put down to noise
    _lead: tuple[np.ndarray, float, _Residual] | None = None  # the last sift's clearest miss

    def _usable(self, weights: np.ndarray) -> np.ndarray:
        return np.where(self.surface.finite, weights, 0.0)

    def judged(self) -> np.ndarray:
        return np.flatnonzero(np.isfinite(self.surface.x))

    def line(self, entries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        direction = np.zeros(self.values.shape)
        direction[entries] = unit(self.surface.x[entries])
        return direction, self.weights / direction[entries[0]]

    def sift(self, group: np.ndarray) -> np.ndarray:
        self._noise = np.inf
        while len(group) and len(left := self._sift_once(group)) < len(group):
            group = left
        return group

    def suspects(self, group: np.ndarray) -> Iterator[int]:
        pending, pointings = [group], 0
        while pending and self.probes < _MOST_PROBES:
            group = self.sift(pending.pop())
            if len(group) == 1:
                yield int(group[0])
            elif len(group):
                # Among several faults the ramp points at none, so halving soon takes over.
                inside = self._window(group, may_point=pointings < _MOST_POINTINGS)
                pointings += self._lead is not None
                pending += [group[~inside], group[inside]]

    def _sift_once(self, group: np.ndarray) -> np.ndarray:
        """Try steps of several sizes until one confirms some entries, or all agree within noise."""
        x, wide = self.surface.x[group], self.tangent[group]
        fine = signed(self.rng, len(x)) * np.where(x == 0, 2.0**-10, np.minimum(np.abs(x), 1.0))
        tried: list[_Residual] = []
        alarm, self._lead = 0.0, None  # the error in one entry that would explain a disagreement
        for direction, step in ((wide, STEP), (fine, STEP), (wide, 2.0**-7), (fine, 2.0**-24)):
            found, scale = self._residual(group, direction, step, not tried), np.abs(direction)
            tried.append(found)
            miss = self._robust_miss(group, direction, step, found)
            if direction is fine and found.disagrees:  # then wider steps saw nothing of the point
                self.bounds[group] = np.inf
            self._tighten(group, miss / scale, found.error / scale)
            left = self.unconfirmed(group)
            if len(left) <= 0.9 * len(group):
                return left
            if found.disagrees:
                alarm = max(alarm, found.size / scale.max())
                if self._lead is None and abs(found.miss) > 100 * (found.error + found.rounding):
                    self._lead = direction, step, found
            elif direction is fine and alarm > 1e3 * (miss + found.error) / scale.min():
                alarm, self._lead = 0.0, None  # it was a jump, which this step stops short of
            if self._lead and len(tried) > 1:
                return group
        if alarm or not self._is_noise(group, tried):
            return group
        # The noise may be that of the large entries alone. Go on for as long as it falls.
        before, self._noise = self._noise, tried[0].error + tried[0].rounding
        is_falling = self._noise < before / 4 and self.probes < _MOST_PROBES
        return self.unconfirmed(group[self._dwarfed(group)]) if is_falling else group[:0]

    def _dwarfed(self, group: np.ndarray) -> np.ndarray:
        """Which entries are slight beside the largest, and so lost in its errors."""
        sizes = np.abs(self.values[group]) * unit(self.surface.x[group])
        return sizes < sizes.max() * _DWARFED

    def _robust_miss(
        self, group: np.ndarray, direction: np.ndarray, step: float, found: _Residual
    ) -> float:
        """A real miss that is small enough to allow may be errors that happened to cancel."""
        allowed = (self.allowance[group] * np.abs(direction)).max() / 2
        size = found.size
        for _ in range(3):
            if found.disagrees and allowed / 1e4 < size <= allowed:
                turned = direction * signed(self.rng, len(group))
                size = max(size, self._residual(group, turned, step).size)
        return size + found.rounding

    def _is_noise(self, group: np.ndarray, tried: list[_Residual]) -> bool:
        """Whether the probes, which all agree with the claims, are as good as any could be."""
        usual, _, wider, _ = tried
        if self.bounds[group].max() <= 1e-4 * self.scale or usual.error <= 30 * usual.rounding:
            return True
        is_rough = wider.error * 8 < usual.error
        self.may_jump |= is_rough
        return is_rough

    def _residual(
        self, group: np.ndarray, direction: np.ndarray, step: float, is_usual: bool = False
    ) -> _Residual:
        self.probes += 1
        whole = np.zeros(self.values.shape)
        whole[group] = direction
        probe, weights = self.surface.probe(whole, step), self.weights
        claims = self.values[group]
        # If no output responds, the rounding of any may be why, unless a step of the usual size
        # has just borne out a claim of 0.
        is_plain = probe.changed.any() or (is_usual and not claims.any())
        return _Residual(
            miss=float(weights @ probe.slope - claims @ direction),
            gap=float(weights @ probe.gap),
            error=abs(float(weights @ probe.error)),
            rounding=norm((weights * probe.rounding)[probe.changed if is_plain else slice(None)]),
        )

    def _window(self, group: np.ndarray, may_point: bool) -> np.ndarray:
        """Where to look first. If one entry is wrong, a ramp over the direction points at it."""
        places = np.arange(len(group))
        if self._lead is None:
            dwarfed = self._dwarfed(group)
            return dwarfed if dwarfed.any() else places < len(group) // 2
        if not may_point:
            return places < len(group) // 2
        direction, step, plain = self._lead
        ramped = self._residual(group, direction * (1 + places / len(group)), step)
        centre = np.clip(np.nan_to_num(ramped.miss / plain.miss - 1), 0, 1) * len(group)
        doubt = np.nan_to_num(4 * (ramped.error + ramped.rounding) / abs(plain.miss))
        half = min(doubt, 1 / 16) * len(group)
        return np.abs(places - min(round(centre), len(group) - 1)) <= half


class Forward(Claims):
    """The tangents of the outputs. One probe speaks of each of them on its own."""

    def judged(self) -> np.ndarray:
        return np.flatnonzero(self.surface.finite)

    def line(self, entries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        weights = np.zeros(self.values.shape)
        weights[entries] = 1.0
        return self.weights, weights

    def sift(self, group: np.ndarray) -> np.ndarray:
        steps = [STEP, 2.0**-7, 2.0**-24]
        scale = reach(self.surface.x, self.weights)
        if scale < 2.0**-7:
            steps += list(np.geomspace(2.0**-30, scale * STEP, min(12, int(-np.log2(scale) / 7))))
            steps[-1] = scale * STEP
        quiet = np.zeros(self.values.shape, bool)
        for step in steps:
            if len(group):
                quiet |= self._agrees(self.surface.probe(self.weights, step), step)
                group = self.unconfirmed(group)
        return group[~quiet[group]]

    def suspects(self, group: np.ndarray) -> Iterator[int]:
        yield from map(int, group[np.argsort(-self.bounds[group])])

    def _agrees(self, probe: Probe, step: float) -> np.ndarray:
        """Tighten the bounds, and say which claims lie within the noise of a wide probe."""
        miss = np.abs(probe.slope - self.values) + np.abs(probe.gap)
        rounding = probe.rounding * (probe.changed | (self.values != 0) | (step != STEP))
        error = np.abs(probe.error)
        self._tighten(slice(None), miss + rounding, error)
        return (miss <= SAFETY * probe.rounding) & (error <= 30 * probe.rounding) & (step > STEP)
