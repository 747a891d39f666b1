"""A derivative's two steps: double against differences, then the cell against double."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, partial

import numpy as np

from gradmatrix.worker.oracle import explain
from gradmatrix.worker.oracle.claims import Derivative, Forward, Reverse
from gradmatrix.worker.oracle.derivatives import Wrong, verify
from gradmatrix.worker.oracle.differences import Surface, unit
from gradmatrix.worker.oracle.functions import Function, Gradient
from gradmatrix.worker.oracle.layout import Layout, joined, signed
from gradmatrix.worker.oracle.precision import (
    DOUBLE,
    SINGLE,
    Precision,
    coarsest,
    is_floating,
    typical,
)
from gradmatrix.worker.oracle.rounding import Comparison, Differs
from gradmatrix.worker.oracle.trial import Failed, Trial, Undecided
from gradmatrix.worker.oracle.values import known_arrays

_FINEST_TOLERANCE = 2.0**-22  # special functions in double are often no better
_MOST_DIFFERENCES = 256


class Check:
    """One mode of one order."""

    def __init__(self, trial: Trial, mode: str, order: int) -> None:
        self.trial, self.case, self.witnesses = trial, trial.case, trial.witnesses
        self.mode, self.order = mode, order
        self.name = mode if order == 1 else "second-order"
        self.subject = self._lifted(trial.subject)
        self.x, inputs, outputs = self.subject.point, self.subject.inputs, self.subject.outputs
        tangent = signed(np.random.default_rng(0), inputs.size) * unit(self.x)
        self.tangent = inputs.rounded(
            np.clip(
                tangent,
                -(limit := 2.0**-2 * coarsest(slot.eltype for slot in inputs.slots).largest),
                limit,
            )
        )
        self.cotangent = _cotangent(outputs)
        is_reverse = mode == "reverse"
        self.weights = self.cotangent if is_reverse else self.tangent
        self.weighted, self.results = (outputs, inputs) if is_reverse else (inputs, outputs)

    def evaluate(self) -> np.ndarray:
        """The subject's own derivative, which raises if the function lacks it."""
        return self._derivative(self.subject)(self.x, self.weights)

    def run(self) -> None:
        if self.name == "reverse":
            self._check_dtypes()
        if self.name != "reverse" or self.case.gradient is None:
            return self._judge()
        self._check_known()
        try:
            with suppress(Undecided):
                self._judge()
        except Failed:
            self.trial.is_deliberate = self._differences_refute_known()
            if not self.trial.is_deliberate:
                raise
        return None

    def _judge(self) -> None:
        witnesses, reference = self.witnesses, self.witnesses.reference
        if self.case.reference_gradient:
            assert reference
            return self._against(self._lifted(reference), "the reference's own derivative")
        if reference and not witnesses.is_true_double():
            return self._by_reference_alone(reference)
        if witnesses.double is None:
            self._at_own_precision()
            raise Undecided(f"{witnesses.no_double}; give the case a `reference`")
        double = self._lifted(witnesses.double)
        doubt = self._verify(double, double if self.order == 2 else reference or double)
        if witnesses.double is not self.trial.subject:
            self._against(double, "the same derivative in double precision")
        if doubt:
            raise Undecided(doubt)
        return None

    def _by_reference_alone(self, reference: Function) -> None:
        """The subject has no double derivative, so the reference must supply one."""
        if self.case.vjp is None and (native := self.witnesses.native_reference):
            native = self._lifted(native)
            try:
                is_sound = self._verify(native, native) is None
            except Exception:  # the reference's own autodiff is not what is on trial
                is_sound = False
            if is_sound:
                return self._against(native, "the reference")
        if self.order == 2:
            raise Undecided("second order needs a reference that the stack can differentiate")
        return self._against_differences(reference)

    def _at_own_precision(self) -> None:
        """Differences in single precision prove little, but they do show a gross fault."""
        if self.trial.precision.eps <= SINGLE.eps:
            self._verify(self.subject, self.subject, SINGLE._replace(declared=2.0**-7))

    def _verify(
        self, function: Function, truth: Function, precision: Precision | None = None
    ) -> str | None:
        """Step one. It gives the reason if differences could not decide."""
        precision = precision or self._precision_of(truth)
        claims = self._claims(function, truth, precision, self.cotangent)
        try:
            confirmed = verify(claims)
        except Wrong as found:
            ones = self.subject.outputs.ones()
            raise Failed(explain.wrong(self.name, found, self.results, ones, truth.point)) from None
        if confirmed.kink is not None and not confirmed.doubt:
            self.trial.findings.append(explain.kink(self.name, self.results, confirmed.kink))
        if confirmed.sensitivity and not confirmed.doubt:
            self.trial.sensitivities.append(confirmed.sensitivity)
        return confirmed.doubt

    def _claims(
        self, function: Function, truth: Function, own: Precision, cotangent: np.ndarray
    ) -> Reverse | Forward:
        cell = self.trial.precision
        tolerance = np.clip(cell.tolerance, _FINEST_TOLERANCE, SINGLE.tolerance)
        declared = max(cell.declared, own.declared)
        tolerance = max(tolerance, 4 * own.tolerance, 4 * declared)
        precision = own._replace(tolerance=tolerance, declared=declared)
        surface = Surface(partial(truth.value, like=self.subject.outputs), truth.point, own.eps)
        kind = Reverse if self.mode == "reverse" else Forward
        tangent = (
            np.where(self.tangent == 0, unit(self.x), self.tangent)
            if kind is Reverse
            else self.tangent
        )
        return kind(self._derivative(function), surface, tangent, cotangent, precision)

    def _against(self, witness: Function, source: str) -> None:
        """Step two."""
        try:
            self._derivative(witness)(self.x, self.weights)
        except Exception:
            if witness is self.witnesses.double or self.case.reference_gradient:
                raise
            raise Undecided(f"{source} has no such derivative") from None
        precision = self.trial.precision_against(getattr(witness, "base", witness))
        self._compare(self._elements(self.subject), self._elements(witness), source, precision)

    def _against_differences(self, reference: Function) -> None:
        """Step two with no double derivative at hand. Large inputs go in signed blocks."""
        own = self._precision_of(reference)
        value = partial(reference.value, like=self.subject.outputs)
        step, size = own.eps**0.4, len(self.x)
        scale = np.nan_to_num(np.maximum(np.abs(self.x), typical(self.x) / 16 or 1.0), posinf=0.0)

        def slope(x: np.ndarray, direction: np.ndarray) -> np.ndarray:
            return (value(x + step * direction) - value(x - step * direction)) / (2 * step)

        def forward(x: np.ndarray, tangent: np.ndarray) -> np.ndarray:
            shrink = np.median(scale / unit(self.x).clip(1))
            return slope(x, tangent * shrink) / shrink

        width = -(-size // _MOST_DIFFERENCES)
        starts = np.arange(0, size, width)
        signs = np.sign(self.tangent) if width > 1 else np.ones(size)
        lengths = (
            np.minimum.reduceat(scale, starts)
            if width == 1
            else np.full(len(starts), typical(scale))
        )

        def reverse(x: np.ndarray, cotangent: np.ndarray) -> np.ndarray:
            sums = np.zeros(size)
            for start, length in zip(starts, lengths, strict=True):
                direction = np.zeros(size)
                direction[start : start + width] = signs[start : start + width] * length
                sums[start] = cotangent @ slope(x, direction) / length
            return sums

        def blocked(x: np.ndarray, cotangent: np.ndarray) -> np.ndarray:
            sums = np.zeros(size)
            sums[starts] = np.add.reduceat(self.subject.reverse(x, cotangent) * signs, starts)
            return sums

        actual, expected = (
            (blocked, reverse) if self.mode == "reverse" else (self.subject.forward, forward)
        )
        source = "differences of the reference"
        if width > 1 and self.mode == "reverse":
            source += f", in a signed sum with the next {width - 1} elements"
        cell = self.trial.precision
        floor = max(_FINEST_TOLERANCE, 16 * own.eps**0.6)
        precision = cell._replace(eps=max(cell.eps, step / 8), tolerance=max(cell.tolerance, floor))
        self._compare(self._on_point(actual), self._on_point(expected), source, precision)

    def _compare(
        self,
        actual: Callable[[np.ndarray], np.ndarray],
        expected: Callable[[np.ndarray], np.ndarray],
        source: str,
        precision: Precision,
    ) -> None:
        layout = Layout([*self.subject.inputs.slots, *self.weighted.slots])
        point = np.concatenate([self.x, self.weights])
        comparison = Comparison(actual, expected, point, layout, precision, len(self.x))
        overflows = self._overflows
        try:
            agreement = comparison.run(may_overflow=np.isinf(comparison.got).any())
        except Differs as found:
            if overflows:
                raise Undecided(overflows) from None
            source += f", for a random {'cotangent' if self.mode == 'reverse' else 'tangent'}"
            finding = explain.differs(self.name, found, self.results.slots, source, precision)
            raise Failed(finding) from None
        if agreement.doubt or overflows:
            raise Undecided(agreement.doubt or overflows)
        if agreement.sensitivity:
            self.trial.sensitivities.append(agreement.sensitivity)

    @cached_property
    def _overflows(self) -> str | None:
        got = joined(self.trial.subject.first.arrays)
        witness = (
            None if np.isfinite(got).all() else self.witnesses.reference or self.witnesses.double
        )
        if witness and (np.isfinite(joined(witness.first.arrays)) & ~np.isfinite(got)).any():
            return "the value overflows in this eltype"
        return None

    def _check_dtypes(self) -> None:
        subject = self.subject
        for slot, eltype in zip(subject.inputs.slots, subject.gradient_eltypes, strict=True):
            if is_floating(slot.eltype) and not slot.python and eltype != slot.eltype:
                finding = explain.unlike(
                    "dtype-mismatch", "reverse", slot, "dtype", slot.eltype, eltype
                )
                self.trial.findings.append(finding)

    def _check_known(self) -> None:
        trial, layout, ones = self.trial, self.results, self.subject.outputs.ones()
        arrays = layout.unpack(self.subject.reverse(self.x, ones))
        known = known_arrays(self.case.gradient, layout.slots, "reverse", arrays)
        if trial.matches_known(joined(arrays), known):
            return
        # The known answer is for exact inputs. If the double run gives it, rounding is in question.
        if double := self.witnesses.double:
            exact = layout.unpack(double.reverse(trial.inputs.exact, ones))
            answer = known_arrays(self.case.gradient, layout.slots, "reverse", exact)
            if trial.matches_known(joined(exact), answer):
                plain = Check(trial, "reverse", 1)
                plain.weights = ones
                with suppress(Failed):
                    return plain._against(double, "the known answer")
        trial.refuse_known("reverse", joined(arrays), known, layout.slots)

    def _differences_refute_known(self) -> bool:
        """Then the author means another derivative than that of the value, and has said which."""
        double = self.witnesses.double
        if double is None or any(entry is None for entry in self._known_entries):
            return False
        try:
            verify(self._claims(double, double, DOUBLE, self.subject.outputs.ones()))
        except Wrong as found:
            return found.claims.surface.x is double.point
        return False

    @property
    def _known_entries(self) -> list[object]:
        return [self.case.gradient[slot.path[0]] for slot in self.subject.inputs.slots]

    def _precision_of(self, truth: Function) -> Precision:
        function = getattr(truth, "base", truth)
        return (
            DOUBLE if function is self.witnesses.double else self.witnesses.precision_of(function)
        )

    def _lifted(self, function: Function) -> Function:
        if self.order == 1:
            return function
        return Gradient(function, _cotangent(self.trial.subject.outputs))

    def _derivative(self, function: Function) -> Derivative:
        return function.reverse if self.mode == "reverse" else function.forward

    def _elements(self, function: Function) -> Callable[[np.ndarray], np.ndarray]:
        return self._on_point(self._derivative(function))

    def _on_point(self, derivative: Derivative) -> Callable[[np.ndarray], np.ndarray]:
        size = len(self.x)
        return lambda point: self.results.elements(derivative(point[:size], point[size:]))


def _cotangent(outputs: Layout) -> np.ndarray:
    return outputs.rounded(signed(np.random.default_rng(4), outputs.size))
