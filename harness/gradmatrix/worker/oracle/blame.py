"""A check stops at its first mismatch. This finds the others, so that no fault hides behind one."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice

import numpy as np

from gradmatrix.results import ANYWHERE, Finding
from gradmatrix.worker.oracle.gradients import Check
from gradmatrix.worker.oracle.layout import LARGE, Slot
from gradmatrix.worker.oracle.trial import Failed, Trial

Search = Callable[[Sequence[Slot]], Finding | None]  # the first mismatch among these slots
_MOST_FINDINGS = 8
_MOST_IF_LARGE = 3


def each_input(first: Finding, check: Check, run: Callable[[Check], None]) -> list[Finding]:
    """A finding for each input whose derivative is wrong."""
    trial, inputs = check.trial, check.subject.inputs

    def search(slots: Sequence[Slot]) -> Finding | None:
        noted = len(trial.findings)
        found = _mismatch(lambda: run(Check(trial, check.mode, check.order, slots=slots)))
        del trial.findings[noted:]  # kinks
        return found

    slots = [slot for slot in inputs.slots if 0 not in slot.shape]
    if check.is_reverse:
        return bounded(_by_elimination(first, slots, search), len(slots), inputs.size)
    if len(slots) == 1:
        return [replace(first, position=slots[0].position)]
    # An input that is held has a tangent of 0, which a rule may ignore or turn into NaN.
    found = []
    with suppress(Exception):
        if not check.subject.forward(check.x, np.zeros(inputs.size)).any():
            found = bounded(_by_halves(first, slots, search), len(slots), inputs.size)
    return found or [replace(first, position=ANYWHERE)]


def each_output(first: Finding, trial: Trial, run: Callable[[Trial], None]) -> list[Finding]:
    """A finding for each output whose value is wrong."""
    outputs = trial.subject.first.slots

    def search(slots: Sequence[Slot]) -> Finding | None:
        return _mismatch(lambda: run(trial.with_outputs([one in slots for one in outputs])))

    size = trial.subject.inputs.size
    return bounded(_by_elimination(first, outputs, search), len(outputs), size)


def _mismatch(attempt: Callable[[], None]) -> Finding | None:
    try:
        attempt()
    except Failed as failed:
        return failed.finding
    except Exception:  # a doubt or an error about the rest must not cost the mismatch in hand
        return None
    return None


def _by_elimination(
    found: Finding | None, slots: Sequence[Slot], search: Search
) -> Iterator[Finding]:
    """Each finding names its slot, which the next search leaves out."""
    while found:
        yield found
        rest = [one for one in slots if (one.name, one.position) != (found.input, found.position)]
        found, slots = search(rest) if 0 < len(rest) < len(slots) else None, rest


def _by_halves(found: Finding, slots: Sequence[Slot], search: Search) -> Iterator[Finding]:
    """Forward mode names an output, so the input at fault shows only when it moves alone."""
    if len(slots) == 1:
        message = f"with only {slots[0].name} moving, {found.message}"
        yield replace(found, message=message, position=slots[0].position or slots[0].name)
        return
    for half in (slots[: len(slots) // 2], slots[len(slots) // 2 :]):
        if inside := search(half):
            yield from _by_halves(inside, half, search)


def bounded(findings: Iterator[Finding], slots: int, size: int) -> list[Finding]:
    """Each costs another check. Where the search is cut short, the last stands for the rest."""
    most = _MOST_IF_LARGE if size > LARGE else _MOST_FINDINGS
    found = list(islice(findings, most))
    if len(found) == most < slots:
        message = f"{found[-1].message}. With {most} found wrong, the rest were not judged"
        found[-1] = replace(found[-1], message=message, position=ANYWHERE)
    return found
