"""Arrays as device code sees them: a buffer with an offset, a shape and strides."""

from __future__ import annotations

import operator
from collections.abc import Iterator, Sequence
from functools import partialmethod, reduce
from typing import Any

from dualcast.scalar import dtypes, ir
from dualcast.scalar.builder import Symbol
from dualcast.scalar.dual import Dual
from dualcast.scalar.frontend.arithmetic import OPERATORS
from dualcast.scalar.frontend.flow import current
from dualcast.scalar.frontend.joining import Compound
from dualcast.scalar.frontend.sequences import (
    Counted,
    Generated,
    List,
    checked_index,
    counted,
    each,
    sliced,
)
from dualcast.scalar.frontend.values import (
    Place,
    choose,
    convert,
    described,
    is_number,
    kind_of,
    number,
    plus,
    times,
)
from dualcast.scalar.operand import Row, apply


class View(Compound):
    def __init__(
        self,
        buffer: ir.Buffer,
        offset: Any,
        shape: Sequence[Any],
        strides: Sequence[Any],
        weak: bool = False,  # its elements promote as Python's numbers do
    ) -> None:
        self.buffer, self.offset, self.weak = buffer, offset, weak
        self.shape, self._strides = tuple(shape), tuple(strides)

    @staticmethod
    def over(buffer: ir.Buffer, shape: Sequence[Any], weak: bool = False) -> View:
        """A contiguous array."""
        strides = [reduce(times, shape[axis + 1 :], 1) for axis in range(len(shape))]
        return (View if shape else Cell)(buffer, 0, shape, strides, weak)

    def _moved(self, offset: Any, shape: Sequence[Any], strides: Sequence[Any]) -> View:
        return (View if shape else Cell)(self.buffer, offset, shape, strides, self.weak)

    def description(self) -> str:
        return f"a {self.ndim}-d view of {self.buffer.name}"

    def form(self) -> Any:
        return self.buffer, self.ndim

    def parts(self) -> Sequence[Any]:
        return (self.offset, *self.shape, *self._strides)

    def with_parts(self, parts: Sequence[Any]) -> View:
        return self._moved(parts[0], parts[1 : 1 + self.ndim], parts[1 + self.ndim :])

    @property
    def dtype(self) -> dtypes.DType:
        return self.buffer.dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> Any:
        return reduce(times, self.shape, 1)

    @property
    def T(self) -> View:
        return self._moved(self.offset, self.shape[::-1], self._strides[::-1])

    def rows(self) -> Counted:
        if not self.shape:
            raise TypeError("a 0-d array has no length, and cannot be iterated over")

        return Counted(
            self.shape[0], lambda i: self._row(i) if self.ndim > 1 else number(self._row(i))
        )

    def _row(self, i: Any) -> View:
        offset = plus(self.offset, times(i, self._strides[0]))
        return self._moved(offset, self.shape[1:], self._strides[1:])

    def __iter__(self) -> Iterator[Any]:
        return iter(self.rows())

    def __bool__(self) -> bool:
        raise TypeError("an array is neither true nor false: test its elements, or its len")

    def at(self, index: Any) -> View:
        """What an index picks, always as a view."""
        parts = list(index) if isinstance(index, tuple) else [index]
        spare = self.ndim - sum(part is not None and part is not ... for part in parts)
        if spare < 0:
            raise IndexError(f"too many indices for {self.description()}")
        gap = next((i for i, part in enumerate(parts) if part is ...), len(parts))
        parts[gap : gap + 1] = [slice(None)] * spare
        axes, offset, kept = zip(self.shape, self._strides, strict=True), self.offset, []
        for part in parts:
            size, stride = (1, 0) if part is None else next(axes)
            if part is None or isinstance(part, slice):
                start, step, count = sliced(part or slice(None), size)
                kept.append((count, times(stride, step)))
            elif is_number(part) and kind_of(part) == "b":
                raise TypeError("a mask cannot index in device code: use `if`, or int() for 0 or 1")
            else:
                start = checked_index(part, size)
            offset = plus(offset, times(start, stride))
        return self._moved(offset, [size for size, _ in kept], [stride for _, stride in kept])

    def __getitem__(self, index: Any) -> Any:
        view = self.at(index)
        parts = index if isinstance(index, tuple) else (index,)
        is_element = isinstance(view, Cell) and not any(part is ... for part in parts)
        return number(view) if is_element else view

    def __setitem__(self, index: Any, value: Any) -> None:
        self.at(index).write(self._apart(value))

    def _apart(self, value: Any) -> Any:
        """The value with its cells read, since the first write might change them."""
        if isinstance(value, (tuple, List)):
            return tuple(map(self._apart, value))
        if isinstance(value, View) and value.shape and value.buffer is self.buffer:
            raise TypeError("these two parts of one array may overlap: copy with a loop")
        return number(value) if is_number(value) else value

    def write(self, value: Any) -> None:
        rows = Counted(self.shape[0], self._row)
        if _rank(value) < self.ndim:  # it is repeated along the leading axes, as in NumPy
            each(rows, lambda row: row.write(value))
            return
        values = counted(value)
        is_repeated = values.count == 1
        fits = is_repeated | (rows.count == values.count)
        if fits is False or _rank(value) != self.ndim:
            raise ValueError(f"the shapes of {self.description()} and {described(value)} differ")
        if fits is not True and is_repeated is not True:
            text = "cannot assign {} items to {}"
            current().builder.effect("check", [fits, values.count, rows.count], text)
        is_tuple = values.unrolls and is_repeated is not True
        positions = Counted(values.count if is_tuple else rows.count, lambda i: i, unrolls=is_tuple)
        each(positions, lambda i: rows.item(i).write(values.item(choose(is_repeated, 0, i))))


def _rank(value: Any) -> int:
    if is_number(value):
        return 0
    if isinstance(value, View):
        return value.ndim
    if isinstance(value, (Counted, Generated)):  # lazy, so it might read what has been overwritten
        raise TypeError("a view takes a number, a tuple or another view: assign in a loop")
    return 1 + max(map(_rank, counted(value)), default=0)


class Cell(View, Place):
    """A 0-d view. In arithmetic it stands for its element."""

    @property
    def type(self) -> dtypes.Type:
        return dtypes.weak_of(self.dtype) if self.weak else self.dtype

    def read(self) -> Symbol:
        loaded = current().builder.step("load", [self.buffer, self.offset], self.dtype)
        loaded.weak = self.weak
        return loaded

    def write(self, value: Any) -> None:
        current().builder.effect("store", [self.buffer, self.offset, self.storable(value)])

    def storable(self, value: Any) -> Any:
        """The value in this eltype, if that loses no more than precision."""
        if not current().is_kernel or (self.buffer.space == "argument" and self.buffer.size):
            raise TypeError(f"{self.buffer.name} is read-only here; a @dc.kernel writes to arrays")
        value = number(value)
        if isinstance(value, Dual):
            raise TypeError("an array cannot hold a Dual: store its .value and its .partials")
        given, held = kind_of(value), dtypes.kind(self.dtype)
        is_whole = type(value) is float and value.is_integer()
        if (given == "c" and held != "c") or (given == "f" and held in "biu" and not is_whole):
            remedy = "take .real or abs" if given == "c" else "round it with int"
            raise TypeError(
                f"{self.buffer.name} holds {self.dtype}, which would drop part of "
                f"{described(value)}: {remedy} first"
            )
        return convert(value, self.dtype)

    def _apply(self, row: Row, operands: Sequence[Any]) -> Any:
        return apply(row.name, *map(number, operands))

    def _update(self, row: str, change: Any) -> Cell:
        self.write(apply(row, self, change))
        return self


# For a function without source, where `cell += 1` would otherwise only rebind the name.
for _row, _name in OPERATORS.values():
    if hasattr(operator, f"__i{_name}__"):
        setattr(Cell, f"__i{_name}__", partialmethod(Cell._update, _row))
