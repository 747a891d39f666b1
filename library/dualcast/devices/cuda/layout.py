"""Reduces a sweep's shape and strides to the fewest dimensions, in the order that suits memory.

Threads share out the *kept* dimensions, one team for each folded result, and each team *walks* the
others. With nothing to keep, the whole grid is one team. Neighbouring threads take neighbouring
packs of the *lane* dimension, which is the last one walked or the last one kept.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from dualcast.devices.base import Shape, Sweep
from dualcast.devices.cuda.analysis import weight
from dualcast.scalar import ir

THREADS = 256  # as in the prelude
NARROW_LIMIT = 2**31 - 2**24  # 32-bit indices need room to step past the end
PACK_BYTES = 16
_BYTES_IN_FLIGHT = 64  # for each thread: what it takes to hide the latency of fast memory
_UNROLLED_WEIGHT = 800  # beyond it, arithmetic hides that latency, and compiling is slow
_PACK_WEIGHT = 1200  # beyond it, the loads are too small a share to be worth a wider pack
_HEAVY_WEIGHT = 30
_TILE = 32  # elements each way, where operands disagree on which dimension is contiguous


class View(NamedTuple):
    """All that a kernel's layout depends on, of one array."""

    shape: Shape
    strides: Shape  # in bytes
    misalignment: int  # its address modulo 16


class Form(NamedTuple):
    """The part of a layout that is compiled in."""

    kept: int  # dimensions
    walked: int
    folds: bool  # false where each fold has a single term, and so is only stored
    lane_is_kept: bool
    width: int  # elements in a pack
    unroll: int  # packs that a thread loads before it uses any
    wide: bool  # 64-bit indices
    # For each distinct set of strides, a letter a dimension: 0, 1 (the lane only) or s for any.
    patterns: tuple[str, ...]
    arrays: tuple[int | None, ...]  # the pattern of each parameter that has one, then each result

    @property
    def lane(self) -> int:
        return self.kept - 1 if self.lane_is_kept else self.kept + self.walked - 1


class Layout(NamedTuple):
    form: Form
    lengths: Shape  # in elements: the kept dimensions, then the walked
    strides: tuple[Shape, ...]  # in elements, for each pattern
    is_heavy: bool  # arithmetic takes about as long as memory does, or longer
    crossed: bool  # an operand is contiguous along the side, kept or walked, that the lane is not

    @property
    def packs(self) -> Shape:
        form = self.form
        return tuple(n // form.width if d == form.lane else n for d, n in enumerate(self.lengths))


class _Dimension(NamedTuple):
    length: int
    strides: Shape  # of each array, in elements


class _Array(NamedTuple):
    strides: Shape
    itemsize: int
    misalignment: int
    traffic: int  # what an element weighs in choosing the lane: a scattered store costs double


def element_strides(view: View, itemsize: int, rank: int) -> Shape:
    """Once it is broadcast to that rank."""
    own = [0 if n == 1 else s // itemsize for n, s in zip(view.shape, view.strides, strict=True)]
    return (*[0] * (rank - len(own)), *own)


def arrange(sweep: Sweep, shape: Shape, views: Sequence[View | None], out: View | None) -> Layout:
    """`views` has None for each operand that is passed by value."""
    folds = any(sweep.folds) and math.prod(shape[axis] for axis in sweep.axes) != 1
    described = _describe(sweep, shape, views, out, folds)
    arrays = [array for array in described if array]
    sides: tuple[list[_Dimension], list[_Dimension]] = [], []
    for axis, length in enumerate(shape):
        if length != 1:
            dimension = _Dimension(length, tuple(array.strides[axis] for array in arrays))
            sides[not folds or axis in sweep.axes].append(dimension)
    trivial = math.prod(shape) <= 1
    if trivial:
        kept, walked = _placeholders(*sides, arrays)
        lane_is_kept = crossed = False
    else:
        kept, walked = (_collapse(side, arrays) for side in sides)
        lane_is_kept, crossed = _choose_lane(kept, walked, arrays)

    dimensions = kept + walked
    lane = len(kept if lane_is_kept else dimensions) - 1
    strides = [tuple(one.strides[i] for one in dimensions) for i in range(len(arrays))]
    distinct = tuple(dict.fromkeys(strides))
    numbers = iter([distinct.index(one) for one in strides])
    heaviness = weight(sweep.function.body)
    width = 1 if trivial else _width(dimensions, lane, arrays, heaviness)
    loaded = zip(arrays, strides, strict=True)
    pack_bytes = width * sum(
        a.itemsize for a, one in loaded if a.traffic == a.itemsize and all(one)
    )
    wanted = -(-_BYTES_IN_FLIGHT // max(pack_bytes, PACK_BYTES // 2))
    affordable = min(_UNROLLED_WEIGHT // (width * heaviness), 8 if width == 1 else 4)
    lengths = tuple(one.length for one in dimensions)
    reaches = (sum(abs(s) * n for s, n in zip(one, lengths, strict=True)) for one in distinct)
    form = Form(
        kept=len(kept),
        walked=len(walked),
        folds=folds,
        lane_is_kept=lane_is_kept,
        width=width,
        unroll=1 if trivial else max(1, min(wanted, affordable)),
        wide=max([math.prod(lengths), *reaches]) >= NARROW_LIMIT,
        patterns=tuple(_pattern(one, lane) for one in distinct),
        arrays=tuple(next(numbers) if array else None for array in described),
    )
    return Layout(form, lengths, distinct, heaviness >= _HEAVY_WEIGHT, crossed)


def _describe(
    sweep: Sweep, shape: Shape, views: Sequence[View | None], out: View | None, folds: bool
) -> list[_Array | None]:
    def array(view: View, itemsize: int, traffic: int) -> _Array:
        strides = element_strides(view, itemsize, len(shape))
        return _Array(strides, itemsize, view.misalignment, traffic * itemsize)

    arrays = [
        array(view, param.dtype.itemsize, 1) if view and isinstance(param, ir.Var) else None
        for param, view in zip(sweep.function.params, views, strict=True)
    ]
    results = zip(sweep.folds, sweep.dtypes, sweep.output_shapes(shape), strict=False)
    for fold, dtype, extent in results:
        strides = tuple(math.prod(extent[d + 1 :]) * dtype.itemsize for d in range(len(extent)))
        traffic = 0 if fold and folds else 2
        arrays.append(array(out or View(extent, strides, 0), dtype.itemsize, traffic))
    return arrays


def _placeholders(
    kept: list[_Dimension], walked: list[_Dimension], arrays: list[_Array]
) -> tuple[list[_Dimension], list[_Dimension]]:
    """For at most one element. No operand is constant, so none is read ahead of the walk."""
    moving = tuple(int(array.traffic > 0) for array in arrays)
    results = _Dimension(math.prod(one.length for one in kept), (1,) * len(arrays))
    terms = _Dimension(math.prod(one.length for one in walked), moving)
    return [results] if kept else [], [terms]


def _collapse(dimensions: list[_Dimension], arrays: list[_Array]) -> list[_Dimension]:
    """Sorts from the longest steps through memory to the shortest, and merges what is in line."""

    def distance(dimension: _Dimension) -> int:
        steps = zip(dimension.strides, arrays, strict=True)
        return sum(abs(stride) * max(1, array.traffic) for stride, array in steps)

    merged: list[_Dimension] = []
    for inner in sorted(dimensions, key=distance, reverse=True):
        if merged and merged[-1].strides == tuple(s * inner.length for s in inner.strides):
            merged[-1] = _Dimension(merged[-1].length * inner.length, inner.strides)
        else:
            merged.append(inner)
    return merged


def _choose_lane(
    kept: list[_Dimension], walked: list[_Dimension], arrays: list[_Array]
) -> tuple[bool, bool]:
    """Moves the lane to the end of its side. Says whether that is `kept`, and if sides cross."""

    def merit(dimension: _Dimension, others: bool = False) -> int:
        """The traffic that is dense along a dimension. A broadcast's comes from the cache."""
        return sum(
            array.traffic
            for i, array in enumerate(arrays)
            if abs(dimension.strides[i]) == 1
            and all(one.strides[i] for one in kept + walked)
            and not (others and abs(lane.strides[i]) == 1)
        )

    def closeness(dimension: _Dimension) -> int:
        return -sum(abs(s) * a.traffic for s, a in zip(dimension.strides, arrays, strict=True))

    lane = max(reversed(kept + walked), key=lambda one: (merit(one), closeness(one)))
    side = walked if any(one is lane for one in walked) else kept
    rival = max(reversed(kept + walked), key=lambda one: merit(one, others=True))
    contested = merit(rival, others=True) > 0 and lane.length > _TILE
    tiled = contested and lane.length % _TILE == 0 and any(one is rival for one in side)
    side[:] = [one for one in side if one is not lane and not (tiled and one is rival)]
    side += _tiles(rival, lane) if tiled else [lane]
    return side is kept, contested and not tiled


def _tiles(rival: _Dimension, lane: _Dimension) -> list[_Dimension]:
    """Splits both, so that a block covers a square and uses all that it brings into the cache."""

    def split(dimension: _Dimension, inner: int) -> tuple[_Dimension, _Dimension]:
        strides = tuple(stride * inner for stride in dimension.strides)
        return _Dimension(dimension.length // inner, strides), _Dimension(inner, dimension.strides)

    lane_outer, lane_inner = split(lane, _TILE)
    if rival.length % _TILE or rival.length == _TILE:
        return [lane_outer, rival, lane_inner]
    rival_outer, rival_inner = split(rival, _TILE)
    return [rival_outer, lane_outer, rival_inner, lane_inner]


def _width(dimensions: list[_Dimension], lane: int, arrays: list[_Array], heaviness: int) -> int:
    dense = [
        i for i, array in enumerate(arrays) if array.traffic and dimensions[lane].strides[i] == 1
    ]
    if not dense:
        return 1
    width = min(8, PACK_BYTES // max(arrays[i].itemsize for i in dense))
    while width > 1 and width * heaviness > _PACK_WEIGHT:
        width //= 2
    others = dimensions[:lane] + dimensions[lane + 1 :]
    ragged = others and dimensions[lane].length % width  # a single dimension may end in a tail
    misaligned = any(
        arrays[i].misalignment % (width * arrays[i].itemsize)
        or any(one.strides[i] % width for one in others)
        for i in dense
    )
    return 1 if ragged or misaligned else width


def _pattern(strides: Shape, lane: int) -> str:
    letters = (
        "0" if s == 0 else "1" if (s, d) == (1, lane) else "s" for d, s in enumerate(strides)
    )
    return "".join(letters)
