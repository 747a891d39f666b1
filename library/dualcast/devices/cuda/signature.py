"""What a sweep's kernel is passed: the fields of its arguments, and their values for a layout."""

from __future__ import annotations

import math
from typing import NamedTuple

from dualcast.devices.base import Sweep
from dualcast.devices.cuda.geometry import Geometry
from dualcast.devices.cuda.layout import Form, Layout
from dualcast.devices.cuda.residence import residences, size_in_bytes
from dualcast.devices.cuda.source import Field, integer_field, pointer_field, scalar_field
from dualcast.devices.cuda.spelling import c_type
from dualcast.scalar import ir


class Sizes(NamedTuple):
    values: tuple[int, ...]  # of the fields that follow the pointers
    scratch: int  # bytes
    # Memory to clear before a launch: an output by its number, or else scratch; offset; bytes.
    cleared: tuple[tuple[int | None, int, int], ...]


def count_type(form: Form) -> str:
    return "uint64" if form.wide else "uint32"


def offset_type(form: Form) -> str:
    return "int64" if form.wide else "int32"


def fields_of(sweep: Sweep, form: Form) -> list[Field]:
    """The log, operands, outputs, counters and scratch, then what `sizes_of` gives."""
    fields = [pointer_field("dc::Log", "messages")]
    for i, (param, pattern) in enumerate(zip(sweep.function.params, form.arrays, strict=False)):
        by_value = isinstance(param, ir.Var) and pattern is None
        pointer = pointer_field(f"const {c_type(param.dtype)}", f"x{i}")
        fields.append(scalar_field(param.dtype, f"x{i}") if by_value else pointer)
    fields += [pointer_field(c_type(dtype), f"y{i}") for i, dtype in enumerate(sweep.dtypes)]
    fields += [pointer_field("uint32", "counters"), pointer_field("char", "scratch")]
    fields += [integer_field("uint64", f"y{i}_scratch") for i in _scratch_users(sweep, form)]

    count = count_type(form)
    fields += [integer_field(count, name) for name in ("walked", "elements")]
    if form.kept:
        fields += [integer_field(count, name) for name in ("kept", "tiles")]
        fields += [integer_field("uint32", name) for name in ("team_size", "team_gap")]
    word = integer_field(count, "")
    for d in _divisors(form):
        fields.append(Field(f"dc::Length<{count}>", f"length{d}", word.format * 3, word.alignment))
    return fields + [integer_field(offset_type(form), f"stride{p}_{d}") for p, d in _free(form)]


def sizes_of(sweep: Sweep, layout: Layout, geometry: Geometry) -> Sizes:
    form, packs = layout.form, layout.packs
    first = len(sweep.folds)
    accumulators = dict(enumerate(sweep.function.accumulators, first))
    places, blocks = residences(sweep.function), math.prod(geometry.grid)
    offsets: dict[int, int] = {}
    scratch = 0
    for i in _scratch_users(sweep, form):
        if i < first:
            terms = geometry.slots * (form.width if form.lane_is_kept else 1)
            size = terms * sweep.function.results[i].dtype.itemsize
            size *= blocks if geometry.parts > 1 else 0
        elif places[accumulators[i]] == "registers":
            size = size_in_bytes(accumulators[i]) * (blocks if blocks > 1 else 0)
        else:
            size = size_in_bytes(accumulators[i])
        offsets[i], scratch = scratch, scratch + size + -size % 16
    cleared = tuple(
        (None if i in offsets else i, offsets.get(i, 0), size_in_bytes(buffer))
        for i, buffer in accumulators.items()
        if buffer.size and places[buffer] != "registers"
    )

    values = [*offsets.values(), math.prod(packs[form.kept :]), math.prod(layout.lengths)]
    if form.kept:
        kept = math.prod(packs[: form.kept])
        values += [kept, geometry.tiles, geometry.team_size, geometry.team_gap]
    for d in _divisors(form):
        shift = (packs[d] - 1).bit_length()
        magic = ((2**shift - packs[d]) << (64 if form.wide else 32)) // packs[d] + 1
        values += [packs[d], magic, shift]
    values += [layout.strides[p][d] for p, d in _free(form)]
    return Sizes(tuple(values), scratch, cleared)


def _scratch_users(sweep: Sweep, form: Form) -> list[int]:
    """The outputs that pass through scratch: as partial folds, or as sums in a wider eltype."""
    places = residences(sweep.function)
    folded = [i for i, fold in enumerate(sweep.folds) if fold and form.folds]
    return folded + [
        i
        for i, buffer in enumerate(sweep.function.accumulators, len(sweep.folds))
        if buffer.size and (places[buffer] == "registers" or buffer.dtype != sweep.dtypes[i])
    ]


def _divisors(form: Form) -> list[int]:
    """The dimensions that an index is divided by: all but the first of each side."""
    return [d for d in range(1, form.kept + form.walked) if d != form.kept]


def _free(form: Form) -> list[tuple[int, int]]:
    """The pattern and dimension of each stride that is not compiled in."""
    patterns = enumerate(form.patterns)
    return [(p, d) for p, pattern in patterns for d, letter in enumerate(pattern) if letter == "s"]
