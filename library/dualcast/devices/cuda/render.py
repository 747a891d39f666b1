"""Writes the IR's statements as C++ that a person can read."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from dualcast.scalar import dtypes, ir
from dualcast.scalar.dtypes import DType
from dualcast.scalar.table import ROWS

UNROLLED_TRIPS = 32  # in all, of a nest of loops
_LONGEST_INLINED = 48  # characters of an expression that is written where it is used
_WRAPPING = ("add", "subtract", "multiply", "negative", "square")
_CHEAP = re.compile(
    "abs2?|conj|real|imag|complex|m..imum|floor|ceil|trunc|round|is.*|signbit|bit.*"
)
_LIBRARY_ROWS = {"divide"} | {
    name for name, row in ROWS.items() if row.cuda.startswith("dc::") and not _CHEAP.fullmatch(name)
}
_SUFFIXES = {"int32": "", "int64": "LL", "uint32": "u", "uint64": "ull"}
_RESERVED = re.compile(
    r"""alignas|alignof|and|and_eq|asm|assert|auto|bitand|bitor|bool|break|case|catch|char(\d+_t)?
    |class|compl|concept|const|const(eval|expr|init)|(const|dynamic|reinterpret|static)_cast
    |continue|decltype|default|delete|do|double|else|enum|explicit|export|extern|false|float|for
    |friend|goto|if|inline|int|long|mutable|namespace|new|noexcept|not|not_eq|nullptr|offsetof
    |operator|or|or_eq|private|protected|public|register|requires|restrict|return|short|signed
    |sizeof|static|static_assert|struct|switch|template|this|thread_local|throw|true|try|typedef
    |typeid|typename|typeof|union|unsigned|using|va_[a-z]+|virtual|void|volatile|wchar_t|while|xor
    |xor_eq|(u?int|b?float|complex)\d+|dc|Arguments|arguments|messages
    |(thread|block)Idx|(block|grid)Dim|warpSize|cuda[A-Z].*|[A-Z][A-Z0-9_]{2,}.*""",
    re.VERBOSE,
)


def c_type(dtype: DType) -> str:
    return {"float32": "float", "float64": "double"}.get(dtype.name, dtype.name)


def identifier(hint: str) -> str:
    """The hint as a name that is neither a keyword of C++ nor likely to be a macro."""
    name = re.sub(r"[^A-Za-z0-9]+", "_", hint).strip("_") or "v"
    return f"v_{name}" if name[0].isdigit() or _RESERVED.fullmatch(name) else name


def literal(value: Any) -> str:
    dtype = value.dtype
    if dtypes.is_half(dtype):
        return converted(literal(np.float32(value)), dtypes.float32, dtype)
    if dtypes.is_complex(dtype):
        return f"{c_type(dtype)}({{{literal(value.real)}, {literal(value.imag)}}})"
    if dtype.kind == "b":
        return "true" if value else "false"
    if dtype.kind == "f":
        sign = "-" if np.signbit(value) else ""
        if not np.isfinite(value):
            return f"{sign}dc::{'nan' if np.isnan(value) else 'infinity'}<{c_type(dtype)}>()"
        digits = repr(float(np.format_float_scientific(value, unique=True)))
        return digits + ("f" if dtype == dtypes.float32 else "")
    if dtype.name not in _SUFFIXES:
        return f"{c_type(dtype)}({value})"
    if value < 0 and value == np.iinfo(dtype).min:  # C++ would read its digits as too large
        return f"({literal(dtype.type(value + 1))} - 1)"
    return f"{value}{_SUFFIXES[dtype.name]}"


def converted(expression: str, source: DType, target: DType) -> str:
    if source == target:
        return expression
    if source.kind in "biu" and target.kind in "biuf" and not dtypes.is_half(target):
        return f"{c_type(target)}({expression})"
    return f"dc::convert<{c_type(target)}>({expression})"


def _bracketed(expression: str) -> str:
    """The expression as an operand of an operator."""
    outline = expression
    while (flatter := re.sub(r"\([^()]*\)|\[[^\[\]]*\]", "", outline)) != outline:
        outline = flatter
    return f"({expression})" if " " in outline or expression[0] in "-!" else expression


def is_unrolled(loop: ir.For) -> bool:
    return _trips((loop,)) <= UNROLLED_TRIPS


def _trips(block: ir.Block) -> float:
    """How often the most repeated statement of a block runs."""

    def count(statement: ir.Statement) -> float:
        if isinstance(statement, ir.For) and isinstance(statement.count, ir.Const):
            return max(1, int(statement.count.value))
        return math.inf if isinstance(statement, (ir.For, ir.While)) else 1

    nested = (count(one) * _trips(inner) for one in block for inner in ir.blocks_of(one))
    return max(nested, default=1)


def weight(block: ir.Block) -> int:
    """Roughly how many instructions a block compiles to."""
    total = 0
    for statement in block:
        if isinstance(statement, ir.Step):
            cost = 20 if statement.op in _LIBRARY_ROWS else int(statement.op != "convert")
            total += cost * (4 if any(dtypes.is_complex(a.dtype) for a in statement.args) else 1)
        elif isinstance(statement, ir.For) and is_unrolled(statement):
            total += int(_trips((statement,)) / _trips(statement.body)) * weight(statement.body)
        else:
            total += sum(map(weight, ir.blocks_of(statement)))
    return total


class Code:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self._depth = 0

    def __call__(self, *lines: str) -> None:
        self.lines.extend("  " * self._depth + line if line else "" for line in lines)

    @contextmanager
    def braces(self, opening: str, closing: str = "}") -> Iterator[None]:
        self(f"{opening} {{")
        self._depth += 1
        yield
        self._depth -= 1
        self(closing)

    @contextmanager
    def unrolled(self, counter: str, count: int) -> Iterator[None]:
        self("#pragma unroll")
        with self.braces(f"for (int {counter} = 0; {counter} < {count}; {counter}++)"):
            yield


class Renderer:
    """Renders one function's body. Prints and assertions go to a `dc::Log* messages`."""

    def __init__(self, function: ir.Function, code: Code) -> None:
        self.function, self.code = function, code
        self.sites = [step for step in ir.steps(function.body) if step.op in ("print", "assert")]
        self._names: dict[Any, str] = {}
        self._taken: Counter[str] = Counter()
        self._uses = Counter(function.results)
        for statement in ir.walk(function.body):
            if not (isinstance(statement, ir.Step) and statement.op.startswith("check")):
                self._uses.update(ir.operands_of(statement))
        self._pending: dict[ir.Var, str] = {}  # expressions to write where they are used

    def fresh(self, hint: str) -> str:
        stem = name = identifier(hint)
        while name in self._taken:
            self._taken[stem] += 1
            name = f"{stem}{'_' if stem[-1].isdigit() else ''}{self._taken[stem]}"
        self._taken[name] = 0
        return name

    def name(self, named: ir.Var | ir.Buffer) -> str:
        if named not in self._names:
            self._names[named] = self.fresh(named.name)
        return self._names[named]

    def value(self, atom: Any) -> str:
        if isinstance(atom, ir.Const):
            return literal(atom.value)
        return self._pending.pop(atom) if atom in self._pending else self.name(atom)

    def body(self, destinations: tuple[str, ...] = ()) -> None:
        """Writes the statements, and then each result to its destination."""
        for buffer in ir.buffers(self.function.body):
            if buffer.space in ("shared", "local"):
                array = f"{c_type(buffer.dtype)} {self.name(buffer)}[{buffer.size or 1}];"
                self.code(f"__shared__ {array}" if buffer.space == "shared" else array)
        for name in dict.fromkeys([*ir.mutated(self.function.body), *self._uses]):
            if isinstance(name, ir.Var) and name.mutable:
                self.code(f"{c_type(name.dtype)} {self.name(name)}{{}};")
        self._block(self.function.body)
        for destination, result in zip(destinations, self.function.results, strict=True):
            self.code(f"{destination} = {self.value(result)};")

    def _block(self, block: ir.Block) -> None:
        for statement in block:
            if isinstance(statement, ir.Step):
                self._step(statement)
            else:
                self._control(statement)

    def _control(self, statement: ir.If | ir.For | ir.While) -> None:
        if isinstance(statement, ir.For):
            self._settle()
            counter, count = self.name(statement.counter), self.value(statement.count)
            if is_unrolled(statement):
                self.code("#pragma unroll")
            opening = f"for (int64 {counter} = 0; {counter} < {count}; {counter}++)"
        else:
            keyword = "if" if isinstance(statement, ir.If) else "while"
            opening = f"{keyword} ({self.value(statement.condition)})"
            self._settle()
        for block in ir.blocks_of(statement):
            if opening == "} else":
                if not block:
                    return
                self.code.lines.pop()
            with self.code.braces(opening):
                self._block(block)
                self._settle()
            opening = "} else"

    def _settle(self) -> None:
        """Evaluates what is pending, before anything can change what it reads."""
        for var, expression in self._pending.items():
            self._declare(var, expression)
        self._pending.clear()

    def _declare(self, var: ir.Var, expression: str) -> None:
        self.code(f"const {c_type(var.dtype)} {self.name(var)} = {expression};")

    def _step(self, step: ir.Step) -> None:
        if step.op.startswith("check"):
            return
        target, expression = step.target, self._expression(step)
        if target is None or target.mutable or ir.has_effect(step):
            self._settle()
            if target is not None and target.mutable:
                self.code(f"{self.name(target)} = {expression};")
            elif target is not None and self._uses[target]:
                self._declare(target, expression)
            else:
                self.code(expression if expression.endswith("}") else f"{expression};")
        elif self._uses[target] == 1 and len(expression) <= _LONGEST_INLINED:
            self._pending[target] = expression
        elif self._uses[target]:
            self._declare(target, expression)

    def _expression(self, step: ir.Step) -> str:
        op, args = step.op, [self.value(arg) for arg in step.args]
        if op in ROWS:
            return _row(op, step.args[-1].dtype, args)
        if op == "convert" and step.target is not None:
            return converted(args[0], step.args[0].dtype, step.target.dtype)
        if op == "print":
            return f"messages->print({self._message(step, args)})"
        if op == "assert":
            failure = f"messages->fail({self._message(step, args[1:])}); return;"
            return f"if (!{_bracketed(args[0])}) {{ {failure} }}"
        if op.startswith("atomic_"):
            return f"dc::{op}(&{args[0]}[{args[1]}], {', '.join(args[2:])})"
        spelling = {
            "load": "{0}[{1}]",
            "store": "{0}[{1}] = {2}",
            "accumulate": "{0}.take({1}, {2})",
            "position": f"int64({step.text})",
            "barrier": "__syncthreads()",
        }.get(op)
        return spelling.format(*args) if spelling else f"dc::{op}({', '.join(args)})"

    def _message(self, step: ir.Step, values: list[str]) -> str:
        return ", ".join([str(self.sites.index(step)), *values])


def _row(op: str, dtype: DType, args: list[str]) -> str:
    spelling, integral = ROWS[op].cuda, dtype.kind in "biu"
    if op == "square" or (integral and op in _WRAPPING):
        return f"dc::{op}({', '.join(args)})"
    if spelling.startswith("dc::"):
        return spelling.format(*args)
    expression = spelling.format(*map(_bracketed, args))
    promoted = op.startswith("bitwise") and dtype.itemsize < 4
    return f"{c_type(dtype)}({expression})" if promoted else expression
