"""Runs a kernel: some whole blocks at a time, as lanes of shape (blocks, threads)."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from dualcast.devices.base import Shape, which_thread
from dualcast.devices.cpu.lanes import Lanes, chunk_size
from dualcast.devices.cpu.masks import Mask
from dualcast.devices.cpu.memory import Memory, argument_memories, shared_memory
from dualcast.devices.cpu.program import compile_function, private_bytes
from dualcast.devices.cpu.races import Clock
from dualcast.scalar import ir

WARP = 32


class CompiledKernel:
    def __init__(self, kernel: ir.Function) -> None:
        self.name, self.params = kernel.name, kernel.params
        self.run = compile_function(kernel)
        self.written = ir.written(kernel.body)
        self.local, self.shared = private_bytes(kernel, "local"), private_bytes(kernel, "shared")

    def __call__(self, grid: Shape, block: Shape, arguments: Sequence[Any]) -> None:
        blocks, threads = math.prod(grid), math.prod(block)
        step = max(1, chunk_size(self.local + 8 * self.shared // threads) // threads)
        given = dict(zip(self.params, arguments, strict=True))
        given.update(argument_memories(given, self.written))
        clock = Clock(threads)
        for first in range(0, blocks, step):
            lanes = Threads(self.name, grid, block, range(first, min(first + step, blocks)), clock)
            self.run(lanes, *given.values())


class Threads(Lanes):
    def __init__(self, name: str, grid: Shape, block: Shape, blocks: range, clock: Clock) -> None:
        super().__init__(name, (len(blocks), math.prod(block)), (blocks.start, 0))
        self.grid, self.block, self.clock = grid, block, clock
        self.block_numbers = np.arange(blocks.start, blocks.stop)[:, None]
        self.thread_numbers = np.arange(self.shape[1])[None, :]
        self.first = blocks.start * self.shape[1]  # lane 0's number in the whole grid
        clock.start(blocks)

    def describe(self, lane: int) -> str:
        block, thread = divmod(self.first + int(lane), self.shape[1])
        return which_thread(thread, block, self.block, self.grid)

    def allocate(self, buffer: ir.Buffer) -> Memory | Any:
        if buffer.space == "shared":
            return shared_memory(buffer, self.shape[0])
        return super().allocate(buffer)

    def position_step(self, step: ir.Step, mask: Mask) -> Any:
        name, axis = step.text[:-2], "xyz".index(step.text[-1])
        extent = self.block if name in ("threadIdx", "blockDim") else self.grid
        if name.endswith("Dim"):
            return np.int64(extent[axis])
        if extent[axis] == 1:
            return np.int64(0)
        numbers = self.thread_numbers if name == "threadIdx" else self.block_numbers
        return numbers // math.prod(extent[:axis]) % extent[axis]

    def barrier_step(self, step: ir.Step, mask: Mask) -> None:
        self._together(step, mask, self.shape[1], "barrier", "block")
        self.clock.barrier(mask if mask is True else mask.any(axis=1))

    def shuffle_step(self, step: ir.Step, mask: Mask, value: Any, amount: Any) -> Any:
        self._together(step, mask, WARP, "shuffle", "warp")
        own = self.thread_numbers
        lane, amount = own % WARP, amount.astype(np.int64) % WARP
        wanted = {
            "shuffle": amount,
            "shuffle_up": lane - amount,
            "shuffle_down": lane + amount,
            "shuffle_xor": lane ^ amount,
        }[step.op]
        source = own - lane + wanted
        source = np.where((wanted >= 0) & (wanted < WARP) & (source < self.shape[1]), source, own)
        return np.take_along_axis(np.broadcast_to(value, self.shape), source, axis=1)

    def vote_step(self, step: ir.Step, mask: Mask, condition: Any) -> Any:
        self._together(step, mask, WARP, "vote", "warp")
        votes = np.broadcast_to(condition, self.shape)
        if step.op == "vote_ballot":
            bits = votes.astype(np.int64) << self.thread_numbers % WARP
            return self._by_group(np.add, bits, WARP).astype(np.uint32)
        return self._by_group(
            np.logical_and if step.op == "vote_all" else np.logical_or, votes, WARP
        )

    def _by_group(self, fold: Any, values: Any, size: int) -> Any:
        """Gives each thread the fold over its group of `size` neighbours."""
        totals = fold.reduceat(values, np.arange(0, self.shape[1], size), axis=1)
        return totals[:, self.thread_numbers[0] // size]

    def _together(self, step: ir.Step, mask: Mask, size: int, what: str, group: str) -> None:
        if mask is not True:
            here = np.broadcast_to(mask, self.shape)
            text = f"divergent {what}: others in its {group} reach this line, and it does not"
            self.require(step, True, here | ~self._by_group(np.logical_or, here, size), text)
