"""A case's inputs in one cell."""

from __future__ import annotations

import zlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from gradmatrix.cases import Case, Input, leaves, parameters
from gradmatrix.worker.oracle.layout import Layout, Path, Slot, spelled
from gradmatrix.worker.oracle.precision import complex_of, is_complex, is_floating, real_of


class Inapplicable(Exception):
    """The case cannot be put to this cell."""


class Datum(NamedTuple):
    slot: Slot
    values: np.ndarray  # not yet rounded to the eltype
    grad: bool


class Inputs:
    """The inputs that take a gradient, as one point, and the others."""

    def __init__(self, case: Case, label: str, wanted: Sequence[bool] | None = None) -> None:
        self.wanted = wanted  # for each output, whether the functions of these inputs report it
        self.data = list(_data(case, label))
        varying = [datum for datum in self.data if datum.grad]
        if not varying:  # the value's rounding error is still measured by moving something
            varying = [datum for datum in self.data if is_floating(datum.slot.eltype)]
        self.differentiable = any(datum.grad for datum in self.data)
        self.layout = Layout(datum.slot for datum in varying)
        self.exact = self.layout.pack([datum.values for datum in varying])
        self.point = self.layout.rounded(self.exact)
        for datum, view in zip(varying, self.layout.unpack(self.point), strict=True):
            if datum.slot.python:  # the stack does its own rounding of these
                view[...] = datum.values
        self.constants = [
            (slot, _held(slot, values))
            for slot, values, _ in self.data
            if slot not in self.layout.slots
        ]


def resolved(eltype: str, label: str) -> str:
    """The eltype that a name such as "real" means in a cell."""
    same, _, other = label.partition("+")
    relative = {"same": same, "other": other or same}
    return (relative | {"real": real_of(same), "complex": complex_of(same)}).get(eltype, eltype)


def _data(case: Case, label: str) -> Iterator[Datum]:
    for path, spec in leaves(case.inputs):
        if not isinstance(spec, Input):
            continue
        name = spec.name or _name(case, path)
        eltype = resolved(spec.eltype or "same", label)
        rng = np.random.Generator(np.random.PCG64(zlib.crc32(repr(path).encode())))
        values = np.asarray(spec.make(rng, eltype))
        if spec.eltype is None and values.dtype.kind in "biu":
            eltype = values.dtype.name
        if values.dtype.kind == "c" and not is_complex(eltype):
            raise Inapplicable(f"{name} has complex values, which {eltype} cannot hold")
        grad = is_floating(eltype) if spec.grad is None else spec.grad
        position = spec.name or spelled(f"input {path[0]}", path[1:])
        yield Datum(Slot(name, path, values.shape, eltype, spec.python, position), values, grad)


def _name(case: Case, path: Path) -> str:
    named = [
        parameter.name
        for parameter in parameters(case.function)[case.portable :]
        if parameter.kind in (parameter.POSITIONAL_ONLY, parameter.POSITIONAL_OR_KEYWORD)
    ]
    return spelled(named[path[0]] if path[0] < len(named) else f"input {path[0]}", path[1:])


def _held(slot: Slot, values: np.ndarray) -> np.ndarray:
    if not is_floating(slot.eltype):
        return values.astype(slot.eltype)
    alone = Layout([slot])
    vector = alone.pack([values])
    return alone.unpack(vector if slot.python else alone.rounded(vector))[0]
