"""Elementwise operations on whatever users pass: a row of the table, or a formula in rows."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any

from dualcast.core.array import Array
from dualcast.core.basic import Copy, host_number
from dualcast.core.interpreter import bind, bind_all, is_within
from dualcast.core.methods import register
from dualcast.core.sharing import is_native
from dualcast.fusion.loop import CACHED_FUNCTIONS
from dualcast.ops.mapping import Map
from dualcast.ops.operands import (
    check_fits,
    excess,
    is_integer,
    operand,
    operands,
    stands_for_integer,
)
from dualcast.scalar import dtypes, ir
from dualcast.scalar.builder import Builder
from dualcast.scalar.dtypes import DType, Type
from dualcast.scalar.operand import NUMBERS, Operand, Signature, apply
from dualcast.scalar.table import ROWS

_LOGICAL = ("bitwise_and", "bitwise_or", "bitwise_xor", "bitwise_invert")
_SMALL_POWERS = {*range(-4, 0), *range(2, 9)}  # as products they stay within about four ulps


def elementwise(name: str, *values: Any) -> Any:
    """Applies a row of the table to arrays, or else to duals and the symbols of device code."""
    arrays = list(values)
    if not all(type(value) is Array and not value._weak for value in values):
        if any(isinstance(value, Operand) for value in values):
            return apply(name, *values)
        if name == "pow" and is_integer(values[1]):
            values = _power_operands(operand(values[0]), values[1])
            if type(values[1]) is int and values[1] in _SMALL_POWERS:
                return bind(Map(_small_power(values[1], values[0].dtype)), values[0])
        arrays = _with_constants(name, values)
    return bind(_row_map(name, *[x._type for x in arrays]), *arrays)


def _is_negative(integer: Any) -> bool:
    return integer < 0 if type(integer) is int else not is_within(integer, 0, math.inf)


def _weak(x: Array, dtype: DType) -> Array:
    converted = bind(Copy(dtype), x)
    converted._weak = True
    return converted


def _power_operands(base: Array, exponent: Any) -> tuple[Array, Any]:
    if dtypes.is_inexact(base.dtype) or not _is_negative(exponent):
        return base, exponent
    if not base._weak:
        raise ValueError("integers have no negative integer powers: use a float")
    return base, _weak(operand(exponent), dtypes.float64)


def _with_constants(name: str, values: Sequence[Any]) -> list[Array]:
    """Converts Python numbers here, so a float32 kernel holds no float64 and overflow is caught."""
    is_number = [type(value) in dtypes.PYTHON_NUMBERS for value in values]
    others = iter(operands(*[x for x, flag in zip(values, is_number, strict=True) if not flag]))
    found = [x if flag else next(others) for x, flag in zip(values, is_number, strict=True)]
    signature = _signature(name, *[x._type if type(x) is Array else type(x) for x in found])
    for position, dtype in enumerate(signature.operands):
        value, compares = values[position], ROWS[name].result == "bool"
        if compares and (side := excess(value, dtype)) and not all(map(is_integer, values)):
            found[position] = host_number(side * math.inf)  # beyond every element, as it is
        elif is_number[position]:
            exact = dtypes.float64 if compares and excess(value, dtype) else dtype
            found[position] = Array((), exact, None, dtypes.cast_number(value, exact))
        elif not all(map(is_integer, values)):
            check_fits(value, dtype)
    return found


def fused(
    formula: Callable[..., Any],
    *values: Any,
    axes: tuple[int, ...] = (),
    keepdims: bool = False,
    dtype: DType | None = None,
) -> Any:
    """Applies a formula in `op` and operators as one kernel, which it also differentiates as one.

    The formula is called once for each set of eltypes, on symbols, so it must be a module's own
    function that captures nothing. It may give a tuple. With sorted `axes`, each result is summed
    over them, and must not be half precision. `dtype` is what results are stored as.
    """
    arrays = operands(*values)
    types = [x._type for x in arrays]
    outputs = bind_all(_formula_map(formula, axes, keepdims, dtype, *types), arrays)
    return outputs[0] if len(outputs) == 1 else tuple(outputs)


@lru_cache(CACHED_FUNCTIONS, typed=True)
def _formula_map(
    formula: Callable[..., Any],
    axes: tuple[int, ...],
    keepdims: bool,
    dtype: DType | None,
    *types: Type,
) -> Map:
    return Map(_function(formula, formula.__name__.strip("_<>"), *types), axes, keepdims, dtype)


@lru_cache(None, typed=True)
def _signature(name: str, *types: Type) -> Signature:
    return ROWS[name].signature(types)


@lru_cache(None, typed=True)
def _row_map(name: str, *types: Type) -> Map:
    return Map(_function(partial(apply, name), name, *types))


@lru_cache(CACHED_FUNCTIONS, typed=True)
def _function(formula: Callable[..., Any], name: str, *types: Type) -> ir.Function:
    builder = Builder()
    results = formula(*map(builder.parameter, types))
    return builder.finish(name, results if isinstance(results, tuple) else [results])


@lru_cache(None)
def _small_power(exponent: int, dtype: DType) -> ir.Function:
    builder, result = Builder(), dtypes.promote(dtype, int)
    base = builder.convert(builder.parameter(dtype), dtypes.widened(result))
    # The reciprocal comes first, since a positive power could overflow where the result does not.
    power = base = base if exponent > 0 else apply("reciprocal", base)
    for bit in f"{abs(exponent):b}"[1:]:
        power = power * power * base if bit == "1" else power * power
    return builder.finish("pow", [builder.convert(power, result)])


@register("_operate")
def _operate(self: Array, name: str, *values: Any) -> Any:
    weak = True
    for value in values:
        if type(value) is Array:
            weak = weak and value._weak
        elif isinstance(value, (list, tuple)) and name == "multiply" and stands_for_integer(self):
            return NotImplemented  # so that Python repeats the sequence
        elif isinstance(value, (*NUMBERS, list, tuple)) or is_native(value):
            weak = weak and type(value) in dtypes.PYTHON_NUMBERS
        else:
            return NotImplemented
    result = elementwise(name, *(_as_in_python(name, values) if weak else values))
    result._weak = weak  # arithmetic among Python numbers gives a Python number
    return result


def _as_in_python(name: str, numbers: Sequence[Any]) -> Sequence[Any]:
    """Python's booleans count, and its integers raise where NumPy's give 0."""
    if name in _LOGICAL or ROWS[name].result == "bool":
        return numbers
    numbers = [_counted(x) for x in numbers]
    if all(map(is_integer, numbers)):
        if name in ("floor_divide", "remainder") and is_within(operand(numbers[1]), 0, 0):
            raise ZeroDivisionError("integer division or modulo by zero")
        if name.endswith("shift") and _is_negative(numbers[1]):
            raise ValueError("negative shift count")
    return numbers


def _counted(x: Any) -> Any:
    if type(x) is Array:
        return _weak(x, dtypes.int64) if x.dtype == dtypes.bool_ else x
    return int(x) if type(x) is bool else x
