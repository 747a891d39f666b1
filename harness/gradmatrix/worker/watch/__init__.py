"""Watching for scalar fallbacks and host transfers."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def recording(on: bool) -> Iterator[None]:
    """Turn the current test's detectors on or off for a region."""
    yield
