"""Instances of dataclasses and named tuples, as fields of compile-time values."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

from dualcast.scalar.frontend.joining import Compound
from dualcast.scalar.frontend.sequences import item_of


def is_record_class(cls: type) -> bool:
    return dataclasses.is_dataclass(cls) or (issubclass(cls, tuple) and hasattr(cls, "_fields"))


def field_names(instance: Any) -> tuple[str, ...]:
    if isinstance(instance, tuple):
        return instance._fields  # type: ignore[attr-defined]
    declared = (name for name in instance.__dataclass_fields__ if hasattr(instance, name))
    return tuple(dict.fromkeys([*declared, *getattr(instance, "__dict__", ())]))


class Record(Compound):
    def __init__(self, cls: Any, fields: dict[str, Any]) -> None:
        self.__dict__.update(_class=cls, _values=fields)  # `cls` is the class's stand-in

    def python_class(self) -> type:
        return self._class.original()

    def description(self) -> str:
        return f"a {self.python_class().__name__}"

    def form(self) -> Any:
        return (self.python_class(), *self._values)

    def parts(self) -> Sequence[Any]:
        return list(self._values.values())

    def with_parts(self, parts: Sequence[Any]) -> Record:
        return Record(self._class, dict(zip(self._values, parts, strict=True)))

    def _replace(self, **changes: Any) -> Record:
        if unknown := changes.keys() - self._values.keys():
            raise TypeError(f"{self.description()} has no field {min(unknown)}")
        return Record(self._class, self._values | changes)

    def method(self, name: str) -> Any:
        """A method that the user wrote, or None."""
        code = getattr(getattr(self.python_class(), name, None), "__code__", None)
        return self.__getattr__(name) if code else None

    def is_never(self, other: Any) -> bool:
        """Whether it has the `__eq__` that dataclasses write, which refuses another class."""
        code = getattr(self.python_class().__eq__, "__code__", None)
        is_alike = isinstance(other, Record) and other.python_class() is self.python_class()
        return code is not None and code.co_filename == "<string>" and not is_alike

    def __getattr__(self, name: str) -> Any:
        if name in self._values:
            return self._values[name]
        if name == "_replace":
            return self._replace
        return self._class.member(name, self)

    def __setattr__(self, name: str, value: Any) -> None:
        raise TypeError("device code cannot change a field: use dataclasses.replace")

    def _items(self) -> tuple[Any, ...]:
        if not issubclass(self.python_class(), tuple):
            raise TypeError(f"{self.description()} is not a sequence")
        return tuple(self._values.values())

    def __iter__(self) -> Iterator[Any]:
        method = self.method("__iter__")
        return iter(method() if method else self._items())

    def truth(self) -> Any:
        method = self.method("__bool__") or self.method("__len__")
        return (
            method() if method else not issubclass(self.python_class(), tuple) or bool(self._values)
        )

    def __getitem__(self, index: Any) -> Any:
        method = self.method("__getitem__")
        return method(index) if method else item_of(self._items(), index)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.__getattr__("__call__")(*args, **kwargs)


def attribute(value: Any, name: str) -> Any:
    """Goes straight to a stand-in's own lookup, so that our names never hide the user's."""
    lookup = getattr(type(value), "__getattr__", None)
    return lookup(value, name) if lookup else getattr(value, name)
