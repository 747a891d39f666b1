"""Sends `np.f(x)` to `dc.f(x)`. What dualcast lacks is refused, never computed on the host."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

import numpy as np

from dualcast.core.array import Array
from dualcast.core.errors import TracingError
from dualcast.core.interpreter import stager
from dualcast.core.methods import register
from dualcast.core.rebinding import write
from dualcast.core.sharing import is_native
from dualcast.ops import copies, functions, scans, selecting
from dualcast.ops.eltypes import astype
from dualcast.ops.inspection import namespace
from dualcast.ops.mapreduce import FOLDS
from dualcast.ops.numpy_composed import COMPOSED
from dualcast.ops.operands import operand
from dualcast.ops.views import reshape
from dualcast.scalar import dtypes
from dualcast.scalar.operand import NUMBERS

Options = dict[str, Any]

_SYNONYMS = {
    "amax": "max",
    "amin": "min",
    "around": "round",
    "round_": "round",
    "radians": "deg2rad",
    "degrees": "rad2deg",
    "trapz": "trapezoid",
}
_KEYWORDS = {"a_min": "min", "a_max": "max", "newshape": "shape"}
_HINTS = {"kind", "stable", "optimize", "assume_unique", "overwrite_input"}  # never change results
_UNSET = inspect.signature(np.sum).parameters["keepdims"].default
_SCANS = {np.add: scans.cumsum, np.multiply: scans.cumprod}
_NUMPY_ONLY: dict[Any, Callable[..., Any]] = {
    np.shape: lambda x, /: x.shape,
    np.ndim: lambda x, /: x.ndim,
    np.size: lambda x, /, axis=None: x.size if axis is None else x.shape[axis],
    np.iscomplexobj: lambda x, /: dtypes.is_complex(x.dtype),
    np.isrealobj: lambda x, /: not dtypes.is_complex(x.dtype),
    np.where: lambda x, /, *rest: functions.where(x, *rest) if rest else selecting.nonzero(x),
    np.copyto: lambda target, source, /: store(target, operand(source)),
    np.real: lambda x, /: x.real,
    np.imag: lambda x, /: x.imag,
    np.divmod: lambda a, b, /: (functions.floor_divide(a, b), functions.remainder(a, b)),
}


def store(target: Any, value: Array, is_assigned: bool = False) -> Any:
    """Writes a result over an array, which must be of its kind of eltype or a wider one."""
    if is_native(target) and stager() is not None:
        raise TracingError(
            "jit cannot write to a NumPy or CuPy array, whose own operations it does not record: "
            "write x = x + y, or make the array with dc.zeros or np.zeros_like(x)"
        )
    array = operand(target[None] if isinstance(target, np.ndarray) and not target.ndim else target)
    copies.refuse_lost_write(array, is_assigned)
    order = "buifc"
    narrows = order.index(dtypes.kind(value.dtype)) > order.index(dtypes.kind(array.dtype))
    if narrows:
        raise TypeError(f"an array of {array.dtype} cannot hold a {value.dtype} result in place")
    write(array, value)
    return target


def _ours(x: Array, function: Any, module: str = "numpy") -> Callable[..., Any]:
    name, ours = _SYNONYMS.get(function.__name__, function.__name__), namespace(x)
    if function in _NUMPY_ONLY:
        return _NUMPY_ONLY[function]
    if (composed := COMPOSED.get(f"{module}.{name}")) is not None:
        return composed
    if module in ("numpy.linalg", "numpy.fft"):
        ours = getattr(ours, module.removeprefix("numpy."))
    elif module != "numpy":
        ours = None
    if ours is None or name not in ours.__all__:
        raise _lacking(f"{module}.{function.__name__}")
    return getattr(ours, name)


def _lacking(what: str) -> TypeError:
    return TypeError(
        f"dualcast does not have {what}: write it in dc.* functions or with dc.broadcast, or copy "
        "the array to the host with dc.to_numpy"
    )


def is_known(value: Any) -> bool:
    return isinstance(value, (Array, list, tuple, range, *NUMBERS)) or is_native(value)


@register("__array_ufunc__")
def _array_ufunc(x: Array, ufunc: Any, method: str, *values: Any, **options: Any) -> Any:
    if not all(map(is_known, values)):
        return NotImplemented
    targets = options.pop("out", ())
    if options.get("where") is True:
        del options["where"]
    if method == "reduce" and ufunc in FOLDS:
        given = {name: one for name, one in options.items() if name != "dtype" or one is not None}
        result = FOLDS[ufunc](*values, **{"axis": 0, **given})
    elif method == "accumulate" and ufunc in _SCANS:
        result = _SCANS[ufunc](*values, **{"axis": 0, **options})
    elif method == "at" and ufunc is np.add:
        target, index, addend = values
        store(target, operand(target).at[index].add(addend))
        return None
    elif method in ("__call__", "outer") and len(targets) < 2:
        if method == "outer":
            first, second = map(operand, values)
            values = reshape(first, first.shape + (1,) * second.ndim), second
        if (dtype := options.pop("dtype", None)) is not None:
            values = tuple(astype(value, dtype, copy=False) for value in values)
        if options and ufunc.__name__ != "vecdot":
            raise _lacking(f"the option {next(iter(options))} of numpy.{ufunc.__name__}")
        result = _ours(x, ufunc)(*values, **options)
    else:
        raise _lacking(f"numpy.{ufunc.__name__}.{method}")
    return store(targets[0], result) if targets else result


@cache
def _signature(function: Any) -> inspect.Signature | None:
    try:
        return inspect.signature(function)
    except ValueError:  # old NumPy's compiled functions, whose operands come first, as ours do
        return None


@cache
def parameters(ours: Any) -> Mapping[str, inspect.Parameter]:
    return inspect.signature(ours).parameters


def _by_name(theirs: Any, ours: Any, args: Any, options: Options) -> tuple[list[Any], Options]:
    """A call of NumPy's function as a call of ours: operands by position, the rest by name."""
    signature, own = _signature(theirs), parameters(ours)
    defaults: Options = {"out": None, "dtype": None}
    if signature is not None:
        defaults = {name: one.default for name, one in signature.parameters.items()}
        if not any(one.kind == one.VAR_POSITIONAL for one in signature.parameters.values()):
            named = signature.bind(*args, **options).arguments
            named.update(named.pop("kwargs", {}))
            count = sum(_is_operand(one) for one in own.values())
            count = len(args) if theirs is np.where else count
            args, options = [*named.values()][:count], dict([*named.items()][count:])
    return list(args), {
        _KEYWORDS.get(name, name): value
        for name, value in options.items()
        if (_KEYWORDS.get(name, name) in own and value is not _UNSET)
        or not (name in _HINTS or _is_default(value, defaults.get(name, ...)))
    }


def _is_operand(parameter: inspect.Parameter) -> bool:
    is_required = parameter.default is parameter.empty
    return parameter.kind == parameter.POSITIONAL_ONLY or (
        parameter.kind == parameter.POSITIONAL_OR_KEYWORD and is_required
    )


def _is_default(value: Any, default: Any) -> bool:
    return value is default or (isinstance(value, (str, int)) and value == default)


def call_as_numpy(x: Array, function: Any, args: Any, options: Options) -> Any:
    ours = _ours(x, function, function.__module__)
    args, options = _by_name(function, ours, args, options)
    target = options.pop("out", None)
    if unknown := options.keys() - parameters(ours).keys():
        raise _lacking(f"the option {min(unknown)} of {function.__module__}.{function.__name__}")
    result = ours(*args, **options)
    return result if target is None else store(target, result)


register("__array_function__")(lambda x, function, types, *call: call_as_numpy(x, function, *call))
