"""PyTorch, through `torch.autograd`, which unlike `torch.func` takes every custom Function."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.autograd import forward_ad
from torch.utils._python_dispatch import TorchDispatchMode

from gradmatrix.results import ELTYPES
from gradmatrix.worker.stacks import BUILT_IN
from gradmatrix.worker.stacks.base import Array, Flat, Module, Pullback, Stack, inexact
from gradmatrix.worker.stacks.torch_detector import watching
from gradmatrix.worker.watch.patches import replaced
from gradmatrix.worker.watch.tally import Tally

try:
    import array_api_compat.torch as namespace
except ImportError:
    namespace = torch

_NO_COMPAT = "array-api-compat is not installed, and names such as torch.var differ from NumPy's"
_WIDER = {"bfloat16": "float32", "complex32": "complex64"}  # NumPy has neither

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

    @contextmanager
    def using(self, device: str) -> Iterator[None]:
        # A device context slows every call, so it is entered only to change something.
        with (
            nullcontext() if torch.empty(0).device.type == device else torch.device(device),
            torch.inference_mode(False) if torch.is_inference_mode_enabled() else nullcontext(),
        ):
            yield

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
        module: Any = getattr(function, "__self__", function)  # a method has its module's state
        if not isinstance(module, torch.nn.Module):
            return None
        everything = dict(module.named_parameters())
        if any(map(torch.nn.parameter.is_lazy, [*everything.values(), *module.buffers()])):
            raise TypeError("a lazy module has no parameters yet: call it once before you check it")
        frozen = {name: one for name, one in everything.items() if not one.requires_grad}
        return Module(
            parameters={name: one for name, one in everything.items() if one.requires_grad},
            buffers={**dict(module.named_buffers()), **frozen},
            call=partial(_call_module, module, function),
        )

    def watch(self, tally: Tally) -> AbstractContextManager[object]:
        return watching(tally)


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


@contextmanager
def _forward_pass() -> Iterator[list[tuple[Any, Mapping[str, Array]]]]:
    _passes.append([])
    try:
        yield _passes[-1]
    finally:
        _passes.pop()


def _call_module(module: Any, call: Any, state: Mapping[str, Array], *inputs: Any) -> Any:
    for modules in _passes:
        modules.append((module, state))
    with _holding(module, state):
        return call(*inputs)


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
