"""Annotations that name a rank, and helpers that are overloaded on them."""

from __future__ import annotations

import inspect
import typing
from collections.abc import Callable
from contextlib import suppress
from functools import update_wrapper
from types import UnionType
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from dualcast.scalar.frontend.values import described, is_number


def rank_of(value: Any) -> int | None:
    return 0 if is_number(value) else getattr(value, "ndim", None)


class _Ranked(type):
    ranks: tuple[int, ...]

    def __instancecheck__(cls, value: Any) -> bool:
        return rank_of(value) in cls.ranks


class Scalar(metaclass=_Ranked):
    """A number, or a 0-d array, view or Ref."""

    ranks = (0,)


class Vector(metaclass=_Ranked):
    """A 1-d array or view."""

    ranks = (1,)


class Matrix(metaclass=_Ranked):
    """A 2-d array or view."""

    ranks = (2,)


class VecOrMat(metaclass=_Ranked):
    """A 1-d or 2-d array or view."""

    ranks = (1, 2)


class Demand(NamedTuple):
    parameter: str
    annotation: str
    ranks: tuple[int, ...]


_demands: WeakKeyDictionary[Any, frozenset[Demand]] = WeakKeyDictionary()


def demands_of(function: Any) -> frozenset[Demand]:
    if function not in _demands:
        _demands[function] = demands(function.__annotations__, function.__globals__)
    return _demands[function]


def demands(annotations: dict[str, Any], namespace: dict[str, Any]) -> frozenset[Demand]:
    """What the annotations ask of arguments. Those that are not ours ask nothing."""
    found = []
    for name, annotation in annotations.items():
        if isinstance(annotation, str):
            with suppress(Exception):  # it may name what exists only for a type checker
                annotation = eval(annotation, {one.__name__: one for one in _ALL} | namespace)
        is_union = typing.get_origin(annotation) in (typing.Union, UnionType)
        choices = typing.get_args(annotation) if is_union else (annotation,)
        if name != "return" and all(isinstance(choice, _Ranked) for choice in choices):
            ranks = tuple(rank for choice in choices for rank in choice.ranks)
            found.append(Demand(name, " | ".join(choice.__name__ for choice in choices), ranks))
    return frozenset(found)


_ALL = (Scalar, Vector, Matrix, VecOrMat)


def unmet(wanted: frozenset[Demand], names: list[str], arguments: dict[str, Any]) -> str | None:
    """Why the arguments will not do, if they will not."""
    by_name = {demand.parameter: demand for demand in wanted}
    for position, name in enumerate(names, 1):
        demand, value = by_name.get(name), arguments.get(name)
        if demand and name in arguments and rank_of(value) not in demand.ranks:
            found = described(value)
            return f"argument {position} ({name}) must be a {demand.annotation}, not {found}"
    return None


class overload:
    """A helper with one definition for each rank of its arguments; `register` adds another.

    A call takes the definition with the narrowest annotations that fit, and of equals the last.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        update_wrapper(self, function)
        self.definitions = [function]

    def register(self, function: Callable[..., Any]) -> overload:
        self.definitions.insert(0, function)
        return self

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        fitting, reasons = [], []
        for function in self.definitions:
            wanted = function.demands if hasattr(function, "demands") else demands_of(function)
            signature = inspect.signature(function)
            try:
                arguments = signature.bind(*args, **kwargs).arguments
                reason = unmet(wanted, list(signature.parameters), arguments)
            except TypeError as error:
                reason = str(error)
            if reason is None:
                fitting.append((sum(1 / len(demand.ranks) for demand in wanted), function))
            reasons.append(reason or "")
        if not fitting:
            raise TypeError(f"no definition of {self.__name__} fits: {'; '.join(reasons[::-1])}")  # type: ignore[attr-defined]
        return max(fitting, key=lambda pair: pair[0])[1](*args, **kwargs)
