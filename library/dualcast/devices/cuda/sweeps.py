"""The source of a sweep: its function as `element`, and a kernel that takes it over a layout."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import nullcontext

from dualcast.devices.base import Sweep
from dualcast.devices.cuda.layout import THREADS, Form
from dualcast.devices.cuda.render import Renderer
from dualcast.devices.cuda.residence import residences
from dualcast.devices.cuda.signature import count_type, fields_of, offset_type
from dualcast.devices.cuda.source import Source, assemble, entry_point
from dualcast.devices.cuda.spelling import Code, c_type, converted
from dualcast.scalar import ir


def sweep_source(sweep: Sweep, form: Form) -> Source:
    writer, name, fields = _Writer(sweep, form), sweep.function.name, fields_of(sweep, form)
    writer.element()
    with entry_point(writer.code, name, fields, THREADS):
        writer.kernel()
    return assemble(name, writer.code, fields, writer.renderer.sites)


class _Writer:
    """In the kernel, operands are x0, x1, … and outputs y0, y1, …; `a` holds the arguments."""

    def __init__(self, sweep: Sweep, form: Form) -> None:
        self.sweep, self.function, self.form = sweep, sweep.function, form
        self.code = Code()
        self.renderer = Renderer(self.function, self.code)
        self.count, self.offset = count_type(form), offset_type(form)
        self.places = residences(self.function)
        self.accumulators = dict(enumerate(self.function.accumulators, len(sweep.folds)))
        self.kept, self.walked = range(form.kept), range(form.kept, form.kept + form.walked)
        split = len(self.function.params)
        # Patterns by number, of the operands that are arrays and of the two kinds of result.
        self.operands = {i: p for i, p in enumerate(form.arrays[:split]) if p is not None}
        results = {i: p for i, p in enumerate(form.arrays[split:]) if p is not None}
        self.folded = {i: p for i, p in results.items() if sweep.folds[i] and form.folds}
        self.stored = {i: p for i, p in results.items() if i not in self.folded}

    def element(self) -> None:
        tallies = {buffer: self._tally_type(buffer) for buffer in self.function.accumulators}
        self.renderer.define("element", tallies)

    def kernel(self) -> None:
        code = self.code
        code("const Arguments& a = arguments;")
        code("const uint32 block = blockIdx.x + gridDim.x * blockIdx.y;")
        code("const dc::Team grid(dc::THREADS, 1, block, gridDim.x * gridDim.y, 0);")
        self._read_constants()
        self._open_accumulators()
        totals = [f"y{i}" for i, one in self.accumulators.items() if self._is_private(one)]
        if self.form.kept:
            self._tiles()
        else:
            totals = self._open_folds() + totals
            self._walk("grid")
        self._close(totals)

    def _read_constants(self) -> None:
        for i, param in enumerate(self.function.params):
            if isinstance(param, ir.Buffer) and self.places[param] == "registers":
                self.code(f"{c_type(param.dtype)} x{i}[{param.size}];")
                with self.code.unrolled("k", param.size or 0):
                    self.code(f"x{i}[k] = a.x{i}[k];")
            elif i not in self.operands or not self._moves(
                self.operands[i], self.kept, self.walked
            ):
                self.code(f"const auto x{i} = {'*' if i in self.operands else ''}a.x{i};")

    def _open_accumulators(self) -> None:
        for i, buffer in self.accumulators.items():
            type_ = self._tally_type(buffer)
            if self.places[buffer] == "shared":
                self.code(f"__shared__ {c_type(buffer.dtype)} y{i}_sums[{buffer.size}];")
                self.code(f"{type_} y{i}(y{i}_sums);")
            elif self._is_private(buffer):
                self.code(f"{type_} y{i}(a.scratch + a.y{i}_scratch);")
            else:
                self.code(f"{type_} y{i}{{{self._global_sums(i) if buffer.size else 'nullptr'}}};")

    def _open_folds(self) -> list[str]:
        width = self.form.width if self.form.lane_is_kept else 1
        for i in self.folded:
            fold, type_ = str(self.sweep.folds[i]).title(), c_type(self.function.results[i].dtype)
            self.code(f"dc::Totals<dc::{fold}, {type_}, {width}> y{i}(a.scratch + a.y{i}_scratch);")
        return [f"y{i}" for i in self.folded]

    def _tiles(self) -> None:
        code, form = self.code, self.form
        with code.braces(
            f"for ({self.count} tile = blockIdx.x; tile < a.tiles; tile += gridDim.x)"
        ):
            code("const dc::Team team(a.team_size, a.team_gap, blockIdx.y, gridDim.y, tile);")
            code(f"const {self.count} kept = tile * team.slots() + team.slot;")
            totals = ", ".join(self._open_folds())
            with code.braces("if (kept < a.kept)"):
                patterns = [*self.operands.values(), *self.stored.values()]
                self._locate("kept", self.kept, patterns, form.width, "base")
                for i, pattern in self.operands.items():
                    if self._moves(pattern, self.kept) and not self._moves(pattern, self.walked):
                        code(f"auto x{i} = {self._load(i, f'base{pattern}', form.width)};")
                self._walk("team")
            with code.braces(f"if (dc::finish(team, a.counters + 2, {totals}) && kept < a.kept)"):
                self._locate("kept", self.kept, self.folded.values(), form.width, "base")
                with code.unrolled("v", form.width if form.lane_is_kept else 1):
                    for i, pattern in self.folded.items():
                        place = f"base{pattern} + v * {self._stride(pattern, form.lane)}"
                        code(f"a.y{i}[{place}] = {self._as_stored(i, f'y{i}[v]')};")

    def _walk(self, team: str) -> None:
        form, count = self.form, self.count
        self.code(f"const {count} start = {count}({team}.part) * {team}.size + {team}.member;")
        self.code(f"const {count} step = {count}({team}.parts) * {team}.size;")
        self._loop("start", "a.walked", form.width, form.unroll)
        if form.width > 1 and form.kept + form.walked == 1:
            self.code("// What is left after the last whole pack.")
            self._loop(f"a.walked * {form.width} + start", "a.elements", 1, 1)

    def _loop(self, start: str, end: str, width: int, unroll: int) -> None:
        """Starts all its loads before it uses any."""
        code, lane = self.code, self.form.lane
        loaded = {i: p for i, p in self.operands.items() if self._moves(p, self.walked)}
        code("#pragma unroll 1")
        with code.braces(f"for ({self.count} n = {start}; n < {end}; n += {unroll} * step)"):
            for i, pattern in loaded.items():
                type_ = c_type(self.function.params[i].dtype)
                holders = {"0": type_, "1": f"dc::Loaded<{type_}, {width}>"}
                holder = holders.get(self._stride(pattern, lane), f"dc::Pack<{type_}, {width}>")
                code(f"{holder} x{i}[{unroll}];")
            with code.unrolled("u", unroll), code.braces(f"if (n + u * step < {end})"):
                self._locate("n + u * step", self.walked, loaded.values(), width, "at")
                for i, pattern in loaded.items():
                    code(f"x{i}[u] = {self._load(i, f'at{pattern}', width)};")
            with code.unrolled("u", unroll), code.braces(f"if (n + u * step < {end})"):
                for i in self.stored:
                    code(f"dc::Pack<{c_type(self.sweep.dtypes[i])}, {width}> y{i};")
                with code.unrolled("v", width):
                    self._apply()
                self._locate("n + u * step", self.walked, self.stored.values(), width, "at")
                for i, pattern in self.stored.items():
                    to, stride = f"a.y{i} + at{pattern}", self._stride(pattern, lane)
                    dense = stride == "1"
                    code(
                        f"dc::store({to}, y{i});"
                        if dense
                        else f"dc::scatter({to}, {stride}, y{i});"
                    )

    def _apply(self) -> None:
        arguments = []
        for i in range(len(self.function.params)):
            indices = (
                (("[u]", self.walked), ("[v]", [self.form.lane])) if i in self.operands else ()
            )
            used = (index for index, side in indices if self._moves(self.operands[i], side))
            arguments.append(f"x{i}{''.join(used)}")
        arguments += [f"y{i}" for i in self.accumulators]
        for i, result in enumerate(self.function.results):
            self.code(f"{c_type(result.dtype)} r{i}{{}};")
            arguments.append(f"r{i}")
        self.code(f"element({', '.join(arguments + ['a.messages'] * bool(self.renderer.sites))});")
        self.code(*(f"y{i}[v] = {self._as_stored(i, f'r{i}')};" for i in self.stored))
        self.code(
            *(f"y{i}.take({'v' if self.form.lane_is_kept else 0}, r{i});" for i in self.folded)
        )

    def _close(self, totals: list[str]) -> None:
        """Ends what the whole grid adds up."""
        code, narrowed = self.code, {}
        for i, buffer in self.accumulators.items():
            if self.places[buffer] == "shared":
                code(f"y{i}.add_to({self._global_sums(i)});")
            if (
                buffer.size
                and not self._is_private(buffer)
                and buffer.dtype != self.sweep.dtypes[i]
            ):
                narrowed[i] = buffer.size
        if totals:
            with code.braces(f"if (dc::finish(grid, a.counters, {', '.join(totals)}))"):
                for i in (int(total[1:]) for total in totals):
                    size = self.accumulators[i].size if i in self.accumulators else None
                    with code.unrolled("k", size) if size else nullcontext():
                        k = "k" if size else "0"
                        code(f"a.y{i}[{k}] = {self._as_stored(i, f'y{i}[{k}]')};")
        if narrowed:
            with code.braces("if (dc::last_to_arrive(a.counters + 1, grid.parts))"):
                for i, size in narrowed.items():
                    code(f"dc::convert_in_block(a.y{i}, {self._global_sums(i)}, {size});")

    def _locate(
        self, index: str, side: range, patterns: Iterable[int], width: int, name: str
    ) -> None:
        """Declares each pattern's offset at a flat index into one side's packs."""
        wanted = dict.fromkeys(patterns)
        if not wanted:
            return
        self.code(f"{self.count} rest = {index};")
        for d in reversed(side):
            coordinate = "rest" if d == side[0] else f"a.length{d}.split(rest)"
            scale = f" * {width}" if d == self.form.lane and width > 1 else ""
            self.code(f"const {self.offset} i{d} = {coordinate}{scale};")
        for p in wanted:
            terms = [f"base{p}"] if side.start else []
            for d in side:
                if (stride := self._stride(p, d)) != "0":
                    terms.append(f"i{d}" if stride == "1" else f"i{d} * {stride}")
            self.code(f"const {self.offset} {name}{p} = {' + '.join(terms) or 0};")

    def _load(self, i: int, offset: str, width: int) -> str:
        stride = self._stride(self.operands[i], self.form.lane)
        return {
            "0": f"a.x{i}[{offset}]",
            "1": f"dc::load<{width}>(a.x{i} + {offset})",
        }.get(stride, f"dc::gather<{width}>(a.x{i} + {offset}, {stride})")

    def _stride(self, pattern: int, d: int) -> str:
        letter = self.form.patterns[pattern][d]
        return f"a.stride{pattern}_{d}" if letter == "s" else letter

    def _moves(self, pattern: int, *sides: Iterable[int]) -> bool:
        return any(self._stride(pattern, d) != "0" for side in sides for d in side)

    def _as_stored(self, i: int, value: str) -> str:
        outputs = (*self.function.results, *self.function.accumulators)
        return converted(value, outputs[i].dtype, self.sweep.dtypes[i])

    def _is_private(self, buffer: ir.Buffer) -> bool:
        return self.places[buffer] == "registers"

    def _tally_type(self, buffer: ir.Buffer) -> str:
        return {
            "registers": f"dc::Totals<dc::Add, {c_type(buffer.dtype)}, {buffer.size}>",
            "shared": f"dc::BlockTally<{c_type(buffer.dtype)}, {buffer.size}>",
            "global": f"dc::Tally<{c_type(buffer.dtype)}>",
        }[self.places[buffer]]

    def _global_sums(self, i: int) -> str:
        dtype = self.accumulators[i].dtype
        if dtype == self.sweep.dtypes[i]:
            return f"a.y{i}"
        return f"reinterpret_cast<{c_type(dtype)}*>(a.scratch + a.y{i}_scratch)"
