"""Listening to methods, for libraries that offer no hook."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any


@contextmanager
def replaced(owner: Any, name: str, replacement: Any) -> Iterator[None]:
    original = vars(owner).get(name)  # None where it is inherited
    setattr(owner, name, replacement)
    try:
        yield
    finally:
        if original is None:
            delattr(owner, name)
        else:
            setattr(owner, name, original)


def overheard(owner: Any, name: str, listener: Callable[..., None]) -> Any:
    """A context in which `listener(result, *args)` follows each call of a method."""
    original = getattr(owner, name)

    @wraps(original)
    def method(*args: Any, **options: Any) -> Any:
        result = original(*args, **options)
        listener(result, *args)
        return result

    return replaced(owner, name, method)
