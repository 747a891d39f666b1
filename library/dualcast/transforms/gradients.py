"""grad, value_and_grad, vjp and jvp."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any

from dualcast.core.array import Array
from dualcast.core.basic import filled, project
from dualcast.core.interpreter import interpreters, trace_of
from dualcast.core.primitive import Arrays, Derivatives
from dualcast.core.sharing import lend
from dualcast.core.trees import tree_map
from dualcast.ops.mapping import apply_row
from dualcast.scalar import dtypes
from dualcast.transforms import boundary
from dualcast.transforms.boundary import Numbers
from dualcast.transforms.forward import push_forward
from dualcast.transforms.reverse import record

Function = Callable[..., Any]
Argnums = int | Sequence[int]


class FlatCall:
    """A user's function as one from arrays to arrays, and the way back to the user's forms."""

    def __init__(self, function: Function, primals: tuple[Any, ...], has_aux: bool) -> None:
        self.function, self.has_aux = function, has_aux
        self.inputs = Numbers(primals)
        self.inputs.refuse_opaque("an argument to differentiate")
        self.arrays = [boundary.as_inexact(x) for x in self.inputs.arrays]
        self.form = boundary.output_form(self.inputs.forms)

    def __call__(self, arrays: list[Array]) -> Arrays:
        *outer, trace = interpreters()
        trace.on_numpy = outer[0].on_numpy if outer else self.form != "dualcast"
        result = self.function(*self.inputs.rebuild(arrays))
        if self.has_aux:
            if not isinstance(result, (tuple, list)) or len(result) != 2:
                raise TypeError("with has_aux=True the function must return a pair (output, aux)")
            result, self._aux = result
        self.outputs = Numbers(result)
        self.outputs.refuse_opaque("the function's result")
        self.outputs.arrays = [x._alias() for x in self.outputs.arrays]
        return self.outputs.arrays

    def values(self, arrays: Arrays) -> Any:
        pairs = zip(arrays, self.outputs.arrays, strict=True)
        return self.outputs.rebuild(self._value(lend(x), like._weak) for x, like in pairs)

    def tangents(self, tangents: Derivatives, values: Arrays, given: Derivatives) -> Any:
        pairs = zip(boundary.give_derivatives(tangents, values, given), values, strict=True)
        return self.outputs.rebuild(self._value(x, like._weak) for x, like in pairs)

    def _value(self, x: Array, weak: bool) -> Any:
        x._weak = weak
        return boundary.give_value(x, self.form)

    def gradients(self, cotangents: Derivatives, seeds: Derivatives) -> Any:
        arrays = boundary.give_derivatives(cotangents, self.arrays, seeds)
        return self.inputs.rebuild(map(boundary.give, arrays, self.inputs.forms))

    def with_aux(self, *results: Any) -> tuple[Any, ...]:
        if not self.has_aux:
            return results

        def give(leaf: Any) -> Any:
            if not isinstance(leaf, Array):
                return leaf
            trace_of(leaf)  # lets go of the finished trace
            return boundary.give_value(lend(leaf), self.form)

        return (*results, tree_map(give, self._aux))


def select(
    function: Function, argnums: Argnums, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[Function, tuple[Any, ...]]:
    """The function of the chosen arguments alone, and those arguments."""
    chosen = [argnums] if isinstance(argnums, int) else list(argnums)
    if any(not -len(args) <= number < len(args) for number in chosen):
        raise TypeError(f"argnums is {argnums}, but there are {len(args)} positional arguments")
    chosen = [number % len(args) for number in chosen]
    if len(set(chosen)) != len(chosen):
        raise ValueError(f"argnums {argnums} names an argument twice")

    def partial(*values: Any) -> Any:
        given = dict(zip(chosen, values, strict=True))
        return function(*(given.get(number, arg) for number, arg in enumerate(args)), **kwargs)

    return partial, tuple(args[number] for number in chosen)


def vjp(fun: Function, *primals: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """`fun(*primals)`, and a function that takes its cotangent to a tuple of the primals'."""
    call = FlatCall(fun, primals, has_aux)
    recording = record(call, call.arrays)

    def pullback(cotangent: Any) -> tuple[Any, ...]:
        seeds = call.outputs.matching(cotangent, "cotangent")
        return call.gradients(recording.pull_back(seeds, keep_tape=True), seeds)

    return call.with_aux(call.values(recording.values()), pullback)


def jvp(
    fun: Function, primals: Sequence[Any], tangents: Sequence[Any], has_aux: bool = False
) -> tuple[Any, ...]:
    """`fun(*primals)`, and its derivative along the tangents."""
    if not isinstance(primals, (tuple, list)) or not isinstance(tangents, (tuple, list)):
        raise TypeError("jvp takes the primals and the tangents as tuples, one entry an argument")
    call = FlatCall(fun, tuple(primals), has_aux)
    given = call.inputs.matching(tangents, "tangent")
    moves = [_tangent_for(*pair) for pair in zip(given, call.arrays, strict=True)]
    values, found = push_forward(call, call.arrays, moves)
    return call.with_aux(call.values(values), call.tangents(found, values, [*given, *moves]))


def _tangent_for(tangent: Array | None, primal: Array) -> Array | None:
    if tangent is None:
        return None
    if dtypes.is_complex(tangent.dtype) and not dtypes.is_complex(primal.dtype):
        raise TypeError(f"a {primal.dtype} input cannot move along a {tangent.dtype} tangent")
    return project(tangent, primal)


def value_and_grad(
    fun: Function,
    argnums: Argnums = 0,
    has_aux: bool = False,
    holomorphic: bool = False,
    allow_int: bool = True,
) -> Function:
    """Like `grad`, but the function that it makes gives `(value, gradient)`."""

    @wraps(fun)
    def evaluate(*args: Any, **kwargs: Any) -> tuple[Any, Any]:
        value, gradient, *aux = _differentiate(fun, argnums, has_aux, holomorphic, args, kwargs)
        return ((value(), *aux) if has_aux else value()), gradient

    return evaluate


def grad(
    fun: Function,
    argnums: Argnums = 0,
    has_aux: bool = False,
    holomorphic: bool = False,
    allow_int: bool = True,
) -> Function:
    """Makes the gradient of a function with one real result: ∂L/∂x + i ∂L/∂y at x + iy.

    With `holomorphic`, the result may be complex, and this gives its complex derivative.
    Integer inputs get float64 gradients, whatever `allow_int` says.
    """

    @wraps(fun)
    def evaluate(*args: Any, **kwargs: Any) -> Any:
        _, gradient, *aux = _differentiate(fun, argnums, has_aux, holomorphic, args, kwargs)
        return (gradient, *aux) if has_aux else gradient

    return evaluate


def _differentiate(
    fun: Function,
    argnums: Argnums,
    has_aux: bool,
    holomorphic: bool,
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
) -> tuple[Any, ...]:
    """The value comes as a function, since giving it back may cost a copy to the host."""
    call = FlatCall(*select(fun, argnums, args, kwargs), has_aux)
    check_holomorphic(call.arrays, holomorphic)
    recording = record(call, call.arrays)
    values = recording.values()
    if call.outputs.structure.container is not None or values[0].shape:
        found = "a container" if call.outputs.structure.container else f"shape {values[0].shape}"
        raise TypeError(f"grad needs one scalar result, not {found}: sum it, or use dc.jacobian")
    if dtypes.is_complex(values[0].dtype) and not holomorphic:
        raise TypeError(
            f"grad needs a real result, not {values[0].dtype}: take its real part or its "
            "magnitude, or pass holomorphic=True"
        )
    cotangents = recording.pull_back([filled(1, values[0])])
    if holomorphic:
        cotangents = [None if one is None else apply_row("conj", one) for one in cotangents]
    gradients = call.gradients(cotangents, [])
    gradient = gradients[0] if isinstance(argnums, int) else gradients
    return call.with_aux(lambda: call.values(values), gradient)


def check_holomorphic(inputs: Arrays, holomorphic: bool) -> None:
    if holomorphic and not all(dtypes.is_complex(x.dtype) for x in inputs):
        raise TypeError("holomorphic=True needs complex inputs")
