"""CuPy: values, and gradients written by hand."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import cupy
import numpy as np

from gradmatrix.worker.stacks.base import Array
from gradmatrix.worker.stacks.numpy import NumPy
from gradmatrix.worker.watch.patches import overheard
from gradmatrix.worker.watch.tally import Tally, element_at


class CuPy(NumPy):
    name = "cupy"
    xp = cupy
    packages = ("cupy", "cupyx", "cupy_backends", "numpy")
    devices = ("cuda",)
    refusals = (*NumPy.refusals, r"Wrong type \(.*\) of arguments", r"[Uu]nsupported dtype")
    detector = "cupy-methods"

    def why_unavailable(self, device: str) -> str | None:
        try:
            return None if cupy.cuda.runtime.getDeviceCount() else "CuPy finds no CUDA device"
        except RuntimeError as error:
            return f"CuPy finds no CUDA device: {error}"

    def is_array(self, value: object) -> bool:
        return isinstance(value, cupy.ndarray)

    def from_numpy(self, values: np.ndarray, eltype: str, device: str) -> Array:
        return cupy.array(super().from_numpy(values, eltype, device))

    def to_numpy(self, array: Array) -> np.ndarray:
        return super().to_numpy(cupy.asnumpy(array))

    def device_of(self, array: Array) -> str:
        return "cuda"

    @contextmanager
    def watch(self, tally: Tally) -> Iterator[None]:
        """The driver sees no copy in a loop over `x[i]` that reads nothing back, but this does."""

        def on_index(result: object, array: Array, index: Any, *_: object) -> None:
            if element := element_at(array, index):
                tally.touch(array.itemsize, element)

        def on_get(result: object, array: Array, *_: object) -> None:
            tally.used("cuda")
            tally.read(array.nbytes)

        with (
            overheard(cupy.ndarray, "__getitem__", on_index),
            overheard(cupy.ndarray, "__setitem__", on_index),
            overheard(cupy.ndarray, "get", on_get),
        ):
            yield


STACK = CuPy()
