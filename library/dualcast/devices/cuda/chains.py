"""The source of a chain: each stage's function, and a kernel that takes a row through them all."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from dualcast.devices.base import Chain, Stage
from dualcast.devices.cuda.layout import THREADS
from dualcast.devices.cuda.render import Renderer
from dualcast.devices.cuda.rows import RowForm, totals_of, value_dtypes
from dualcast.devices.cuda.source import (
    Field,
    Source,
    assemble,
    entry_point,
    integer_field,
    pointer_field,
    scalar_field,
)
from dualcast.devices.cuda.spelling import Code, c_type, converted

NAME = "rows"


def chain_source(chain: Chain, form: RowForm) -> Source:
    writer = _Writer(chain, form)
    for number, stage in enumerate(chain.stages):
        Renderer(stage.sweep.function, writer.code).define(f"stage{number}")
    fields = writer.fields()
    with entry_point(writer.code, NAME, fields, THREADS):
        writer.kernel()
    return assemble(NAME, writer.code, fields, ())


class _Writer:
    """In the kernel, values are x0, x1, …: first the operands, then what the stages make."""

    def __init__(self, chain: Chain, form: RowForm) -> None:
        self.chain, self.form, self.code = chain, form, Code()
        self.dtypes, self.totals = value_dtypes(chain), totals_of(chain)
        self.types = {number: c_type(dtype) for number, dtype in self.dtypes.items()}
        self.arrays = {i: moves for i, moves in enumerate(form.moves) if moves}
        # How a value that differs along a row is indexed.
        self.indices = {
            i: "[u][v]" if moves[0] else "[v]" for i, moves in self.arrays.items() if moves[1]
        }

    def fields(self) -> list[Field]:
        fields = [pointer_field("dc::Log", "messages")]
        for i, moves in enumerate(self.form.moves):
            pointer = pointer_field(f"const {self.types[i]}", f"x{i}")
            fields.append(pointer if moves else scalar_field(self.dtypes[i], f"x{i}"))
        fields += [pointer_field(self.types[i], f"x{i}") for i in self.chain.outputs]
        fields += [pointer_field("uint32", "counters"), pointer_field("char", "scratch")]
        strides = [f"stride{i}" for i, (across, _) in self.arrays.items() if across]
        long = [*(f"x{i}_scratch" for i in self.totals), "rows", "tiles", *strides]
        fields += [integer_field("int64", name) for name in long]
        return fields + [integer_field("uint32", name) for name in ("packs", "team_size")]

    def kernel(self) -> None:
        code = self.code
        code("const Arguments& a = arguments;")
        for i, moves in enumerate(self.form.moves):
            if not (moves and any(moves)):
                code(f"const auto x{i} = {'*' if moves else ''}a.x{i};")
        for stage in self.chain.stages:
            if stage.folds_all:
                self._open_folds(stage)
        with code.braces("for (int64 tile = blockIdx.x; tile < a.tiles; tile += gridDim.x)"):
            code("const dc::Team team(a.team_size, 1, 0, 1, 0);")
            code("const int64 row = tile * team.slots() + team.slot;")
            code("const uint32 packs = row < a.rows ? a.packs : 0;")
            code("const bool leads = team.member == 0 && packs;")
            self._read_row()
            for number, stage in enumerate(self.chain.stages):
                whole = stage.shape == self.chain.shape
                (self._along_row if whole else self._once_for_row)(number, stage)
        if self.totals:
            code("const dc::Team grid(dc::THREADS, 1, blockIdx.x, gridDim.x, 0);")
            names = ", ".join(f"x{i}_total" for i in self.totals)
            with code.braces(f"if (dc::finish(grid, a.counters, {names}))"):
                for i, dtype in self.totals.items():
                    if i in self.chain.outputs:
                        code(f"*a.x{i} = {converted(f'x{i}_total[0]', dtype, self.dtypes[i])};")

    def _read_row(self) -> None:
        held = [i for i, moves in self.arrays.items() if all(moves)]
        width = self.form.width
        for i in held:
            self.code(f"dc::Loaded<{self.types[i]}, {width}> x{i}[{self.form.unroll}];")
        with self._each_pack():
            for i in held:
                self.code(f"x{i}[u] = dc::load<{width}>(a.x{i} + row * a.stride{i} + column);")
        for i, (across, along) in self.arrays.items():
            if across and not along:
                self.code(
                    f"const auto x{i} = packs ? a.x{i}[row * a.stride{i}] : {self.types[i]}{{}};"
                )

    def _along_row(self, number: int, stage: Stage) -> None:
        code, width, unroll = self.code, self.form.width, self.form.unroll
        stored = [i for i, fold in zip(stage.outputs, stage.sweep.folds, strict=True) if not fold]
        folded = {} if stage.folds_all else self._open_folds(stage)
        for i in stored:
            code(f"dc::Pack<{self.types[i]}, {width}> x{i}[{unroll}];")
            self.indices[i] = "[u][v]"
        with self._each_pack():
            for i in dict.fromkeys(stage.inputs):
                if self.indices.get(i) == "[v]":  # the same for every row, so it is in the cache
                    code(f"const auto x{i} = dc::load<{width}>(a.x{i} + column);")
            with code.unrolled("v", width):
                self._apply(number, stage)
            for i in stored:
                if i in self.chain.outputs:
                    code(f"dc::store(a.x{i} + row * a.packs * {width} + column, x{i}[u]);")
        for i, total in folded.items():
            code(f"const auto x{i} = {total};")
        self._store_for_row(list(folded))

    def _once_for_row(self, number: int, stage: Stage) -> None:
        stored = [i for i, fold in zip(stage.outputs, stage.sweep.folds, strict=True) if not fold]
        self.code(*(f"{self.types[i]} x{i}{{}};" for i in stored))
        with self.code.braces("if (packs)"):
            self._apply(number, stage, taking="if (leads) ")
        self._store_for_row(stored)

    def _store_for_row(self, values: list[int]) -> None:
        self.code(*(f"if (leads) a.x{i}[row] = x{i};" for i in values if i in self.chain.outputs))

    def _open_folds(self, stage: Stage) -> dict[int, str]:
        """Gives what spells each one's value over a row, for all of the team."""
        shared = {}
        sweep = stage.sweep
        for i, fold, result in zip(stage.outputs, sweep.folds, sweep.function.results, strict=True):
            if fold:
                op = f"dc::{fold.title()}"
                scratch = f"a.scratch + a.x{i}_scratch" if stage.folds_all else "nullptr"
                self.code(f"dc::Totals<{op}, {c_type(result.dtype)}, 1> x{i}_total({scratch});")
                total = f"team.share<{op}>(x{i}_total[0])"
                shared[i] = converted(total, result.dtype, self.dtypes[i])
        return shared

    def _apply(self, number: int, stage: Stage, taking: str = "") -> None:
        sweep = stage.sweep
        made = list(zip(stage.outputs, sweep.folds, sweep.function.results, strict=True))
        self.code(*(f"{c_type(result.dtype)} r{i}{{}};" for i, _, result in made))
        arguments = [*map(self._value, stage.inputs), *(f"r{i}" for i in stage.outputs)]
        self.code(f"stage{number}({', '.join(arguments)});")
        for i, fold, result in made:
            if fold:
                self.code(f"{taking}x{i}_total.take(0, r{i});")
            else:
                self.code(f"{self._value(i)} = {converted(f'r{i}', result.dtype, self.dtypes[i])};")

    def _value(self, i: int) -> str:
        return f"x{i}{self.indices.get(i, '')}"

    @contextmanager
    def _each_pack(self) -> Iterator[None]:
        with self.code.unrolled("u", self.form.unroll):
            self.code("const uint32 n = team.member + u * team.size;")
            self.code(f"const uint32 column = n * {self.form.width};")
            with nullcontext() if self.form.full else self.code.braces("if (n < packs)"):
                yield
