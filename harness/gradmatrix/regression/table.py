"""A value for each of many cells, as few rows: one row stands for a product of names."""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import Any, TypeVar

from gradmatrix.results import Cell

MAX_CELLS = 2_000_000

Value = TypeVar("Value", bound=Hashable)
Names = tuple[str | None, ...]

# The axes along which outcomes most often agree are merged first. Cases keep their own rows.
_MERGED = [Cell._fields.index(a) for a in ("eltype", "variant", "device", "stack", "runtime")]


def fold(values: Mapping[Cell, Value]) -> list[tuple[dict[str, Any], Value]]:
    """Sorted rows of axes, as JSON data, each with the value that all its cells share."""
    rows: list[tuple[tuple[Names, ...], Value]]
    rows = [(tuple((name,) for name in cell), value) for cell, value in values.items()]
    for axis in _MERGED:
        groups = defaultdict(list)
        for axes, value in rows:
            groups[axes[:axis], axes[axis + 1 :], value].append(axes[axis][0])
        rows = [
            ((*head, tuple(sorted(names, key=lambda name: name or "")), *tail), value)
            for (head, tail, value), names in groups.items()
        ]
    rows.sort(key=lambda row: [names[0] or "" for names in row[0]])
    return [(_axes_to_json(axes), value) for axes, value in rows]


def unfold(rows: Iterable[Mapping[str, Any]]) -> Iterator[tuple[list[Cell], Mapping[str, Any]]]:
    """Each row with its cells."""
    total = 0
    for row in rows:
        axes = [_names(row, axis) for axis in Cell._fields]
        total += math.prod(map(len, axes))
        if total > MAX_CELLS:
            raise ValueError(f"it holds more than {MAX_CELLS:,} cells")
        yield [Cell(*names) for names in itertools.product(*axes)], row


def _axes_to_json(axes: tuple[Names, ...]) -> dict[str, Any]:
    return {
        axis: names[0] if len(names) == 1 else list(names)
        for axis, names in zip(Cell._fields, axes, strict=True)
        if names != (None,)
    }


def _names(row: Mapping[str, Any], axis: str) -> list[Any]:
    given, optional = row.get(axis), axis not in ("case", "runtime")
    names = given if isinstance(given, list) else [given]
    if not all(isinstance(name, str) or (name is None and optional) for name in names):
        raise ValueError(f"{axis!r} must be a name or a list of names, not {given!r}")
    return names
