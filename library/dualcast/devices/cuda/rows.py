"""Lays out a chain as one kernel, in which a team of threads holds each row in its registers."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from dualcast.devices.base import Chain
from dualcast.devices.cuda.analysis import weight
from dualcast.devices.cuda.geometry import divide_up, power_above
from dualcast.devices.cuda.layout import PACK_BYTES, THREADS, View, element_strides
from dualcast.devices.cuda.signature import Sizes
from dualcast.scalar import ir
from dualcast.scalar.dtypes import DType

_USUAL_PACKS = 4  # for each thread
_MOST_HELD_BYTES = 512  # half of a thread's registers
_MOST_HELD_ELEMENTS = 32
_MOST_WEIGHT = 8000  # beyond it, arithmetic outweighs the passes saved, and compiling is slow


class RowForm(NamedTuple):
    """The part of the layout that is compiled in."""

    width: int
    unroll: int  # packs of a row that each thread holds
    full: bool  # no thread is ever idle, so stages can share what they both compute
    # For each operand that is an array, whether it changes from row to row, and along a row.
    moves: tuple[tuple[bool, bool] | None, ...]


class RowLayout(NamedTuple):
    form: RowForm
    rows: int
    packs: int  # in a row
    team_size: int
    strides: tuple[int, ...]  # from row to row, of the operands that have one


def value_dtypes(chain: Chain) -> dict[int, DType]:
    """The eltype of each value that is read or made."""
    found = {}
    for stage in chain.stages:
        params = zip(stage.inputs, stage.sweep.function.params, strict=True)
        found.update({number: param.dtype for number, param in params})
        found.update(zip(stage.outputs, stage.sweep.dtypes, strict=True))
    return found


def totals_of(chain: Chain) -> dict[int, DType]:
    """The values that are folded over everything, each with the eltype that it is folded in."""
    return {
        number: result.dtype
        for stage in chain.stages
        for number, fold, result in zip(
            stage.outputs, stage.sweep.folds, stage.sweep.function.results, strict=True
        )
        if fold and stage.folds_all
    }


def arrange_rows(chain: Chain, views: Sequence[View | None]) -> RowLayout | None:
    """None where separate sweeps do better, or do what this kernel cannot."""
    *leading, length = chain.shape
    dtypes = value_dtypes(chain)
    strides: dict[int, tuple[int, int]] = {}
    for i, view in enumerate(views):
        if view:
            *outer, along = element_strides(view, dtypes[i].itemsize, len(chain.shape))
            across = _merged_stride(leading, outer)
            if across is None or along not in (0, 1):
                return None
            strides[i] = across, along

    whole = [stage for stage in chain.stages if stage.shape == chain.shape]
    made = [n for s in whole for n, fold in zip(s.outputs, s.sweep.folds, strict=True) if not fold]
    dense = [i for i, (_, along) in strides.items() if along]
    width = min(8, PACK_BYTES // max((dtypes[i].itemsize for i in dense + made), default=16))
    for i in dense:
        view = views[i]
        if strides[i][0] % width or (view and view.misalignment % (width * dtypes[i].itemsize)):
            width = 1
    width = 1 if length % width else width
    team_size = min(THREADS, power_above(divide_up(length // width, _USUAL_PACKS)))
    unroll = divide_up(length // width, team_size)

    reused = {number for stage in whole for number in stage.inputs}
    held = [i for i in dense if strides[i][0]] + [number for number in made if number in reused]
    steps = (step for stage in chain.stages for step in ir.steps(stage.sweep.function.body))
    elements = width * unroll
    if (
        elements > _MOST_HELD_ELEMENTS
        or elements * sum(dtypes[i].itemsize for i in held) > _MOST_HELD_BYTES
        or elements * sum(weight(stage.sweep.function.body) for stage in whole) > _MOST_WEIGHT
        or any(step.op in ("print", "assert") for step in steps)  # a whole team would say each
    ):
        return None
    moves = tuple(
        (bool(strides[i][0]), bool(strides[i][1])) if i in strides else None
        for i in range(len(views))
    )
    moving = tuple(across for across, _ in strides.values() if across)
    rows = math.prod(leading)
    full = length == elements * team_size and rows * team_size % THREADS == 0
    return RowLayout(RowForm(width, unroll, full, moves), rows, length // width, team_size, moving)


def _merged_stride(lengths: Sequence[int], strides: Sequence[int]) -> int | None:
    """The one stride that steps through all these dimensions, if there is one."""
    real = [(n, stride) for n, stride in zip(lengths, strides, strict=True) if n != 1]
    in_line = all(outer == n * inner for (_, outer), (n, inner) in pairwise(real))
    return (real[-1][1] if real else 0) if in_line else None


def spread_rows(chain: Chain, layout: RowLayout, resident: int) -> tuple[int, Sizes]:
    """The number of blocks, and what goes into the last fields of `row_source`."""
    totals = totals_of(chain)
    tiles = divide_up(layout.rows, THREADS // layout.team_size)
    blocks = min(tiles, resident if totals else 2**31 - 1)
    room = PACK_BYTES * blocks if blocks > 1 else 0  # no eltype is longer
    offsets = (room * i for i in range(len(totals)))
    values = (*offsets, layout.rows, tiles, *layout.strides, layout.packs, layout.team_size)
    return blocks, Sizes(values, room * len(totals), ())
