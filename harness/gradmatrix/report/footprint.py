"""Says where a set of failures lies in the matrix: "complex eltypes only, on old"."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable
from typing import NamedTuple

from gradmatrix.report.text import listed
from gradmatrix.results import Cell

_AXES = Cell._fields[1:]

# A label such as "float32+complex64" names two eltypes. The first family that fits is used.
_FAMILIES: dict[str, Callable[[list[str]], bool]] = {
    "complex eltypes": lambda parts: any(map(_is_complex, parts)),
    "real eltypes": lambda parts: not any(map(_is_complex, parts)),
    "mixed eltypes": lambda parts: len(set(parts)) > 1,
    "real with complex": lambda parts: len(set(map(_is_complex, parts))) > 1,
    "half precision": lambda parts: any(part.endswith("float16") for part in parts),
    "single precision": lambda parts: set(parts) <= {"float32", "complex64"},
    "double precision": lambda parts: set(parts) <= {"float64", "complex128"},
}


class Footprint(NamedTuple):
    text: str
    narrow: bool  # whether some part of the matrix is spared


def footprint(failed: Collection[Cell], judged: Iterable[Cell]) -> Footprint:
    """What sets the `failed` cells apart from all that were `judged` for the same cases.

    "Only" needs a witness: a judged cell that is like the failed ones on every other axis.
    """
    values = {axis: {getattr(cell, axis) for cell in failed} for axis in _AXES}
    spared: dict[str, set[str]] = {axis: set() for axis in _AXES}
    for place in {cell[1:] for cell in judged}:
        named = zip(_AXES, place, strict=True)
        outside = [(axis, value) for axis, value in named if value not in values[axis]]
        if len(outside) == 1 and outside[0][1] is not None:
            spared[outside[0][0]].add(outside[0][1])

    names = {axis: sorted(filter(None, found)) for axis, found in values.items()}
    phrases = []
    if names["eltype"] and spared["eltype"]:
        phrases.append(f"{_eltypes(names['eltype'], spared['eltype'])} only")
    phrases += [
        f"{listed(names[axis])} only"
        for axis in ("variant", "device")
        if names[axis] and spared[axis]
    ]
    stacks = f"{listed(names['stack'])} " if names["stack"] else ""
    phrases.append(f"{stacks}on {listed(names['runtime'])}")
    if spared["runtime"]:
        phrases.append(f"not on {listed(sorted(spared['runtime']))}")
    return Footprint(", ".join(phrases), any(spared.values()))


def _eltypes(failed: list[str], spared: set[str]) -> str:
    if len(failed) > 1:
        for family, holds in _FAMILIES.items():
            members = {label for label in (*failed, *spared) if holds(label.split("+"))}
            if members == set(failed):
                return family
    return listed(failed)


def _is_complex(eltype: str) -> bool:
    return eltype.startswith("complex")
