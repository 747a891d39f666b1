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
    "below double precision": lambda parts: not set(parts) <= {"float64", "complex128"},
}


class Footprint(NamedTuple):
    text: str
    narrow: bool  # whether some part of the matrix is spared


def footprint(failed: Collection[Cell], sound: Iterable[Cell], alike: Iterable[Cell]) -> Footprint:
    """What sets the `failed` cells apart from the others that were judged for the same cases.

    "Only" needs a `sound` witness, and is withdrawn where another cell fails `alike`.
    """
    values = {axis: {getattr(cell, axis) for cell in failed} for axis in _AXES}
    spared, shared = _neighbours(values, sound), _neighbours(values, alike)
    names = {axis: sorted(filter(None, found)) for axis, found in values.items()}
    phrases = []
    for axis in ("eltype", "variant", "device"):
        if names[axis] and (others := spared[axis] | shared[axis]):
            phrase = _eltypes(names[axis], others) if axis == "eltype" else listed(names[axis])
            phrases.append(phrase if shared[axis] else f"{phrase} only")
    stacks = f"{listed(names['stack'])} " if names["stack"] else ""
    phrases.append(f"{stacks}on {listed(names['runtime'])}")
    if runtimes := spared["runtime"] - shared["runtime"]:
        phrases.append(f"not on {listed(sorted(runtimes))}")
    return Footprint(", ".join(phrases), any(spared.values()))


def _neighbours(values: dict[str, set[str]], cells: Iterable[Cell]) -> dict[str, set[str]]:
    """By axis, the values of those cells that lie outside `values` on that axis alone."""
    found: dict[str, set[str]] = {axis: set() for axis in _AXES}
    for place in {cell[1:] for cell in cells}:
        named = zip(_AXES, place, strict=True)
        outside = [(axis, value) for axis, value in named if value not in values[axis]]
        if len(outside) == 1 and outside[0][1] is not None:
            found[outside[0][0]].add(outside[0][1])
    return found


def _eltypes(failed: list[str], others: set[str]) -> str:
    if len(failed) > 1:
        for family, holds in _FAMILIES.items():
            members = {label for label in (*failed, *others) if holds(label.split("+"))}
            if members == set(failed):
                return family
    return listed(failed)


def _is_complex(eltype: str) -> bool:
    return eltype.startswith("complex")
