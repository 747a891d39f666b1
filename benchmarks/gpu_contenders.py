"""The libraries that gpu_speed.py times, each used as its own users would."""

from __future__ import annotations

import os
from collections.abc import Callable
from functools import partial, reduce
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from gpu_workloads import Workload

Call = Callable[..., list[Any]]  # from the inputs to the value and the gradients


class Contender(NamedTuple):
    version: str
    groups: tuple[str, ...]  # of the workloads that it can run
    put: Callable[[np.ndarray], Any]
    prepare: Callable[[Workload], Call]
    wait: Callable[[list[Any]], object]
    get: Callable[[Any], np.ndarray]
    conjugates: bool = False  # its complex gradients are the conjugates of ours


def namespace(module: Any, **own: Any) -> Any:
    names = ("abs", "exp", "linalg", "log", "mean", "sqrt", "sum", "tanh", "vdot", "where")
    found = {name: getattr(module, name, None) for name in names}
    return SimpleNamespace(**{**found, "evalpoly": horner, **own})


def horner(x: Any, c: Any) -> Any:
    return reduce(lambda total, k: total * x + c[k], range(len(c) - 2, -1, -1), c[-1])


def differentiated(library: Any, xp: Any, work: Workload) -> Call:
    """For dualcast and JAX, whose transformations are spelled alike."""
    both = library.jit(library.value_and_grad(partial(work.function, xp), work.argnums))

    def call(*inputs: Any) -> list[Any]:
        value, gradients = both(*inputs)
        return [value, *gradients]

    return call


def cuda_wait(device: str) -> Callable[[list[Any]], object]:
    if device != "cuda":
        return lambda results: None
    import cupy

    return lambda results: cupy.cuda.get_current_stream().synchronize()


def dualcast(device: str) -> Contender:
    import dualcast as dc
    from dualcast import nn

    def evalpoly(x: Any, c: Any) -> Any:
        return dc.broadcast(dc.evalpoly, x, dc.Ref(c))

    xp = namespace(dc, sigmoid=dc.sigmoid, softmax=partial(nn.softmax, axis=1), evalpoly=evalpoly)

    def prepare(work: Workload) -> Call:
        if work.group == "dot":  # without jit
            return lambda *inputs: [work.function(xp, *inputs)]
        return differentiated(dc, xp, work)

    put = partial(dc.asarray, device=device)
    return Contender("", ("dot", "gradient", "axes"), put, prepare, cuda_wait(device), dc.to_numpy)


def jax_jit(device: str) -> Contender:
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # the others need room too
    import jax

    jax.config.update("jax_enable_x64", True)
    xp = namespace(jax.numpy, sigmoid=jax.nn.sigmoid, softmax=partial(jax.nn.softmax, axis=1))

    def prepare(work: Workload) -> Call:
        if work.group == "dot":
            return jax.jit(lambda *inputs: [work.function(xp, *inputs)])
        return differentiated(jax, xp, work)

    put = partial(jax.device_put, device=jax.devices(device)[0])
    groups = ("dot", "gradient", "axes")
    return Contender(jax.__version__, groups, put, prepare, jax.block_until_ready, np.asarray, True)


def pytorch(device: str, compiled: bool) -> Contender:
    import torch

    if device == "cuda" and not torch.cuda.is_available():
        raise RuntimeError("this PyTorch has no GPU")
    xp = namespace(torch, sigmoid=torch.sigmoid, softmax=partial(torch.softmax, dim=1))

    def prepare(work: Workload) -> Call:
        def forward(*inputs: Any) -> Any:
            return work.function(xp, *inputs)

        torch.compiler.reset()  # or its cache for `forward` fills up, and it falls back to eager
        function = torch.compile(forward, dynamic=False) if compiled else forward

        def call(*inputs: Any) -> list[Any]:
            wanted = [inputs[i].requires_grad_() for i in work.argnums]
            value = function(*inputs)
            return [value, *torch.autograd.grad(value, wanted)]

        return call

    return Contender(
        torch.__version__,
        ("gradient", "axes"),  # it refuses mixed dots
        partial(torch.tensor, device=device),
        prepare,
        lambda results: device == "cuda" and torch.cuda.synchronize(),
        lambda result: result.numpy(force=True),
    )


def plain_cupy(device: str) -> Contender:
    import cupy

    def prepare(work: Workload) -> Call:
        return lambda *inputs: [work.function(cupy, *inputs)]

    wait = cuda_wait(device)
    return Contender(cupy.__version__, ("dot",), cupy.asarray, prepare, wait, cupy.asnumpy)


def hips_autograd(device: str) -> Contender:
    from importlib.metadata import version

    import autograd
    import autograd.numpy

    xp = namespace(autograd.numpy, sigmoid=lambda x: 1 / (1 + autograd.numpy.exp(-x)))

    def prepare(work: Workload) -> Call:
        both = autograd.value_and_grad(partial(work.function, xp), work.argnums)
        return lambda *inputs: [(found := both(*inputs))[0], *found[1]]

    wait = cuda_wait(device)
    return Contender(version("autograd"), ("gradient",), np.array, prepare, wait, np.asarray, True)


PEERS: dict[str, Callable[[str], Contender]] = {
    "jax.jit": jax_jit,
    "torch.compile": partial(pytorch, compiled=True),
    "torch": partial(pytorch, compiled=False),
    "cupy": plain_cupy,
    "autograd": hips_autograd,
}
