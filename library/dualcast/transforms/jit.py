"""jit: records a function once for each signature, and runs it as fused kernels."""

from __future__ import annotations

import inspect
import threading
from collections import OrderedDict
from collections.abc import Hashable, Iterable, Sequence
from functools import wraps
from typing import Any, NamedTuple

from dualcast.core.interpreter import interpreters, trace_of
from dualcast.core.place import default_place
from dualcast.transforms import boundary
from dualcast.transforms.boundary import Numbers
from dualcast.transforms.gradients import Function
from dualcast.transforms.staging import Program, Stager

CACHED_SIGNATURES = 64


class _Compiled(NamedTuple):
    program: Program
    outputs: Numbers


def jit(
    fun: Function,
    static_argnums: int | Sequence[int] | None = None,
    static_argnames: str | Iterable[str] | None = None,
) -> Function:
    """Makes a function run as few kernels as it can, gradients inside it included.

    It is recorded again when shapes, eltypes, devices or static arguments change. Under another
    transformation it is simply called, so put jit outermost.
    """
    numbers, names = _static(fun, static_argnums, static_argnames)
    cache: OrderedDict[Hashable, _Compiled] = OrderedDict()
    lock = threading.Lock()

    @wraps(fun)
    def compiled(*args: Any, **kwargs: Any) -> Any:
        given: dict[int | str, Any] = {**dict(enumerate(args)), **kwargs}  # type: ignore[dict-item]
        static = {
            key: given.pop(key)
            for key in (
                *(number % len(args) for number in numbers if args and number < len(args)),
                *names,
            )
            if key in given
        }
        inputs = Numbers(given)
        if interpreters() or any(x._trace and trace_of(x) for x in inputs.arrays):
            return fun(*args, **kwargs)
        key = _signature(inputs, static)
        with lock:
            entry = cache.pop(key, None)
        entry = entry or _compile(fun, inputs, static)
        with lock:
            cache[key] = entry
            if len(cache) > CACHED_SIGNATURES:
                cache.popitem(last=False)
        form = boundary.output_form(inputs.forms)
        results = entry.program(inputs.arrays)
        return entry.outputs.rebuild([boundary.give_value(x, form) for x in results])

    return compiled


def _static(
    fun: Function, argnums: int | Sequence[int] | None, argnames: str | Iterable[str] | None
) -> tuple[set[int], set[str]]:
    """An argument is static whether it comes by position or by name."""
    numbers = {argnums} if isinstance(argnums, int) else set(argnums or ())
    names = {argnames} if isinstance(argnames, str) else set(argnames or ())
    if numbers or names:
        for number, parameter in enumerate(inspect.signature(fun).parameters.values()):
            either = parameter.kind is parameter.POSITIONAL_OR_KEYWORD
            if either and (number in numbers or parameter.name in names):
                numbers.add(number)
                names.add(parameter.name)
    return numbers, names


def _signature(inputs: Numbers, static: dict[int | str, Any]) -> Hashable:
    arrays = tuple([(x.shape, x.dtype, x._weak, x._place) for x in inputs.arrays])
    fixed = _exact((*static.items(), *inputs.others()))
    key = (inputs.structure, inputs.numeric, arrays, fixed, default_place())
    try:
        hash(key)
    except TypeError as error:
        raise TypeError(f"jit needs its static arguments to be hashable: {error}") from None
    return key


def _exact(value: Any) -> tuple[Any, ...]:
    """Tells apart values that are equal but compute differently: 1, 1.0 and True; 0.0 and -0.0."""
    if isinstance(value, tuple):
        return type(value), *map(_exact, value)
    return type(value), repr(value) if isinstance(value, (float, complex)) else value


def _compile(fun: Function, inputs: Numbers, static: dict[int | str, Any]) -> _Compiled:
    stager = Stager()
    with stager.active():
        given = inputs.rebuild([stager.argument(x) for x in inputs.arrays]) | static
        args = [given.pop(number) for number in range(sum(isinstance(key, int) for key in given))]
        outputs = Numbers(fun(*args, **given))
        results = [stager.lift(x) for x in outputs.arrays]
    return _Compiled(Program(stager, results), outputs.emptied())
