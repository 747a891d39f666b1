"""Splits a function's results into a factor that all elements share, and the rest of the term.

The rest is multiplied out in double precision, whose range holds any product of seven singles. So
taking the factor out makes nothing overflow or underflow. Double itself has no such room.
"""

from __future__ import annotations

from collections.abc import Collection
from typing import Any, NamedTuple

from dualcast.scalar import dtypes, ir
from dualcast.scalar.builder import Builder, Symbol
from dualcast.scalar.dtypes import DType
from dualcast.scalar.operand import op
from dualcast.scalar.table import ROWS

_MOST_FACTORS = 7
_SINGLES = (dtypes.float32, dtypes.complex64)  # a rounding to half may be meant, so it stays
# `where` is not among them: it would keep a factor that is NaN from the terms that it masks.
_LINEAR = ("add", "subtract", "negative", "conj", "real", "imag", "complex")


class Factored(NamedTuple):
    terms: ir.Function  # of the same parameters; it reads no late one
    # For each result, a function of those and then of the terms' sum. It reads only shared ones.
    scalings: tuple[ir.Function, ...]


class _Product(NamedTuple):
    factors: tuple[tuple[ir.Var, int], ...]  # real, shared and late; each to the power 1 or -1
    rest: Any
    singles: int  # that are multiplied together, in both


def factored(
    function: ir.Function, shared: Collection[Any], late: Collection[Any]
) -> Factored | None:
    """`shared` parameters are the same for every element, and the `late` ones are among them."""
    steps = list(ir.steps(function.body))
    is_straight = all(isinstance(statement, ir.Step) for statement in function.body)
    if not is_straight or any(not _is_arithmetic(step) for step in steps):
        return None
    splitter = _Splitter(function, shared, late)
    for step in steps:
        splitter.take(step)
    products = [splitter.products.get(result) for result in function.results]
    if not all(products):
        return None
    found = [product for product in products if product]
    terms = splitter.builder.finish(function.name, [product.rest for product in found])
    pairs = zip(found, terms.results, function.results, strict=True)
    return Factored(terms, tuple(_scaling(function, p, t.dtype, r.dtype) for p, t, r in pairs))


class _Splitter:
    def __init__(self, function: ir.Function, shared: Collection[Any], late: Collection[Any]):
        self.builder, self.shared, self.late = _after(function), set(shared), set(late)
        self.products: dict[Any, _Product | None] = {one: self._factor(one) for one in late}

    def take(self, step: ir.Step) -> None:
        target = step.target
        assert target is not None
        if all(isinstance(arg, ir.Const) or arg in self.shared for arg in step.args):
            self.shared.add(target)
        if not self.late.isdisjoint(step.args):
            self.late.add(target)
            is_factor = target in self.shared and not dtypes.is_complex(target.dtype)
            self.products[target] = self._factor(target) if is_factor else self._product(step)

    def _factor(self, variable: ir.Var) -> _Product | None:
        if dtypes.widened(variable.dtype) != dtypes.float32:
            return None
        return _Product(((variable, 1),), self.builder.convert(1, dtypes.float64), 1)

    def _operand(self, atom: ir.Atom) -> _Product | None:
        if atom in self.late:
            return self.products[atom]
        return _Product((), _doubled(self.builder, atom), 1)

    def _product(self, step: ir.Step) -> _Product | None:
        assert step.target is not None
        operands = [one for one in map(self._operand, step.args) if one]
        if len(operands) < len(step.args):
            return None
        first, last, dtype = operands[0], operands[-1], step.target.dtype
        if step.op == "convert" and dtype in (*_SINGLES, _double(dtype)):
            return first._replace(rest=self.builder.convert(first.rest, _double(dtype)))
        if dtype not in _SINGLES:
            return None
        if step.op in ("multiply", "divide"):
            power = 1 if step.op == "multiply" else -1
            factors = first.factors + tuple((one, n * power) for one, n in last.factors)
            count = first.singles + last.singles
        elif step.op in _LINEAR and first.factors == last.factors:
            factors, count = first.factors, max(first.singles, last.singles)
        else:
            return None
        rest = self._rest(step.op, [one.rest for one in operands])
        return _Product(factors, rest, count) if count <= _MOST_FACTORS else None

    def _rest(self, name: str, rests: list[Any]) -> Any:
        a, b = rests[0], rests[-1]
        if name in ("multiply", "divide") and _is_one(b):
            return a
        if name == "multiply" and dtypes.is_complex(a.dtype):  # by parts, as often one is unused
            return op.complex(a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real)
        return self.builder.apply(ROWS[name], rests)


def _scaling(function: ir.Function, product: _Product, given: DType, wanted: DType) -> ir.Function:
    builder = _after(function)
    total = builder.parameter(given, "total")
    for variable, power in product.factors:
        factor = _doubled(builder, variable)
        total = total * factor if power == 1 else total / factor
    return builder.finish(function.name, [builder.convert(total, wanted)])


def _after(function: ir.Function) -> Builder:
    """A builder that goes on from the function's end. What is not read is dropped in the end."""
    builder = Builder()
    builder.take_parameters(function)
    for statement in function.body:
        builder.append(statement)
    return builder


def _is_arithmetic(step: ir.Step) -> bool:
    is_pure = step.op == "convert" or step.op in ROWS
    return is_pure and step.target is not None and not step.target.mutable


def _is_one(value: Symbol) -> bool:
    return isinstance(value.atom, ir.Const) and value.atom.value == 1


def _double(dtype: DType) -> DType:
    return dtypes.complex128 if dtypes.is_complex(dtype) else dtypes.float64


def _doubled(builder: Builder, atom: ir.Atom) -> Symbol:
    return builder.convert(Symbol(builder, atom), _double(atom.dtype))
