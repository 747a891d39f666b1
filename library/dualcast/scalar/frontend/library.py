"""What the functions of Python and NumPy mean in device code."""

from __future__ import annotations

import ast
import cmath
import dataclasses
import functools
import inspect
import math
import operator
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

from dualcast.scalar import dtypes
from dualcast.scalar.builder import Symbol
from dualcast.scalar.dual import Dual
from dualcast.scalar.frontend.arithmetic import OPERATORS, alike, operate
from dualcast.scalar.frontend.flow import current
from dualcast.scalar.frontend.joining import UNUSED
from dualcast.scalar.frontend.records import Record, attribute
from dualcast.scalar.frontend.sequences import Counted, List, counted, counted_range, fold
from dualcast.scalar.frontend.text import print_values
from dualcast.scalar.frontend.values import (
    convert,
    described,
    integer,
    is_number,
    kind_of,
    number,
    plus,
    truth,
)
from dualcast.scalar.frontend.views import View
from dualcast.scalar.operand import ROWS, apply, op, type_of

_add, _multiply = partial(operate, ast.Add), partial(operate, ast.Mult)


def inexact(x: Any) -> Any:
    """An integer becomes a Python float. A float keeps its precision."""
    x = number(x)
    return x if kind_of(x) in "fc" else convert(x, dtypes.float64, weak=True)


def _real(x: Any, name: str) -> Any:
    if kind_of(number(x)) == "c":
        raise TypeError(f"{name}() takes a real number: use .real or abs")
    return x


def _float(x: Any = 0.0) -> Any:
    return float(x) if isinstance(x, str) else inexact(_real(x, "float"))


def _int(x: Any = 0) -> Any:
    return convert(_real(x, "int"), dtypes.int64, weak=True)


def _complex(real: Any = 0.0, imag: Any = 0.0) -> Any:
    real, imag = inexact(real), inexact(imag)
    if kind_of(imag) == "c":
        return real + 1j * imag
    if kind_of(real) == "c":
        return real if type(imag) is float and imag == 0 else real + op.complex(0, imag)
    return op.complex(real, imag)


def _round(x: Any, ndigits: Any = None) -> Any:
    if ndigits is None:
        return _int(op.round(number(x)))
    return x if kind_of(x) in "biu" and ndigits >= 0 else _np_round(x, ndigits)


def _np_round(x: Any, decimals: Any = 0) -> Any:
    if type(decimals) is int and decimals == 0:
        return op.round(x)
    return op.round(x * 10.0**decimals) / 10.0**decimals


def _elements(x: Any, initial: Any, combine: Callable[[Any, Any], Any]) -> Any:
    """Folds over every axis, as NumPy does."""
    if is_number(x):
        return combine(initial, number(x))
    return fold(x, initial, lambda total, part: _elements(part, total, combine))


def _summand(x: Any) -> Any:
    """NumPy adds up small integers in 64 bits."""
    if dtypes.is_weak(type_of(x)) or kind_of(x) in "fc":
        return x
    return convert(x, dtypes.uint64 if kind_of(x) == "u" else dtypes.int64)


class _Widening:
    """Takes half precision to float32 for a sum or a product, and takes the result back."""

    def __init__(self) -> None:
        self._types: list[dtypes.Type] = [int]

    def __call__(self, x: Any) -> Any:
        self._types.append(type_of(x))
        return convert(x, dtypes.float32) if dtypes.is_half(dtypes.concrete(type_of(x))) else x

    def undone(self, result: Any) -> Any:
        dtype = dtypes.promote(*self._types)
        return convert(result, dtype) if dtypes.is_half(dtype) else result


def _accumulated(initial: int, combine: Callable[[Any, Any], Any], x: Any) -> Any:
    wide = _Widening()
    return wide.undone(
        _elements(x, initial, lambda total, one: combine(total, wide(_summand(one))))
    )


def _mean(x: Any) -> Any:
    wide = _Widening()
    total = _elements(
        x, 0, lambda total, one: total + wide(one if kind_of(one) in "fc" else one * 1.0)
    )
    return wide.undone(total / _elements(x, 0, lambda count, _: count + 1))


def _reduce(
    combine: Callable[[Any, Any], Any], items: Any, initial: Any = UNUSED, over: Any = fold
) -> Any:
    if initial is not UNUSED:
        return over(items, initial, combine)
    flow = current()

    def step(so_far: Any, item: Any) -> Any:
        return True, flow.branch(so_far[0], lambda: combine(so_far[1], item), lambda: item)

    seen, total = over(items, (False, UNUSED), step)
    if seen is False:
        raise ValueError("this sequence is empty")
    if seen is not True:
        flow.builder.effect("check", [seen], "this sequence is empty")
    return total


def _extreme(row: str, *values: Any, over: Any = fold) -> Any:
    items = values if len(values) > 1 else values[0]
    return _reduce(lambda a, b: apply(row, *alike(a, b)), items, over=over)


def _len(items: Any) -> Any:
    method = isinstance(items, Record) and items.method("__len__")
    return method() if method else counted(items).count


def _any(items: Any) -> Any:
    return fold(items, False, lambda seen, item: seen | truth(item))


def _all(items: Any) -> Any:
    return fold(items, True, lambda held, item: held & truth(item))


def _zip(*iterables: Any, strict: bool = False) -> Counted:
    parts = [counted(one) for one in iterables]
    for part in parts[1:] if strict else ():
        if (same := part.count == parts[0].count) is not True:
            current().builder.effect("check", [same], "zip's sequences differ in length")
    fixed = [part.count for part in parts if part.unrolls]
    count = reduce(op.minimum, [part.count for part in parts])
    # A tuple beside an array of unknown length is picked from at run time.
    unrolls = bool(fixed) and not isinstance(count, Symbol)
    return Counted(count, lambda i: tuple(part.item(i) for part in parts), unrolls=unrolls)


def _map(function: Any, *iterables: Any) -> Counted:
    rows = _zip(*iterables)
    function = partial(construct, function) if isinstance(function, type) else function
    return Counted(rows.count, lambda i: function(*rows.item(i)), unrolls=rows.unrolls)


def _enumerate(iterable: Any, start: Any = 0) -> Counted:
    items, start = counted(iterable), integer(start, "the start of enumerate")
    return Counted(items.count, lambda i: (plus(start, i), items.item(i)), unrolls=items.unrolls)


def _reversed(sequence: Any) -> Counted:
    if isinstance(sequence, Record) and (method := sequence.method("__reversed__")):
        return counted(method())
    if isinstance(sequence, Record) and sequence.method("__iter__"):
        raise TypeError(f"{described(sequence)} needs __reversed__ to be reversed in device code")
    items = counted(sequence)
    return Counted(items.count, lambda i: items.item(items.count - 1 - i), unrolls=items.unrolls)


def _isinstance(value: Any, classes: Any) -> bool:
    if isinstance(classes, tuple):
        return any(_isinstance(value, one) for one in classes)
    classes = getattr(type(classes), "original", lambda same: same)(classes)
    if isinstance(value, Symbol):
        like = [dtypes.weak_of(value.dtype)(0), value.dtype.type(0)]
        return any(isinstance(sample, classes) for sample in like)
    if hasattr(type(value), "python_class"):
        return issubclass(type(value).python_class(value), classes)
    return isinstance(value, classes)


def _log(x: Any, base: Any = None, *, prepare: Callable[[Any], Any] = inexact) -> Any:
    return op.log(prepare(x)) if base is None else op.log(prepare(x)) / op.log(prepare(base))


def _clip(x: Any, a_min: Any = None, a_max: Any = None) -> Any:
    x = x if a_min is None else op.maximum(x, a_min)
    return x if a_max is None else op.minimum(x, a_max)


def _isclose(a: Any, b: Any, *, rel_tol: Any = 1e-9, abs_tol: Any = 0.0) -> Any:
    a, b = inexact(a), inexact(b)
    allowed = op.maximum(rel_tol * op.maximum(abs(a), abs(b)), abs_tol)
    return truth((a == b) | (op.isfinite(a - b) & (abs(a - b) <= allowed)))


def _np_isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8) -> Any:
    b = inexact(b)
    return truth((a == b) | (op.isfinite(b) & (abs(a - b) <= atol + rtol * abs(b))))


def _dot(a: Any, b: Any, prepare: Callable[[Any], Any] = number) -> Any:
    pairs, wide = _zip(a, b, strict=True), _Widening()
    return wide.undone(
        fold(pairs, 0, lambda total, pair: total + wide(prepare(pair[0])) * wide(number(pair[1])))
    )


def _sinc(x: Any) -> Any:
    angle = op.where(x == 0, 1, x) * math.pi
    return op.where(x == 0, 1 - (x * math.pi) ** 2 / 6, op.sin(angle) / angle)


def _row(name: str, prepare: Callable[[Any], Any], finish: Callable[[Any], Any]) -> Any:
    return lambda *values: finish(apply(name, *map(prepare, values)))


def _rows_of(module: Any, prepare: Callable[[Any], Any]) -> dict[Any, Any]:
    return {
        getattr(module, name): _row(name, prepare, truth if row.result == "bool" else number)
        for name, row in ROWS.items()
        if hasattr(module, name) and name != "remainder"
    }


def _shaped(name: str) -> Callable[[Any], Any]:
    return lambda x: getattr(x if isinstance(x, View) else np.zeros(()), name)


# fmt: off
MEANINGS: dict[Any, Any] = {
    **_rows_of(math, inexact),
    **_rows_of(cmath, _complex),
    **{getattr(operator, f"__{name}__"): partial(operate, kind)
       for kind, (_, name) in OPERATORS.items()},
    **{getattr(math, name): _row(name, number, _int) for name in ("floor", "ceil", "trunc")},
    math.log: _log,
    math.fabs: _row("abs", inexact, number),
    math.hypot: lambda *legs: reduce(op.hypot, map(inexact, legs[1:]), abs(inexact(legs[0]))),
    math.remainder: lambda a, b: a - op.round(inexact(a) / b) * b,
    math.ldexp: lambda x, power: inexact(x) * op.exp2(inexact(power)),
    math.modf: lambda x: (x - op.trunc(inexact(x)), op.trunc(inexact(x))),
    math.degrees: lambda x: inexact(x) * (180 / math.pi),
    math.radians: lambda x: inexact(x) * (math.pi / 180),
    math.prod: lambda items, start=1: fold(items, start, _multiply),
    math.isclose: _isclose,
    cmath.isclose: _isclose,
    cmath.log: partial(_log, prepare=_complex),
    cmath.phase: lambda z: op.angle(_complex(z)),
    cmath.polar: lambda z: (abs(_complex(z)), op.angle(_complex(z))),
    cmath.rect: lambda r, phi: _complex(r * op.cos(inexact(phi)), r * op.sin(inexact(phi))),
    functools.reduce: lambda function, items, initial=UNUSED: _reduce(function, items, initial),
    dataclasses.replace: Record._replace,
    abs: lambda x: x.__getattr__("__abs__")() if isinstance(x, Record) else op.abs(number(x)),
    min: partial(_extreme, "minimum"),
    max: partial(_extreme, "maximum"),
    sum: lambda items, start=0: fold(items, start, _add),
    pow: lambda base, exp: operate(ast.Pow, base, exp),
    divmod: lambda a, b: (operate(ast.FloorDiv, a, b), operate(ast.Mod, a, b)),
    len: _len,
    any: _any, all: _all, round: _round, print: print_values, isinstance: _isinstance,
    getattr: attribute,
    np.where: op.where, np.real: op.real, np.imag: op.imag, np.angle: op.angle,
    np.fabs: lambda x: op.abs(x) if kind_of(x) in "fc" else op.copysign(x, True),
    np.isclose: _np_isclose,
    np.clip: _clip, np.round: _np_round, np.around: _np_round, np.sinc: _sinc,
    np.deg2rad: lambda x: x * (math.pi / 180), np.radians: lambda x: x * (math.pi / 180),
    np.rad2deg: lambda x: x * (180 / math.pi), np.degrees: lambda x: x * (180 / math.pi),
    np.float_power: lambda a, b: op.pow(op.multiply(a, np.float64(1)), b),
    np.fmax: lambda a, b: op.where(op.isnan(a), b, op.where(op.isnan(b), a, op.maximum(a, b))),
    np.fmin: lambda a, b: op.where(op.isnan(a), b, op.where(op.isnan(b), a, op.minimum(a, b))),
    np.heaviside: lambda x, at_zero: op.where(x == 0, at_zero, op.maximum(op.sign(inexact(x)), 0)),
    np.ndim: _shaped("ndim"), np.shape: _shaped("shape"), np.size: _shaped("size"),
    np.sum: partial(_accumulated, 0, operator.add), np.mean: _mean,
    np.prod: partial(_accumulated, 1, operator.mul),
    np.min: lambda x: _extreme("minimum", x, over=_elements),
    np.max: lambda x: _extreme("maximum", x, over=_elements),
    np.dot: _dot, np.vdot: partial(_dot, prepare=op.conj),
}

# Classes keep their identity, for `isinstance` and as eltypes. Only a call is redirected.
CONSTRUCTORS: dict[type, Any] = {
    float: _float, int: _int, complex: _complex, bool: truth, list: lambda items=(): List(items),
    range: counted_range, zip: _zip, map: _map, enumerate: _enumerate, reversed: _reversed,
    tuple: tuple, dict: dict, slice: slice,
    Dual: lambda *parts: Dual(*map(number, parts)),
}
# fmt: on


def call(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Gives a function of `MEANINGS` its meaning."""
    meaning = MEANINGS[function]
    try:
        return meaning(*args, **kwargs)
    except TypeError:
        try:
            inspect.signature(meaning).bind(*args, **kwargs)
        except TypeError as misfit:  # which would otherwise go by a name of ours
            raise TypeError(f"{function.__name__}() in device code: {misfit}") from None
        raise


def construct(cls: type, *args: Any, **kwargs: Any) -> Any:
    if cls in CONSTRUCTORS:
        return CONSTRUCTORS[cls](*args, **kwargs)
    if issubclass(cls, np.generic):
        return astype(args[0], cls)
    if cls in (np.dtype, np.finfo, np.iinfo):
        return cls(*args, **kwargs)
    if cls is type and len(args) == 1 and is_number(args[0]):
        found = type_of(args[0])
        return found if isinstance(found, type) else found.type
    raise TypeError(f"device code cannot make a {cls.__name__}")


def astype(x: Any, dtype: Any) -> Any:
    return convert(x, dtypes.as_dtype(dtype))


def number_attribute(x: Any, name: str) -> Any:
    """What a number has in common with a 0-d array."""
    if name in ("real", "imag", "conjugate", "value", "partials"):
        if not hasattr(x, name):
            raise TypeError(f"{described(x)} is not a Dual, and has no .{name}")
        return getattr(x, name)
    found = {
        "dtype": dtypes.concrete(type_of(x)),
        "ndim": 0,
        "shape": (),
        "size": 1,
        "conj": partial(op.conj, x),
        "astype": partial(astype, x),
        "item": partial(number, x),
    }
    if name not in found:
        raise AttributeError(f"{described(x)} has no attribute {name!r} in device code")
    return found[name]
