"""A derivative's two steps: double against differences, then the cell against double."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property, partial

import numpy as np

from gradmatrix.worker.oracle import explain
from gradmatrix.worker.oracle.blocks import Blocks
from gradmatrix.worker.oracle.claims import Claims, Derivative, Forward, Reverse
from gradmatrix.worker.oracle.derivatives import Wrong, verify
from gradmatrix.worker.oracle.differences import Surface, unit
from gradmatrix.worker.oracle.functions import Function, Gradient, Part
from gradmatrix.worker.oracle.layout import LARGE, Layout, Slot, joined, signed
from gradmatrix.worker.oracle.precision import DOUBLE, SINGLE, Precision, coarsest
from gradmatrix.worker.oracle.rounding import Comparison, Differs
from gradmatrix.worker.oracle.trial import Failed, Trial, Undecided
from gradmatrix.worker.oracle.witnesses import summary

_FINEST_TOLERANCE = 2.0**-22  # special functions in double are often no better


class Check:
    """One mode of one order. Its weights are the cotangent or the tangent: random, or all ones.

    With `slots` it judges those inputs alone, and holds the others still.
    """

    def __init__(
        self,
        trial: Trial,
        mode: str,
        order: int,
        of_sum: bool = False,
        slots: Sequence[Slot] | None = None,
    ) -> None:
        self.trial, self.case, self.witnesses = trial, trial.case, trial.witnesses
        self.mode, self.order, self.of_sum, self.slots = mode, order, of_sum, slots
        self.name = mode if order == 1 else "second-order"
        self.subject = self._lifted(trial.subject)
        self.x, inputs, outputs = self.subject.point, self.subject.inputs, self.subject.outputs
        self.is_reverse = mode == "reverse"
        self.weighted, self.results = (outputs, inputs) if self.is_reverse else (inputs, outputs)
        self.tangent = _tangent(inputs, self.x)
        if of_sum:
            self.weights = self.weighted.ones()
        else:
            self.weights = _cotangent(outputs) if self.is_reverse else self.tangent

    def evaluate(self) -> np.ndarray:
        """The subject's own derivative, which raises if the function lacks it."""
        return self._derivative(self.subject)(self.x, self.weights)

    def plain(self) -> Check:
        """The same check, with weights of one."""
        return Check(self.trial, self.mode, self.order, of_sum=True, slots=self.slots)

    def run(self) -> None:
        self._run()
        # A loss has one weight, of one sign, so a rule that mistakes the other sign would pass.
        derivative, weights = self._derivative(self.subject), self.weights
        if all(len(np.unique(weights[span] < 0)) != 1 for span in self.weighted.spans):
            return
        ours, turned = derivative(self.x, weights), derivative(self.x, -weights)
        is_odd = np.abs(ours + turned) <= self.trial.precision.allowance(ours)
        if not is_odd[np.isfinite(ours)].all():
            self.weights = -weights
            self._run()

    def _run(self) -> None:
        reference = self.witnesses.reference
        if reference and self.case.reference_gradient:
            self._compare_in_double(reference)
            return self.compare(reference, "the reference's own derivative")
        double, why_not = self._double()
        if reference and not (double and self.witnesses.is_true_double()):
            return self._by_reference_alone(reference)
        if double is None:
            # Differences in single precision prove little, but they do show a gross fault.
            if self.trial.precision.eps <= SINGLE.eps:
                subject = self.trial.subject
                self._verify(subject, subject, SINGLE._replace(declared=2.0**-7))
            raise Undecided(f"{why_not}; give the case a `reference`")
        truth = reference if reference and self.order == 1 else double
        doubt = self._verify(double, truth, self.witnesses.precision_of(truth))
        if double is not self.trial.subject:
            self.compare(double, "its own run in double precision")
        if doubt:
            raise Undecided(doubt)

    def compare(self, witness: Function, source: str) -> None:
        """Step two."""
        precision = self.trial.precision_against(witness)
        derivatives = self._derivative(self.subject), self._derivative(self._lifted(witness))
        try:
            self._compare(*derivatives, precision)
        except Differs as found:
            if not self.of_sum and len(self.x) < LARGE:  # a reader can check a sum's by hand
                with suppress(Undecided):
                    self.plain().compare(witness, source)
            raise self._failure(found, source, precision) from None

    def is_refuted(self) -> bool:
        """Whether differences refute the double derivative at the point itself."""
        if double := self.witnesses.double:
            claims = self._claims(double, double, DOUBLE)
            try:
                verify(claims)
            except Wrong as found:
                return found.claims.surface.x is claims.surface.x
        return False

    def _double(self) -> tuple[Function | None, str]:
        if double := self.witnesses.double:
            try:
                self._derivative(self._lifted(double))(self.x, self.weights)
            except Exception as error:
                return None, f"its derivative cannot run in double precision ({summary(error)})"
        return double, self.witnesses.no_double

    def _compare_in_double(self, reference: Function) -> None:
        """Narrow rounding hides much in a quantiser's gradient, so its double run is judged too."""
        double, _ = self._double()
        if not double or double is self.trial.subject or not self.witnesses.is_true_double():
            return
        cell = self.trial.precision_against(reference)
        eps = self.witnesses.precision_of(reference).eps
        precision = cell._replace(eps=eps, declared=max(cell.declared, cell.eps))
        ours, theirs = (self._derivative(self._lifted(one)) for one in (double, reference))
        try:
            with suppress(Undecided):
                self._compare(ours, theirs, precision)
        except Differs as found:
            source = "the reference's own derivative, both in double precision"
            raise self._failure(found, source, precision) from None

    def _by_reference_alone(self, reference: Function) -> None:
        """The subject has no double derivative, so the reference must supply one."""
        native = None if self.case.vjp else self.witnesses.native_reference
        doubt = None
        try:
            if native:
                doubt = verify(
                    self._claims(native, native, self.witnesses.precision_of(native))
                ).doubt
        except Exception:  # the reference's own autodiff is not what is on trial
            native = None
        if native:
            self.compare(native, "the reference")
        elif self.order == 1:
            self._compare_with_differences(reference, range(len(self.x)))
        else:
            doubt = "second order needs a reference that the stack can differentiate"
        if doubt:
            raise Undecided(doubt)

    def _verify(self, function: Function, truth: Function, own: Precision) -> str | None:
        """Step one. It gives the reason if differences could not decide."""
        claims = self._claims(function, truth, own)
        try:
            confirmed = verify(claims)
        except Wrong as found:
            if claims.passes_through_half():
                return "it casts to half precision inside; give the case a `reference`"
            is_near = found.claims.surface.x is not claims.surface.x
            finding = explain.wrong(self.name, found, self.results, self.weighted.ones(), is_near)
            raise Failed(finding) from None
        if confirmed.kink is not None and not confirmed.doubt:
            self.trial.findings.append(explain.kink(self.name, self.results, confirmed.kink))
        if confirmed.sensitivity and not confirmed.doubt:
            self.trial.sensitivities.append(confirmed.sensitivity)
        return confirmed.doubt

    def _claims(self, function: Function, truth: Function, own: Precision) -> Claims:
        """`own` is the precision of `truth`, whose differences are taken."""
        cell, truth = self.trial.precision, self._lifted(truth)
        declared = max(cell.declared, own.declared)
        tolerance = min(max(cell.tolerance, _FINEST_TOLERANCE), SINGLE.tolerance)
        tolerance = max(tolerance, 4 * own.tolerance, 4 * declared)
        return (Reverse if self.is_reverse else Forward)(
            self._derivative(self._lifted(function)),
            Surface(partial(truth.value, like=self.subject.outputs), truth.point, own.eps),
            self.weights,
            self.tangent,
            own._replace(tolerance=tolerance, declared=declared),
        )

    def _compare_with_differences(self, reference: Function, span: range) -> None:
        value = partial(self._lifted(reference).value, like=self.subject.outputs)
        blocks = Blocks(value, self.x, self.witnesses.precision_of(reference).eps, span)
        precision, source = blocks.loosened(self.trial.precision), "differences of the reference"

        def summed(x: np.ndarray, cotangent: np.ndarray) -> np.ndarray:
            return blocks.summed(self.subject.reverse(x, cotangent))

        try:
            if self.is_reverse:
                self._compare(summed, blocks.reverse, precision)
            else:
                self._compare(self.subject.forward, blocks.forward, precision)
        except Differs as found:
            if self.is_reverse and blocks.width > 1:
                block = blocks.block(self.results.place_of(found.entry))
                with suppress(Undecided):
                    self._compare_with_differences(reference, block)
                source += f", in a signed sum of the {len(block)} entries from there"
            raise self._failure(found, source, precision) from None

    def _compare(self, actual: Derivative, expected: Derivative, precision: Precision) -> None:
        size = len(self.x)

        def on_point(derivative: Derivative) -> Callable[[np.ndarray], np.ndarray]:
            return lambda point: self.results.elements(derivative(point[:size], point[size:]))

        if self._overflows:
            raise Undecided("the value overflows in this eltype")
        layout = Layout([*self.subject.inputs.slots, *self.weighted.slots])
        point = np.concatenate([self.x, self.weights])
        comparison = Comparison(
            on_point(actual), on_point(expected), point, layout, precision, size, self.results.slots
        )
        agreement = comparison.run(may_overflow=bool(np.isinf(comparison.got).any()))
        if agreement.doubt:
            raise Undecided(agreement.doubt)
        if agreement.sensitivity:
            self.trial.sensitivities.append(agreement.sensitivity)

    def _failure(self, found: Differs, source: str, precision: Precision) -> Failed:
        if not self.of_sum:
            source += f", for a random {'cotangent' if self.is_reverse else 'tangent'}"
        return Failed(explain.differs(self.name, found, self.results.slots, source, precision))

    @cached_property
    def _overflows(self) -> bool:
        lost = ~np.isfinite(joined(self.trial.subject.first.arrays))
        witness = (self.witnesses.reference or self.witnesses.double) if lost.any() else None
        return bool(witness and np.isfinite(joined(witness.first.arrays))[lost].any())

    def _lifted(self, function: Function) -> Function:
        if self.order == 2:
            outputs = self.trial.subject.outputs
            cotangent = outputs.ones() if outputs.size == 1 else _cotangent(outputs)
            function = Gradient(function, cotangent)
        return Part(function, self.slots) if self.slots else function

    def _derivative(self, function: Function) -> Derivative:
        return function.reverse if self.is_reverse else function.forward


def _cotangent(outputs: Layout) -> np.ndarray:
    return outputs.rounded(signed(np.random.default_rng(4), outputs.size))


def _tangent(inputs: Layout, x: np.ndarray) -> np.ndarray:
    limit = coarsest(slot.eltype for slot in inputs.slots).largest / 4
    tangent = signed(np.random.default_rng(0), inputs.size) * np.minimum(unit(x), limit)
    held = inputs.rounded(tangent)
    return np.where(held == 0, np.sign(tangent), held)
