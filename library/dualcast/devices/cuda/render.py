"""Writes the IR's statements as C++ that a person can read."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from typing import Any

from dualcast.devices.cuda.analysis import is_light, is_unrolled, never_overflowing, rendered
from dualcast.devices.cuda.spelling import Code, bracketed, c_type, converted, identifier, literal
from dualcast.scalar import ir
from dualcast.scalar.dtypes import DType
from dualcast.scalar.table import ROWS

_LONGEST_INLINED = 60  # characters of an expression that is written where it is used
_WRAPPING = ("add", "subtract", "multiply", "negative", "square")


class Renderer:
    """Renders one function's body. Prints and assertions go to a `dc::Log* messages`."""

    def __init__(self, function: ir.Function, code: Code) -> None:
        self.function, self.code = function, code
        self.sites = [step for step in ir.steps(function.body) if step.op in ("print", "assert")]
        self._names: dict[Any, str] = {}
        self._taken: Counter[str] = Counter()
        self._uses = Counter(function.results)
        for statement in rendered(function.body):
            self._uses.update(ir.operands_of(statement))
        self._plain = never_overflowing(function.body, self._uses)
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

    def define(self, name: str, tallies: Mapping[ir.Buffer, str] | None = None) -> None:
        """Writes a device function. `tallies` has the type of each accumulator."""
        params = []
        for param in self.function.params:
            type_ = c_type(param.dtype)
            type_ = type_ if isinstance(param, ir.Var) else f"const {type_}*"
            params.append(f"{type_} {self.name(param)}")
        params += [f"{type_}& {self.name(buffer)}" for buffer, type_ in (tallies or {}).items()]
        results = tuple(self.fresh("result") for _ in self.function.results)
        for atom, result in zip(self.function.results, results, strict=True):
            params.append(f"{c_type(atom.dtype)}& {result}")
        if self.sites:
            params.append("dc::Log* messages")
        with self.code.braces(f"DC_INLINE void {name}({', '.join(params)})"):
            self.body(results)
        self.code("")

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
        blocks = [block for block in ir.blocks_of(statement) if block]
        if isinstance(statement, ir.For):
            self._settle()
            counter, count = self.name(statement.counter), self.value(statement.count)
            if is_unrolled(statement):
                self.code("#pragma unroll")
            elif isinstance(statement.count, ir.Const):  # or NVRTC may spend a minute unrolling it
                self.code(f"#pragma unroll {4 if is_light(statement) else 1}")
            opening = f"for (int64 {counter} = 0; {counter} < {count}; {counter}++)"
        else:
            condition = self.value(statement.condition)
            if isinstance(statement, ir.If) and not statement.then:
                condition = f"!{bracketed(condition)}"
            opening = f"{'if' if isinstance(statement, ir.If) else 'while'} ({condition})"
            self._settle()
        for block in blocks:
            if opening == "} else":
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
            return _row(op, step.args[-1].dtype, args, wraps=step.target not in self._plain)
        if op == "convert" and step.target is not None:
            return converted(args[0], step.args[0].dtype, step.target.dtype)
        if op == "print":
            return f"messages->print({self._message(step, args)})"
        if op == "assert":
            failure = f"messages->fail({self._message(step, args[1:])}); return;"
            return f"if (!{bracketed(args[0])}) {{ {failure} }}"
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


def _row(op: str, dtype: DType, args: list[str], wraps: bool) -> str:
    spelling = ROWS[op].cuda
    if op == "square" or (wraps and dtype.kind in "biu" and op in _WRAPPING):
        return f"dc::{op}({', '.join(args)})"
    if spelling.startswith("dc::"):
        return spelling.format(*args)
    expression = spelling.format(*map(bracketed, args))
    promoted = op.startswith("bitwise") and dtype.itemsize < 4
    return f"{c_type(dtype)}({expression})" if promoted else expression
