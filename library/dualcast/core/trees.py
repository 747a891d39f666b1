"""Nested tuples, lists, dicts and dataclasses, taken apart and put together again."""

from __future__ import annotations

import dataclasses
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np


class Structure(NamedTuple):
    """A tree without its leaves. It is hashable, and equal for trees of one form."""

    container: type | None  # None for a leaf
    keys: tuple[Any, ...] = ()
    children: tuple[Structure, ...] = ()
    static: Any = None  # a defaultdict's factory, or a dataclass's static fields and their values
    exact_static: Any = None  # so that 1 and 1.0, as fields or as keys, make different forms

    def rebuild(self, leaves: Iterable[Any]) -> Any:
        return self._build(iter(leaves))

    def _build(self, leaves: Iterator[Any]) -> Any:
        container = self.container
        if container is None:
            return next(leaves)
        items = []
        for child in self.children:
            items.append(next(leaves) if child is _LEAF else child._build(leaves))
        if container is tuple:
            return tuple(items)
        if issubclass(container, dict):
            pairs = zip(self.keys, items, strict=True)
            if issubclass(container, defaultdict):
                return container(self.static, pairs)
            return container(pairs)
        if issubclass(container, (tuple, list)):
            return container(*items) if hasattr(container, "_fields") else container(items)
        if container is type(None):
            return None
        # Around __init__, whose checks and conversions are not meant for gradients.
        instance: Any = object.__new__(container)
        for key, item in (*zip(self.keys, items, strict=True), *self.static):
            object.__setattr__(instance, key, item)
        return instance

    def leaves_of(self, tree: Any) -> list[Any]:
        """What another tree has in place of this one's leaves. Dicts are matched by key."""
        if self.container is None:
            return [tree]
        keys, items = _entries(tree) or (None, ())
        if keys is None or set(keys) != set(self.keys):
            expected = self.container.__name__ + (f" of {list(self.keys)}" if self.keys else "")
            found = type(tree).__name__ + (f" of {list(keys)}" if keys else "")
            raise ValueError(f"expected a {expected}, not a {found}")
        by_key = dict(zip(keys, items, strict=True))
        pairs = zip(self.keys, self.children, strict=True)
        return [leaf for key, child in pairs for leaf in child.leaves_of(by_key[key])]


_LEAF = Structure(None)


def _entries(tree: Any) -> tuple[tuple[Any, ...], Iterable[Any]] | None:
    if isinstance(tree, (tuple, list)):
        return tuple(range(len(tree))), tree
    if isinstance(tree, dict):
        return tuple(tree), tree.values()
    if tree is None:
        return (), ()
    if hasattr(type(tree), "__dataclass_fields__"):
        names = [field.name for field in dataclasses.fields(tree) if hasattr(tree, field.name)]
        # Attributes set in __post_init__ belong to the instance as much as its fields do.
        found, static = dict.fromkeys([*names, *getattr(tree, "__dict__", ())]), dict(_static(tree))
        keys = tuple(key for key in found if key not in static)
        return keys, [getattr(tree, key) for key in keys]
    return None


def _static(node: Any) -> Any:
    if not hasattr(type(node), "__dataclass_fields__"):
        return node.default_factory if isinstance(node, defaultdict) else None
    names = [field.name for field in dataclasses.fields(node) if field.metadata.get("static")]
    return tuple((name, getattr(node, name)) for name in names)


def exact(value: Any) -> tuple[Any, ...]:
    """Tells apart values that are equal but compute differently: 1, 1.0 and True; 0.0 and -0.0."""
    kind = type(value)
    if kind in (str, int):  # by far the most
        return kind, value
    if isinstance(value, tuple):
        return kind, *map(exact, value)
    if isinstance(value, frozenset):
        return kind, frozenset(map(exact, value))
    if isinstance(value, np.generic):  # whose repr depends on the print options
        return kind, value.dtype, value.tobytes()
    if isinstance(value, (float, complex, Decimal)):
        return kind, repr(value)
    if hasattr(kind, "__dataclass_fields__") and kind.__eq__ is not object.__eq__:
        fields = [getattr(value, field.name, None) for field in dataclasses.fields(value)]
        return kind, value, *map(_exact_field, fields)
    return kind, value


def _exact_field(value: Any) -> Hashable:
    """A field that is left out of its dataclass's hash may be anything."""
    try:
        hash(found := exact(value))
    except TypeError:
        leaves, structure = flatten(value)
        is_tree = isinstance(value, (tuple, list, dict))
        return (structure, *map(_exact_field, leaves)) if is_tree else id(value)
    return found


def flatten(tree: Any) -> tuple[list[Any], Structure]:
    leaves: list[Any] = []
    return leaves, _visit(tree, leaves)


# Not a closure: one that calls itself is a cycle, which would keep device memory alive.
def _visit(node: Any, leaves: list[Any]) -> Structure:
    entries = _entries(node)
    if entries is None:
        leaves.append(node)
        return _LEAF
    children = tuple([_visit(item, leaves) for item in entries[1]])
    static = _static(node)
    told_apart = exact(entries[0]) if isinstance(node, dict) else static and exact(static)
    return Structure(type(node), entries[0], children, static, told_apart)


def tree_map(function: Callable[..., Any], tree: Any, *others: Any) -> Any:
    """Applies a function to the leaves of nested tuples, lists, dicts and dataclasses."""
    leaves, structure = flatten(tree)
    return structure.rebuild(map(function, leaves, *map(structure.leaves_of, others)))
