"""Stand-ins for the functions and objects that device code reaches outside itself."""

from __future__ import annotations

import importlib
import inspect
import traceback
from functools import partial
from types import CellType, CodeType, FunctionType
from typing import TYPE_CHECKING, Any

import numpy as np

from dualcast.scalar.builder import Symbol
from dualcast.scalar.frontend import library
from dualcast.scalar.frontend.errors import CompileError, located
from dualcast.scalar.frontend.flow import current
from dualcast.scalar.frontend.ranks import demands_of
from dualcast.scalar.frontend.reads import MISSING, Read, Role, attribute_of, item_at
from dualcast.scalar.frontend.records import Record, field_names, is_record_class
from dualcast.scalar.frontend.sequences import List
from dualcast.scalar.frontend.source import definition_of, nested_code
from dualcast.scalar.frontend.statements import Closure
from dualcast.scalar.frontend.values import ATOMS, described
from dualcast.scalar.frontend.views import View
from dualcast.scalar.ir import Location
from dualcast.scalar.operand import NUMBERS, ROWS, UFUNC_ROWS, Operand, apply

if TYPE_CHECKING:
    from dualcast.scalar.frontend.capture import Recorder

# Pure functions that may be called on constants, as the code is compiled.
_PURE_MODULES = ("math", "cmath", "numpy")
_IMPURE = ("load", "loadtxt", "genfromtxt", "fromfile", "empty", "save", "savetxt")


class Outside:
    """Any other object. Each attribute that is read is recorded, and read again at every call."""

    def __init__(self, recorder: Recorder, position: int, value: Any, name: str) -> None:
        self.__dict__.update(_recorder=recorder, _position=position, _value=value, _name=name)

    def original(self) -> Any:
        return self._value if isinstance(self._value, type) else self

    def python_class(self) -> type:
        return type(self._value)

    def description(self) -> str:
        return f"{self._name} (a {type(self._value).__name__})"

    def _read(self, getter: Any, key: Any, name: str) -> Any:
        found = self._recorder.read(Read(self._position, getter, key, Role.CAPTURED), name)
        if found is MISSING:
            raise AttributeError(f"there is no {name}")
        return found

    def __getattr__(self, name: str) -> Any:
        return self._read(attribute_of, name, f"{self._name}.{name}")

    def __getitem__(self, key: Any) -> Any:
        if not isinstance(key, (str, int)):
            raise TypeError(f"cannot index {self.description()} at run time; make it an array")
        return self._read(item_at, key, f"{self._name}[{key!r}]")

    def __iter__(self) -> Any:
        raise TypeError(f"cannot iterate over {self.description()}; make it a tuple or an array")

    def __bool__(self) -> bool:
        return self._read(_truth, None, self._name)

    def member(self, name: str, instance: Any) -> Any:
        """An attribute of this class, as an instance has it."""
        declared = inspect.getattr_static(self._value, name, None)
        if isinstance(declared, property):
            return self.__getattr__(name).fget(instance)
        found = self.__getattr__(name)
        return partial(found, instance) if isinstance(declared, FunctionType) else found

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        value = self._value
        if isinstance(value, type):
            if not is_record_class(value) or hasattr(value, "__post_init__"):
                raise TypeError(
                    f"device code cannot make a {value.__name__}: only named tuples, and "
                    "dataclasses without __post_init__"
                )
            made = value(*args, **kwargs)
            return Record(self, {name: getattr(made, name) for name in field_names(made)})
        if not isinstance(inspect.getattr_static(type(value), "__call__", None), FunctionType):
            raise TypeError(f"device code cannot call {self._name}, which is not written in Python")
        return self._recorder.stand_in(type(value).__call__, self._name)(self, *args, **kwargs)


def _truth(value: Any, _: None) -> bool:
    return bool(value)


class Globals:
    """The scope round a function: its closure, its module and the builtins."""

    def __init__(self, recorder: Recorder, position: int, function: Any) -> None:
        self.recorder, self.position, self.code = recorder, position, function.__code__
        self.file = self.code.co_filename

    def read(self, getter: Any, key: Any, name: str) -> Any:
        return self.recorder.read(Read(self.position, getter, key, Role.CAPTURED), name)

    def find(self, name: str) -> Any:
        if name in self.code.co_freevars:
            return self.read(_cell, self.code.co_freevars.index(name), name)
        return self.read(_global, name, name)

    def lookup(self, name: str) -> Any:
        if (found := self.find(name)) is MISSING:
            raise NameError(f"name {name!r} is not defined")
        return found

    def assign(self, name: str, value: Any) -> None:
        raise TypeError(f"device code cannot assign to {name}, which lives outside it")

    def imported(self, module: str) -> Any:
        return self.recorder.stand_in(importlib.import_module(module), module)

    def default(self, name: str) -> Any:
        positional = self.code.co_varnames[: self.code.co_argcount]
        key = positional.index(name) - len(positional) if name in positional else name
        return self.read(_default, key, name)


def _cell(function: Any, index: int) -> Any:
    try:
        return function.__closure__[index].cell_contents
    except ValueError:
        return MISSING


def _global(function: Any, name: str) -> Any:
    found = function.__globals__.get(name, MISSING)
    return function.__builtins__.get(name, MISSING) if found is MISSING else found


def _default(function: Any, key: int | str) -> Any:
    return function.__defaults__[key] if isinstance(key, int) else function.__kwdefaults__[key]


def _demands(function: Any, _: None) -> Any:
    return demands_of(function)


def _is_ours(function: Any) -> bool:
    return function.__globals__.get("__name__", "").partition(".")[0] == "dualcast"


def python_function(recorder: Recorder, position: int, function: Any) -> Any:
    scope, node = Globals(recorder, position, function), definition_of(function)
    if node is None:
        return Sourceless(scope, function)
    is_annotated = any(one.annotation for one in node.args.args + node.args.kwonlyargs)
    wanted = scope.read(_demands, None, "") if is_annotated else frozenset()
    return Closure(node, scope, scope.default, wanted)


class Sourceless:
    """A function whose source cannot be read. Python runs it, with stand-ins for all it names."""

    def __init__(self, scope: Globals, function: Any) -> None:
        self.scope, self.code = scope, function.__code__
        self.__signature__ = inspect.signature(function, follow_wrapped=False)
        self.demands = scope.read(_demands, None, "")

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        code, builder = self.code, current().builder
        found = {name: self._callable(self.scope.find(name)) for name in _names(code)}
        names = {name: value for name, value in found.items() if value is not MISSING}
        cells = tuple(CellType(self._callable(self.scope.find(name))) for name in code.co_freevars)
        bound = self.__signature__.bind(*args, **kwargs)
        for name, parameter in self.__signature__.parameters.items():
            if name not in bound.arguments and parameter.default is not parameter.empty:
                bound.arguments[name] = self.scope.default(name)
        outer, builder.location = builder.location, Location(code.co_filename, code.co_firstlineno)
        try:
            result = FunctionType(code, names, None, None, cells)(*bound.args, **bound.kwargs)
        except (CompileError, RecursionError):
            raise
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            lines = [one.lineno for one in frames if one.filename == code.co_filename]
            problem = TypeError(
                f"{error} (the source of {code.co_name} is missing or has changed, which rules "
                "out branches and loops on run-time values: define it in a file, or use dc.where)"
            )
            raise located(problem, Location(code.co_filename, (lines or [0])[-1] or 0)) from None
        builder.location = outer
        return result

    @staticmethod
    def _callable(value: Any) -> Any:
        is_redirected = isinstance(value, type) and value in library.CONSTRUCTORS
        return _redirected(value) if is_redirected else value


def _redirected(cls: type) -> Any:
    class Constructor:
        def original(self) -> type:
            return cls

        def __call__(self, *args: Any, **kwargs: Any) -> Any:
            return library.construct(cls, *args, **kwargs)

    return Constructor()


def _names(code: CodeType) -> list[str]:
    return [*code.co_names, *(name for inner in nested_code(code) for name in _names(inner))]


def library_function(function: Any, *args: Any, **kwargs: Any) -> Any:
    """Calls a function of math, NumPy or dualcast that has no entry in `library.MEANINGS`."""
    name = getattr(function, "__name__", type(function).__name__)
    if isinstance(function, FunctionType) and _is_ours(function):
        return _our_function(function, *args, **kwargs)
    row = UFUNC_ROWS.get(name, name)
    if isinstance(function, np.ufunc) and row in ROWS and not kwargs:
        for arg in args:
            if not isinstance(arg, (Operand, *NUMBERS)):
                raise TypeError(f"{name} takes numbers in device code, not {described(arg)}")
        return apply(row, *args)
    module = getattr(function, "__module__", None)
    if name in _IMPURE or not (isinstance(function, np.ufunc) or module in _PURE_MODULES):
        raise TypeError(f"device code cannot call {name}")
    plain = [_plain(arg, name) for arg in args]
    result = function(*plain, **{key: _plain(arg, name) for key, arg in kwargs.items()})
    return _tuples(result)


def _plain(value: Any, name: str) -> Any:
    if isinstance(value, (tuple, List)):
        return tuple(_plain(part, name) for part in value)
    if not isinstance(value, (*ATOMS, *NUMBERS)):
        raise TypeError(f"device code can call {name} only on constants, not {described(value)}")
    return value


def _tuples(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return tuple(map(_tuples, value)) if value.ndim else value[()]
    return value


def _our_function(function: Any, *args: Any, **kwargs: Any) -> Any:
    name, layer = function.__name__, function.__globals__["__name__"].split(".")[1]
    if layer == "transforms":
        raise TypeError("device code cannot call transformed functions, or transform its own")
    if layer in ("ops", "nn"):
        namesake = getattr(np, name, None)
        if any(isinstance(arg, (View, tuple, List)) for arg in args[:1]) and (
            meaning := library.MEANINGS.get(namesake)
        ):
            return meaning(*args, **kwargs)
        builder = current().builder
        if args and isinstance(args[0], NUMBERS):  # or the result would be an array
            weak = not isinstance(args[0], np.generic)
            args = (Symbol(builder, builder.atom(args[0]), weak), *args[1:])
    result = function(*args, **kwargs)
    if hasattr(type(result), "__dlpack__"):
        raise TypeError(f"{name} makes an array, which device code cannot: pass one in")
    return result
