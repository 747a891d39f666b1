"""A recorded program: loops that can fuse, and calls that cannot."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from dualcast.devices.base import Native, Shape
from dualcast.fusion.loop import Loop
from dualcast.scalar.dtypes import DType


@dataclass(eq=False)
class Value:
    shape: Shape
    dtype: DType
    producer: Node | None = None  # None for an input or a constant
    constant: Any = None  # a NumPy scalar that is the same on every call


@dataclass(eq=False)
class Node:
    inputs: Sequence[Value | None]  # None where a loop does not read its operand
    outputs: list[Value] = field(default_factory=list, kw_only=True)


@dataclass(eq=False)
class LoopNode(Node):
    loop: Loop
    place: Any  # loops fuse into one kernel only if these are equal


@dataclass(eq=False)
class CallNode(Node):
    run: Callable[[list[Native]], list[Native]]
    has_effect: bool = False  # nothing may move across it
    broadcasts: bool = False  # its output is its input, broadcast: a loop can read either
    reshapes: bool = False  # its output is its input, in another shape


def needed_nodes(nodes: Sequence[Node], outputs: Sequence[Value]) -> list[Node]:
    needed: set[Value | None] = set(outputs)
    kept = []
    for node in reversed(nodes):
        if (isinstance(node, CallNode) and node.has_effect) or not needed.isdisjoint(node.outputs):
            needed.update(node.inputs)
            kept.append(node)
    return kept[::-1]
