"""PyTorch, through `torch.autograd`, which unlike `torch.func` takes every custom Function."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import partial
from types import CodeType, FrameType
from typing import Any

import numpy as np
import torch
from torch.autograd import forward_ad
from torch.utils._python_dispatch import TorchDispatchMode

from gradmatrix.results import ELTYPES
from gradmatrix.worker.stacks import BUILT_IN
from gradmatrix.worker.stacks.base import Array, Flat, Module, Pullback, Stack, inexact
from gradmatrix.worker.watch.patches import overheard, replaced
from gradmatrix.worker.watch.tally import Element, Tally, frames, operation

try:
    import array_api_compat.torch as namespace
except ImportError:
    namespace = torch

_NO_COMPAT = "array-api-compat is not installed, and names such as torch.var differ from NumPy's"
_WIDER = {"bfloat16": "float32", "complex32": "complex64"}  # NumPy has neither
_NOTABLE = {
    *("select", "slice", "unbind"),
    *("_local_scalar_dense", "item", "is_nonzero", "equal", "allclose", "_to_copy", "copy_"),
}
_CHECKERS = re.compile(r"/torch/(testing/|autograd/gradcheck)")
_RELAYS = re.compile(
    r"/worker/(stacks|watch)/|/torch/(_compile|_dynamo/eval_frame|utils/_device)\.py"
)

# For each forward pass that is under way, the modules that it has called, with their stand-ins.
_passes: list[list[tuple[Any, Mapping[str, Array]]]] = []


class Torch(Stack):
    name = "torch"
    xp = namespace
    xp_caveat = _NO_COMPAT if namespace is torch else None
    packages = ("torch", "array_api_compat")
    devices, eltypes = BUILT_IN[name], ELTYPES
    modes = ("reverse", "forward")
    variants = ("eager", "jit")
    refusals = (
        r"not implemented for '?\w+",
        r"(not|n't|not yet) (support|implemented for|supported for) .*complex",
        r"Low precision dtypes not supported",
        r"Unsupported dtype",
        r"does not currently support double backward",
        r"[Ee]xpected .* (to have|have) (the )?same dtype",
        r"expected scalar type \w+ but found",
    )
    backward_functions = ("_engine_run_backward",)
    detector = "torch-dispatch"

    def why_unavailable(self, device: str) -> str | None:
        if device == "cpu" or torch.cuda.is_available():
            return None
        if not torch.backends.cuda.is_built():
            return f"PyTorch {torch.__version__} was built without CUDA"
        return "PyTorch finds no CUDA device"

    def using(self, device: str) -> AbstractContextManager[object]:
        # A device context slows every call, so it is entered only to change something.
        return nullcontext() if torch.empty(0).device.type == device else torch.device(device)

    def is_array(self, value: object) -> bool:
        return isinstance(value, torch.Tensor)

    def from_numpy(self, values: np.ndarray, eltype: str, device: str) -> Array:
        host = np.array(values, dtype=_WIDER.get(eltype, eltype), order="C")
        return torch.from_numpy(host).to(device=device, dtype=getattr(torch, eltype))

    def to_numpy(self, array: Array) -> np.ndarray:
        if not self.is_array(array):
            return super().to_numpy(array)
        array = array.detach()
        if array.layout != torch.strided:
            array = array.to_dense()
        if wider := _WIDER.get(self.eltype_of(array)):
            array = array.to(getattr(torch, wider))
        return array.clone().numpy(force=True)

    def eltype_of(self, array: Array) -> str:
        return str(array.dtype).removeprefix("torch.")

    def device_of(self, array: Array) -> str:
        return str(array.device.type)

    def vjp(self, function: Flat, primals: Sequence[Array]) -> tuple[list[Array], Pullback]:
        tensors = [_tensor(primal) for primal in primals]
        nested = any(tensor.requires_grad for tensor in tensors)
        with torch.enable_grad(), _forward_pass() as modules:
            points = [tensor.clone().requires_grad_() for tensor in tensors]
            # The function gets copies, since PyTorch refuses to overwrite a leaf.
            outputs = list(function(*(point.clone() for point in points)))

        def pullback(cotangents: Sequence[Array]) -> list[Array]:
            live = [index for index, output in enumerate(outputs) if _is_tracked(output)]
            roots, seeds = ([part[index] for index in live] for part in (outputs, cotangents))
            create_graph = nested or any(map(_is_tracked, cotangents))
            gradients: Sequence[Array] = [None] * len(points)
            with ExitStack() as held:
                for module, state in modules:  # a checkpoint calls its layers again
                    held.enter_context(_holding(module, state))
                if not create_graph and any(map(_is_reentrant, _graph(roots))):
                    gradients = _by_backward(roots, points, seeds)
                elif live:
                    gradients = torch.autograd.grad(
                        roots, points, seeds, create_graph=create_graph, allow_unused=True
                    )
            return _or_zeros(gradients, points)

        return outputs, pullback

    def jvp(
        self, function: Flat, primals: Sequence[Array], tangents: Sequence[Array]
    ) -> tuple[list[Array], list[Array]]:
        with forward_ad.dual_level():
            duals = [
                forward_ad.make_dual(_tensor(primal).clone(), _tensor(tangent).clone())
                for primal, tangent in zip(primals, tangents, strict=True)
            ]
            pairs = [forward_ad.unpack_dual(_tensor(output)) for output in function(*duals)]
        outputs = [pair.primal for pair in pairs]
        return outputs, _or_zeros([pair.tangent for pair in pairs], outputs)

    def jit(self, function: Callable[..., Any]) -> Callable[..., Any]:
        torch.compiler.reset()  # or after a few cells it would stop compiling, and run eagerly
        compiled = torch.compile(function)

        def call(*arguments: Any) -> Any:
            if forward_ad._current_level >= 0:  # it would drop the tangents without a word
                raise NotImplementedError("torch.compile has no forward mode")
            return compiled(*arguments)

        return call

    def draws_random(self, function: Flat, arrays: Sequence[Array]) -> bool:
        with _Draws() as draws:
            function(*arrays)
        return draws.seen

    def take_apart(self, function: object) -> Module | None:
        if not isinstance(function, torch.nn.Module):
            return None
        module: Any = function
        everything = dict(module.named_parameters())
        if any(map(torch.nn.parameter.is_lazy, [*everything.values(), *module.buffers()])):
            raise TypeError("a lazy module has no parameters yet: call it once before you check it")
        frozen = {name: one for name, one in everything.items() if not one.requires_grad}
        return Module(
            parameters={name: one for name, one in everything.items() if one.requires_grad},
            buffers={**dict(module.named_buffers()), **frozen},
            call=partial(_call_module, module),
        )

    @contextmanager
    def watch(self, tally: Tally) -> Iterator[None]:
        watcher = _Watcher(tally)
        # These two read a tensor's memory without passing the dispatcher.
        with (
            overheard(torch.Tensor, "tolist", watcher.on_export),
            overheard(torch.Tensor, "numpy", watcher.on_export),
            watcher,
        ):
            _hide_from_compiler(torch.Tensor.tolist, _Watcher.__torch_dispatch__)
            yield


class _Draws(TorchDispatchMode):
    """Watches the generators, since attention is tagged as random even with no dropout."""

    seen = False

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, generators = kwargs or {}, []
        if torch.Tag.nondeterministic_seeded in op.tags:
            own = kwargs.get("generator")
            generators = [own or torch.default_generator, *torch.cuda.default_generators]
        states = [generator.get_state() for generator in generators]
        result = op(*args, **kwargs)
        self.seen |= not all(map(torch.equal, states, (one.get_state() for one in generators)))
        return result


class _Watcher(TorchDispatchMode):
    """Sees every operator, in backward passes and compiled extensions too."""

    supports_higher_order_operators = True

    def __init__(self, tally: Tally) -> None:
        super().__init__()
        self.tally = tally

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        return True  # or torch.compile would leave its functions uncompiled

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # skipping imports the compiler, which takes seconds

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = op(*args, **(kwargs or {}))
        if isinstance(result, torch.Tensor) and not result.is_meta:
            self.tally.used(result.device.type)
        name = op.__name__.partition(".")[0]
        if name in _NOTABLE:
            self._on_operator(name, args, result)
        return result

    def on_export(self, result: object, tensor: Array) -> None:
        # From a GPU they copy first, which the dispatcher has seen.
        if tensor.device.type == "cpu" and self._stands_for_gpu(tensor):
            self._read(tensor)

    def _on_operator(self, name: str, args: Any, result: Any) -> None:
        source = args[1] if name == "copy_" else args[0]
        if not self._stands_for_gpu(source):
            return
        if name in ("_to_copy", "copy_"):
            if result.device.type == "cpu" != source.device.type:
                self._read(source)
        elif name in ("equal", "allclose"):
            self._unless_on_host(self.tally.read, 1)
        elif name == "unbind":
            if source.ndim == 1 and _caller().f_code.co_name == "__iter__":
                for element in result:
                    self._touch(element)
        elif name in ("select", "slice"):
            single = source.ndim == 1 and result.numel() == 1
            # Operators written in C++ select too, as the gradient of `stack` does, at no cost.
            if single and "CALL" not in operation(_caller()):
                self._touch(result)
        else:
            self._read(source)

    def _stands_for_gpu(self, tensor: Array) -> bool:
        """In a run on the GPU, a tensor on the host is there on purpose."""
        if type(tensor) not in (torch.Tensor, torch.nn.Parameter) or tensor.is_meta:
            return False
        return tensor.device.type != "cpu" or self.tally.scope.device != "cuda"

    def _touch(self, tensor: Array) -> None:
        self._unless_on_host(self.tally.touch, tensor.element_size(), _element(tensor))

    def _read(self, tensor: Array) -> None:
        size = tensor.numel() * tensor.element_size()
        self._unless_on_host(self.tally.read, size, _element(tensor))

    def _unless_on_host(self, report: Callable[..., None], *details: Any) -> None:
        checking = _CHECKERS.search(_caller().f_code.co_filename)
        if not checking and not any(_is_host_code(frame.f_code) for frame in frames()):
            report(*details, phase="backward" if torch._C._current_graph_task_id() >= 0 else None)


@contextmanager
def _forward_pass() -> Iterator[list[tuple[Any, Mapping[str, Array]]]]:
    _passes.append([])
    try:
        yield _passes[-1]
    finally:
        _passes.pop()


def _call_module(module: Any, state: Mapping[str, Array], *inputs: Any) -> Any:
    for modules in _passes:
        modules.append((module, state))
    with _holding(module, state):
        return module(*inputs)


@contextmanager
def _holding(module: Any, state: Mapping[str, Array]) -> Iterator[None]:
    """Swaps tensors in as `functional_call` does, which refuses a script and lasts for one call."""
    named = [*module.named_parameters(), *module.named_buffers()]
    stand_ins = {id(own): state[name] for name, own in named if name in state}
    tables = [table for part in module.modules() for table in (part._parameters, part._buffers)]
    places = [(table, *pair) for table in tables for pair in table.items()]
    try:
        for table, name, own in places:
            if id(own) in stand_ins:
                table[name] = stand_ins[id(own)]
        yield
    finally:
        for table, name, own in places:
            table[name] = own


def _graph(roots: Sequence[Array]) -> list[Any]:
    nodes = [root.grad_fn for root in roots if root.grad_fn]
    seen = set(nodes)
    for node in nodes:  # it grows
        for earlier, _ in node.next_functions:
            if earlier is not None and earlier not in seen:
                seen.add(earlier)
                nodes.append(earlier)
    return nodes


def _is_reentrant(node: Any) -> bool:
    """PyTorch's checkpoint, or a copy of it, which refuses to run under `autograd.grad`."""
    return "CheckpointFunction" in type(node).__name__


def _by_backward(roots: list[Array], points: list[Array], seeds: list[Array]) -> list[Array]:
    """Through `.grad`, which every leaf gets back. A checkpoint's own pass shows more of them."""
    backward, saved = torch.autograd.backward, {}

    def sparing(tensors: Any, *args: Any, **options: Any) -> None:
        ends = [tensors] if isinstance(tensors, torch.Tensor) else list(tensors)
        leaves = [node.variable for node in _graph(ends) if hasattr(node, "variable")]
        for leaf in [*leaves, *(end for end in ends if end.is_leaf)]:
            if id(leaf) not in saved:
                saved[id(leaf)], leaf.grad = (leaf, leaf.grad), None
        backward(tensors, *args, **options)

    try:
        with replaced(torch.autograd, "backward", sparing):
            sparing(roots, seeds)
        return [point.grad for point in points]
    finally:
        for leaf, grad in saved.values():
            leaf.grad = grad


def _hide_from_compiler(*functions: Any) -> None:
    """Keep torch.compile from compiling the detector. `torch.compiler.disable` takes seconds."""
    dynamo = torch._C._dynamo.eval_frame
    if hasattr(dynamo, "_FrameAction"):
        never = dynamo._FrameExecStrategy(dynamo._FrameAction.SKIP, dynamo._FrameAction.SKIP)
        for function in functions:
            dynamo.set_code_exec_strategy(function.__code__, never)


def _element(tensor: Array) -> Element | None:
    if tensor.numel() != 1 or not torch._C._has_storage(tensor):
        return None
    return Element(tensor.untyped_storage().nbytes(), tensor.storage_offset())


def _caller() -> FrameType:
    """The Python code that called the operator."""
    return next(frame for frame in frames() if not _RELAYS.search(frame.f_code.co_filename))


def _is_host_code(code: CodeType) -> bool:
    """Data loaders and an optimiser's step counters stay on the host when the model does not."""
    counter = code.co_name == "_get_value" and "/torch/optim/" in code.co_filename
    return counter or "/torch/utils/data/" in code.co_filename


def _tensor(value: Array) -> Array:
    """A number as a 0-d double, which like the number does not widen the arrays that it meets."""
    if isinstance(value, torch.Tensor):
        return value
    dtype = torch.complex128 if isinstance(value, complex) else torch.float64
    return torch.tensor(inexact(value), dtype=dtype)


def _is_tracked(value: Array) -> bool:
    return isinstance(value, torch.Tensor) and value.requires_grad


def _or_zeros(derivatives: Sequence[Array], likes: Sequence[Array]) -> list[Array]:
    return [
        torch.zeros_like(like) if derivative is None else derivative
        for derivative, like in zip(derivatives, likes, strict=True)
    ]


STACK = Torch()
