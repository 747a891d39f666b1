"""Ways to steer differentiation: custom_vjp, checkpoint and stop_gradient."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from functools import update_wrapper, wraps
from inspect import signature
from itertools import repeat
from typing import Any

from dualcast.core.array import Array
from dualcast.core.basic import filled
from dualcast.core.interpreter import bind_all, constant, interpreters, is_differentiated, stager
from dualcast.core.primitive import Arrays, Derivatives
from dualcast.core.sharing import is_native, lend, snapshot
from dualcast.core.trees import flatten, tree_map
from dualcast.ops.operands import operand
from dualcast.scalar.operand import NUMBERS
from dualcast.transforms.boundary import Numbers
from dualcast.transforms.differentiator import Custom, Pullback
from dualcast.transforms.gradients import Function
from dualcast.transforms.reverse import Reverse


def stop_gradient(x: Any) -> Any:
    """The same values, as constants to every enclosing derivative. Containers are gone through.

    Each array acts as a copy, whether or not anything differentiates it.
    """

    def copy(leaf: Any) -> Any:
        if is_native(leaf):  # jit would not see a copy that NumPy made
            return lend(operand(leaf)) if stager() else leaf.copy()
        if not isinstance(leaf, Array):
            return leaf
        lent = lend(constant(leaf))
        lent._weak, lent._is_cell = leaf._weak, leaf._is_cell
        return lent

    return tree_map(copy, x)


def checkpoint(fun: Function, *, static_argnums: int | Sequence[int] = ()) -> Function:
    """Saves memory: the backward pass computes the function's inner values again.

    It repeats the recorded operations, not the Python code, so no argument need be static.
    """

    @wraps(fun)
    def forgetful(*args: Any, **kwargs: Any) -> Any:
        with ExitStack() as stack:
            for trace in interpreters():
                if isinstance(trace, Reverse):
                    stack.enter_context(trace.checkpoint())
            return fun(*args, **kwargs)

    return forgetful


class custom_vjp:
    """A function with a hand-written derivative, which `defvjp` supplies."""

    def __init__(self, fun: Function, nondiff_argnums: Sequence[int] = ()) -> None:
        update_wrapper(self, fun)
        self._function, self._name = fun, getattr(fun, "__name__", "a custom_vjp function")
        self._static = sorted(nondiff_argnums)
        self._rules: tuple[Function, Function] | None = None

    def defvjp(self, fwd: Function, bwd: Function) -> None:
        """`fwd(*args)` gives `(output, residuals)`.

        `bwd(*nondiff_args, residuals, cotangent)` gives a tuple with a cotangent, or None, for each
        other argument: the adjoint under Re⟨a, b⟩.
        """
        self._rules = fwd, bwd

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if not _any_differentiated((args, kwargs)):
            return self._function(*args, **kwargs)
        if self._rules is None:
            raise TypeError(f"{self._name} has no derivative yet: call its defvjp(fwd, bwd)")
        bound = signature(self._function).bind(*args, **kwargs)
        bound.apply_defaults()
        if bound.kwargs:
            raise TypeError(f"{self._name} has a custom_vjp, so its arguments must be positional")
        static = {number: bound.args[number] for number in self._static}
        if _any_differentiated(static):
            raise TypeError(f"{self._name} got a differentiated value among its nondiff_argnums")
        dynamic = tuple(arg for number, arg in enumerate(bound.args) if number not in static)
        inputs = Numbers(dynamic)
        arrays, call = inputs.arrays, _CustomCall(self._name, *self._rules, static, inputs)
        outputs = bind_all(Custom(self._name, call.run), arrays)
        return call.outputs.rebuild(outputs)


class _CustomCall:
    """It stays on the tape, so it holds no array: the rule alone decides what is kept."""

    def __init__(
        self, name: str, fwd: Function, bwd: Function, static: dict[int, Any], inputs: Numbers
    ) -> None:
        self.name, self.fwd, self.bwd, self.static = name, fwd, bwd, static
        # A plain number reaches the rule as it was given, so that it can count or index.
        leaves = inputs.select(inputs.leaves)
        self.numbers = {i: leaf for i, leaf in enumerate(leaves) if isinstance(leaf, NUMBERS)}
        self.inputs = inputs.emptied()

    def run(self, primals: Arrays) -> tuple[Arrays, Pullback]:
        leaves = [self.numbers[i] if i in self.numbers else lend(x) for i, x in enumerate(primals)]
        args = list(self.inputs.rebuild(leaves))
        for number, value in self.static.items():
            args.insert(number, value)
        pair = self.fwd(*args)
        if not isinstance(pair, (tuple, list)) or len(pair) != 2:
            raise TypeError(f"the forward rule of {self.name} must return (output, residuals)")
        outputs = Numbers(pair[0])
        arrays, self.outputs = outputs.arrays, outputs.emptied()
        residuals = tree_map(_kept, pair[1])
        # One with no array in it reaches the rule as the very object that was given.
        static = [
            tree_map(_kept, one) if _holds_array(one) else one for one in self.static.values()
        ]

        def pullback(cotangents: Derivatives) -> Derivatives:
            pairs = zip(cotangents, outputs.arrays, strict=True)
            seeds = [lend(filled(0, like) if one is None else one) for one, like in pairs]
            given = [tree_map(_lent, one) if _holds_array(one) else one for one in static]
            return self._checked(
                self.bwd(*given, tree_map(_lent, residuals), outputs.rebuild(seeds))
            )

        return arrays, pullback

    def _checked(self, results: Any) -> Derivatives:
        structure, role = self.inputs.structure, f"result of {self.name}'s backward rule"
        if not isinstance(results, (tuple, list)) or len(results) != len(structure.children):
            raise TypeError(f"the {role} must be a tuple of {len(structure.children)} cotangents")
        whole = [
            child.rebuild(repeat(None)) if result is None else result
            for child, result in zip(structure.children, results, strict=True)
        ]
        return [None if x is None else lend(x) for x in self.inputs.matching(whole, role)]


def _kept(residual: Any) -> Any:
    if isinstance(residual, Array):
        return snapshot(residual)
    return residual.copy() if is_native(residual) else residual


def _lent(kept: Any) -> Any:
    """A pullback can be called again, so a rule must not be able to change what was kept."""
    return lend(kept) if isinstance(kept, Array) else _kept(kept)


def _holds_array(tree: Any) -> bool:
    return any(isinstance(leaf, Array) or is_native(leaf) for leaf in flatten(tree)[0])


def _any_differentiated(tree: Any) -> bool:
    return any(isinstance(leaf, Array) and is_differentiated(leaf) for leaf in flatten(tree)[0])
