"""Several arrays as one real vector.

A complex element takes two places. The plain dot product is then Re⟨a, b⟩, and a gradient is
∂L/∂x + i ∂L/∂y, so the mathematics of the oracle needs no complex case.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np

from gradmatrix.worker.oracle.precision import is_complex, rounded

Path = tuple[Any, ...]
LARGE = 50_000  # entries, past which evaluations are dear and fewer samples are taken


class Slot(NamedTuple):
    """One input or output."""

    name: str
    path: Path
    shape: tuple[int, ...]
    eltype: str
    python: bool = False  # a Python number
    position: str | None = None  # an input's place in the call, or the name that a module gives it

    @property
    def parts(self) -> int:
        return 2 if is_complex(self.eltype) else 1


class Layout:
    def __init__(self, slots: Iterable[Slot]) -> None:
        self.slots = tuple(slots)
        ends = list(accumulate((math.prod(s.shape) * s.parts for s in self.slots), initial=0))
        self.spans = [slice(*pair) for pair in pairwise(ends)]
        self.size = ends[-1]

    def pack(self, arrays: Sequence[np.ndarray]) -> np.ndarray:
        vector = np.empty(self.size)
        for view, array in zip(self.unpack(vector), arrays, strict=True):
            view[...] = array if view.dtype.kind == "c" else array.real
        return vector

    def unpack(self, vector: np.ndarray) -> list[np.ndarray]:
        return [
            vector[span].view(np.complex128 if slot.parts == 2 else np.float64).reshape(slot.shape)
            for slot, span in zip(self.slots, self.spans, strict=True)
        ]

    def elements(self, vector: np.ndarray) -> np.ndarray:
        """One entry for each element, complex if any is."""
        return joined(self.unpack(vector))

    def rounded(self, vector: np.ndarray) -> np.ndarray:
        pairs = zip(self.slots, self.spans, strict=True)
        return joined([rounded(vector[span], slot.eltype) for slot, span in pairs])

    def ones(self) -> np.ndarray:
        return self.pack([np.ones(()) for _ in self.slots])

    def place_of(self, element: int) -> int:
        """Where in the vector one of `elements` starts."""
        parts = [np.full(math.prod(slot.shape), slot.parts) for slot in self.slots]
        return int(joined(parts)[:element].sum())

    def locate(self, place: int) -> tuple[Slot, slice, int]:
        """The slot that holds a place of the vector, its span, and the element's number in it."""
        slot, span = next(
            pair for pair in zip(self.slots, self.spans, strict=True) if place < pair[1].stop
        )
        return slot, span, (place - span.start) // slot.parts


def joined(arrays: Sequence[np.ndarray]) -> np.ndarray:
    return np.concatenate([np.empty(0), *(array.ravel() for array in arrays)])


def signed(rng: np.random.Generator, size: int) -> np.ndarray:
    """Random numbers of either sign and of a size near 1, so that none hides its element."""
    draws = rng.uniform(-1, 1, size)
    return draws + np.copysign(0.5, draws)


def moved(x: np.ndarray, shifts: np.ndarray) -> np.ndarray:
    """Each element shifted by a fraction of itself, or of 1 where it is 0."""
    return np.where(x == 0, shifts, x * (1 + shifts))


def spelled(stem: str, path: Path) -> str:
    return stem + "".join(f"[{key!r}]" for key in path)


def rebuilt(tree: Any, replacements: dict[Path, Any], path: Path = ()) -> Any:
    """`tree` with the leaves at these paths replaced. Other branches are the same objects."""
    if path in replacements:
        return replacements[path]
    if not any(other[: len(path)] == path for other in replacements):
        return tree
    if isinstance(tree, dict):
        copy = tree.copy()
        copy.update({key: rebuilt(item, replacements, (*path, key)) for key, item in tree.items()})
        return copy
    if not isinstance(tree, (tuple, list)):
        return tree
    items = [rebuilt(item, replacements, (*path, key)) for key, item in enumerate(tree)]
    return getattr(tree, "_make", type(tree))(items)


def select(tree: Any, path: Path, what: str) -> Any:
    """The entry at a path. None stands for everything below it."""
    for key in path:
        if tree is None:
            break
        try:
            tree = tree[key]
        except (LookupError, TypeError):
            raise ValueError(f"{what} has no entry {spelled('', path)}") from None
    return tree
