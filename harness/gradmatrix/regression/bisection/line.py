"""Follows a symptom along a line of releases or commits."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from gradmatrix.regression.bisection.symptom import Sighting, Symptom
from gradmatrix.regression.records import Skipped
from gradmatrix.regression.search import find_edge
from gradmatrix.regression.trials import Trial


class Stop(NamedTuple):
    label: str
    trial: Trial


@dataclass(frozen=True)
class Crossing:
    """Two stops in the line's order, with none between them that could be judged."""

    before: Stop
    after: Stop
    skipped: tuple[Skipped, ...] = ()
    note: str = ""


def follow(
    symptom: Symptom,
    first: Stop,
    between: Sequence[str],
    last: Stop,
    attempt: Callable[[str], Trial],
) -> Crossing:
    """One end has the symptom and the other does not. `attempt` is called once for a label."""
    labels = [first.label, *between, last.label]
    trials = {0: first.trial, len(labels) - 1: last.trial}
    # From the clear end to the one that has it.
    order = list(range(len(labels)))
    if symptom.see(first.trial) in ("same", "alike"):
        order.reverse()

    def see(place: int) -> Sighting:
        index = order[place]
        if index not in trials:
            trials[index] = attempt(labels[index])
        return symptom.see(trials[index])

    def edge(start: int, stop: int, changed: Callable[[Sighting], bool]) -> tuple[int, int]:
        def has_changed(offset: int) -> bool | None:
            sighting = see(start + offset)
            return None if sighting == "unusable" else changed(sighting)

        low, high = find_edge(stop - start + 1, has_changed)
        return start + low, start + high

    def stop_at(place: int) -> Stop:
        return Stop(labels[order[place]], trials[order[place]])

    sought = see(len(order) - 1)
    low, high = edge(0, len(order) - 1, lambda sighting: sighting in ("same", sought))
    note = ""
    if low and see(low) != "clear":
        # What lies next to it fails too, so the fault may begin further off.
        start = max(p for p in range(low) if p == 0 or (order[p] in trials and see(p) == "clear"))
        clear, failing = edge(start, low, lambda sighting: sighting != "clear")
        if see(failing) == "same":
            low, high = clear, failing
        elif see(failing) == see(low) == "alike":
            changes = " and ".join(labels[i] for i in sorted((order[low], order[high])))
            note = f"The wrong answer itself changes between {changes}."
            low, high = clear, failing
        else:
            label, trial = stop_at(low)
            hides = f"{label} {symptom.describe(trial)}, which may hide it"
            note = f"{hides}; {stop_at(clear).label} is clear of it."
    skipped = tuple(
        Skipped(labels[index], symptom.describe(trial))
        for index, trial in sorted(trials.items())
        if symptom.see(trial) == "unusable"
    )
    before, after = sorted((low, high), key=order.__getitem__)
    return Crossing(stop_at(before), stop_at(after), skipped, note)
