"""Array's methods and in-place operators."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from dualcast.core.array import Array
from dualcast.core.methods import register
from dualcast.core.rebinding import Mirror, is_replaced
from dualcast.ops import (
    conversion,
    copies,
    functions,
    indexing,
    products,
    reductions,
    sorting,
    views,
)
from dualcast.ops.eltypes import astype
from dualcast.ops.inspection import namespace
from dualcast.ops.numpy_calls import call_as_numpy, is_known, parameters, store

_LIKE_NUMPY = """all any argmax argmin argsort clip cumprod cumsum diagonal dot max mean min nonzero
    prod ravel repeat round squeeze std sum swapaxes take trace var"""
_IN_PLACE = "add sub mul truediv floordiv mod pow and or xor lshift rshift matmul"


def _like_numpy(name: str) -> Callable[..., Any]:
    def method(x: Array, /, *args: Any, **options: Any) -> Any:
        ours = getattr(namespace(x), name)
        if len(args) < 2 and options.keys() <= parameters(ours).keys():
            return ours(x, *args, **options)
        return call_as_numpy(x, getattr(np, name), (x, *args), options)

    method.__name__, method.__doc__ = name, f"`dc.{name}` of this array."
    return method


def _in_place(name: str) -> Callable[[Array, Any], Any]:
    def operate(x: Array, other: Any) -> Any:
        result = getattr(x, f"__{name}__")(other)
        if result is NotImplemented or is_replaced(x):
            return result
        if result.shape != x.shape:
            raise ValueError(f"an array of shape {x.shape} cannot hold {result.shape} in place")
        return store(x, result, is_assigned=True)

    return operate


for _name in _LIKE_NUMPY.split():
    register(_name)(_like_numpy(_name))
for _name in _IN_PLACE.split():
    register(f"__i{_name}__")(_in_place(_name))


@register("__matmul__")
def _matmul(x: Array, other: Any) -> Any:
    is_matrix = is_known(other) or isinstance(other, products.Diagonal)
    return products.matmul(x, other) if is_matrix else NotImplemented


@register("__rmatmul__")
def _rmatmul(x: Array, other: Any) -> Any:
    return products.matmul(other, x) if is_known(other) else NotImplemented


@register("reshape")
def reshape(x: Array, /, *shape: Any, order: str = "C", copy: bool | None = None) -> Array:
    if order != "C":
        raise ValueError(f"dualcast has only the order 'C', not {order!r}: transpose instead")
    return views.reshape(x, shape[0] if len(shape) == 1 else shape, copy=copy)


@register("transpose")
def _transpose(x: Array, /, *axes: Any) -> Array:
    return views.transpose(x, axes[0] if len(axes) == 1 else axes or None)


@register("to_device")
def _to_device(x: Array, device: str, /, memory: str | None = None, *, stream: None = None) -> Any:
    if stream is not None:
        raise ValueError("dualcast works on CuPy's current stream: use `with stream:` instead")
    return conversion.to_device(x, device, memory)


_REAL = Mirror(functions.real, lambda z, values: functions.complex(values, functions.imag(z)))
_IMAG = Mirror(functions.imag, lambda z, values: functions.complex(functions.real(z), values))


def _part(mirror: Mirror) -> Callable[[Array], Array]:
    """A part of a complex array is a copy, which jit can fuse. A write to it would be lost."""

    def part(x: Array) -> Array:
        is_complex = x.dtype.kind == "c"
        if mirror is _REAL and not is_complex:
            return x
        found = mirror(x) if is_complex and x.shape else mirror.read(x)
        return copies.in_place_of_a_view(found, copies.PART)

    return part


@register("__setitem__")
def _setitem(x: Array, index: Any, value: Any) -> None:
    copies.refuse_lost_write(x)
    indexing.setitem(x, index, value)


def _set_real(x: Array, values: Any) -> None:
    x[...] = _REAL.written(x, values) if x.dtype.kind == "c" else values


def _set_imag(x: Array, values: Any) -> None:
    x[...] = _IMAG.written(x, values)


def _conjugate(x: Array) -> Array:
    """As in NumPy, a real array is its own conjugate, and not a copy."""
    return functions.conj(x) if x.dtype.kind == "c" else x


def _adjoint(x: Array) -> Array:
    return views.matrix_transpose(
        copies.in_place_of_a_view(functions.conj(x)) if x.dtype.kind == "c" else x
    )


_MEMBERS = {
    "T": property(views.transpose),
    "mT": property(views.matrix_transpose),
    "H": property(_adjoint),
    "real": property(_part(_REAL), _set_real),
    "imag": property(_part(_IMAG), _set_imag),
    "itemsize": property(lambda x: x.dtype.itemsize),
    "astype": astype,
    "conj": _conjugate,
    "conjugate": _conjugate,
    "copy": conversion.copy,
    "fill": lambda x, value: x.__setitem__(..., value),
    "sort": lambda x, axis=-1: x.__setitem__(..., sorting.sort(x, axis=axis)),
    "get": conversion.to_numpy,
    "flatten": lambda x, order="C": reshape(x, x.size, order=order, copy=True),
    "__contains__": lambda x, value: bool(reductions.any(x == value)),
    "__divmod__": lambda x, other: (x // other, x % other),
    "__rdivmod__": lambda x, other: (other // x, other % x),
}
for _name, _member in _MEMBERS.items():
    register(_name)(_member)
