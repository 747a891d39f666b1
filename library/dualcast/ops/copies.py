"""What is a view in NumPy and a copy here. A write to it would be lost, so it is refused."""

from __future__ import annotations

from weakref import WeakValueDictionary

from dualcast.core.array import Array

PART = (
    ".real and .imag are copies, so the array would not change: assign z.real = values, "
    "or take dc.real(z) for an array of your own"
)
OTHER = (
    "a diagonal and .H are copies, so the array would not change: "
    "assign to the array itself, or take .copy() for an array of your own"
)
_copies: dict[str, WeakValueDictionary[int, Array]] = {
    problem: WeakValueDictionary() for problem in (PART, OTHER)
}


def in_place_of_a_view(copy: Array, problem: str = OTHER) -> Array:
    if copy._base is None:
        _copies[problem][id(copy)] = copy
    return copy


def refuse_lost_write(x: Array, is_assigned: bool = False) -> None:
    """After an operator, as in `z.real += 1`, Python assigns `x`, so a part's change is kept."""
    for problem in (OTHER,) if is_assigned else (PART, OTHER):
        if id(x) in _copies[problem] or id(x._base) in _copies[problem]:
            raise ValueError(problem)
