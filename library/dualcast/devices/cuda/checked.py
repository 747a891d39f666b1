"""The CPU device, which also compiles all that it runs as the CUDA device would."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from dualcast.devices.base import Chain, Memory, Native, Run, Shape, Sweep
from dualcast.devices.cpu import CpuDevice
from dualcast.devices.cuda.chains import chain_source
from dualcast.devices.cuda.kernels import kernel_source, thread_limit
from dualcast.devices.cuda.layout import View, arrange
from dualcast.devices.cuda.nvrtc import InstalledNvrtc
from dualcast.devices.cuda.rows import arrange_rows
from dualcast.devices.cuda.source import Source
from dualcast.devices.cuda.sweeps import sweep_source
from dualcast.devices.events import emit
from dualcast.scalar import ir

_CAPABILITY = 90  # Hopper, the newest GPU that NVRTC 11.8 knows


class NvrtcCheckedDevice(CpuDevice):
    """Emits a compilation for every launch, cached or not, named for the very kernel."""

    name = "cpu-nvrtc"

    def __init__(self) -> None:
        super().__init__()
        self.compiler = InstalledNvrtc()
        self._labels: WeakKeyDictionary[Any, dict[Hashable, str]] = WeakKeyDictionary()

    def sweep(
        self,
        sweep: Sweep,
        shape: Shape,
        operands: Sequence[Any],
        memory: Memory,
        out: Native | None = None,
    ) -> list[Native]:
        form = arrange(sweep, shape, [_view(one) for one in operands], _view(out)).form
        self._check(sweep, form, sweep_source)
        return super().sweep(sweep, shape, operands, memory, out)

    def chain(self, chain: Chain, memory: Memory) -> Run:
        return partial(self._run_chain, chain, memory)

    def _run_chain(self, chain: Chain, memory: Memory, operands: Sequence[Any]) -> list[Native]:
        layout = arrange_rows(chain, [_view(one) for one in operands])
        if layout is None:
            return chain.in_turn(self.sweep, memory, operands)
        self._check(chain, layout.form, chain_source)
        return chain.in_turn(super().sweep, memory, operands)

    def launch(
        self, kernel: ir.Function, grid: Shape, block: Shape, arguments: Sequence[Any]
    ) -> None:
        self._check(kernel, thread_limit(block), kernel_source)
        super().launch(kernel, grid, block, arguments)

    def _check(self, program: Any, variant: Any, write: Callable[[Any, Any], Source]) -> None:
        labels = self._labels.setdefault(program, {})
        if variant not in labels:
            source = write(program, variant)
            self.compiler.compile(source, _CAPABILITY)
            labels[variant] = source.label
        emit("compilation", self.name, 0, labels[variant])


def _view(operand: Any) -> View | None:
    if not isinstance(operand, np.ndarray):
        return None
    return View(operand.shape, operand.strides, operand.ctypes.data % 16)
