"""`gm.check_gradient`: the oracle inside an ordinary test."""

from __future__ import annotations

import gc
import sys
import warnings
from collections.abc import Callable, Iterator
from numbers import Number
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any

import numpy as np

from gradmatrix.cases import MODES, Case, Input, leaves, takes_xp
from gradmatrix.worker import stacks
from gradmatrix.worker.oracle.layout import rebuilt, spelled
from gradmatrix.worker.oracle.precision import is_floating
from gradmatrix.worker.oracle.verdict import EMPTY, NO_INPUT, NO_OUTPUT, Verdict, judge
from gradmatrix.worker.stacks.base import Array, Module, Stack
from gradmatrix.worker.watch import note, unwatched, watch

_NOT_DATA = (type, ModuleType, FunctionType, BuiltinFunctionType, Number)


class CheckFailed(AssertionError):
    def __init__(self, verdict: Verdict) -> None:
        failing = (finding for finding in verdict.findings if finding.failing)
        super().__init__("\n".join(f"{one.kind}: {one.message}" for one in failing))
        self.verdict = verdict


def check_gradient(function: Callable[..., Any], *inputs: Any, **options: Any) -> Verdict:
    """Judge `function` at these native arrays, with the options of `gm.case`.

    It raises an AssertionError on a failure, and warns if nothing could be decided.
    The parameters of a `torch.nn.Module` are checked too, by name.
    """
    __tracebackhide__ = True
    caller = sys._getframe(1)
    place = {"file": caller.f_code.co_filename, "line": caller.f_lineno}
    with unwatched():
        stack = _stack_of(inputs, options.get("stacks"))
        case, arrays = _case(function, inputs, stack, {"name": "check_gradient"} | options | place)
        if not (stack.modes or case.vjp or case.order == 0):
            raise TypeError(f"{stack.name} has no autodiff: give `vjp`, or name one in `stacks`")
        devices = [stack.device_of(array) for array in arrays]
        device = next((one for one in devices if one != "cpu"), "cpu")
        label = next(filter(is_floating, map(stack.eltype_of, arrays)), "float64")
        verdict = judge(case, stack, device, label, watch=watch)
    why_not = verdict.not_checked.get((case.modes or MODES)[0], EMPTY)
    is_bare = verdict.status == "pass" and set(verdict.checked) <= {"value"} and why_not != EMPTY
    if is_bare or (verdict.status == "inconclusive" and why_not in (NO_INPUT, NO_OUTPUT)):
        raise TypeError(f"no gradient was checked: {why_not}")
    note(verdict)
    if verdict.status == "fail":
        raise CheckFailed(verdict)
    if verdict.status != "pass":
        warnings.warn(f"check_gradient: {verdict.status}: {verdict.reason}", stacklevel=2)
    return verdict


def _stack_of(inputs: tuple[Any, ...], named: Any) -> Stack:
    names = [named] if isinstance(named, str) else list(named or ())
    if len(names) == 1:
        return stacks.load(names[0])
    owners = [owner for _, leaf in leaves(inputs) if (owner := stacks.owner(leaf))]
    if not owners:
        raise TypeError(
            "check_gradient needs stacks=[name], or an array among its inputs: "
            "bare, or in tuples, lists and dicts"
        )
    return max(owners, key=lambda owner: owner.name != "numpy")


def _case(
    function: Callable[..., Any], inputs: tuple[Any, ...], stack: Stack, options: dict[str, Any]
) -> tuple[Case, list[Array]]:
    if stack.name == "jax":  # which differentiates at NumPy's arrays too
        hosts = ((path, leaf) for path, leaf in leaves(inputs) if isinstance(leaf, np.ndarray))
        floats = {path: stack.xp.asarray(x) for path, x in hosts if is_floating(x.dtype.name)}
        inputs = rebuilt(inputs, floats)
    arrays = {path: leaf for path, leaf in leaves(inputs) if stack.is_array(leaf)}
    # Where some tensors ask for a gradient, the others are data.
    choosy = any(getattr(array, "requires_grad", False) for array in arrays.values())
    _refuse_hidden(inputs, stack, choosy)
    specs = {
        path: _spec(stack, array, grad=None if not choosy else array.requires_grad)
        for path, array in arrays.items()
    }
    inputs, found = rebuilt(inputs, specs), list(arrays.values())
    module = stack.take_apart(function)
    if module is None:
        return Case(function, inputs, portable=takes_xp(function), **options), found
    state = {
        name: _spec(stack, array, grad=name in module.parameters, name=name)
        for name, array in {**module.parameters, **module.buffers}.items()
    }
    if reference := options.get("reference"):
        twin = stack.take_apart(reference)
        if twin is None:
            raise TypeError("the reference of a module must be a module with the same parameters")
        options["reference"] = _with_state(twin)
    if options.get("gradient") is not None:
        options["gradient"] = [*options["gradient"], None]
    found += module.parameters.values()
    return Case(_with_state(module), (*inputs, state), **options), found


def _refuse_hidden(inputs: tuple[Any, ...], stack: Stack, choosy: bool) -> None:
    """An array inside an object cannot be moved, so its gradient would pass unjudged."""
    for path, leaf in leaves(inputs):
        held = () if stack.is_array(leaf) else _arrays_in(leaf, stack)
        floats = (array for array in held if is_floating(stack.eltype_of(array)))
        if any(not choosy or array.requires_grad for array in floats):
            raise TypeError(
                f"{spelled(f'input {path[0]}', path[1:])} is a {type(leaf).__name__}, whose arrays "
                "cannot be checked. Pass them in a tuple, list or dict and build it inside the "
                "function, or close over it if they need no check"
            )


def _arrays_in(holder: object, stack: Stack) -> Iterator[Array]:
    parts, seen = [holder], {id(holder)}
    for part in parts:  # it grows
        if isinstance(part, _NOT_DATA):
            continue
        if stack.is_array(part):
            yield part
        else:
            fresh = {id(one): one for one in gc.get_referents(part) if id(one) not in seen}
            seen |= fresh.keys()
            parts += fresh.values()


def _with_state(module: Module) -> Callable[..., Any]:
    return lambda *arguments: module.call(arguments[-1], *arguments[:-1])


def _spec(stack: Stack, array: Array, grad: bool | None, name: str | None = None) -> Input:
    values = stack.to_numpy(array)
    return Input(lambda rng, eltype: values, stack.eltype_of(array), grad, name=name)
