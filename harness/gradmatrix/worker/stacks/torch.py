"""PyTorch, through `torch.autograd`, which unlike `torch.func` takes every custom Function."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
import torch
from torch.autograd import forward_ad

from gradmatrix.worker.stacks.base import Array, Flat, Module, Pullback, Stack, inexact

try:
    import array_api_compat.torch as namespace
except ImportError:
    namespace = torch


class Torch(Stack):
    name = "torch"
    xp = namespace
    packages = ("torch", "array_api_compat")
    devices = ("cpu", "cuda")
    eltypes = ("bfloat16", *Stack.eltypes)
    modes = ("reverse", "forward")
    variants = ("eager", "jit")
    refusals = (
        r"not implemented for '?\w+",
        r"(not|n't|not yet) (support|implemented for|supported for) .*complex",
        r"Low precision dtypes not supported",
        r"Unsupported dtype",
        r"[Ee]xpected .* (to have|have) (the )?same dtype",
        r"expected scalar type \w+ but found",
    )
    backward_functions = ("backward", "_engine_run_backward")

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
        host = np.array(values, dtype="float32" if eltype == "bfloat16" else eltype, order="C")
        return torch.from_numpy(host).to(device=device, dtype=getattr(torch, eltype))

    def to_numpy(self, array: Array) -> np.ndarray:
        if not self.is_array(array):
            return super().to_numpy(array)
        array = array.detach()
        if array.layout != torch.strided:
            array = array.to_dense()
        wider = {torch.bfloat16: torch.float32, torch.complex32: torch.complex64}
        return np.array(array.to(wider.get(array.dtype, array.dtype)).clone().numpy(force=True))

    def eltype_of(self, array: Array) -> str:
        return str(array.dtype).removeprefix("torch.")

    def device_of(self, array: Array) -> str:
        return str(array.device.type)

    def vjp(self, function: Flat, primals: Sequence[Array]) -> tuple[list[Array], Pullback]:
        tensors = [_tensor(primal) for primal in primals]
        nested = any(tensor.requires_grad for tensor in tensors)
        with torch.enable_grad():
            points = [tensor.clone().requires_grad_() for tensor in tensors]
            # The function gets copies, since PyTorch refuses to overwrite a leaf.
            outputs = list(function(*(point.clone() for point in points)))

        def pullback(cotangents: Sequence[Array]) -> list[Array]:
            live = [index for index, output in enumerate(outputs) if _is_tracked(output)]
            gradients = [None] * len(points)
            if live:
                gradients = torch.autograd.grad(
                    [outputs[index] for index in live],
                    points,
                    [cotangents[index] for index in live],
                    create_graph=nested or any(map(_is_tracked, cotangents)),
                    allow_unused=True,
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
        return torch.compile(function)

    def take_apart(self, function: object) -> Module | None:
        if not isinstance(function, torch.nn.Module):
            return None
        module: Any = function
        everything = dict(module.named_parameters())
        frozen = {name: one for name, one in everything.items() if not one.requires_grad}
        return Module(
            parameters={name: one for name, one in everything.items() if one.requires_grad},
            buffers={**dict(module.named_buffers()), **frozen},
            call=lambda state, *inputs: torch.func.functional_call(module, dict(state), inputs),
        )

    def synchronize(self) -> None:
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()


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
