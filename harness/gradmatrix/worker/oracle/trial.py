"""One case in one cell, and what has been learnt of it so far."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from gradmatrix.cases import Case
from gradmatrix.results import Finding
from gradmatrix.worker.oracle import explain
from gradmatrix.worker.oracle.functions import Function
from gradmatrix.worker.oracle.inputs import Inputs
from gradmatrix.worker.oracle.layout import Slot
from gradmatrix.worker.oracle.precision import Precision, coarsest, largest
from gradmatrix.worker.oracle.rounding import Differs
from gradmatrix.worker.oracle.witnesses import Witnesses
from gradmatrix.worker.stacks.base import Stack


class Failed(Exception):
    def __init__(self, finding: Finding) -> None:
        self.finding = finding


class Undecided(Exception):
    """A check could not be decided, for the reason given."""


class Trial:
    def __init__(self, case: Case, stack: Stack, device: str, label: str, variant: str) -> None:
        self.case, self.label = case, label
        self.inputs = Inputs(case, label)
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

    def precision_against(self, witness: Function) -> Precision:
        """A witness that computes below double is judged at its own precision."""
        if witness is self.witnesses.double:
            return self.precision
        theirs = self.witnesses.precision_of(witness)
        if theirs.eps <= self.precision.eps:
            return self.precision
        return theirs._replace(declared=max(theirs.eps, self.precision.declared))

    def matches_known(self, actual: np.ndarray, known: np.ndarray) -> bool:
        return not self._strays(actual, known).any()

    def refuse_known(
        self, check: str, actual: np.ndarray, known: np.ndarray, slots: Sequence[Slot]
    ) -> None:
        found = Differs(int(np.argmax(self._strays(actual, known))), actual, known)
        raise Failed(explain.differs(check, found, slots, "the known answer", self.precision))

    def _strays(self, actual: np.ndarray, known: np.ndarray) -> np.ndarray:
        # A known 0 has no size of its own for rounding to be relative to.
        zero = 2.0**-44 * max(largest(known), largest(self.inputs.point)) * (known == 0)
        close = np.abs(actual - known) <= self.precision.allowance(known) + zero
        same = (actual == known) | (np.isnan(actual) & np.isnan(known))
        return ~(same | (close & np.isfinite(known)))
