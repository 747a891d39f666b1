"""Transformations take NumPy and CuPy arrays and Python numbers, and give back the same."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from enum import Enum
from inspect import isroutine
from types import ModuleType
from typing import Any, Literal

import numpy as np

from dualcast.core.array import Array
from dualcast.core.basic import Copy, filled
from dualcast.core.interpreter import bind, trace_of
from dualcast.core.sharing import export, is_native, lend
from dualcast.core.trees import Structure, flatten
from dualcast.ops.operands import operand
from dualcast.ops.random import Generator
from dualcast.scalar import dtypes
from dualcast.scalar.operand import NUMBERS

Form = Literal["dualcast", "native", "numpy scalar", "python"]


def form_of(leaf: Any) -> Form | None:
    """None for a leaf that is not numeric."""
    if isinstance(leaf, Array):
        return "python" if leaf._weak else "dualcast"
    if isinstance(leaf, NUMBERS):
        return "numpy scalar" if isinstance(leaf, np.generic) else "python"
    return "native" if is_native(leaf) else None


class Numbers:
    """The numeric leaves of a tree, as arrays. The rest of the tree is kept as it is."""

    def __init__(self, tree: Any) -> None:
        self.leaves, structure = flatten(tree)
        self.structure: Structure = structure
        forms = [form_of(leaf) for leaf in self.leaves]
        self.numeric = tuple(form is not None for form in forms)
        self.forms: list[Form] = [form for form in forms if form is not None]
        self.arrays = [operand(leaf) for leaf in self.select(self.leaves)]

    def select(self, leaves: Sequence[Any]) -> list[Any]:
        return [leaf for leaf, numeric in zip(leaves, self.numeric, strict=True) if numeric]

    def others(self) -> list[Any]:
        return [
            leaf for leaf, numeric in zip(self.leaves, self.numeric, strict=True) if not numeric
        ]

    def rebuild(self, values: Iterable[Any]) -> Any:
        if all(self.numeric):
            return self.structure.rebuild(values)
        remaining = iter(values)
        pairs = zip(self.leaves, self.numeric, strict=True)
        return self.structure.rebuild(
            next(remaining) if numeric else leaf for leaf, numeric in pairs
        )

    def emptied(self) -> Numbers:
        """Lets go of the arrays, keeping what `rebuild` and `matching` need."""
        self.arrays = [x._hollow() for x in self.arrays]
        pairs = zip(self.leaves, self.numeric, strict=True)
        self.leaves = [None if numeric else leaf for leaf, numeric in pairs]
        return self

    def refuse_opaque(self, role: str) -> None:
        """An object that we cannot look into might hide arrays, whose derivatives would be lost."""
        for leaf in self.others():
            if not _is_setting(leaf) or not self.arrays:
                raise TypeError(
                    f"{role} holds a {type(leaf).__name__}: use arrays and numbers, alone or in "
                    "tuples, lists, dicts and dataclasses"
                )

    def refuse_hidden_numbers(self) -> None:
        """jit knows such an object by its identity, so it would miss an attribute's new value."""
        for leaf in self.others():
            if _is_setting(leaf) or isinstance(leaf, (Generator, ModuleType)):
                continue
            if any(map(form_of, flatten(dict(getattr(leaf, "__dict__", {})))[0])):
                raise TypeError(
                    f"jit cannot follow the numbers in a {type(leaf).__name__}: make it a "
                    "dataclass, or name it in static_argnums if its attributes never change"
                )

    def matching(self, tree: Any, role: str) -> list[Array | None]:
        """The arrays of a tree of the same form: tangents, or cotangents."""
        try:
            leaves = self.select(self.structure.leaves_of(tree))
        except ValueError as error:
            raise ValueError(f"the {role} has the wrong structure: {error}") from None
        arrays = [None if leaf is None else operand(leaf) for leaf in leaves]
        for found, like in zip(arrays, self.arrays, strict=True):
            if found is not None and found.shape != like.shape:
                raise ValueError(f"a {role} has shape {found.shape}, where {like.shape} is needed")
        return arrays


def _is_setting(leaf: Any) -> bool:
    return isinstance(leaf, (str, bytes, np.dtype, Enum, slice, type)) or isroutine(leaf)


def as_inexact(x: Array) -> Array:
    """An integer input is differentiated as a float."""
    if dtypes.is_inexact(x.dtype):
        return x
    converted = bind(Copy(dtypes.float64), x)
    converted._weak = x._weak
    return converted


def output_form(forms: Iterable[Form]) -> Form:
    present = set(forms)
    order: tuple[Form, ...] = ("dualcast", "native", "numpy scalar")
    return next((form for form in order if form in present), "python")


def give_value(x: Array, inputs: Form) -> Any:
    """A function's output, in the form of its inputs."""
    if x._weak or (inputs == "python" and x._place is None):
        return give(x, "python")
    if inputs in ("dualcast", "python") or (inputs == "numpy scalar" and x._place is not None):
        return x
    given = give(x, "native")
    return given[()] if isinstance(given, np.ndarray) else given


def give(x: Array, form: Form) -> Any:
    """A value stays an array while an outer transformation follows it."""
    if form == "dualcast":
        return x
    if trace_of(x) is not None:
        x._weak = form == "python"
        return x
    if form == "python":
        return x.item()
    if form == "numpy scalar":
        return x._read("a gradient")[()]
    native = export(x, "a transformation's result")
    return native if native.dtype == x.dtype else native.view(x.dtype)


def give_derivatives(
    derivatives: Sequence[Array | None], likes: Sequence[Array], shared: Sequence[Array | None]
) -> list[Array]:
    """Arrays that users may write to, though some share memory with each other or with `shared`."""
    found = [
        filled(0, like) if one is None else one
        for one, like in zip(derivatives, likes, strict=True)
    ]
    owners = Counter(id(x._storage) for x in (*found, *shared) if x is not None)
    return [
        lend(x) if x._base is not None or x._borrowed or owners[id(x._storage)] > 1 else x._alias()
        for x in found
    ]
