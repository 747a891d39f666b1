"""The CPU device: NumPy arrays under a GPU's rules."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from dualcast.devices.base import Device, Memory, Native, Shape, Sweep
from dualcast.devices.cpu.sweeps import CompiledSweep
from dualcast.devices.cpu.threads import CompiledKernel
from dualcast.devices.events import emit
from dualcast.scalar import ir
from dualcast.scalar.dtypes import DType


class CpuDevice(Device):
    name = "cpu"

    def __init__(self) -> None:
        self._sweeps: WeakKeyDictionary[Sweep, CompiledSweep] = WeakKeyDictionary()
        self._kernels: WeakKeyDictionary[ir.Function, CompiledKernel] = WeakKeyDictionary()

    @property
    def xp(self) -> Any:
        return np

    def empty(self, shape: Shape, dtype: DType, memory: Memory) -> Native:
        array = np.empty(shape, dtype)
        emit("allocation", self.name, array.nbytes)
        return array

    def upload(self, host: np.ndarray[Any, Any], memory: Memory) -> Native:
        emit("allocation", self.name, host.nbytes)
        return np.array(host, order="C")

    def download(self, native: Native, dtype: DType) -> np.ndarray[Any, Any]:
        emit("host-transfer", self.name, native.nbytes)
        return np.array(native, order="C")

    def memory_of(self, native: Native) -> Memory | None:
        return None

    def sweep(
        self,
        sweep: Sweep,
        shape: Shape,
        operands: Sequence[Any],
        memory: Memory,
        out: Native | None = None,
    ) -> list[Native]:
        compiled = self._sweeps.get(sweep)
        if compiled is None:
            compiled = self._sweeps[sweep] = CompiledSweep(sweep)
        if out is not None:
            outputs = [out]
        elif compiled.elementwise:
            outputs = [self.empty(shape, dtype, memory) for dtype in sweep.dtypes]
        else:
            described = zip(sweep.output_shapes(shape), sweep.dtypes, strict=True)
            outputs = [self.empty(extent, dtype, memory) for extent, dtype in described]
        emit("launch", self.name, 0, compiled.name)
        with np.errstate(all="ignore"):
            compiled(shape, operands, outputs)
        return outputs

    def launch(
        self, kernel: ir.Function, grid: Shape, block: Shape, arguments: Sequence[Any]
    ) -> None:
        compiled = self._kernels.get(kernel)
        if compiled is None:
            compiled = self._kernels[kernel] = CompiledKernel(kernel)
        emit("launch", self.name, 0, kernel.name)
        with np.errstate(all="ignore"):
            compiled(grid, block, arguments)
