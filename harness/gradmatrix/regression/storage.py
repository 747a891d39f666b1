"""What the files that outlive a run have in common."""

from __future__ import annotations

import hashlib
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from gradmatrix.config import UsageError


def locked(path: Path) -> FileLock:
    """Held from reading a file to replacing it. The lock file stays out of the user's folders."""
    name = hashlib.sha256(bytes(path.resolve())).hexdigest()[:16]
    return FileLock(Path(tempfile.gettempdir(), f"gradmatrix-{name}.lock"), mode=0o666)


@contextmanager
def readable(path: Path, what: str, mend: str) -> Iterator[None]:
    """Turns valid JSON of the wrong shape into a message."""
    try:
        yield
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        reason = f"{error} is missing" if isinstance(error, KeyError) else error
        raise UsageError(f"{path}: this is not a {what} ({reason}); {mend}") from None
