"""The libraries under test, one file each. None is imported until it is asked for."""

from __future__ import annotations

import sys
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

    from gradmatrix.worker.stacks.base import Stack

# Each built-in stack and its devices, here so that a matrix can be checked without importing any.
BUILT_IN = {
    "dualcast": ("cpu", "cpu-nvrtc", "cuda", "cuda-unified", "cuda-host"),
    "torch": ("cpu", "cuda"),
    "jax": ("cpu", "cuda"),
    "autograd": ("cpu",),
    "cupy": ("cuda",),
    "numpy": ("cpu",),
}


@cache
def _entry_points() -> dict[str, EntryPoint]:
    from importlib.metadata import entry_points

    return {point.name: point for point in entry_points(group="gradmatrix.stacks")}


def names() -> list[str]:
    """The built-in stacks, and those that installed packages add."""
    return list({**BUILT_IN, **_entry_points()})


@cache
def load(name: str) -> Stack:
    """The stack of that name. It raises whatever importing its library raises."""
    if name in BUILT_IN:
        return import_module(f"{__name__}.{name}").STACK
    if name not in _entry_points():
        raise LookupError(f"no stack is named {name!r}; there are {', '.join(names())}")
    return _entry_points()[name].load()()


def owner(value: object) -> Stack | None:
    """The stack that an array belongs to. A NumPy array belongs to `numpy`."""
    imported = [name for name in BUILT_IN if name in sys.modules and name != "autograd"]
    added = [name for name in _entry_points() if name not in BUILT_IN]
    return next((load(name) for name in [*imported, *added] if load(name).is_array(value)), None)
