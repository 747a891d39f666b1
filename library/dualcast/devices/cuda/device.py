"""The CUDA device: CuPy's arrays, current GPU and current stream, with our own kernels."""

from __future__ import annotations

import threading
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from itertools import compress
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from dualcast.devices.base import Chain, Device, Memory, Native, Run, Shape, Sweep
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
from dualcast.devices.cuda.workspace import Loaded, Workspace
from dualcast.devices.events import emit, observers
from dualcast.scalar import ir
from dualcast.scalar.dtypes import DType

_MOST_PLANS = 512  # for one sweep
_BLOCK = (THREADS, 1, 1)


class _Plan(NamedTuple):
    """All of a launch that stays the same while shapes and strides do."""

    loaded: Loaded
    grid: Shape
    outputs: tuple[tuple[Shape, DType], ...]  # shape and storage; none where the caller gives one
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
        self._plans: WeakKeyDictionary[Sweep, dict[Hashable, Any]] = WeakKeyDictionary()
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
        if out is not None:
            operands = *operands, out
        made = self._run(sweep, self._plans.setdefault(sweep, {}), shape, None, memory, operands)
        return made if out is None else [out]

    def sweeper(self, sweep: Sweep, shape: Shape, shapes: Sequence[Shape], memory: Memory) -> Run:
        return partial(self._run, sweep, {}, shape, shapes, memory)

    def chain(self, chain: Chain, memory: Memory) -> Run:
        return partial(self._run, chain, {}, chain.shape, None, memory)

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

    def _run(
        self,
        program: Any,
        plans: dict[Hashable, _Plan | None],
        shape: Shape,
        shapes: Sequence[Shape] | None,
        memory: Memory,
        operands: Sequence[Any],
    ) -> list[Native]:
        """On small arrays this takes longer than the kernel does, so it calls little."""
        workspace, ndarray = self._workspace(), self._cupy.ndarray
        gpu = workspace.gpu
        views: list[Any] = []  # for each array, the fields of a View
        values = []
        for operand in operands:
            if isinstance(operand, ndarray):
                data = operand.data
                values.append(data.ptr if data.device_id == gpu else self._address(operand, gpu))
                views.append((operand.shape, operand.strides, data.ptr % 16))
            else:
                values.append(operand.tobytes())
                views.append(None)
        key = gpu, shape, *views
        plan = plans.get(key)
        if plan is None and key not in plans:
            for operand in compress(operands, views):
                self._address(operand, gpu)
            if len(plans) >= _MOST_PLANS:
                plans.clear()
            plan = plans[key] = (
                self._plan_chain(program, gpu, views)
                if isinstance(program, Chain)
                else self._plan_sweep(program, gpu, shape, shapes, views)
            )
        if plan is None:
            return program.in_turn(self.sweep, memory, operands)

        loaded, grid, described, sizes = plan
        outputs = []
        for extent, storage in described:
            outputs.append(native := self._allocator.array(extent, storage, memory))
            values.append(native.data.ptr)
        values += workspace.scratch(sizes.scratch) if sizes.scratch else (0, 0)
        for output, offset, size in sizes.cleared:
            start = values[-1] + offset if output is None else outputs[output].data.ptr
            workspace.clear(start, size)
        if observers:
            for native in outputs:
                emit("allocation", self.name, native.nbytes)
            emit("launch", self.name, 0, loaded.source.name)
        values += sizes.values
        workspace.launch(loaded, grid, _BLOCK, values)
        return outputs

    def _plan_sweep(
        self,
        sweep: Sweep,
        gpu: int,
        shape: Shape,
        shapes: Sequence[Shape] | None,
        surveyed: Sequence[Any],
    ) -> _Plan:
        views = [one and View(*one) for one in surveyed]
        out = views.pop() if len(views) > len(sweep.function.params) else None
        layout = arrange(sweep, shape, views, out)
        loaded = self._load(gpu, sweep, layout.form, sweep_source)
        geometry = spread(layout, loaded.resident, bool(sweep.function.accumulators))
        storages = map(storage_of, sweep.dtypes)
        outputs = () if out else zip(shapes or sweep.output_shapes(shape), storages, strict=True)
        return _Plan(loaded, (*geometry.grid, 1), tuple(outputs), sizes_of(sweep, layout, geometry))

    def _plan_chain(self, chain: Chain, gpu: int, surveyed: Sequence[Any]) -> _Plan | None:
        layout = arrange_rows(chain, [one and View(*one) for one in surveyed])
        if layout is None:
            return None
        loaded = self._load(gpu, chain, layout.form, chain_source)
        blocks, sizes = spread_rows(chain, layout, loaded.resident)
        dtypes = value_dtypes(chain)
        outputs = tuple((shape, storage_of(dtypes[i])) for i, shape in chain.outputs.items())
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
        return function, max(1, each) * count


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
