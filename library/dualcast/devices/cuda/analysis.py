"""Facts about a function that shape its C++."""

from __future__ import annotations

import math
import re
from collections import Counter
from typing import Any

from dualcast.scalar import dtypes, ir
from dualcast.scalar.table import ROWS

UNROLLED_TRIPS = 64  # in all, of a nest of loops; half as many unless it is light
_RING = ("add", "subtract", "multiply")
_CHEAP = re.compile(
    "abs2?|conj|real|imag|complex|m..imum|floor|ceil|trunc|round|is.*|signbit|bit.*"
)
_LIBRARY_ROWS = {"divide"} | {
    name for name, row in ROWS.items() if row.cuda.startswith("dc::") and not _CHEAP.fullmatch(name)
}


def rendered(block: ir.Block) -> list[ir.Statement]:
    """Every statement but the checks that only the CPU device makes."""
    statements = ir.walk(block)
    return [s for s in statements if not (isinstance(s, ir.Step) and s.op.startswith("check"))]


def never_overflowing(body: ir.Block, uses: Counter[Any]) -> set[Any]:
    """Sums and products of int64 that only make offsets, or are made of positions in the grid."""
    steps = [statement for statement in rendered(body) if isinstance(statement, ir.Step)]
    ring = {
        step.target for step in steps if step.op in _RING and step.args[0].dtype == dtypes.int64
    }
    bits: dict[Any, float] = {}
    for step in steps:
        if step.op == "position":
            bits[step.target] = 31
        elif step.target in ring:
            a, b = (bits.get(arg, math.inf) for arg in step.args)
            bits[step.target] = a + b if step.op == "multiply" else max(a, b) + 1
    as_offset: Counter[Any] = Counter()
    for step in reversed(steps):
        if step.args and isinstance(step.args[0], ir.Buffer):
            as_offset[step.args[1]] += 1
        elif step.target in ring and as_offset[step.target] == uses[step.target]:
            as_offset.update(step.args)
    return {var for var in ring if bits[var] <= 63 or as_offset[var] == uses[var]}


def is_unrolled(loop: ir.For) -> bool:
    return _trips((loop,)) <= UNROLLED_TRIPS // (1 if is_light(loop) else 2)


def is_light(loop: ir.For) -> bool:
    """Whether its body is plain arithmetic, of which copies are quick to compile."""
    return all(isinstance(one, ir.Step) and one.op not in _LIBRARY_ROWS for one in loop.body)


def _trips(block: ir.Block) -> float:
    """How often the most repeated statement of a block runs."""

    def count(statement: ir.Statement) -> float:
        if isinstance(statement, ir.For) and isinstance(statement.count, ir.Const):
            return max(1, int(statement.count.value))
        return math.inf if isinstance(statement, (ir.For, ir.While)) else 1

    nested = (count(one) * _trips(inner) for one in block for inner in ir.blocks_of(one))
    return max(nested, default=1)


def constants(body: ir.Block) -> set[Any]:
    """The atoms that the compiler knows, once it has unrolled loops."""
    known: set[Any] = set()
    for statement in ir.walk(body):
        known.update(atom for atom in ir.operands_of(statement) if isinstance(atom, ir.Const))
        if isinstance(statement, ir.For) and is_unrolled(statement):
            known.add(statement.counter)
        elif isinstance(statement, ir.Step) and statement.target and not statement.target.mutable:
            arithmetic = statement.op in ROWS or statement.op == "convert"
            if arithmetic and known.issuperset(statement.args):
                known.add(statement.target)
    return known


def weight(body: ir.Block) -> int:
    """Roughly how many instructions of arithmetic a body compiles to, and at least 1."""
    known = constants(body)

    def of(statement: ir.Statement) -> int:
        if isinstance(statement, ir.Step):
            return 0 if statement.target in known else _cost(statement)
        inner = sum(of(one) for block in ir.blocks_of(statement) for one in block)
        if isinstance(statement, ir.For) and is_unrolled(statement):
            return inner * int(_trips((statement,)) / _trips(statement.body))
        return inner

    return max(1, sum(map(of, body)))


def _cost(step: ir.Step) -> int:
    if step.op not in ROWS or step.op == "where" or step.args[0].dtype == dtypes.bool_:
        return int(step.op == "accumulate")  # most of these come to nothing
    return (15 if step.op in _LIBRARY_ROWS else 1) * (4 if step.args[0].dtype.kind == "c" else 1)
