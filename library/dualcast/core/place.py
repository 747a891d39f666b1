"""Where an array lives: a device and a kind of memory."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any, NamedTuple

from dualcast.devices import get_device
from dualcast.devices.base import MEMORY_KINDS, Device, Memory


class Place(NamedTuple):
    device: Device
    memory: Memory


_default: ContextVar[Place | None] = ContextVar("default_place", default=None)


@cache
def host_place() -> Place:
    return Place(get_device("cpu"), "device")


def default_place() -> Place:
    return _default.get() or host_place()


def resolve_place(device: str | None, memory: Any = None, like: Place | None = None) -> Place:
    """The place that a user's `device` and `memory` name; `like` or the default fills the gaps."""
    if memory is not None and memory not in MEMORY_KINDS:
        raise ValueError(f"there is no memory {memory!r}; choose from {', '.join(MEMORY_KINDS)}")
    fallback = like or default_place()
    if device is None or device == fallback.device.name:
        return Place(fallback.device, memory or fallback.memory)
    return Place(get_device(device), memory or "device")


@contextmanager
def default_device(device: str, memory: str | None = None) -> Iterator[None]:
    """Makes new arrays on this device, in this kind of memory, unless they say otherwise."""
    token = _default.set(resolve_place(device, memory or "device"))
    try:
        yield
    finally:
        _default.reset(token)


def common_place(places: Iterable[Place | None]) -> Place | None:
    """Where an operation runs. Its result keeps the operands' kind of memory if they agree."""
    common = None
    for place in places:
        if place is None or place == common:
            continue
        if common is not None and place.device is not common.device:
            raise ValueError(
                f"these arrays are on different devices, {common.device.name} and "
                f"{place.device.name}: move one with dc.to_device"
            )
        common = place if common is None else Place(place.device, "device")
    return common
