"""Writes IR. Arithmetic on a `Symbol` appends steps, with promotion made explicit."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from dualcast.scalar import dtypes, ir
from dualcast.scalar.dtypes import DType, Type
from dualcast.scalar.operand import COMPARISONS, Operand, Row, apply, type_of
from dualcast.scalar.simplify import simplify
from dualcast.scalar.table import ROWS

# Its ulp over float32's, its least number above 0, and its largest.
_HALF_STEPS = {
    "float16": (2.0**13, 2.0**-24, 65504.0),
    "bfloat16": (2.0**16, 2.0**-133, (2 - 2.0**-7) * 2.0**127),
}


class Symbol(Operand):
    """A number that is known only when the function runs. A weak one promotes as Python's do."""

    __slots__ = ("atom", "builder", "weak")
    rank = 0

    def __init__(self, builder: Builder, atom: ir.Atom, weak: bool = False) -> None:
        self.builder, self.atom, self.weak = builder, atom, weak

    @property
    def dtype(self) -> DType:
        return self.atom.dtype

    @property
    def type(self) -> Type:
        return dtypes.weak_of(self.dtype) if self.weak else self.dtype

    def _apply(self, row: Row, operands: Sequence[Any]) -> Symbol:
        return self.builder.apply(row, operands)

    def __bool__(self) -> bool:
        raise TypeError("this value is known only on the device, so Python cannot branch on it")


def _held_as(operand: Any) -> DType:
    """A Python constant counts as a float, since it is made to fit what it meets."""
    return getattr(operand, "dtype", dtypes.float64)


class Builder:
    def __init__(self) -> None:
        self.location: ir.Location | None = None  # given to each step
        self._params: list[ir.Var | ir.Buffer] = []
        self._block: list[ir.Statement] = []

    def parameter(self, type_: Type, name: str = "x") -> Symbol:
        var = ir.Var(dtypes.concrete(type_), name)
        self._params.append(var)
        return Symbol(self, var, dtypes.is_weak(type_))

    def buffer_parameter(self, dtype: DType, name: str, size: int | None = None) -> ir.Buffer:
        buffer = ir.Buffer(dtype, name, "argument", size)
        self._params.append(buffer)
        return buffer

    def parameter_like(self, param: ir.Var | ir.Buffer, prefix: str = "") -> Any:
        if isinstance(param, ir.Buffer):
            return self.buffer_parameter(param.dtype, prefix + param.name, param.size)
        return self.parameter(param.dtype, prefix + param.name)

    def take_parameters(self, function: ir.Function) -> None:
        self._params.extend(function.params)

    def finish(
        self, name: str, results: Sequence[Any] = (), accumulators: Sequence[ir.Buffer] = ()
    ) -> ir.Function:
        atoms = tuple(self.atom(result) for result in results)
        params, body = tuple(self._params), tuple(self._block)
        return simplify(ir.Function(name, params, body, atoms, tuple(accumulators)))

    def append(self, statement: ir.Statement) -> None:
        self._block.append(statement)

    @contextmanager
    def block(self) -> Iterator[list[ir.Statement]]:
        """Gathers what is written meanwhile, for the caller to put in an If, For or While."""
        outer, self._block = self._block, []
        try:
            yield self._block
        finally:
            self._block = outer

    @contextmanager
    def repeat(self, count: Any) -> Iterator[Symbol]:
        counter, atom = ir.Var(dtypes.int64, "i"), self.convert(count, dtypes.int64).atom
        with self.block() as body:
            yield Symbol(self, counter)
        self.append(ir.For(counter, atom, tuple(body)))

    def atom(self, value: Any) -> ir.Atom:
        return self.convert(value, dtypes.concrete(type_of(value))).atom

    def step(self, op: str, args: Sequence[Any], dtype: DType, text: str = "") -> Symbol:
        """Appends a step that gives a value. Its arguments are used as they are, unpromoted."""
        target = ir.Var(dtype)
        self.append(ir.Step(target, op, self._arguments(args), text, self.location))
        return Symbol(self, target)

    def effect(self, op: str, args: Sequence[Any], text: str = "") -> None:
        self.append(ir.Step(None, op, self._arguments(args), text, self.location))

    def _arguments(self, args: Sequence[Any]) -> tuple[Any, ...]:
        return tuple(arg if isinstance(arg, ir.Buffer) else self.atom(arg) for arg in args)

    def convert(self, value: Any, dtype: DType) -> Symbol:
        if isinstance(value, Symbol) and isinstance(value.atom, ir.Const):
            value = value.atom.value
        if not isinstance(value, Symbol):
            return Symbol(self, ir.Const(dtypes.cast_number(value, dtype)))
        if value.dtype == dtype:
            return Symbol(self, value.atom)
        target = ir.Var(dtype)
        self.append(ir.Step(target, "convert", (value.atom,), "", self.location))
        return Symbol(self, target)

    def assign(self, variable: ir.Var, value: Any) -> None:
        atom = self.convert(value, variable.dtype).atom
        self.append(ir.Step(variable, "convert", (atom,), "", self.location))

    def variable(self, dtype: DType, name: str, initial: Any = 0) -> ir.Var:
        variable = ir.Var(dtype, name, mutable=True)
        self.assign(variable, initial)
        return variable

    def read(self, variable: ir.Var) -> Symbol:
        """The variable's value now, whatever is assigned to it later."""
        target = ir.Var(variable.dtype, variable.name)
        self.append(ir.Step(target, "convert", (variable,), "", self.location))
        return Symbol(self, target)

    def apply(self, row: Row, operands: Sequence[Any]) -> Symbol:
        types = [type_of(operand) for operand in operands]
        signature = row.signature(types)
        if row.name in COMPARISONS and dtypes.differ_in_sign(*map(_held_as, operands)):
            return self._compare_across_signs(row, *operands)
        args = [self.convert(*pair) for pair in zip(operands, signature.operands, strict=True)]
        result = self.convert(self._compute(row, args, signature.result), signature.result)
        result.weak = all(map(dtypes.is_weak, types[1:] if row.name == "where" else types))
        return result

    def _compare_across_signs(self, row: Row, a: Any, b: Any) -> Symbol:
        """Exact, as in NumPy 2. A negative number is to any unsigned one as -1 is to 0."""
        is_first = a.dtype.kind == "i"
        if_negative = apply(row.name, *((-1, 0) if is_first else (0, -1)))
        unsigned = self.apply(row, [self.convert(one, dtypes.uint64) for one in (a, b)])
        return apply("where", (a if is_first else b) < 0, if_negative, unsigned)

    def _next_half(self, x: Symbol, toward: Symbol) -> Symbol:
        """The step to the next float32, which would be rounded away, scaled to half precision."""
        scale, least, most = _HALF_STEPS[x.dtype.name]
        start = self.convert(x, dtypes.float32)
        near = apply("nextafter", start, toward)
        step = apply("copysign", apply("maximum", abs(near - start) * scale, least), near - start)
        moved = apply("copysign", start + step, near)
        moved = apply("where", apply("isinf", start), apply("sign", near) * most, moved)
        return apply("where", near == start, near, moved)

    def _compute(self, row: Row, args: list[Symbol], dtype: DType) -> Any:
        known = [arg.atom.value if isinstance(arg.atom, ir.Const) else None for arg in args]
        if all(value is not None for value in known):
            return apply(row.name, *known)
        if dtypes.kind(args[0].dtype) in row.unchanged:
            return args[0]
        if row.name == "where":
            return self.step("where", args, dtype) if known[0] is None else args[2 - bool(known[0])]
        if row.name == "pow" and known[1] is not None and known[1] in (1, 2):
            return args[0] if known[1] == 1 else self.apply(ROWS["square"], args[:1])
        if row.name == "nextafter" and dtypes.is_half(dtype):
            return self._next_half(*args)
        wide = [self.convert(arg, dtypes.widened(arg.dtype)) for arg in args]
        return self.step(row.name, wide, dtypes.widened(dtype))

    def call(self, function: ir.Function, args: Sequence[Any]) -> tuple[list[Symbol], list[Any]]:
        """Inlines a function, and gives its results and its accumulators."""
        renamed: dict[Any, Any] = {
            param: arg if isinstance(arg, ir.Buffer) else self.convert(arg, param.dtype).atom
            for param, arg in zip(function.params, args, strict=True)
        }

        def fresh(name: Any) -> Any:
            if name is None or isinstance(name, ir.Const):
                return name
            if name not in renamed:
                is_var = isinstance(name, ir.Var)  # by far the most, and `replace` is slow
                renamed[name] = (
                    ir.Var(name.dtype, name.name, name.mutable) if is_var else replace(name)
                )
            return renamed[name]

        self._block.extend(ir.rename(function.body, fresh))
        results = [Symbol(self, fresh(result)) for result in function.results]
        return results, [fresh(buffer) for buffer in function.accumulators]
