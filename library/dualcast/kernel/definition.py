"""`@kernel`: compiles a function for the kinds of arguments that it meets, and launches it."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from functools import partial, update_wrapper
from typing import Any, NamedTuple

import numpy as np

from dualcast.core.array import Array
from dualcast.core.basic import host_number
from dualcast.core.errors import TracingError
from dualcast.core.interpreter import bind_all, stager
from dualcast.core.place import Place, common_place, default_place
from dualcast.core.sharing import adopt, is_native, upload
from dualcast.devices.base import Shape
from dualcast.devices.cuda.kernels import kernel_source
from dualcast.kernel import geometry
from dualcast.kernel.arguments import KernelBoundary
from dualcast.kernel.launch import Launch
from dualcast.scalar import ir
from dualcast.scalar.frontend.capture import Leaf, Recorder, Ref, compile_call, fingerprint
from dualcast.scalar.frontend.flow import is_compiling
from dualcast.scalar.frontend.reads import Programs
from dualcast.scalar.frontend.values import described
from dualcast.scalar.operand import NUMBERS

_MOST_SHARED_BYTES = 48 * 1024
_boundary = KernelBoundary()
_programs = Programs(partial(fingerprint, _boundary))

Configure = Callable[[Sequence[Shape], frozenset[str]], tuple[Shape, Shape]]


class _Program(NamedTuple):
    function: ir.Function
    leaves: dict[int, Leaf]  # by position among the values that a call reads
    ranks: tuple[int, ...]
    writes: tuple[int, ...]
    positions: frozenset[str]  # the thread and block indices that it reads


class Kernel:
    """Launch it as `k[blocks, threads](...)`, `k.over(extent)(...)` or just `k(...)`."""

    def __init__(self, function: Callable[..., None]) -> None:
        if not inspect.isfunction(function):
            raise TypeError(f"@dc.kernel takes a Python function, not a {type(function).__name__}")
        update_wrapper(self, function)
        self.function = function

    def __call__(self, *args: Any, **kwargs: Any) -> None:
        """Launches at least a thread for each element of the largest array."""
        if is_compiling():
            self.function(*args, **kwargs)  # another kernel is using it as a helper
        else:
            self._launch(geometry.chosen, *args, **kwargs)

    def __getitem__(self, configuration: Any) -> Callable[..., None]:
        if not isinstance(configuration, tuple) or len(configuration) != 2:
            raise TypeError("launch a kernel as kernel[blocks, threads](...)")
        checked = geometry.checked(*configuration)
        return partial(self._launch, lambda *_: checked)

    def over(self, extent: int | Shape) -> Callable[..., None]:
        """Launches at least `extent` threads: a count, or one each along x, y and z."""
        sizes = geometry.dimensions(extent, "the extent")
        return partial(self._launch, lambda _, positions: geometry.covering(sizes, positions))

    def source(self, *args: Any, **kwargs: Any) -> str:
        """The CUDA C++ that is generated for arguments like these. It needs no GPU."""
        return kernel_source(self._program(args, kwargs)[0].function).text

    def _launch(self, configure: Configure, /, *args: Any, **kwargs: Any) -> None:
        program, values = self._program(args, kwargs)
        given, leaves = [values[i] for i in program.leaves], list(program.leaves.values())
        refs = [i for i in program.writes if isinstance(given[i], Ref)]
        if refs and stager():
            raise TracingError(
                "a Ref that a kernel writes needs the value on the host, which jit does not have: "
                "pass a 0-d array"
            )
        inputs = _inputs(given, leaves)
        shapes = [x.shape for x, rank in zip(inputs, program.ranks, strict=True) if rank]
        grid, block = configure(shapes, program.positions)
        bind_all(Launch(program.function, program.ranks, grid, block, program.writes), inputs)
        for i in refs:
            written = inputs[i]._read("a Ref")[()]
            given[i].value = written.item() if leaves[i].weak else written

    def _program(self, args: Sequence[Any], kwargs: dict[str, Any]) -> tuple[_Program, list[Any]]:
        call, key = (self.function, *args, *kwargs.values()), (len(args), *kwargs)
        values = [call]
        if program := _programs.find(key, values):
            return program, values
        recorder = Recorder(_boundary, call)
        finish = partial(_finished, self.function.__name__, recorder)
        program = compile_call(recorder, list(kwargs), finish)
        _programs.add(key, recorder.trail, program)
        return program, recorder.values


def kernel(function: Callable[..., None]) -> Kernel:
    """Makes a Python function a kernel, which each thread of a grid runs on the arrays' device."""
    return Kernel(function)


def _finished(name: str, recorder: Recorder, result: Any) -> _Program:
    if result is not None:
        raise TypeError(f"a kernel cannot return {described(result)}: write it to an array")
    function, leaves = recorder.flow.builder.finish(name), recorder.leaves
    shared = [one for one in ir.buffers(function.body) if one.space == "shared"]
    if (size := sum((one.size or 0) * one.dtype.itemsize for one in shared)) > _MOST_SHARED_BYTES:
        raise ValueError(f"a block has {_MOST_SHARED_BYTES:,} bytes of shared memory, not {size:,}")
    ranks = tuple(leaf.layout if isinstance(leaf.layout, int) else 0 for leaf in leaves.values())
    written = ir.written(function.body)
    firsts = [function.params[i + 2 * sum(ranks[:i])] for i in range(len(ranks))]
    writes = tuple(i for i, param in enumerate(firsts) if param in written)
    return _Program(function, leaves, ranks, writes, frozenset(recorder.flow.positions))


def _inputs(given: list[Any], leaves: list[Leaf]) -> list[Array]:
    """Arrays are used where they lie. Refs and long tuples are copied to the same device."""
    place = common_place(value._place for value in given if isinstance(value, Array))
    host = place or default_place()
    on_host = host if host.device.xp is np else None
    values = [
        adopt(one, on_host) if type(one) is not Array and is_native(one) else one for one in given
    ]
    target = common_place(one._place for one in values if isinstance(one, Array)) or host
    copies: dict[int, Array] = {}  # a Ref that is passed twice is still one cell
    return [_input(value, leaf, target, copies) for value, leaf in zip(values, leaves, strict=True)]


def _input(value: Any, leaf: Leaf, place: Place, copies: dict[int, Array]) -> Array:
    if isinstance(value, Array):
        return value
    if isinstance(value, NUMBERS):
        return host_number(value)
    if id(value) not in copies:
        held = value.value if isinstance(value, Ref) else value
        copies[id(value)] = upload(np.array(held, leaf.dtype), place)
    return copies[id(value)]
