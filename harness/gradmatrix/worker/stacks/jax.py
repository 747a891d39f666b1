"""JAX, which needs 64-bit mode for doubles and whose cotangents are the conjugates of ours."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import jax
import jax.experimental
import jax.numpy as jnp
import numpy as np

from gradmatrix.worker.stacks.base import Array, Flat, Pullback, Stack, inexact, numpy_dtype

_enable_x64 = jax.enable_x64 if hasattr(jax, "enable_x64") else jax.experimental.enable_x64


class Jax(Stack):
    name = "jax"
    xp = jnp
    packages = ("jax", "jaxlib")
    devices = ("cpu", "cuda")
    eltypes = ("bfloat16", *Stack.eltypes)
    modes = ("reverse", "forward")
    variants = ("eager", "jit")
    refusals = (
        r"does not accept dtype",
        r"Unsupported (input |operand )?dtype",
        r"can't apply forward-mode autodiff \(jvp\) to a custom_vjp",
        r"Pure callbacks do not support JVP",
    )
    backward_functions = ("backward_pass", "backward_pass3")

    def why_unavailable(self, device: str) -> str | None:
        try:
            jax.devices(device)
        except RuntimeError as error:
            return f"JAX finds no {device} device: {error}"
        return None

    @contextmanager
    def using(self, device: str) -> Iterator[None]:
        with _enable_x64(True), jax.default_device(jax.devices(device)[0]):
            yield

    def is_array(self, value: object) -> bool:
        return isinstance(value, jax.Array)

    def from_numpy(self, values: np.ndarray, eltype: str, device: str) -> Array:
        return jax.device_put(np.array(values, dtype=numpy_dtype(eltype)), jax.devices(device)[0])

    def device_of(self, array: Array) -> str:
        return "cpu" if next(iter(array.devices())).platform == "cpu" else "cuda"

    def vjp(self, function: Flat, primals: Sequence[Array]) -> tuple[list[Array], Pullback]:
        outputs, pullback = jax.vjp(_listed(function), *map(inexact, primals))
        return outputs, lambda cotangents: _conjugates(pullback(_conjugates(cotangents)))

    def jvp(
        self, function: Flat, primals: Sequence[Array], tangents: Sequence[Array]
    ) -> tuple[list[Array], list[Array]]:
        return jax.jvp(_listed(function), list(map(inexact, primals)), list(tangents))

    def jit(self, function: Callable[..., Any]) -> Callable[..., Any]:
        return jax.jit(function)


def _listed(function: Flat) -> Flat:
    return lambda *arrays: list(function(*arrays))


def _conjugates(arrays: Sequence[Array]) -> list[Array]:
    return [jnp.conj(array) if jnp.iscomplexobj(array) else array for array in arrays]


STACK = Jax()
