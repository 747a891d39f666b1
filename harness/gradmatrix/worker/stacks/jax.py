"""JAX, which needs 64-bit mode for doubles and whose cotangents are the conjugates of ours."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from itertools import takewhile
from typing import Any

import jax
import jax.experimental
import jax.numpy as jnp
import numpy as np

from gradmatrix.results import ELTYPES
from gradmatrix.worker.sites import is_inside, is_users
from gradmatrix.worker.stacks import BUILT_IN
from gradmatrix.worker.stacks.base import Array, Flat, Pullback, Stack, inexact, listed, numpy_dtype
from gradmatrix.worker.watch.patches import overheard, replaced
from gradmatrix.worker.watch.tally import Tally, element_at, frames

try:
    from jax._src.array import ArrayImpl
    from jax._src.numpy.array_methods import _IndexUpdateRef
except ImportError:  # a release that moves these is still judged, though not watched
    ArrayImpl = _IndexUpdateRef = None

_enable_x64 = jax.enable_x64 if hasattr(jax, "enable_x64") else jax.experimental.enable_x64


class Jax(Stack):
    name = "jax"
    xp = jnp
    packages = ("jax", "jaxlib")
    devices, eltypes = BUILT_IN[name], ELTYPES
    modes = ("reverse", "forward")
    variants = ("eager", "jit")
    untraceable = r"^(ConcretizationType|NonConcreteBooleanIndex|Tracer\w+Conversion)Error"
    refusals = (
        r"does not accept dtype",
        r"Unsupported (input |operand )?dtype",
        r"can't apply forward-mode autodiff \(jvp\) to a custom_vjp",
        r"Pure callbacks do not support JVP",
    )
    backward_functions = ("backward_pass", "backward_pass3")
    compiling_functions = ("compile_or_get_cached",)  # on a GPU, XLA tries kernels out
    detector = "jax-methods" if hasattr(ArrayImpl, "_value") else None

    def why_unavailable(self, device: str) -> str | None:
        try:
            jax.devices(device)
        except RuntimeError as error:
            return f"JAX finds no {device} device: {error}"
        return None

    @contextmanager
    def using(self, device: str) -> Iterator[None]:
        with _enable_x64(True), self.using_narrow(device):
            yield

    def using_narrow(self, device: str) -> AbstractContextManager[object]:
        return jax.default_device(jax.devices(device)[0])

    def is_array(self, value: object) -> bool:
        # A random key has no NumPy form, and so passes unchanged.
        return isinstance(value, jax.Array) and isinstance(value.dtype, np.dtype)

    def from_numpy(self, values: np.ndarray, eltype: str, device: str) -> Array:
        return jax.device_put(np.array(values, dtype=numpy_dtype(eltype)), jax.devices(device)[0])

    def device_of(self, array: Array) -> str:
        return "cpu" if next(iter(array.devices())).platform == "cpu" else "cuda"

    def vjp(self, function: Flat, primals: Sequence[Array]) -> tuple[list[Array], Pullback]:
        outputs, pullback = jax.vjp(listed(function), *map(inexact, primals))
        return outputs, lambda cotangents: _conjugates(pullback(_conjugates(cotangents)))

    def jvp(
        self, function: Flat, primals: Sequence[Array], tangents: Sequence[Array]
    ) -> tuple[list[Array], list[Array]]:
        return jax.jvp(listed(function), list(map(inexact, primals)), list(tangents))

    def jit(self, function: Callable[..., Any]) -> Callable[..., Any]:
        return jax.jit(function)

    def draws_random(self, function: Flat, arrays: Sequence[Array]) -> bool:
        return bool(re.search(r"= random_\w+", str(jax.make_jaxpr(listed(function))(*arrays))))

    @contextmanager
    def watch(self, tally: Tally) -> Iterator[None]:
        watcher = _Watcher(tally)
        value = property(watcher.reading(ArrayImpl._value.fget))
        with ExitStack() as patches:
            patches.enter_context(replaced(ArrayImpl, "_value", value))
            for owner in (ArrayImpl, jax.core.Tracer):
                patches.enter_context(overheard(owner, "__getitem__", watcher.on_index))
                patches.enter_context(
                    replaced(owner, "__iter__", watcher.iterating(owner.__iter__))
                )
            for name in ("get", "set", "add", "multiply", "divide", "min", "max"):
                patches.enter_context(overheard(_IndexUpdateRef, name, watcher.on_update))
            # NumPy reads a CPU array's memory unseen. Numba knows these functions by identity.
            for name in () if "numba" in sys.modules else ("array", "asarray"):
                patches.enter_context(overheard(np, name, watcher.on_conversion))
            patches.enter_context(overheard(ArrayImpl, "item", watcher.on_conversion))
            yield


class _Watcher:
    """JAX's transfer guard allows every read on the CPU, so this listens to the array's methods."""

    def __init__(self, tally: Tally) -> None:
        self.tally = tally

    def reading(self, fetch: Callable[[Array], np.ndarray]) -> Callable[[Array], np.ndarray]:
        def read(array: Array) -> np.ndarray:
            # JAX's interpreters read constants to compile them, for whichever test comes first.
            files = (frame.f_code.co_filename for frame in frames())
            inside = takewhile(lambda file: not is_users(file), files)
            if not any("/interpreters/" in file for file in inside):
                self._read(array)
            return fetch(array)

        return read

    def iterating(self, iterate: Callable[[Array], Any]) -> Callable[[Array], Any]:
        def walk(array: Array, elements: Iterator[Array]) -> Iterator[Array]:
            for index, element in enumerate(elements):
                self.on_index(element, array, index)
                yield element

        return lambda array: walk(array, iterate(array))

    def on_index(self, result: Array, array: Array, index: Any) -> None:
        # Under jit the loop is compiled, and nothing is walked when it runs.
        if self._stands_for_gpu(_concrete(result)) and (element := element_at(array, index)):
            self.tally.touch(array.dtype.itemsize, element)

    def on_update(self, result: Array, reference: Any, *_: object) -> None:
        self.on_index(result, reference.array, reference.index)

    def on_conversion(self, result: object, source: object = None, *_: object) -> None:
        """On the CPU these read the array's memory directly. Elsewhere they pass `_value`."""
        direct = isinstance(source, ArrayImpl) and STACK.device_of(source) == "cpu"
        if direct and not is_inside(sys._getframe(2).f_code.co_filename, Jax.packages):
            self._read(source)

    def _read(self, array: Array) -> None:
        if self._stands_for_gpu(array):
            self.tally.read(array.nbytes)

    def _stands_for_gpu(self, array: Array) -> bool:
        """In a run on the GPU, an array on the host is there on purpose."""
        if not isinstance(array, ArrayImpl):
            return False
        self.tally.used(device := STACK.device_of(array))
        return device != "cpu" or self.tally.scope.device != "cuda"


def _concrete(array: Array) -> Array:
    while isinstance(array, jax.core.Tracer) and hasattr(array, "primal"):
        array = array.primal
    return array


def _conjugates(arrays: Sequence[Array]) -> list[Array]:
    return [jnp.conj(array) if jnp.iscomplexobj(array) else array for array in arrays]


STACK = Jax()
