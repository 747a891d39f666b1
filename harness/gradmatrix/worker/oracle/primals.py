"""The value that comes with a derivative, which a custom rule computes by code of its own."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from gradmatrix.results import Finding
from gradmatrix.worker.oracle import explain
from gradmatrix.worker.oracle.blame import bounded
from gradmatrix.worker.oracle.precision import SINGLE
from gradmatrix.worker.oracle.rounding import Comparison, Differs
from gradmatrix.worker.oracle.trial import Trial


def wrong_primals(trial: Trial, mode: str) -> list[Finding]:
    """A finding for each output that differentiation changes."""
    subject = trial.subject
    if subject.rule or subject.is_compiled_whole:  # neither gives a value with its gradient
        return []
    return bounded(_changed(trial, mode), len(subject.outputs.slots), subject.inputs.size)


def _changed(trial: Trial, mode: str) -> Iterator[Finding]:
    subject, x, outputs = trial.subject, trial.subject.point, trial.subject.outputs
    # Both sides are rounded, and they may come from different algorithms.
    tolerance = 2 * max(trial.precision.tolerance, SINGLE.eps)
    precision = trial.precision._replace(
        tolerance=tolerance, declared=max(tolerance, trial.precision.declared)
    )
    sides = partial(subject.primal, mode), partial(subject.value, like=outputs)
    at_point = [outputs.unpack(side(x)) for side in sides]

    def output(side: Callable[..., np.ndarray], number: int, point: np.ndarray) -> np.ndarray:
        return outputs.unpack(side(point))[number].ravel()

    for number, (slot, got, want) in enumerate(zip(outputs.slots, *at_point, strict=True)):
        if np.array_equal(got, want, equal_nan=True):
            continue
        actual, expected = (partial(output, side, number) for side in sides)
        comparison = Comparison(actual, expected, x, subject.inputs, precision, len(x), [slot])
        try:
            comparison.run(exact=np.zeros(got.size, bool))
        except Differs as found:
            finding = explain.differs("value", found, [slot], "a plain call", precision)
            yield replace(finding, check=mode, message=f"in {mode} mode, {finding.message}")
