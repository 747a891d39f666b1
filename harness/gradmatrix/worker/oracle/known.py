"""The known answers of a case.

They are for the exact inputs. Where the cell misses one that the double run gives, only rounding
is in question, and the usual comparison with the double run decides.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from gradmatrix.worker.oracle import explain, integers, values
from gradmatrix.worker.oracle.gradients import Check
from gradmatrix.worker.oracle.layout import Slot, joined, select
from gradmatrix.worker.oracle.precision import largest
from gradmatrix.worker.oracle.rounding import Differs
from gradmatrix.worker.oracle.trial import Failed, Trial, Undecided

_SOURCE = "the known answer"


def check_value(trial: Trial) -> None:
    slots, arrays = trial.subject.first
    answer = _Answer(trial, "value", trial.case.value, slots)
    for slot, array, entry in zip(slots, arrays, answer.entries, strict=True):
        known = np.broadcast_to(entry, slot.shape)
        integers.check_equal(slot, array, known, _SOURCE, may_round=trial.subject.inputs.size > 0)
    if answer.strays(arrays).any():
        double = trial.witnesses.reference or trial.witnesses.double
        if double and not answer.strays(double.results(trial.inputs.exact).arrays).any():
            with suppress(Failed):
                return values.compare(trial, double, _SOURCE, may_overflow=False)
        raise answer.refusal(arrays)


def check_gradient(check: Check) -> None:
    """The known gradient, and then differences, which also try other cotangents."""
    trial = check.trial
    plain = check.plain()
    _check_sum(plain)
    try:
        check.run()
    except Undecided:
        if not _is_whole(trial):
            raise
    except Failed:
        # If differences refute the known answer itself, its author means another derivative.
        trial.is_deliberate = _is_whole(trial) and plain.is_refuted()
        if not trial.is_deliberate:
            raise


def _check_sum(plain: Check) -> None:
    trial, layout = plain.trial, plain.results
    answer = _Answer(trial, "reverse", trial.case.gradient, layout.slots)
    arrays = layout.unpack(plain.evaluate())
    if answer.strays(arrays).any():
        if double := trial.witnesses.double:
            whole = trial.subject.inputs
            gradients = whole.unpack(double.reverse(trial.inputs.exact, plain.weights))
            exact = [gradients[whole.slots.index(slot)] for slot in layout.slots]
            if not answer.strays(exact).any():
                with suppress(Failed):
                    return plain.compare(double, _SOURCE)
        raise answer.refusal(arrays)


def _is_whole(trial: Trial) -> bool:
    paths = (slot.path for slot in trial.inputs.layout.slots)
    return all(select(trial.case.gradient, path, _SOURCE) is not None for path in paths)


class _Answer:
    def __init__(self, trial: Trial, check: str, tree: Any, slots: Sequence[Slot]) -> None:
        self.trial, self.check, self.slots = trial, check, slots
        self.entries = [select(tree, slot.path, _SOURCE) for slot in slots]
        for slot, entry in zip(slots, self.entries, strict=True):
            if np.shape(entry) not in ((), slot.shape):
                raise Failed(explain.wrong_shape(check, slot, np.shape(entry), slot.shape))

    def strays(self, arrays: Sequence[np.ndarray]) -> np.ndarray:
        actual, known = joined(arrays), self._elements(arrays)
        # A known 0 has no size of its own for rounding to be relative to.
        zero = 2.0**-44 * max(largest(known), largest(self.trial.inputs.point)) * (known == 0)
        close = np.abs(actual - known) <= self.trial.precision.allowance(known) + zero
        close &= ~integers.among(arrays)
        same = (actual == known) | (np.isnan(actual) & np.isnan(known))
        return ~(same | (close & np.isfinite(known)))

    def refusal(self, arrays: Sequence[np.ndarray]) -> Failed:
        found = Differs(int(np.argmax(self.strays(arrays))), joined(arrays), self._elements(arrays))
        return Failed(explain.differs(self.check, found, self.slots, _SOURCE, self.trial.precision))

    def _elements(self, arrays: Sequence[np.ndarray]) -> np.ndarray:
        """What the answer leaves out is taken as computed."""
        pairs = zip(self.entries, arrays, strict=True)
        return joined([x if one is None else np.broadcast_to(one, x.shape) for one, x in pairs])
