"""Lists, ranges and the other things that a loop can run over."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import reduce
from typing import Any

from dualcast.scalar import dtypes
from dualcast.scalar.builder import Symbol
from dualcast.scalar.frontend.flow import Owner, State, current, snapshot
from dualcast.scalar.frontend.joining import Conflict, common_type, join
from dualcast.scalar.frontend.values import (
    choose,
    constant,
    convert,
    described,
    integer,
    negation,
    plus,
    times,
)
from dualcast.scalar.operand import op

_ALWAYS_UNROLLED = 4
_LONGEST_UNROLLED = 4096
_MOST_OVERFLOWS = 32  # an endless recursion through a loop would be retried at every level
_ITEMS = "its items"


class Counted:
    """A sequence whose length, and the position in it, may be known only at run time."""

    def __init__(self, count: Any, item: Callable[[Any], Any], *, unrolls: bool = False) -> None:
        self.count, self.item, self.unrolls = count, item, unrolls

    def __len__(self) -> int:
        count = constant(self.count, "the length of this sequence")
        if count > _LONGEST_UNROLLED:
            raise TypeError(f"{count} items are too many to write out one by one; use a for loop")
        return count

    def __iter__(self) -> Iterator[Any]:
        return map(self.item, range(len(self)))

    def __bool__(self) -> bool:
        return constant(self.count, "the length of this sequence") > 0

    def __getitem__(self, index: Any) -> Any:
        if not isinstance(index, slice):
            return self.item(checked_index(index, self.count))
        start, step, count = sliced(index, self.count)
        return Counted(
            count, lambda i: self.item(plus(start, times(i, step))), unrolls=self.unrolls
        )


class Generated:
    """A generator expression: `each(body, unroll)` calls `body` on what it yields."""

    def __init__(self, each: Callable[[Callable[[Any], None], bool], None]) -> None:
        self.each = each

    def __iter__(self) -> Iterator[Any]:
        items = List(())
        self.each(items.append, True)
        return iter(items)


class List(Owner):
    """Keeps its items in the state, so that branches and loops can change them."""

    def __init__(self, items: Any) -> None:
        super().__init__()
        self.is_frozen = False
        self._set(tuple(items))

    def python_class(self) -> type:
        return list

    def description(self) -> str:
        return "a list"

    def snapshot(self, state: State) -> Any:
        self.is_frozen = True  # its copy would not see a change
        return snapshot(state[self, _ITEMS], state)

    def items(self) -> tuple[Any, ...]:
        items = current().state[self, _ITEMS]
        if isinstance(items, Conflict):
            raise TypeError(f"this list holds {items.reason}; its length must be fixed")
        return items

    def _set(self, items: tuple[Any, ...]) -> None:
        if self.is_frozen:
            raise TypeError("a list cannot be changed once a branch or loop has rebound its name")
        current().state[self, _ITEMS] = items

    def __len__(self) -> int:
        return len(self.items())

    def __iter__(self) -> Iterator[Any]:
        return iter(self.items())

    def __getitem__(self, index: Any) -> Any:
        found = item_of(self.items(), index)
        return List(found) if isinstance(index, slice) else found

    def __setitem__(self, index: Any, value: Any) -> None:
        index = checked_index(index, len(self))
        self._set(tuple(select(index == i, value, old) for i, old in enumerate(self)))

    def append(self, value: Any) -> None:
        self._set((*self, value))

    def extend(self, values: Any) -> None:
        self._set((*self, *values))

    def repeat(self, count: Any) -> None:
        self._set(self.items() * constant(count, "a list's number of repeats"))


def select(condition: Any, a: Any, b: Any) -> Any:
    """`a if condition else b`, for structures that are both worked out already."""
    if not isinstance(condition, Symbol):
        return a if condition else b

    def where(x: Any, y: Any) -> Any:
        type_ = common_type(x, y)
        both = (convert(one, dtypes.concrete(type_), weak=dtypes.is_weak(type_)) for one in (x, y))
        return op.where(condition, *both)

    state = current().state
    chosen = join(snapshot(a, state), snapshot(b, state), where)
    if isinstance(chosen, Conflict):
        raise TypeError(
            f"the items that a run-time index picks from must be alike: {chosen.reason}"
        )
    return chosen


def item_of(items: tuple[Any, ...], index: Any) -> Any:
    if isinstance(index, slice):
        bounds = (index.start, index.stop, index.step)
        return items[slice(*(x if x is None else constant(x, "a tuple's slice") for x in bounds))]
    index = checked_index(index, len(items))
    if not isinstance(index, Symbol):
        return items[index]
    if not items:
        raise IndexError("this sequence is empty")
    return reduce(
        lambda rest, i: select(index == i, items[i], rest), range(1, len(items)), items[0]
    )


def checked_index(index: Any, size: Any) -> Any:
    """A position from 0. A negative index counts from the end."""
    flow, index = current(), integer(index)
    if not isinstance(index, Symbol) and not isinstance(size, Symbol):
        if not -size <= index < size:
            raise IndexError(f"index {index} is out of bounds for size {size}")
        return index % size
    if not flow.is_natural(index):
        # One that is too far below 0 stays as it is, for the error to show.
        wraps = index < 0
        index = choose(
            wraps if wraps is False else wraps & (index + size >= 0), index + size, index
        )
    flow.builder.effect("check_index", [index, size])
    return index


def sliced(part: slice, size: Any) -> tuple[Any, Any, Any]:
    """The start, step and count of a slice, clamped as Python does."""
    step = 1 if part.step is None else integer(part.step, "a slice's step")
    if part.start is None and part.stop is None and part.step is None:
        return 0, 1, size
    backward = step < 0
    low, high = choose(backward, -1, 0), choose(backward, size - 1, size)

    def clamped(bound: Any, default: Any) -> Any:
        if bound is None:
            return default
        bound = integer(bound, "a slice's bound")
        if current().is_natural(bound):
            return op.minimum(bound, high)
        return choose(bound < 0, op.maximum(bound + size, low), op.minimum(bound, high))

    start = clamped(part.start, choose(backward, high, low))
    return start, step, _steps(start, clamped(part.stop, choose(backward, low, high)), step)


def _steps(start: Any, stop: Any, step: Any) -> Any:
    """len(range(start, stop, step))."""
    flow = current()
    if isinstance(step, Symbol):
        flow.builder.effect("check", [step != 0], "a step of 0 is not allowed")
    elif step == 0:
        raise ValueError("a step of 0 is not allowed")
    count = plus(stop, -start) if type(step) is int and step == 1 else -((start - stop) // step)
    if not flow.is_natural(count):
        count = op.maximum(count, 0)
    return flow.natural(count) if isinstance(count, Symbol) else count


def counted_range(*bounds: Any) -> Counted:
    if not 1 <= len(bounds) <= 3:
        raise TypeError(f"range takes one to three arguments, not {len(bounds)}")
    given = [integer(bound, "an argument of range") for bound in bounds]
    start, stop, step = (0, *given, 1) if len(given) == 1 else (*given, 1)[:3]
    flow = current()

    def item(i: Any) -> Any:
        value = plus(start, times(i, step))
        rises = flow.is_natural(start) and flow.is_natural(step)
        return flow.natural(value) if rises and isinstance(value, Symbol) else value

    return Counted(_steps(start, stop, step), item)


def counted(iterable: Any) -> Counted:
    if isinstance(iterable, Counted):
        return iterable
    if isinstance(iterable, range):
        return counted_range(iterable.start, iterable.stop, iterable.step)
    if hasattr(type(iterable), "rows"):
        return iterable.rows()
    if not hasattr(type(iterable), "__iter__"):
        raise TypeError(f"cannot iterate over {described(iterable)}")
    # A loop sees what its body writes to the list that it runs over.
    items = iterable if isinstance(iterable, List) else tuple(iterable)
    return Counted(len(items), lambda i: item_of(tuple(items), i), unrolls=True)


def each(
    iterable: Any,
    body: Callable[[Any], None],
    unroll: bool = False,
    stopped: Callable[[], Any] | None = None,
) -> None:
    """Calls `body` on each item until `stopped()`, as a loop of the IR where it can be one."""
    if isinstance(iterable, Generated) and stopped is None:
        iterable.each(body, unroll)
        return
    items, flow = counted(iterable), current()
    is_fixed = not isinstance(items.count, Symbol)
    if not (unroll or items.unrolls or (is_fixed and items.count <= _ALWAYS_UNROLLED)):
        state, location = dict(flow.state), flow.builder.location
        try:
            with flow.builder.block() as block:
                _rolled(items, body, stopped)
        except (TypeError, RecursionError) as error:
            # The body may need its counter at compile time, say to build a list.
            flow.overflows += isinstance(error, RecursionError)
            if not is_fixed or items.count > _LONGEST_UNROLLED or flow.overflows > _MOST_OVERFLOWS:
                raise
            flow.state, flow.builder.location = state, location
        else:
            for statement in block:
                flow.builder.append(statement)
            return
    for i in range(len(items)):
        flow.branch(stopped and stopped(), lambda: None, lambda i=i: body(items.item(i)))  # type: ignore[misc]


def _rolled(items: Counted, body: Callable[[Any], None], stopped: Callable[[], Any] | None) -> None:
    flow = current()
    if stopped is None:
        flow.repeat(items.count, lambda i: body(items.item(i)))
        return
    counter = flow.builder.variable(dtypes.int64, "i")

    def once() -> Any:
        i = flow.natural(flow.builder.read(counter))
        body(items.item(i))
        flow.builder.assign(counter, i + 1)
        return negation(stopped()) & (i + 1 < items.count)

    flow.repeat_while(items.count > 0, once)


def fold(iterable: Any, initial: Any, combine: Callable[[Any, Any], Any]) -> Any:
    flow, key = current(), (Owner(), "its total")
    flow.state[key] = initial

    def add(item: Any) -> None:
        total = combine(flow.state[key], item)
        flow.state[key] = total

    each(iterable, add)
    return flow.state.pop(key)
