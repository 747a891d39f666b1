"""Launch configurations: checked against a GPU's limits on every device, or chosen."""

from __future__ import annotations

import math
import operator
from collections.abc import Collection, Sequence
from typing import Any

from dualcast.devices.base import Shape

_LARGEST_GRID, _LARGEST_BLOCK, _MOST_THREADS = (2**31 - 1, 65535, 65535), (1024, 1024, 64), 1024
_USUAL_BLOCKS = {1: (256,), 2: (32, 8), 3: (32, 4, 2)}
_WARP = 32


def dimensions(given: Any, what: str) -> Shape:
    try:
        sizes = tuple(map(operator.index, given if isinstance(given, (tuple, list)) else [given]))
    except TypeError:
        sizes = ()
    if not 1 <= len(sizes) <= 3 or min(sizes) < 0:
        raise ValueError(f"{what} must be a count, or a tuple of up to three, not {given!r}")
    return sizes


def checked(blocks: Any, threads: Any) -> tuple[Shape, Shape]:
    grid = (*dimensions(blocks, "blocks"), 1, 1)[:3]
    block = (*dimensions(threads, "threads"), 1, 1)[:3]
    if not 1 <= math.prod(block) <= _MOST_THREADS or any(map(operator.gt, block, _LARGEST_BLOCK)):
        raise ValueError(f"a block has 1 to 1,024 threads, and at most 64 along z, not {threads}")
    if any(map(operator.gt, grid, _LARGEST_GRID)):
        raise ValueError(f"a grid has at most {_LARGEST_GRID} blocks, not {blocks}")
    return grid, block


def covering(extent: Shape, positions: Collection[str]) -> tuple[Shape, Shape]:
    """Enough threads for `extent`, numbered by the `positions` that the kernel reads."""
    grid, block = [], []
    for axis, size, usual in zip("xyz", extent, _USUAL_BLOCKS[len(extent)], strict=False):
        by_thread, by_block = f"threadIdx.{axis}" in positions, f"blockIdx.{axis}" in positions
        whole_warps = _WARP * max(1, math.ceil(size / _WARP))
        if by_thread and not by_block:
            strides = f"blockDim.{axis}" in positions
            block.append(min(usual, whole_warps) if strides else max(1, size))
            grid.append(min(1, size))
        else:
            block.append(min(usual, whole_warps) if by_thread else 1)
            grid.append(-(-size // block[-1]))
    return checked(grid, block)


def chosen(shapes: Sequence[Shape], positions: Collection[str]) -> tuple[Shape, Shape]:
    """A configuration for a kernel that was given none, from the shapes of its arrays."""
    axes = {position[-1] for position in positions if "Idx" in position}
    largest = max(map(math.prod, shapes), default=1)
    if axes <= {"x"}:
        return covering((largest if axes else 1,), positions)
    # Nothing says which axis goes with x, so each must reach as far as the longest.
    longest = max((size for shape in shapes for size in shape), default=1)
    if longest ** len(axes) > max(1 << 20, 16 * largest):
        raise ValueError("cannot tell which axes go with x, y and z: use kernel.over((nx, ny))")
    extent = [longest if axis in axes else 1 for axis in "xyz"[: "xyz".index(max(axes)) + 1]]
    return covering(tuple(extent), positions)
