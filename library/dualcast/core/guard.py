"""The scalar-indexing guard."""

from __future__ import annotations

import os
import sys
import warnings
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import FrameType

from dualcast.core.errors import ScalarIndexingError, ScalarIndexingWarning
from dualcast.devices import events

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
_ADVICE = (
    "scalar indexing handles one element at a time, which is slow on a GPU: use a whole-array "
    "operation, dc.broadcast or a kernel, or say that you mean it with dc.allow_scalar(True)"
)
_allowed: ContextVar[bool | None] = ContextVar("scalar_indexing_allowed", default=None)
_warned_lines: set[tuple[str, int]] = set()


@contextmanager
def allow_scalar(allowed: bool = True) -> Iterator[None]:
    """Makes scalar indexing silent, or an error, in place of a warning."""
    token = _allowed.set(bool(allowed))
    try:
        yield
    finally:
        _allowed.reset(token)


def note_scalar_indexing(device: str, nbytes: int, element: Hashable) -> None:
    allowed = _allowed.get()
    if allowed:
        return
    events.emit("scalar-indexing", device, nbytes, element=element)
    if allowed is False:
        raise ScalarIndexingError(_ADVICE)
    frame: FrameType = sys._getframe()
    depth = 1
    while frame.f_back is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, depth = frame.f_back, depth + 1
    # Python's own once-a-line memory is wiped whenever anything changes the warning filters.
    line = (frame.f_code.co_filename, frame.f_lineno)
    if line not in _warned_lines:
        warnings.warn(_ADVICE, ScalarIndexingWarning, stacklevel=depth)
        _warned_lines.add(line)
