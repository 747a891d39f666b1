"""Gathers the cotangents that reach each node. All projection in reverse mode happens here."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import partial
from typing import Any

from dualcast.core.array import Array
from dualcast.core.basic import Copy, project
from dualcast.core.interpreter import bind
from dualcast.ops.mapping import Cotangent, apply_row
from dualcast.ops.pointwise import fused
from dualcast.ops.slicing import Key, embed
from dualcast.scalar import dtypes
from dualcast.scalar.builder import Symbol

Node = int


@dataclass
class _Slices:
    like: Array
    keys: list[Key] = field(default_factory=list)
    cotangents: list[Cotangent] = field(default_factory=list)
    size: int = 0


class Flows:
    def __init__(self) -> None:
        self._totals: dict[Node | None, tuple[Cotangent, Array]] = {}
        self._slices: dict[Node | None, _Slices] = {}

    def add_slice(self, node: Node | None, cotangent: Cotangent, like: Array, key: Key) -> None:
        """Slices wait until they would fill their array, so that a loop over it stays linear."""
        slices = self._slices.setdefault(node, _Slices(like))
        slices.keys.append(key)
        slices.cotangents.append(cotangent)
        slices.size += cotangent.value.size
        if slices.size >= like.size:
            self._embed_slices(node)

    def _embed_slices(self, node: Node | None) -> None:
        slices = self._slices.pop(node)
        values, masks = zip(*slices.cotangents, strict=True)
        whole = partial(embed, slices.like.shape, slices.keys)
        live = None if any(mask is None for mask in masks) else whole(masks)
        self.add(node, Cotangent(whole(values), live), slices.like)

    def add(self, node: Node | None, cotangent: Cotangent, like: Array) -> None:
        value, live = project(cotangent.value, like), cotangent.live
        if live is not None:
            live = project(live, Array(like.shape, dtypes.bool_, like._place, None))
        if node in self._totals:
            earlier, _ = self._totals[node]
            if like._place is None:  # a host number's cotangents may come from several devices
                value = project(value, earlier.value) if earlier.value._place else value
            value = fused(_add, earlier.value, value)
            both = live is not None and earlier.live is not None
            live = apply_row("logical_or", earlier.live, live) if both else None  # type: ignore[arg-type]
        self._totals[node] = Cotangent(value, live), like

    def take(self, node: Node | None) -> Cotangent | None:
        if node in self._slices:
            self._embed_slices(node)
        if node not in self._totals:
            return None
        total, like = self._totals.pop(node)
        if total.value.dtype == like.dtype:
            return total
        return total._replace(value=bind(Copy(like.dtype), total.value))


def _add(total: Symbol, term: Symbol) -> Any:
    # In float32: a half-precision total would stop growing after a few hundred terms.
    wide = dtypes.widened(term.dtype)
    return total.builder.convert(total, wide) + term.builder.convert(term, wide)
