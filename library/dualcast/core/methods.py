"""The methods of Array that higher layers provide."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from dualcast.scalar.operand import Operators

_Function = TypeVar("_Function")


class Methods(Operators):
    """Declared here for readers and type checkers, and filled in by `register`."""

    __slots__ = ()

    __getitem__: Callable[..., Any]
    __setitem__: Callable[..., None]
    __iter__: Callable[..., Any]
    __matmul__: Callable[..., Any]
    __rmatmul__: Callable[..., Any]
    at: Any
    T: Any
    mT: Any
    H: Any
    real: Any
    imag: Any
    itemsize: int
    all: Callable[..., Any]
    any: Callable[..., Any]
    argmax: Callable[..., Any]
    argmin: Callable[..., Any]
    argsort: Callable[..., Any]
    astype: Callable[..., Any]
    clip: Callable[..., Any]
    conj: Callable[..., Any]
    conjugate: Callable[..., Any]
    copy: Callable[..., Any]
    cumprod: Callable[..., Any]
    cumsum: Callable[..., Any]
    diagonal: Callable[..., Any]
    dot: Callable[..., Any]
    fill: Callable[..., Any]
    flatten: Callable[..., Any]
    get: Callable[..., Any]
    max: Callable[..., Any]
    mean: Callable[..., Any]
    min: Callable[..., Any]
    nonzero: Callable[..., Any]
    prod: Callable[..., Any]
    ravel: Callable[..., Any]
    repeat: Callable[..., Any]
    reshape: Callable[..., Any]
    round: Callable[..., Any]
    sort: Callable[..., Any]
    squeeze: Callable[..., Any]
    std: Callable[..., Any]
    sum: Callable[..., Any]
    swapaxes: Callable[..., Any]
    take: Callable[..., Any]
    to_device: Callable[..., Any]
    trace: Callable[..., Any]
    transpose: Callable[..., Any]
    var: Callable[..., Any]


def register(name: str) -> Callable[[_Function], _Function]:
    """Makes a function, or a property, a member of Array."""

    def attach(function: _Function) -> _Function:
        setattr(Methods, name, function)
        return function

    return attach
