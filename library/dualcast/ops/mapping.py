"""Applies a scalar function over broadcast arrays, and differentiates that, each in one kernel."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from dualcast.core.array import Array, Spec
from dualcast.core.basic import Copy, broadcast_axes, host_number, restore_axes
from dualcast.core.interpreter import bind, bind_all
from dualcast.core.primitive import Arrays, Derivatives, Fusible
from dualcast.devices.base import Fold, Shape
from dualcast.fusion.loop import CACHED_FUNCTIONS, Loop, Output, keep_outputs, without_unused
from dualcast.scalar import dtypes, ir
from dualcast.scalar.adjoint import Seed, adjoint
from dualcast.scalar.builder import Builder
from dualcast.scalar.dtypes import DType
from dualcast.scalar.table import ROWS
from dualcast.scalar.tangent import moving, with_tangents

_cached = lru_cache(CACHED_FUNCTIONS)
_adjoint, _with_tangents = _cached(adjoint), _cached(with_tangents)


class Cotangent(NamedTuple):
    """Where `live` is false, the value is a 0 that came from branches which were not taken."""

    value: Array
    live: Array | None = None


Seeds = tuple[Seed, ...]
_ABSENT: Seeds = ("absent",)
Cotangents = Sequence["Cotangent | None"]
Contributions = Iterator[tuple[int, Cotangent]]  # each for the input at a position


def map_function(function: ir.Function, operands: Arrays) -> list[Array]:
    """One array for each result. An operand has its parameter's eltype; a buffer's is whole."""
    return bind_all(Map(function), operands)


@dataclass(frozen=True)
class Map(Fusible):
    """With `axes`, it gives each result's sum over them, stored as `dtype`."""

    function: ir.Function
    axes: tuple[int, ...] = ()
    keepdims: bool = False
    dtype: DType | None = None
    remembers_outputs = False

    @property
    def name(self) -> str:
        return self.function.name

    def lower(self, *inputs: Spec) -> Loop:
        full = _index_space(self.function, inputs)
        sizes = [1 if axis in self.axes else size for axis, size in enumerate(full)]
        shape = tuple(n for axis, n in enumerate(sizes) if self.keepdims or axis not in self.axes)
        fold: Fold | None = "add" if self.axes else None
        outputs = [
            Output(shape, result.dtype if self.dtype is None else self.dtype, fold, self.axes)
            for result in self.function.results
        ]
        return Loop(self.function, full, tuple(outputs))

    def moving_outputs(self, active: Sequence[bool]) -> tuple[bool, ...]:
        return _moving_results(self.function, tuple(active))

    def remembers(self, inputs: Arrays, wanted: Sequence[bool]) -> Sequence[bool]:
        return _read_by_adjoint(self.function, tuple(wanted))

    def with_tangents(self, inputs: Arrays, tangents: Derivatives) -> tuple[Arrays, Arrays]:
        """The outputs and their tangents, by dual numbers."""
        active, given = _present(tangents)
        dual = replace(self, function=_with_tangents(self.function, active))
        both, count = bind_all(dual, [*inputs, *given]), len(self.function.results)
        return both[:count], both[count:]

    def contributions(self, cotangents: Cotangents, inputs: Arrays, wanted: Seeds) -> Contributions:
        if self.axes or self.dtype is not None:
            cotangents = [
                self._unfolded(cotangent, result.dtype, inputs)
                for cotangent, result in zip(cotangents, self.function.results, strict=True)
            ]
        return _pull_back(self.function, cotangents, inputs, wanted)

    def _unfolded(self, summed: Cotangent | None, dtype: DType, inputs: Arrays) -> Cotangent | None:
        if summed is None:
            return None
        full = _index_space(self.function, inputs)
        value = summed.value if summed.value.dtype == dtype else bind(Copy(dtype), summed.value)
        live = None if summed.live is None else restore_axes(summed.live, self.axes, full)
        return Cotangent(restore_axes(value, self.axes, full), live)


@dataclass(frozen=True)
class MapAdjoint(Fusible):
    """Takes a map's operands and its seeds, as `scalar.adjoint` orders them; gives cotangents.

    It is J(x)ᵀ s. Second derivatives are symmetric, so its own derivatives need only the tangent
    function J(x) u and the adjoint of that: the tapes inside it are never differentiated.
    """

    function: ir.Function
    wanted: Seeds
    seeds: Seeds
    remembers_outputs = False

    @property
    def positions(self) -> tuple[tuple[int, bool], ...]:
        """For each output, the operand that it belongs to, and whether it is a mask."""
        return _output_positions(self.function, self.wanted, self.seeds)

    def lower(self, *inputs: Spec) -> Loop:
        full, outputs = _index_space(self.function, inputs), []
        for position, is_mask in self.positions:
            shape, dtype = inputs[position]
            is_buffer = isinstance(self.function.params[position], ir.Buffer)
            axes = () if is_buffer else broadcast_axes(shape, full)
            fold: Fold | None = None if not axes else "maximum" if is_mask else "add"
            outputs.append(Output(shape, dtypes.bool_ if is_mask else dtype, fold, axes))
        return Loop(_adjoint(self.function, self.wanted, self.seeds).function, full, tuple(outputs))

    def remembers(self, inputs: Arrays, wanted: Sequence[bool]) -> Sequence[bool]:
        count = len(self.function.params)
        reads_seeds = any(wanted[:count])
        return [reads_seeds or i < count or x.dtype.kind == "b" for i, x in enumerate(inputs)]

    def _split(self, inputs: Arrays) -> tuple[Arrays, dict[int, tuple[int, Cotangent]]]:
        """The operands, and for each seeded result the seed's position and the seed."""
        count = position = len(self.function.params)
        seeds = {}
        for index, seed in enumerate(self.seeds):
            if seed != "absent":
                width = 2 if seed == "masked" else 1
                seeds[index] = position, Cotangent(*inputs[position : position + width])
                position += width
        return inputs[:count], seeds

    def tangent(self, tangents: Derivatives, inputs: Arrays, outputs: Arrays) -> Derivatives:
        operands, seeds = self._split(inputs)
        given: list[Cotangent | None] = [None] * len(self.seeds)
        moved = list(given)
        for index, (position, seed) in seeds.items():
            given[index], move = seed, tangents[position]
            moved[index] = None if move is None else Cotangent(move, seed.live)
        terms = list(_pull_back(self.function, moved, operands, self.wanted))
        active, moves = _present(tangents[: len(operands)])
        if moves:
            wanted = self.wanted + _ABSENT * len(moves)
            slope = _slope(self.function, active)
            terms += _pull_back(slope, given, [*operands, *moves], wanted)
        totals: dict[int, Array] = {}
        for position, (value, _) in terms:
            totals[position] = add(totals[position], value) if position in totals else value
        return [None if is_mask else totals.get(position) for position, is_mask in self.positions]

    def contributions(self, cotangents: Cotangents, inputs: Arrays, wanted: Seeds) -> Contributions:
        operands, seeds = self._split(inputs)
        plain: list[Array | None] = [None] * len(operands)
        for (position, _), cotangent in zip(self.positions, cotangents, strict=True):
            if cotangent is None:
                continue
            if cotangent.live is None or isinstance(self.function.params[position], ir.Buffer):
                plain[position] = cotangent.value
            else:
                alone = [cotangent.value if i == position else None for i in range(len(operands))]
                yield from self._along(alone, cotangent.live, operands, seeds, wanted)
        yield from self._along(plain, None, operands, seeds, wanted)

    def _along(
        self,
        direction: Derivatives,
        live: Array | None,
        operands: Arrays,
        seeds: dict[int, tuple[int, Cotangent]],
        wanted: Seeds,
    ) -> Contributions:
        """The gradient of ⟨J(x) u, s⟩ in x and s, for the direction u."""
        active, moves = _present(direction)
        if not moves:
            return
        slope, inputs = _slope(self.function, active), [*operands, *moves]
        given: list[Cotangent | None] = [None] * len(self.seeds)
        for index, (position, seed) in seeds.items():
            mask = _both(seed.live, live)
            given[index] = Cotangent(seed.value, mask)
            if wanted[position] != "absent":
                value = bind(Map(keep_outputs(slope, (index,))), *inputs)
                yield position, Cotangent(value if mask is None else _masked(mask, value), mask)
        wanted = wanted[: len(operands)] + _ABSENT * len(moves)
        yield from _pull_back(slope, given, inputs, wanted)


def _pull_back(
    function: ir.Function, cotangents: Cotangents, inputs: Arrays, wanted: Seeds
) -> Contributions:
    given = [cotangent for cotangent in cotangents if cotangent is not None]
    if not given or not _chosen(wanted):
        return
    if _hands_seed_on(function, wanted) and given[0].live is None:
        full = _index_space(function, inputs)
        if given[0].value.shape == full:
            yield from ((position, given[0]) for position in _chosen(wanted))
            return
    seeds: Seeds = tuple(
        "absent" if one is None else "plain" if one.live is None else "masked" for one in cotangents
    )
    primitive = MapAdjoint(function, wanted, seeds)
    parts = [part for cotangent in given for part in cotangent if part is not None]
    outputs = dict(zip(primitive.positions, bind_all(primitive, [*inputs, *parts]), strict=True))
    for (position, is_mask), output in outputs.items():
        if not is_mask:
            yield position, Cotangent(output, outputs.get((position, True)))


def _index_space(function: ir.Function, inputs: Sequence[Spec | Array]) -> Shape:
    pairs = zip(function.params, inputs, strict=False)
    shapes = list(dict.fromkeys(x.shape for param, x in pairs if isinstance(param, ir.Var)))
    try:
        return shapes[0] if len(shapes) == 1 else np.broadcast_shapes(*shapes)
    except ValueError:
        listed = " and ".join(map(str, shapes))
        raise ValueError(f"{function.name}: shapes {listed} do not broadcast together") from None


def _chosen(wanted: Seeds) -> list[int]:
    return [position for position, want in enumerate(wanted) if want != "absent"]


def _present(derivatives: Derivatives) -> tuple[tuple[bool, ...], list[Array]]:
    given = [one for one in derivatives if one is not None]
    return tuple(one is not None for one in derivatives), given


@_cached
def _slope(function: ir.Function, active: tuple[bool, ...]) -> ir.Function:
    count = len(function.results)
    return keep_outputs(_with_tangents(function, active), tuple(range(count, 2 * count)))


@_cached
def _moving_results(function: ir.Function, active: tuple[bool, ...]) -> tuple[bool, ...]:
    found = moving(
        function, [one for one, flag in zip(function.params, active, strict=True) if flag]
    )
    return tuple(result in found for result in function.results)


@_cached
def _read_by_adjoint(function: ir.Function, active: tuple[bool, ...]) -> tuple[bool, ...]:
    wanted = tuple("masked" if flag else "absent" for flag in active)
    seeds = tuple("plain" if moves else "absent" for moves in _moving_results(function, active))
    _, used = without_unused(_adjoint(function, wanted, seeds).function)
    # Higher orders run the slope, which keeps what the adjoint drops: checks, and what they read.
    used += without_unused(_slope(function, active))[1]
    return tuple(position in used for position in range(len(function.params)))


@_cached
def _hands_seed_on(function: ir.Function, wanted: Seeds) -> bool:
    """Whether each wanted cotangent is just the seed, as for a sum, so that no kernel is needed."""
    if len(function.results) != 1:
        return False
    derived = _adjoint(function, wanted, ("plain",)).function
    return not derived.accumulators and all(one is derived.params[-1] for one in derived.results)


@_cached
def _output_positions(
    function: ir.Function, wanted: Seeds, seeds: Seeds
) -> tuple[tuple[int, bool], ...]:
    chosen = _chosen(wanted)
    shared = [position for position in chosen if isinstance(function.params[position], ir.Buffer)]
    return (
        *((position, False) for position in chosen if position not in shared),
        *((position, True) for position in _adjoint(function, wanted, seeds).masked),
        *((position, False) for position in shared),
    )


@lru_cache(None)
def row_function(name: str, *eltypes: DType) -> ir.Function:
    builder = Builder()
    params = [builder.parameter(dtype) for dtype in eltypes]
    return builder.finish(name, [builder.apply(ROWS[name], params)])


def apply_row(name: str, *arrays: Array) -> Array:
    return bind(Map(row_function(name, *(x.dtype for x in arrays))), *arrays)


def add(first: Array, second: Array) -> Array:
    return apply_row("add", first, second)


def _both(first: Array | None, second: Array | None) -> Array | None:
    if first is None or second is None:
        return second if first is None else first
    return apply_row("logical_and", first, second)


def _masked(live: Array, value: Array) -> Array:
    return apply_row("where", live, value, host_number(dtypes.cast_number(0, value.dtype)))
