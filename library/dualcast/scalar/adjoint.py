"""Reverse mode on the IR, through branches and loops.

Dual numbers would need a partial for each element of a shared array, which makes the gradient of
n coefficients cost n². Going backwards costs n.
"""

from __future__ import annotations

from typing import Any, Literal, NamedTuple

from dualcast.scalar import dtypes, ir
from dualcast.scalar.builder import Builder, Symbol
from dualcast.scalar.operand import op
from dualcast.scalar.replay import Played, Replayer
from dualcast.scalar.table import ROWS
from dualcast.scalar.tangent import moving
from dualcast.scalar.transpose import transposed

# How a cotangent comes in for a result, or is wanted for an operand.
Seed = Literal["absent", "plain", "masked"]

# A loop's states are taped in each thread's own memory. One that outruns its tape is gone over
# in stretches, each replayed from the loop's start.
SHORTEST_TAPE, LONGEST_TAPE = 64, 4096


class Adjoint(NamedTuple):
    """`function` takes the operands, then each seed that is present, a masked one with its mask.

    Its results are a cotangent for each wanted scalar operand, then a mask for each of those in
    `masked`: the ones that want a mask and need one. Its accumulators are the cotangents of the
    wanted buffers.
    """

    function: ir.Function
    masked: tuple[int, ...]


class _Flow(NamedTuple):
    """A cotangent. Where `live` is false it came from a branch not taken, and counts as 0."""

    value: Symbol
    live: Symbol | None = None

    def settled(self) -> Symbol:
        return self.value if self.live is None else op.where(self.live, self.value, 0)

    def plus(self, other: _Flow) -> _Flow:
        if self.live is None or other.live is None:
            return _Flow(self.settled() + other.settled())
        if self.live.atom == other.live.atom:
            return _Flow(self.value + other.value, self.live)
        return _Flow(self.settled() + other.settled(), self.live | other.live)


def adjoint(function: ir.Function, wanted: tuple[Seed, ...], seeds: tuple[Seed, ...]) -> Adjoint:
    builder = Builder()
    builder.take_parameters(function)
    chosen = {
        index: function.params[index] for index, want in enumerate(wanted) if want != "absent"
    }
    reverser = _Reverser(builder, function, list(chosen.values()))
    played = reverser.forward.play(function.body)
    for result, seed in zip(function.results, seeds, strict=True):
        if seed != "absent":
            cotangent = builder.parameter(result.dtype, "cotangent")
            live = builder.parameter(dtypes.bool_, "live") if seed == "masked" else None
            reverser.give(result, _Flow(cotangent, live))
    reverser.reverse(played)
    flows = {i: reverser.flow(param) for i, param in chosen.items() if isinstance(param, ir.Var)}
    masks = {
        index: flow.live
        for index, flow in flows.items()
        if flow.live is not None and wanted[index] == "masked"
    }
    results = [*(flow.settled() for flow in flows.values()), *masks.values()]
    accumulators = list(reverser.accumulators.values())
    return Adjoint(builder.finish(f"{function.name}_adjoint", results, accumulators), tuple(masks))


class _Reverser:
    def __init__(self, builder: Builder, function: ir.Function, wanted: list[Any]) -> None:
        self.builder, self.forward = builder, Replayer(builder, function)
        self.active = moving(function, wanted)
        self.flows: dict[ir.Var, _Flow] = {}
        self.accumulators = {
            buffer: ir.Buffer(
                dtypes.widened(buffer.dtype), f"d{buffer.name}", "accumulator", buffer.size
            )
            for buffer in wanted
            if isinstance(buffer, ir.Buffer)
        }
        sizes = [param.size or 0 for param in function.params if isinstance(param, ir.Buffer)]
        self.open_ended_tape = max([SHORTEST_TAPE, *sizes])

    def flow(self, variable: ir.Var) -> _Flow:
        if variable in self.flows:
            return self.flows[variable]
        zero = self.builder.convert(0, dtypes.widened(variable.dtype))
        return _Flow(zero, self.builder.convert(False, dtypes.bool_))

    def give(self, name: Any, flow: _Flow) -> None:
        if name in self.active:
            flow = _Flow(self.builder.convert(flow.value, dtypes.widened(name.dtype)), flow.live)
            self.flows[name] = self.flows[name].plus(flow) if name in self.flows else flow

    def reverse(self, played: list[Played]) -> None:
        for entry in reversed(played):
            statement = entry.statement
            if isinstance(statement, ir.Step):
                if statement.target in self.flows:
                    self._step(statement, entry, self.flows.pop(statement.target))
            elif any(variable in self.flows for variable in ir.mutated((statement,))):
                self._control(statement, entry)

    def _step(self, step: ir.Step, entry: Played, flow: _Flow) -> None:
        if step.op == "convert":
            self.give(step.args[0], flow)
        elif step.op == "load":
            accumulator = self.accumulators[step.args[0]]
            self.builder.effect("accumulate", [accumulator, entry.operands[1], flow.settled()])
        elif step.op == "where":
            for arg, taken in (
                (step.args[1], entry.operands[0]),
                (step.args[2], ~entry.operands[0]),
            ):
                self.give(arg, _Flow(flow.value, taken if flow.live is None else flow.live & taken))
        else:
            assert entry.result is not None
            for position, rule in enumerate(ROWS[step.op].rules):
                if rule is not None and step.args[position] in self.active:
                    value = transposed(rule, flow.value, position, entry.result, entry.operands)
                    if value is not None:
                        self.give(step.args[position], _Flow(value, flow.live))

    def _control(self, statement: ir.If | ir.For | ir.While, entry: Played) -> None:
        cells, outer = self._cells(statement), self.flows
        if isinstance(statement, ir.If):
            branches = []
            for block in (statement.then, statement.orelse):
                self.forward.values.update(entry.before or {})
                with self.builder.block() as statements:
                    self._through(cells, self.forward.play(block))
                branches.append(tuple(statements))
            self.builder.append(ir.If(entry.operands[0].atom, *branches))
        else:
            self._loop(statement, entry, cells)
        self.flows = outer | self._read(cells)

    def _cells(self, statement: ir.Statement) -> dict[ir.Var, tuple[ir.Var, ir.Var | None]]:
        """Variables to carry the cotangents that enter or leave a branch or a round."""
        inside = [step.target for step in ir.steps((statement,))]
        own = {target for target in inside if target is not None and not target.mutable}
        names = [*(arg for step in ir.steps((statement,)) for arg in step.args), *inside]
        cells: dict[ir.Var, tuple[ir.Var, ir.Var | None]] = {}
        for name in dict.fromkeys(names):
            if isinstance(name, ir.Var) and name in self.active and name not in own:
                value, live = self.flow(name)
                cell = self.builder.variable(value.dtype, f"d{name.name}", value)
                if live is None and name not in inside:  # nothing in here can take it away
                    cells[name] = (cell, None)
                else:
                    start = True if live is None else live
                    cells[name] = (cell, self.builder.variable(dtypes.bool_, "live", start))
        return cells

    def _read(self, cells: dict[ir.Var, Any]) -> dict[ir.Var, _Flow]:
        read = self.builder.read
        return {
            name: _Flow(read(cell), live and read(live)) for name, (cell, live) in cells.items()
        }

    def _through(self, cells: dict[ir.Var, Any], played: list[Played]) -> None:
        self.flows = self._read(cells)
        self.reverse(played)
        for name, (cell, live) in cells.items():
            flow = self.flow(name)
            self.builder.assign(cell, flow.value)
            if live is not None:
                self.builder.assign(live, True if flow.live is None else flow.live)

    def _loop(self, loop: ir.For | ir.While, entry: Played, cells: dict[ir.Var, Any]) -> None:
        builder, (count,) = self.builder, entry.operands
        known = int(count.atom.value) if isinstance(count.atom, ir.Const) else None
        length = min(self.open_ended_tape if known is None else max(known, 1), LONGEST_TAPE)
        if known is not None and known <= length:
            self._stretch(loop, entry, cells, None, count, length)
            return
        end = builder.variable(dtypes.int64, "end", count)
        going = builder.variable(dtypes.bool_, "going", count > 0)
        with builder.block() as body:
            stop = builder.read(end)
            start = op.maximum(stop - length, 0)
            self._stretch(loop, entry, cells, start, stop, length)
            builder.assign(end, start)
            builder.assign(going, start > 0)
        builder.append(ir.While(going, tuple(body)))

    def _stretch(
        self,
        loop: ir.For | ir.While,
        entry: Played,
        cells: dict[ir.Var, Any],
        start: Symbol | None,
        stop: Symbol,
        length: int,
    ) -> None:
        """Goes back over the rounds from `start`, or 0, to `stop`, which fit on one tape."""
        builder, forward = self.builder, self.forward
        tapes = {
            variable: ir.Buffer(variable.dtype, f"{variable.name}_tape", "local", length)
            for variable in ir.mutated(loop.body)
        }

        def slot(index: Symbol) -> Symbol:
            # Rounds before the stretch write to its first slot, which its own first round mends.
            return index if start is None else op.maximum(index - start, 0)

        def record(index: Symbol) -> None:
            for variable, tape in tapes.items():
                builder.effect("store", [tape, slot(index), forward.value(variable)])

        forward.values.update(entry.before or {})
        forward.rounds(loop, stop, record)
        with builder.repeat(stop if start is None else stop - start) as done:
            index = stop - 1 - done
            for variable, tape in tapes.items():
                forward.values[variable] = builder.step("load", [tape, slot(index)], tape.dtype)
            self._through(cells, forward.round(loop, index))
