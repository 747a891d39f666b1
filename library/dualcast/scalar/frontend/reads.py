"""Remembers compiled functions by what they read from outside.

Compiling makes a series of reads: an argument, a global, an attribute of that, and so on. Each
depends only on the fingerprints of the values before it, so all the series form one decision tree.
A call walks down it, which finds both the right program and the operands that it has today.
"""

from __future__ import annotations

import enum
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

MISSING: Any = object()
_MOST_PROGRAMS = 2048


class Role(enum.IntEnum):
    ARGUMENT = 0
    SHARED = 1  # inside a Ref
    CAPTURED = 2  # by a closure, a global, a default or an attribute


class Read(NamedTuple):
    source: int  # the position of the value that it reads from; 0 holds the call's arguments
    getter: Callable[[Any, Any], Any]
    key: Any
    role: Role


def attribute_of(value: Any, name: str) -> Any:
    return getattr(value, name, MISSING)


def item_at(value: Any, key: Any) -> Any:
    return value[key]


@dataclass
class _Node:
    read: Read
    outcomes: dict[Hashable, Any] = field(default_factory=dict)  # nodes, or at the end programs


class Programs:
    def __init__(self, fingerprint: Callable[[Any, Role], Hashable]) -> None:
        self.fingerprint = fingerprint
        self._roots: dict[Hashable, Any] = {}
        self._count = 0

    def find(self, key: Hashable, values: list[Any]) -> Any:
        """The program for `values[0]`, or None. What is read on the way is added to `values`."""
        node, fingerprint = self._roots.get(key), self.fingerprint
        while type(node) is _Node:
            source, getter, name, role = node.read
            values.append(value := getter(values[source], name))
            node = node.outcomes.get(fingerprint(value, role))
        return node

    def add(self, key: Hashable, trail: Sequence[tuple[Read, Hashable]], program: Any) -> None:
        self._count += 1
        if self._count > _MOST_PROGRAMS:
            self._roots, self._count = {}, 1
        outcomes = self._roots
        for read, found in trail:
            node = outcomes.get(key)
            if type(node) is not _Node or node.read != read:  # the source has changed on disk
                node = outcomes[key] = _Node(read)
            outcomes, key = node.outcomes, found
        outcomes[key] = program
