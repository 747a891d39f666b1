"""One case in one cell, and what has been learnt of it so far."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

from gradmatrix.cases import Case
from gradmatrix.results import Finding
from gradmatrix.worker.oracle.functions import Function
from gradmatrix.worker.oracle.inputs import Inputs
from gradmatrix.worker.oracle.precision import Precision, coarsest
from gradmatrix.worker.oracle.witnesses import Witnesses
from gradmatrix.worker.stacks.base import Stack


class Failed(Exception):
    def __init__(self, finding: Finding) -> None:
        self.finding = finding


class Undecided(Exception):
    """A check could not be decided, for the reason given."""


class Trial:
    def __init__(
        self,
        case: Case,
        stack: Stack,
        device: str,
        label: str,
        variant: str,
        wanted: Sequence[bool] | None = None,
    ) -> None:
        self.case, self.label, self.variant = case, label, variant
        self.inputs = Inputs(case, label, wanted)
        self.subject = Function(
            case.function, case, self.inputs, stack, device, double=False, jit=variant == "jit"
        )
        self.witnesses = Witnesses(case, self.inputs, self.subject)
        self.findings: list[Finding] = []
        self.not_checked: dict[str, str] = {}
        self.sensitivities: list[float] = []
        self.value_error = 0.0
        self.is_deliberate = False  # the known gradient is not that of the value, on purpose

    @cached_property
    def precision(self) -> Precision:
        slots = [*(datum.slot for datum in self.inputs.data), *self.subject.first.slots]
        return coarsest((slot.eltype for slot in slots), self.case.precision)

    def with_outputs(self, wanted: Sequence[bool]) -> Trial:
        """A trial of some of the outputs, for their values alone."""
        subject = self.subject
        part = Trial(self.case, subject.stack, subject.device, self.label, self.variant, wanted)
        part.precision = self.precision
        return part

    def precision_against(self, witness: Function) -> Precision:
        """A witness that computes below double is judged at its own precision."""
        theirs = self.witnesses.precision_of(witness)
        if theirs.eps <= self.precision.eps:
            return self.precision
        return theirs._replace(declared=max(theirs.eps, self.precision.declared))
