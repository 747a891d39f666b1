"""Ctrl-C and SIGTERM both stop a command, once. Later signals would only cost it the report."""

from __future__ import annotations

import signal
from collections.abc import Iterator
from contextlib import contextmanager

INTERRUPTED = 130
_SIGNALS = (signal.SIGINT, signal.SIGTERM)


@contextmanager
def interruptible() -> Iterator[None]:
    before = [signal.signal(number, _interrupt) for number in _SIGNALS]
    try:
        yield
    finally:
        for number, handler in zip(_SIGNALS, before, strict=True):
            signal.signal(number, handler)


def ignore_interrupts() -> None:
    for number in _SIGNALS:
        signal.signal(number, lambda *_: None)  # child processes would inherit SIG_IGN


def _interrupt(*_: object) -> None:
    ignore_interrupts()
    raise KeyboardInterrupt
