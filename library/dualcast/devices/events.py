"""Tells observers what the devices do: for tests, profiles and fallback detectors."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Literal, NamedTuple

EventKind = Literal["launch", "allocation", "compilation", "scalar-indexing", "host-transfer"]
Phase = Literal["forward", "backward"]


class Event(NamedTuple):
    kind: EventKind
    device: str
    bytes: int
    name: str  # of the kernel or library routine, for a launch or a compilation
    phase: Phase
    element: Hashable = None  # for scalar indexing: equal when it is the same element again


observers: list[Callable[[Event], object]] = []
_backward: ContextVar[bool] = ContextVar("backward", default=False)


@contextmanager
def observe(callback: Callable[[Event], object]) -> Iterator[None]:
    """Calls `callback(event)` for everything that happens meanwhile, on the thread that did it."""
    observers.append(callback)
    try:
        yield
    finally:
        observers.remove(callback)


def emit(
    kind: EventKind, device: str, nbytes: int = 0, name: str = "", element: Hashable = None
) -> None:
    for callback in tuple(observers):
        phase: Phase = "backward" if _backward.get() else "forward"
        callback(Event(kind, device, nbytes, name, phase, element))


@contextmanager
def backward_pass() -> Iterator[None]:
    token = _backward.set(True)
    try:
        yield
    finally:
        _backward.reset(token)
