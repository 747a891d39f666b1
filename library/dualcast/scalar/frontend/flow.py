"""Branches and loops that are decided at run time.

Every variable of every call lives in one `state`. A branch or a loop's body runs on a copy of it,
and the numbers that come out different are passed on through mutable variables of the IR.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeAlias

from dualcast.scalar import dtypes, ir
from dualcast.scalar.builder import Builder, Symbol
from dualcast.scalar.frontend.integers import ExactBuilder
from dualcast.scalar.frontend.joining import UNSET, UNUSED, Conflict, Perhaps, common_type, join
from dualcast.scalar.frontend.values import number, truth
from dualcast.scalar.operand import type_of

State: TypeAlias = "dict[tuple[Owner, str], Any]"
RETURNED = "has returned"  # no identifier has a space, so our keys cannot meet the user's

_DEEPEST = 80  # Python, which runs the CPU device's source, indents 100 levels at most
_births = itertools.count()
_current: ContextVar[Flow | None] = ContextVar("flow", default=None)


class Owner:
    """Keeps entries in the state, such as a call its variables or a list its items."""

    def __init__(self) -> None:
        self.birth = next(_births)

    def snapshot(self, state: State) -> Any:
        """What takes its place in a variable whose value is decided at run time."""
        return self


def is_compiling() -> bool:
    return _current.get() is not None


def current(feature: str = "this", *, in_kernel: bool = False) -> Flow:
    flow = _current.get()
    if flow is None or (in_kernel and not flow.is_kernel):
        raise TypeError(f"{feature} works only inside a @dc.kernel")
    return flow


class Flow:
    def __init__(self, *, is_kernel: bool) -> None:
        self.builder, self.is_kernel = ExactBuilder(), is_kernel
        self.state: State = {}
        self.depth = 0  # of run-time branches and loops
        self.overflows = 0  # of Python's stack, in attempts to compile a loop
        self.positions: set[str] = set()  # the thread and block indices that the user reads
        self.naturals: set[ir.Atom] = set()  # never negative, so as indices they need no wrapping

    @contextmanager
    def active(self) -> Iterator[None]:
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)

    def natural(self, symbol: Symbol) -> Symbol:
        self.naturals.add(symbol.atom)
        return Symbol(self.builder, symbol.atom, weak=True)

    def is_natural(self, value: Any) -> bool:
        if isinstance(value, Symbol):
            return value.atom in self.naturals
        return type(value) is int and value >= 0

    @contextmanager
    def _region(self, state: State) -> Iterator[list[ir.Statement]]:
        if self.depth == _DEEPEST:
            raise RecursionError
        outer, self.state = self.state, dict(state)
        self.depth += 1
        try:
            with self.builder.block() as block:
                yield block
        finally:
            self.depth -= 1
            self.state = outer

    def branch(self, condition: Any, then: Callable[[], Any], orelse: Callable[[], Any]) -> Any:
        """`then() if condition else orelse()`."""
        condition = truth(condition)
        if not isinstance(condition, Symbol):
            return then() if condition else orelse()
        result, start = (Owner(), "its value"), next(_births)
        blocks, ends = [], []
        for path in (then, orelse):
            with self._region(self.state) as block:
                value = path()
                blocks.append(block)
                ends.append({**self.state, result: value})
        carrier = _Carrier(self.builder)
        joined = {
            key: self._join_paths(key, ends, carrier) for key in _changed(ends[0], ends[1], start)
        }
        for side, block in enumerate(blocks):
            with self.builder.block() as moves:
                carrier.assign(side)
            block.extend(moves)
        self.builder.append(ir.If(condition.atom, tuple(blocks[0]), tuple(blocks[1])))
        carrier.read()
        self.state = {key: value for key, value in ends[0].items() if key[0].birth < start} | joined
        value = self.state.pop(result)
        if isinstance(value, Conflict):
            raise TypeError(f"this is {value.reason}")
        return value

    def _join_paths(self, key: tuple[Owner, str], ends: list[State], carrier: _Carrier) -> Any:
        owner, name = key
        values = [end.get(key, UNSET) for end in ends]
        has_left = [end.get((owner, RETURNED)) is True for end in ends]
        if name.isidentifier() and has_left[0] != has_left[1]:
            if values[has_left[0]] is self.state.get(key, UNSET):
                return values[has_left[0]]
            values[has_left[1]] = UNUSED
        carrier.name = name
        return join(snapshot(values[0], ends[0]), snapshot(values[1], ends[1]), carrier.fresh)

    def repeat(self, count: Any, body: Callable[[Symbol], None]) -> None:
        """Runs `body(i)` for i in range(count)."""
        counter = Symbol(self.builder, ir.Var(dtypes.int64, "i"))
        total = self.builder.convert(count, dtypes.int64).atom

        def loop(block: ir.Block) -> ir.Statement:
            assert isinstance(counter.atom, ir.Var)
            return ir.For(counter.atom, total, block)

        surely = not isinstance(count, Symbol) and count > 0
        self._loop(lambda: body(self.natural(counter)), loop, runs=surely)

    def repeat_while(self, condition: Any, body: Callable[[], Any]) -> None:
        """Runs `body`, which gives the next condition, while the condition holds."""
        condition = truth(condition)
        if condition is not False:
            going = self.builder.variable(dtypes.bool_, "going", condition)
            self._loop(
                lambda: self.builder.assign(going, truth(body())),
                lambda block: ir.While(going, block),
                runs=condition is True,
            )

    def _loop(
        self, body: Callable[[], None], loop: Callable[[ir.Block], ir.Statement], *, runs: bool
    ) -> None:
        """Compiles the body again and again, until what it carries round keeps its types."""
        entry, head, start = self.state, dict(self.state), next(_births)
        carrier, settled = _Carrier(self.builder), False
        while not settled:
            with self._region(head) as block:
                carrier.read()
                body()
                end = self.state
                settled = _widen(head, end, start, carrier)
                carrier.assign(1)
        carrier.moves.clear()
        for key in _changed(head, entry, start):
            join(head[key], snapshot(entry.get(key, UNSET), entry), carrier.enter)
        carrier.assign(1)
        self.builder.append(loop(tuple(block)))
        carrier.read()
        for key, value in head.items():
            if runs and isinstance(value, Perhaps) and not isinstance(end.get(key, value), Perhaps):
                head[key] = value.value
        self.state = head


def _widen(head: State, end: State, start: int, carrier: _Carrier) -> bool:
    """Makes the state at a loop's head hold the state at its end too. True if it did already."""
    settled = True
    carrier.moves.clear()
    for key in _changed(head, end, start):
        old, carrier.name = head.get(key, UNSET), key[1]
        head[key] = join(snapshot(old, head), snapshot(end.get(key, UNSET), end), carrier.carry)
        settled = settled and head[key] is old
        if isinstance(head[key], Conflict) and key[1] == "its items":
            raise TypeError("a list cannot change its length in a loop that runs on the device")
    return settled


def _changed(a: State, b: State, start: int) -> list[tuple[Owner, str]]:
    """The keys that differ, but for those of owners that began after `start`."""
    keys = (key for key in a | b if key[0].birth < start)
    return [key for key in keys if a.get(key, UNSET) is not b.get(key, UNSET)]


def snapshot(value: Any, state: State) -> Any:
    """The value with tuples in place of its lists."""
    if isinstance(value, Owner):
        return value.snapshot(state)
    if type(value) is not tuple:
        return value
    parts = tuple(snapshot(part, state) for part in value)
    return value if all(new is old for new, old in zip(parts, value, strict=True)) else parts


class _Carrier:
    """The mutable variables of one branch or loop, each with the symbol that stands for it."""

    def __init__(self, builder: Builder) -> None:
        self.builder, self.name = builder, ""
        self.variables: dict[int, tuple[Symbol, ir.Var]] = {}  # by the symbol's id
        self.moves: list[tuple[ir.Var, Any, Any]] = []  # a variable, and its value on either path

    def fresh(self, a: Any, b: Any) -> Symbol:
        type_ = common_type(a, b)
        variable = ir.Var(dtypes.concrete(type_), self.name.split()[-1], mutable=True)
        symbol = Symbol(self.builder, variable, dtypes.is_weak(type_))
        self.variables[id(symbol)] = symbol, variable
        self.moves.append((variable, a, b))
        return symbol

    def carry(self, head: Any, value: Any) -> Any:
        holds = dtypes.type_key(common_type(head, value))
        if id(head) in self.variables and holds == dtypes.type_key(type_of(head)):
            return self.enter(head, value)
        return self.fresh(head, value)

    def enter(self, head: Any, value: Any) -> Any:
        if id(head) in self.variables:
            self.moves.append((self.variables[id(head)][1], head, value))
        return head

    def assign(self, side: int) -> None:
        for variable, *values in self.moves:
            if values[side] is not UNUSED:
                self.builder.assign(variable, number(values[side]))

    def read(self) -> None:
        """Points each symbol at its variable's value here."""
        for symbol, variable in self.variables.values():
            symbol.atom = self.builder.read(variable).atom
