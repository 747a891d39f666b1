"""Brings Python's values into device code, as parameters, constants or stand-ins."""

from __future__ import annotations

import inspect
import operator
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple, Protocol

import numpy as np

from dualcast.scalar import ir
from dualcast.scalar.dtypes import DType
from dualcast.scalar.dual import Dual
from dualcast.scalar.frontend import library, outside
from dualcast.scalar.frontend.errors import CompileError, located
from dualcast.scalar.frontend.flow import Flow
from dualcast.scalar.frontend.reads import MISSING, Read, Role, attribute_of, item_at
from dualcast.scalar.frontend.records import Record, field_names, is_record_class
from dualcast.scalar.frontend.values import ATOMS, Intrinsic
from dualcast.scalar.operand import NUMBERS

_LIBRARIES = ("builtins", "math", "cmath", "operator", "numpy", "ml_dtypes", "dualcast")
_NATIVE_FUNCTIONS = (BuiltinFunctionType, np.ufunc, type(np.where))


@dataclass(eq=False)
class Ref:
    """Passes a value whole to every element of a broadcast; to a kernel, a cell that it can write.

    `ref[()]` and `ref.value` are what it holds.
    """

    value: Any

    def __getitem__(self, index: Any) -> Any:
        _check_whole(index)
        return self.value

    def __setitem__(self, index: Any, value: Any) -> None:
        _check_whole(index)
        self.value = value


def _check_whole(index: Any) -> None:
    if index is not ... and not (isinstance(index, tuple) and not index):
        raise TypeError("a Ref has one item, ref[()]")


class Leaf(NamedTuple):
    """All that a program depends on, of a value that is passed to it at run time."""

    dtype: DType
    weak: bool
    layout: Hashable  # whatever else its boundary needs to declare it


class Boundary(Protocol):
    """How values cross into one kind of device code."""

    is_kernel: bool

    def leaf(self, value: Any, role: Role) -> Leaf | None:
        """None unless the value is passed at run time."""

    def declare(self, flow: Flow, leaf: Leaf, name: str) -> Any:
        """Adds a leaf's parameters, and gives what device code sees."""

    def check(self, value: Any, label: str) -> None:
        """Refuses an argument, or a part of one, that is not a leaf and will not do."""


def fingerprint(boundary: Boundary, value: Any, role: Role) -> Hashable:
    """All that compiling may learn from a value without another read."""
    cls: Any = type(value)
    if cls is FunctionType:
        return (
            value if _is_library_function(value) else (value.__code__, value.__code__.co_filename)
        )
    if cls is ModuleType or cls in _NATIVE_FUNCTIONS or value is MISSING:
        return value
    if leaf := boundary.leaf(value, role):
        return leaf
    if isinstance(value, NUMBERS):
        return cls, repr(value)
    if isinstance(value, (*ATOMS, Intrinsic)):
        return cls, value
    if is_record_class(cls):
        return cls, field_names(value)
    if isinstance(value, (tuple, list)):
        return cls, len(value)
    return (cls, *value) if isinstance(value, Mapping) else cls


def _is_library_function(function: Any) -> bool:
    """Python runs such a function on stand-ins, where any other is compiled from its source."""
    if "_IS_DEVICE_CODE" in function.__globals__:
        return False
    package = function.__globals__.get("__name__", "").partition(".")[0]
    return package in ("numpy", "dualcast") or function in library.MEANINGS


class Recorder:
    """Reads values for one compilation, and keeps the trail that `Programs` needs."""

    def __init__(self, boundary: Boundary, arguments: Sequence[Any]) -> None:
        self.boundary, self.flow = boundary, Flow(is_kernel=boundary.is_kernel)
        self.values: list[Any] = [arguments]
        self.trail: list[tuple[Read, Hashable]] = []
        self.leaves: dict[int, Leaf] = {}  # by position in `values`, in the parameters' order
        self.labels: dict[int, str] = {}
        self._stand_ins: dict[Read, Any] = {}

    def read(self, read: Read, name: str, label: str = "{}") -> Any:
        """`label` places the name in a message."""
        if read not in self._stand_ins:
            value, position = read.getter(self.values[read.source], read.key), len(self.values)
            found = fingerprint(self.boundary, value, read.role)
            self.values.append(value)
            self.trail.append((read, found))
            self.labels[position] = label.format(name)
            if isinstance(found, Leaf):
                self.leaves[position] = found
                self._stand_ins[read] = self.boundary.declare(self.flow, found, name)
            else:
                if read.role == Role.ARGUMENT:
                    self.boundary.check(value, self.labels[position])
                self._stand_ins[read] = self._adopt(value, position, read.role, name, label)
        return self._stand_ins[read]

    def stand_in(self, value: Any, name: str) -> Any:
        """For a module, class or function that the fingerprints so far have settled."""
        return self.read(Read(0, _given, value, Role.CAPTURED), name)

    def _adopt(self, value: Any, position: int, role: Role, name: str, label: str) -> Any:
        def field(key: str, role: Role = role) -> Any:
            return self.read(Read(position, attribute_of, key, role), f"{name}.{key}", label)

        def item(key: Any) -> Any:
            return self.read(Read(position, item_at, key, role), f"{name}[{key!r}]", label)

        if isinstance(value, type) and not _is_library_class(value):
            return outside.Outside(self, position, value, value.__name__)
        if isinstance(value, (*ATOMS, *NUMBERS, Intrinsic)) or value is MISSING:
            return value
        if isinstance(value, ModuleType) and value.__name__.partition(".")[0] in _LIBRARIES:
            return _Library(self, value)
        if isinstance(value, FunctionType) and not _is_library_function(value):
            return outside.python_function(self, position, value)
        if isinstance(value, (FunctionType, *_NATIVE_FUNCTIONS)):
            return partial(
                library.call if value in library.MEANINGS else outside.library_function, value
            )
        if isinstance(value, MethodType):
            return partial(field("__func__", Role.CAPTURED), field("__self__", Role.CAPTURED))
        if isinstance(value, partial):
            function, args, named = (field(k, Role.CAPTURED) for k in ("func", "args", "keywords"))
            return partial(function, *args, **named)
        if isinstance(value, Ref):
            inner = role if self.boundary.is_kernel else Role.SHARED
            return self.read(Read(position, attribute_of, "value", inner), name, label)
        if isinstance(value, Dual):
            inner = max(role, Role.SHARED)
            return Dual(field("value", inner), *field("partials", inner))
        if is_record_class(type(value)):
            cls = self.stand_in(type(value), name)
            return Record(cls, {key: field(key) for key in field_names(value)})
        if isinstance(value, (tuple, list)):
            return tuple(map(item, range(len(value))))
        if isinstance(value, Mapping):
            return {key: item(key) for key in value}
        return outside.Outside(self, position, value, name)


def _given(_: Any, value: Any) -> Any:
    return value


def _is_library_class(cls: type) -> bool:
    return cls.__module__.partition(".")[0] in _LIBRARIES and not is_record_class(cls)


class _Library:
    """A module whose attributes are taken never to change."""

    def __init__(self, recorder: Recorder, module: ModuleType) -> None:
        self._recorder, self._module = recorder, module

    def __getattr__(self, name: str) -> Any:
        value = getattr(self._module, name)
        if isinstance(value, (*NUMBERS, Intrinsic)):
            return value
        return self._recorder.stand_in(value, f"{self._module.__name__}.{name}")


def compile_call(recorder: Recorder, keywords: Sequence[str], finish: Callable[[Any], Any]) -> Any:
    """Compiles `f(*rest)` for the recorder's `(f, *rest)`, whose last few go by `keywords`."""
    code = getattr(inspect.unwrap(recorder.values[0][0]), "__code__", None)
    count, declared = (
        len(recorder.values[0]) - 1,
        code.co_varnames[: code.co_argcount] if code else (),
    )
    names = [*[*declared, *["x"] * count][: count - len(keywords)], *keywords]
    start = ir.Location(code.co_filename, code.co_firstlineno) if code else None
    with recorder.flow.active():
        function = recorder.read(Read(0, operator.getitem, 0, Role.CAPTURED), "the function")
        args = [
            recorder.read(Read(0, operator.getitem, i, Role.ARGUMENT), name, f"argument {i} ({{}})")
            for i, name in enumerate(names, 1)
        ]
        named = dict(zip(reversed(keywords), reversed(args), strict=False))
        if isinstance(function, type):
            function = partial(library.construct, function)
        try:
            return finish(function(*args[: len(args) - len(named)], **named))
        except RecursionError:
            place = recorder.flow.builder.location or start
            problem = "branches and helpers, which are inlined, nest too deep here: write a loop"
            raise located(TypeError(problem), place) from None
        except CompileError:
            raise
        except (TypeError, ValueError) as error:
            raise located(error, start) from None
