"""A kernel that a primitive launches itself, on native arrays."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Any

from dualcast.devices.base import Device
from dualcast.kernel.definition import Kernel
from dualcast.kernel.launch import launch_arguments

THREADS = 256  # in every block


class Routine:
    """It captures only constants, so its arguments alone say which program to run."""

    def __init__(self, function: Callable[..., None]) -> None:
        self._kernel = Kernel(function)
        self._programs: dict[Hashable, Any] = {}

    def __call__(self, device: Device, threads: int, *args: Any) -> None:
        """Runs whole blocks, with at least that many threads. Takes arrays, scalars and None."""
        key = tuple([one if one is None else (one.dtype, one.ndim) for one in args])
        program = self._programs.get(key)
        if program is None:
            program = self._programs[key] = self._kernel._program(args, {})[0]
        arguments = launch_arguments([one for one in args if one is not None], program.ranks)
        device.launch(program.function, (-(-threads // THREADS), 1, 1), (THREADS, 1, 1), arguments)
