"""The CUDA device: CuPy's arrays, current GPU and current stream, with our own kernels."""

from __future__ import annotations

import math
import threading
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from dualcast.devices.base import Chain, Device, Memory, Native, Shape, Sweep
from dualcast.devices.cuda.chains import chain_source
from dualcast.devices.cuda.geometry import spread
from dualcast.devices.cuda.kernels import kernel_source, thread_limit
from dualcast.devices.cuda.layout import THREADS, View, arrange
from dualcast.devices.cuda.memory import Allocator, storage_of
from dualcast.devices.cuda.nvrtc import CupyNvrtc
from dualcast.devices.cuda.rows import arrange_rows, spread_rows, value_dtypes
from dualcast.devices.cuda.signature import Sizes, sizes_of
from dualcast.devices.cuda.source import Source
from dualcast.devices.cuda.sweeps import sweep_source
from dualcast.devices.cuda.workspace import MOST_RESIDENT, Loaded, Workspace
from dualcast.devices.events import emit
from dualcast.scalar import ir
from dualcast.scalar.dtypes import DType

_MOST_PLANS = 512  # for one sweep
_BLOCK = (THREADS, 1, 1)


class _Plan(NamedTuple):
    """All of a launch that stays the same while shapes and strides do."""

    loaded: Loaded
    grid: Shape
    outputs: tuple[tuple[Shape, DType, int], ...]  # shape, storage and bytes
    sizes: Sizes


class _PerThread(threading.local):
    workspace: Workspace | None = None


class CudaDevice(Device):
    name = "cuda"

    def __init__(self) -> None:
        self._cupy = cupy = _working_cupy()
        try:
            self._compiler = CupyNvrtc(cupy.cuda.nvrtc)
        except RuntimeError as error:
            raise RuntimeError(f"CuPy finds no NVRTC to compile with: {error}") from error
        self._allocator = Allocator(cupy)
        self._current_gpu = cupy.cuda.runtime.getDevice
        self._current_stream = cupy.cuda.get_current_stream
        self._thread = _PerThread()
        self._plans: WeakKeyDictionary[Sweep | Chain, dict[Hashable, Any]] = WeakKeyDictionary()
        self._variants: WeakKeyDictionary[Any, dict[Hashable, Loaded]] = WeakKeyDictionary()
        # Never unloaded, since queued work may need them. Equal programs share one.
        self._modules: dict[tuple[int, str], tuple[Any, int]] = {}

    @property
    def xp(self) -> Any:
        return self._cupy

    def empty(self, shape: Shape, dtype: DType, memory: Memory) -> Native:
        native = self._allocator.array(shape, storage_of(dtype), memory)
        emit("allocation", self.name, native.nbytes)
        return native

    def upload(self, host: np.ndarray[Any, Any], memory: Memory) -> Native:
        native = self.empty(host.shape, host.dtype, memory)
        self._allocator.fill(native, host, memory)
        return native

    def download(self, native: Native, dtype: DType) -> np.ndarray[Any, Any]:
        emit("host-transfer", self.name, native.nbytes)
        with native.device:  # whose current stream has the work that made it
            self._current_stream().synchronize()  # the CPU itself copies pinned memory
            return native.get().view(dtype)

    def memory_of(self, native: Native) -> Memory:
        return self._allocator.kind_of(native)

    def sweep(
        self,
        sweep: Sweep,
        shape: Shape,
        operands: Sequence[Any],
        memory: Memory,
        out: Native | None = None,
    ) -> list[Native]:
        workspace = self._workspace()
        views, values = self._survey(operands if out is None else (*operands, out), workspace.gpu)
        key = workspace.gpu, shape, views
        try:
            plan = self._plans[sweep][key]
        except KeyError:
            plan = self._keep(sweep, key, self._plan_sweep(sweep, *key))
        return self._run(workspace, plan, values, memory, [] if out is None else [out])

    def chain(self, chain: Chain, operands: Sequence[Any], memory: Memory) -> list[Native]:
        workspace = self._workspace()
        views, values = self._survey(operands, workspace.gpu)
        key = workspace.gpu, views
        try:
            plan = self._plans[chain][key]
        except KeyError:
            plan = self._keep(chain, key, self._plan_chain(chain, *key))
        if plan is None:
            return super().chain(chain, operands, memory)
        return self._run(workspace, plan, values, memory, [])

    def launch(
        self, kernel: ir.Function, grid: Shape, block: Shape, arguments: Sequence[Any]
    ) -> None:
        workspace, ndarray = self._workspace(), self._cupy.ndarray
        values = [
            self._address(one, workspace.gpu) if isinstance(one, ndarray) else one.tobytes()
            for one in arguments
        ]
        loaded = self._load(workspace.gpu, kernel, thread_limit(block), kernel_source)
        emit("launch", self.name, 0, kernel.name)
        if 0 not in grid:
            workspace.launch(loaded, grid, block, values)

    def _workspace(self) -> Workspace:
        gpu, workspace = self._current_gpu(), self._thread.workspace
        stream = self._current_stream(gpu)
        if workspace is None or workspace.gpu != gpu:
            self._cupy.cuda.runtime.memGetInfo()  # makes the GPU's context current on this thread
        elif workspace.stream is stream:
            return workspace
        workspace = self._thread.workspace = Workspace(self._cupy, self._allocator, gpu, stream)
        return workspace

    def _address(self, native: Native, gpu: int) -> int:
        """Refuses what would fault, after which the process could not use the GPU again."""
        data = native.data
        if data.device_id != gpu and native.size and self.memory_of(native) == "device":
            raise ValueError(
                f"an array is on GPU {data.device_id}, but CuPy's current device is GPU {gpu}; "
                f"work on it inside `with cupy.cuda.Device({data.device_id}):`"
            )
        if data.ptr % native.itemsize:
            raise ValueError(f"an array of {native.dtype} is not aligned to its elements; copy it")
        return data.ptr

    def _survey(self, operands: Sequence[Any], gpu: int) -> tuple[tuple[Any, ...], list[Any]]:
        """What a plan depends on, as the fields of a View for each array, and what is passed."""
        ndarray = self._cupy.ndarray
        views: list[Any] = []
        values = []
        for operand in operands:
            if isinstance(operand, ndarray):
                values.append(address := self._address(operand, gpu))
                views.append((operand.shape, operand.strides, address % 16))
            else:
                values.append(operand.tobytes())
                views.append(None)
        return tuple(views), values

    def _run(
        self,
        workspace: Workspace,
        plan: _Plan,
        values: list[Any],
        memory: Memory,
        outputs: list[Native],
    ) -> list[Native]:
        loaded, grid, described, sizes = plan
        for shape, storage, size in described:
            outputs.append(native := self._allocator.array(shape, storage, memory))
            values.append(native.data.ptr)
            emit("allocation", self.name, size)
        counters, scratch = workspace.scratch(sizes.scratch) if sizes.scratch else (0, 0)
        for output, offset, size in sizes.cleared:
            workspace.clear(scratch + offset if output is None else outputs[output].data.ptr, size)
        emit("launch", self.name, 0, loaded.source.name)
        workspace.launch(loaded, grid, _BLOCK, (*values, counters, scratch, *sizes.values))
        return outputs

    def _keep(self, program: Sweep | Chain, key: Hashable, plan: _Plan | None) -> Any:
        plans = self._plans.setdefault(program, {})
        if len(plans) >= _MOST_PLANS:
            plans.clear()
        return plans.setdefault(key, plan)

    def _plan_sweep(self, sweep: Sweep, gpu: int, shape: Shape, surveyed: Sequence[Any]) -> _Plan:
        views = [one and View(*one) for one in surveyed]
        out = views.pop() if len(views) > len(sweep.function.params) else None
        layout = arrange(sweep, shape, views, out)
        loaded = self._load(gpu, sweep, layout.form, sweep_source)
        geometry = spread(layout, loaded.resident, bool(sweep.function.accumulators))
        outputs = () if out else tuple(map(_output, sweep.output_shapes(shape), sweep.dtypes))
        return _Plan(loaded, (*geometry.grid, 1), outputs, sizes_of(sweep, layout, geometry))

    def _plan_chain(self, chain: Chain, gpu: int, surveyed: Sequence[Any]) -> _Plan | None:
        layout = arrange_rows(chain, [one and View(*one) for one in surveyed])
        if layout is None:
            return None
        loaded = self._load(gpu, chain, layout.form, chain_source)
        blocks, sizes = spread_rows(chain, layout, loaded.resident)
        dtypes = value_dtypes(chain)
        outputs = tuple(_output(shape, dtypes[i]) for i, shape in chain.outputs.items())
        return _Plan(loaded, (blocks, 1, 1), outputs, sizes)

    def _load(
        self, gpu: int, program: Any, variant: Any, write: Callable[[Any, Any], Source]
    ) -> Loaded:
        variants = self._variants.setdefault(program, {})
        if (gpu, variant) not in variants:
            source = write(program, variant)
            module = self._modules.get((gpu, source.label))
            if module is None:
                module = self._modules.setdefault((gpu, source.label), self._compile(gpu, source))
            variants[gpu, variant] = Loaded(source, *module)
        return variants[gpu, variant]

    def _compile(self, gpu: int, source: Source) -> tuple[Any, int]:
        cuda = self._cupy.cuda
        emit("compilation", self.name, 0, source.label)
        module = cuda.Module()
        module.load(self._compiler.compile(source, int(cuda.Device(gpu).compute_capability)))
        function = module.get_function(source.entry)
        each = cuda.driver.occupancyMaxActiveBlocksPerMultiprocessor(function.ptr, THREADS, 0)
        count = cuda.runtime.deviceGetAttribute(cuda.runtime.cudaDevAttrMultiProcessorCount, gpu)
        return function, min(max(1, each) * count, MOST_RESIDENT)


def _output(shape: Shape, dtype: DType) -> tuple[Shape, DType, int]:
    return shape, storage_of(dtype), math.prod(shape) * dtype.itemsize


def _working_cupy() -> Any:
    try:
        import cupy
    except ImportError as error:
        if error.name == "cupy":
            raise RuntimeError(
                "CuPy is not installed: pip install cupy-cuda13x, or cupy-cuda12x for CUDA 12"
            ) from error
        cause = error.__cause__ or error
        raise RuntimeError(f"CuPy is installed, but cannot be imported: {cause}") from error
    runtime = cupy.cuda.runtime
    try:
        runtime.getDeviceCount()  # which raises where there is none
    except runtime.CUDARuntimeError as error:
        problem = "CUDA finds no usable GPU" if runtime.driverGetVersion() else "no NVIDIA driver"
        raise RuntimeError(f"{problem} ({error})") from error
    return cupy
