"""Applies a Python function of numbers to every element of some arrays, as one kernel."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from dualcast.core.array import Array
from dualcast.core.basic import Copy, move, reshape
from dualcast.core.interpreter import bind
from dualcast.core.place import common_place, default_place
from dualcast.core.sharing import upload
from dualcast.core.trees import Structure, flatten
from dualcast.fusion.loop import without_unused
from dualcast.kernel import crossing
from dualcast.ops.joining import stack
from dualcast.ops.mapping import map_function
from dualcast.ops.operands import operands
from dualcast.scalar import ir
from dualcast.scalar.dual import Dual
from dualcast.scalar.frontend.capture import Leaf, Recorder, Ref, compile_call, fingerprint
from dualcast.scalar.frontend.flow import Flow, is_compiling
from dualcast.scalar.frontend.reads import Programs, Role
from dualcast.scalar.frontend.records import Record
from dualcast.scalar.frontend.sequences import List, counted, fold
from dualcast.scalar.frontend.values import described, is_number
from dualcast.scalar.frontend.views import View
from dualcast.scalar.operand import NUMBERS

_ELEMENTS = "elements"


class _Boundary:
    """A leaf's layout is `_ELEMENTS`, None for one number, or the shape of a whole array."""

    is_kernel = False

    def leaf(self, value: Any, role: Role) -> Leaf | None:
        if isinstance(value, NUMBERS):
            return crossing.number_leaf(value, role)
        if crossing.is_array(value):
            whole = value.shape or None
            return crossing.array_leaf(value, _ELEMENTS if role == Role.ARGUMENT else whole)
        if crossing.is_sequence(value) and role != Role.ARGUMENT:
            return crossing.table_leaf(value)
        return None

    def declare(self, flow: Flow, leaf: Leaf, name: str) -> Any:
        if isinstance(leaf.layout, tuple):
            buffer = flow.builder.buffer_parameter(leaf.dtype, name, math.prod(leaf.layout))
            return View.over(buffer, leaf.layout, leaf.weak)
        number = flow.builder.parameter(leaf.dtype, name)
        number.weak = leaf.weak
        return number

    def check(self, value: Any, label: str) -> None:
        crossing.check_eltype(value, label)
        if not (isinstance(value, (Ref, Dual, str, np.dtype, type(None))) or callable(value)):
            raise TypeError(
                f"broadcast's {label} is a {type(value).__name__}: wrap it in dc.Ref to pass it "
                "whole to every element, or make it an array to pass one item to each"
            )


class _Program(NamedTuple):
    function: ir.Function
    leaves: dict[int, Leaf]  # by position among the values that a call reads
    results: Structure


_boundary = _Boundary()
_programs = Programs(partial(fingerprint, _boundary))


def broadcast(f: Callable[..., Any], /, *args: Any) -> Any:
    """`f` at each element of the arguments, which broadcast together; a `Ref` is passed whole.

    `f` may branch, loop and return a tuple. Gradients reach the arguments, what is in a `Ref`, and
    the arrays that `f` captures.
    """
    if not callable(f):
        raise TypeError(f"broadcast takes a function first, not a {type(f).__name__}")
    if is_compiling():
        raise TypeError("device code cannot broadcast: call the function itself")
    values = [(f, *args)]
    program = _programs.find(len(args), values)
    if program is None:
        recorder = Recorder(_boundary, values[0])
        program, values = compile_call(recorder, (), partial(_finished, recorder)), recorder.values
        _programs.add(len(args), recorder.trail, program)
    given = [values[i] for i in program.leaves]
    for i, leaf in enumerate(program.leaves.values()):
        if crossing.is_sequence(given[i]):
            given[i] = _table(given[i], leaf, given)
    return program.results.rebuild(map_function(program.function, operands(*given)))


def evalpoly(x: Any, coefficients: Any) -> Any:
    """The polynomial with these coefficients, the constant term first, at x, by Horner's rule."""

    def step(total: Any, coefficient: Any) -> Any:
        return total * x + coefficient

    if is_compiling():
        terms = counted(coefficients)
        is_empty = isinstance(terms.count, int) and terms.count == 0
        return 0 * x if is_empty else fold(terms[-2::-1], terms[-1], step)
    if is_number(x) and crossing.is_sequence(coefficients) and all(map(is_number, coefficients)):
        return reduce(step, coefficients[::-1] or [0 * x])
    return broadcast(evalpoly, x, Ref(coefficients))


def _finished(recorder: Recorder, result: Any) -> _Program:
    numbers, structure = flatten(_tree(result))
    for one in numbers or [None]:
        if isinstance(one, Dual):
            raise TypeError("an array cannot hold a Dual: return its .value and its .partials")
        if not is_number(one):
            raise TypeError(f"the function must return numbers, not {described(one)}")
    name = getattr(recorder.values[0][0], "__name__", "broadcast").strip("<>")
    function = recorder.flow.builder.finish(name, numbers)
    # An argument that is not read still gives the result its shape.
    used, leaves = without_unused(function)[1], list(recorder.leaves.items())
    kept = [i for i, (_, leaf) in enumerate(leaves) if i in used or leaf.layout == _ELEMENTS]
    function = replace(function, params=tuple(function.params[i] for i in kept))
    return _Program(function, dict(leaves[i] for i in kept), structure)


def _tree(value: Any) -> Any:
    """What device code returned, in Python's own containers."""
    if isinstance(value, Record):
        cls, *names = value.form()
        leaves = (Structure(None),) * len(names)
        return Structure(cls, tuple(names), leaves, ()).rebuild(map(_tree, value.parts()))
    if isinstance(value, dict):
        return {key: _tree(part) for key, part in value.items()}
    if isinstance(value, (tuple, List)):
        return (list if isinstance(value, List) else tuple)(map(_tree, value))
    return value


def _table(sequence: Any, leaf: Leaf, others: list[Any]) -> Any:
    """A long sequence as one array, through which gradients reach its items."""
    items, shape = crossing.table_items(sequence)
    arrays = operands(*filter(crossing.is_array, [*others, *items]))
    place = common_place(x._place for x in arrays) or default_place()
    if not any(isinstance(item, Array) for item in items):
        return upload(np.array(items, leaf.dtype).reshape(shape), place)
    numbers = [x if x.dtype == leaf.dtype else bind(Copy(leaf.dtype), x) for x in operands(*items)]
    return reshape(stack([move(x, place) for x in numbers]), shape)
