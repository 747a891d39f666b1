"""dualcast, which reports its own launches and reads. No other file of gradmatrix imports it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from importlib.util import find_spec
from typing import Any

import numpy as np

import dualcast as dc
from gradmatrix.results import ELTYPES
from gradmatrix.worker.stacks import BUILT_IN
from gradmatrix.worker.stacks.base import Array, Flat, Pullback, Stack, listed, numpy_dtype
from gradmatrix.worker.watch.recorder import note_kernel
from gradmatrix.worker.watch.tally import Element, Tally

_MEMORY = {"cuda-unified": "unified", "cuda-host": "host"}


class Dualcast(Stack):
    name = "dualcast"
    xp = dc
    packages = ("dualcast",)
    devices = BUILT_IN[name]
    eltypes = ELTYPES if find_spec("ml_dtypes") else Stack.eltypes
    modes = ("reverse", "forward")
    variants = ("eager", "jit")
    jit_outermost = True
    untraceable = r"^TracingError: .*which jit does not have"
    backward_functions = ("backward",)
    detector = "dualcast-events"

    def why_unavailable(self, device: str) -> str | None:
        return dc.why_unavailable(_placement(device)["device"])

    @contextmanager
    def using(self, device: str) -> Iterator[None]:
        counting = dc.observe(_count_kernel) if device == "cpu-nvrtc" else nullcontext()
        with dc.default_device(**_placement(device)), counting:
            yield

    def is_array(self, value: object) -> bool:
        return isinstance(value, dc.Array)

    def from_numpy(self, values: np.ndarray, eltype: str, device: str) -> Array:
        return dc.asarray(np.array(values, dtype=numpy_dtype(eltype)), **_placement(device))

    def to_numpy(self, array: Array) -> np.ndarray:
        return super().to_numpy(dc.to_numpy(array) if self.is_array(array) else array)

    def device_of(self, array: Array) -> str:
        special = array.device == "cuda" and array.memory != "device"
        return f"cuda-{array.memory}" if special else str(array.device)

    def vjp(self, function: Flat, primals: Sequence[Array]) -> tuple[list[Array], Pullback]:
        outputs, pullback = dc.vjp(listed(function), *primals)
        return outputs, lambda cotangents: list(pullback(list(cotangents)))

    def jvp(
        self, function: Flat, primals: Sequence[Array], tangents: Sequence[Array]
    ) -> tuple[list[Array], list[Array]]:
        return dc.jvp(listed(function), tuple(primals), tuple(tangents))

    def jit(self, function: Callable[..., Any]) -> Callable[..., Any]:
        return dc.jit(function)

    def lacks(self, error: BaseException) -> str | None:
        """Never: what a portable case needs, dualcast must have."""
        return None

    def watch(self, tally: Tally) -> AbstractContextManager[object]:
        def on_event(event: Any) -> None:
            _count_kernel(event)
            if event.kind == "launch":
                tally.used(event.device)
            elif event.device == "cpu" and (tally.scope.device or "").startswith("cuda"):
                return  # in a run on the GPU, an array on the host is there on purpose
            elif event.kind == "scalar-indexing":
                tally.touch(event.bytes, Element(None, event.element), event.phase)
            elif event.kind == "host-transfer":
                tally.read(event.bytes, phase=event.phase)

        return dc.observe(on_event)

    def allow_scalar(self) -> AbstractContextManager[object]:
        return dc.allow_scalar(True)


def _placement(device: str) -> dict[str, Any]:
    return {"device": "cuda" if device in _MEMORY else device, "memory": _MEMORY.get(device)}


def _count_kernel(event: Any) -> None:
    if event.kind == "compilation" and event.device == "cpu-nvrtc":
        note_kernel(event.name)


STACK = Dualcast()
