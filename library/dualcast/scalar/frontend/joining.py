"""Joins the values that two paths through a program give to one variable."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from dualcast.scalar import dtypes
from dualcast.scalar.builder import Symbol
from dualcast.scalar.dtypes import Type
from dualcast.scalar.dual import Dual
from dualcast.scalar.frontend.values import ATOMS, described, is_number
from dualcast.scalar.operand import NUMBERS, type_of

UNSET: Any = object()  # the variable has no value on this path
UNUSED: Any = object()  # any value will do, since nothing reads it after this path


@dataclass(frozen=True, eq=False)
class Conflict:
    """The paths disagree, which is an error only if the variable is read."""

    reason: str


@dataclass(frozen=True, eq=False)
class Perhaps:
    """A variable that only some paths have set."""

    value: Any
    is_set: Any


class Compound:
    """A structure of other values. Two of one `form` join part by part."""

    def form(self) -> Any:
        raise NotImplementedError

    def parts(self) -> Sequence[Any]:
        raise NotImplementedError

    def with_parts(self, parts: Sequence[Any]) -> Any:
        raise NotImplementedError


def join(a: Any, b: Any, numbers: Callable[[Any, Any], Any]) -> Any:
    """One value for both; `a` itself if that will do. `numbers` joins two that differ."""
    if a is b or isinstance(a, Conflict):
        return a
    if isinstance(b, Conflict):
        return b
    if any(one is UNSET or isinstance(one, Perhaps) for one in (a, b)):
        return _join_perhaps(a, b, numbers)
    used = [one for one in (a, b) if one is not UNUSED]
    if all(_is_same_constant(used[0], one) for one in used):
        return used[0]
    model = max(used, key=lambda one: one.rank if isinstance(one, Dual) else 0)
    sides = [_parts_like(model, one) for one in (a, b)]
    if sides[0] is not None and sides[1] is not None:
        parts = [join(x, y, numbers) for x, y in zip(*sides, strict=True)]
        conflict = next((part for part in parts if isinstance(part, Conflict)), None)
        if a is model and all(new is old for new, old in zip(parts, sides[0], strict=True)):
            return a
        return conflict or _rebuilt(model, parts)
    if all(map(is_number, used)) and not isinstance(model, Dual):
        return numbers(a, b)
    return Conflict(
        " on one path and ".join(map(described, used)) + " on another" * (len(used) > 1)
    )


def _join_perhaps(a: Any, b: Any, numbers: Callable[[Any, Any], Any]) -> Any:
    def split(one: Any) -> tuple[Any, Any]:
        if isinstance(one, Perhaps):
            return one.value, one.is_set
        return (UNUSED, False) if one is UNSET else (one, UNUSED if one is UNUSED else True)

    value, is_set = (join(x, y, numbers) for x, y in zip(split(a), split(b), strict=True))
    if isinstance(value, Conflict) or is_set is True:
        return value
    if is_set is False:
        return UNSET
    unchanged = isinstance(a, Perhaps) and value is a.value and is_set is a.is_set
    return a if unchanged else Perhaps(value, is_set)


def _is_same_constant(a: Any, b: Any) -> bool:
    return isinstance(a, (*ATOMS, *NUMBERS)) and type(a) is type(b) and repr(a) == repr(b)


def _split(value: Any) -> tuple[Any, Sequence[Any]] | None:
    if isinstance(value, Compound):
        return value.form(), value.parts()
    if isinstance(value, Dual):
        return (Dual, value.rank, len(value.partials)), (value.value, *value.partials)
    if isinstance(value, dict):
        return (dict, *value), list(value.values())
    return ((tuple, len(value)), value) if isinstance(value, tuple) else None


def _parts_like(model: Any, value: Any) -> Sequence[Any] | None:
    wanted, found = _split(model), _split(value)
    if wanted is None:
        return None
    if value is UNUSED:
        return [UNUSED] * len(wanted[1])
    if found is not None and found[0] == wanted[0]:
        return found[1]
    if isinstance(model, Dual) and is_number(value):
        is_constant = not isinstance(value, Dual) or value.rank < model.rank
        return (value, *[0] * len(model.partials)) if is_constant else None
    return None


def _rebuilt(model: Any, parts: list[Any]) -> Any:
    if isinstance(model, Compound):
        return model.with_parts(parts)
    if isinstance(model, Dual):
        return Dual(*parts)
    return dict(zip(model, parts, strict=True)) if isinstance(model, dict) else tuple(parts)


def common_type(*values: Any) -> Type:
    """A type that holds each of the numbers."""
    values = tuple(value for value in values if value is not UNUSED)
    types = [type_of(value) for value in values]
    dtype = dtypes.promote(*types)
    if all(map(dtypes.is_weak, types)):
        return dtypes.weak_of(dtype)
    if dtype.kind in "iu" and dtype.itemsize < 8:
        python_ints = (value for value, type_ in zip(values, types, strict=True) if type_ is int)
        if any(isinstance(one, Symbol) or not dtypes.fits(one, dtype) for one in python_ints):
            return dtypes.int64
    return dtype
