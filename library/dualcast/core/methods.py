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
    __matmul__: Callable[..., Any]


def register(name: str) -> Callable[[_Function], _Function]:
    """Makes a function, or a property, a member of Array."""

    def attach(function: _Function) -> _Function:
        setattr(Methods, name, function)
        return function

    return attach
