"""What the files that outlive a run have in common."""

from __future__ import annotations

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from gradmatrix.config import UsageError


@contextmanager
def locked(folder: Path, *, wait: bool = True) -> Iterator[None]:
    """Locks the folder itself, so that no lock file lands beside a committed baseline."""
    folder.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        yield
    finally:
        os.close(descriptor)


@contextmanager
def readable(path: Path, what: str, mend: str) -> Iterator[None]:
    """Turns valid JSON of the wrong shape into a message."""
    try:
        yield
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        reason = f"{error} is missing" if isinstance(error, KeyError) else error
        raise UsageError(f"{path}: this is not a {what} ({reason}); {mend}") from None
