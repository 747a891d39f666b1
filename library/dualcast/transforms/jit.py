"""jit: records a function once for each signature, and runs it as fused kernels."""

from __future__ import annotations

import inspect
from collections.abc import Hashable, Iterable, Sequence
from functools import lru_cache, partial, wraps
from typing import Any, NamedTuple

from dualcast.core.array import Array
from dualcast.core.interpreter import interpreters, trace_of
from dualcast.core.place import default_place
from dualcast.core.primitive import Arrays
from dualcast.core.trees import exact
from dualcast.transforms import boundary
from dualcast.transforms.boundary import Numbers
from dualcast.transforms.gradients import Function
from dualcast.transforms.staging import Program, Stager

CACHED_SIGNATURES = 64
CACHED_VARIANTS = 4  # of one signature, which differ in what they assume


class _Compiled(NamedTuple):
    program: Program
    outputs: Numbers

    def run(self, arguments: Arrays, form: boundary.Form) -> Any:
        results = self.program(arguments)
        if form != "dualcast" or self.program.gives_numbers:
            results = [boundary.give_value(x, form) for x in results]
        return self.outputs.rebuild(results)


def jit(
    fun: Function | None = None,
    static_argnums: int | Sequence[int] | None = None,
    static_argnames: str | Iterable[str] | None = None,
) -> Function:
    """Makes a function run as few kernels as it can, gradients inside it included.

    It is recorded again when shapes, eltypes, devices or static arguments change, or a captured
    array whose value Python needed. Under another transformation it is simply called, so put jit
    outermost. Without `fun`, it gives a decorator.
    """
    if fun is None:
        return partial(jit, static_argnums=static_argnums, static_argnames=static_argnames)
    numbers, names = _static(fun, static_argnums, static_argnames)
    has_static = bool(numbers or names)

    @lru_cache(CACHED_SIGNATURES)
    def slot_for(signature: Hashable) -> list[_Compiled]:
        return []

    @wraps(fun)
    def compiled(*args: Any, **kwargs: Any) -> Any:
        if interpreters():
            return fun(*args, **kwargs)
        # The usual call, on bare arrays, is told apart without taking any container to pieces.
        bare = None if kwargs or has_static else _bare_signature(args)
        slot = slot_for(bare) if bare else None
        if slot and (found := _fitting(slot, args)):
            return found.run(args, "dualcast")
        given: dict[int | str, Any] = dict([*enumerate(args), *kwargs.items()])
        chosen = [number + len(args) if number < 0 else number for number in numbers]
        static = {key: given.pop(key) for key in (*chosen, *names) if key in given}
        inputs = Numbers(given)
        if any(map(trace_of, inputs.arrays)):  # by a transformation on another thread
            return fun(*args, **kwargs)
        found = None
        if slot is None:
            slot = slot_for(_signature(inputs, static))
            found = _fitting(slot, inputs.arrays)
        if found is None:
            found = _compile(fun, inputs, static)
            slot[:] = [found, *slot[: CACHED_VARIANTS - 1]]
        return found.run(inputs.arrays, boundary.output_form(inputs.forms))

    return compiled


def _fitting(slot: list[_Compiled], arguments: Arrays) -> _Compiled | None:
    for one in slot:
        if one.program.assumptions.hold(arguments):
            return one
    return None


def _bare_signature(args: Sequence[Any]) -> Hashable:
    """None unless there are arguments, and all are plain arrays."""
    parts: list[Any] = [default_place()]
    for x in args:
        if type(x) is not Array or x._trace is not None or x._weak:
            return None
        parts += x._shape, x._dtype, x._place
    return tuple(parts) if args else None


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
    fixed = exact((*static.items(), *inputs.others()))
    form = boundary.output_form(inputs.forms)
    specs = tuple([(x.shape, x.dtype, x._weak, x._place) for x in inputs.arrays])
    key = (inputs.structure, inputs.numeric, specs, form, fixed, default_place())
    try:
        hash(key)
    except TypeError as error:
        raise TypeError(f"jit needs its static arguments to be hashable: {error}") from None
    return key


def _compile(fun: Function, inputs: Numbers, static: dict[int | str, Any]) -> _Compiled:
    inputs.refuse_hidden_numbers()
    stager = Stager()
    stager.on_numpy = boundary.output_form(inputs.forms) != "dualcast"
    with stager.active():
        given = inputs.rebuild([stager.argument(x) for x in inputs.arrays]) | static
        args = [given.pop(number) for number in range(sum(isinstance(key, int) for key in given))]
        outputs = Numbers(fun(*args, **given))
        results = [stager.lift(x) for x in outputs.arrays]
    stager.check_captured()
    return _Compiled(Program(stager, results), outputs.emptied())
