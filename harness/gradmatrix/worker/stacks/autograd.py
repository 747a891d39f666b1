"""HIPS autograd, whose cotangents are the conjugates of ours."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import autograd
import autograd.builtins
import autograd.numpy as anp
from autograd.extend import JVPNode, defvjp, primitive, vspace
from autograd.tracer import getval, isbox, new_box, trace_stack

from gradmatrix.worker.stacks.base import Array, Flat, Pullback, inexact
from gradmatrix.worker.stacks.numpy import NumPy


class Autograd(NumPy):
    name = "autograd"
    xp = anp
    packages = ("autograd", "numpy")
    modes = ("reverse", "forward")
    refusals = (*NumPy.refusals, r"'ArrayBox' object has no attribute")

    def is_array(self, value: object) -> bool:
        return super().is_array(value) or isbox(value)

    def eltype_of(self, array: Array) -> str:
        return str(anp.result_type(getval(array)).name)

    def vjp(self, function: Flat, primals: Sequence[Array]) -> tuple[list[Array], Pullback]:
        slots = [_Slot(primal, vspace(primal).zeros()) for primal in map(inexact, primals)]

        def traced(root: float) -> Array:
            return autograd.builtins.tuple(function(*(_enter(root, slot) for slot in slots)))

        back, outputs = autograd.make_vjp(traced)(0.0)

        def pullback(cotangents: Sequence[Array]) -> list[Array]:
            back(autograd.builtins.tuple(_conjugates(cotangents)))
            return _conjugates([slot.gradient for slot in slots])

        return list(outputs), pullback

    def jvp(
        self, function: Flat, primals: Sequence[Array], tangents: Sequence[Array]
    ) -> tuple[list[Array], list[Array]]:
        # `make_jvp` takes one output, and a tuple would cast a wrong tangent or raise on it.
        with trace_stack.new_trace() as level:
            pairs = zip(map(inexact, primals), tangents, strict=True)
            boxes = function(*(new_box(x, level, JVPNode.new_root(t)) for x, t in pairs))
        parts = [
            (box._value, box._node.g)
            if isbox(box) and box._trace == level
            else (box, vspace(box).zeros())
            for box in boxes
        ]
        return [value for value, _ in parts], [tangent for _, tangent in parts]


@dataclass
class _Slot:
    """A primal, traced on its own. In a tuple, a gradient of the wrong shape would be added to
    zeros, and so be hidden or raise."""

    primal: Array
    gradient: Array

    def receive(self, gradient: Array) -> float:
        self.gradient = gradient
        return 0.0


@primitive
def _enter(root: float, slot: _Slot) -> Array:
    return slot.primal


defvjp(_enter, lambda answer, root, slot: slot.receive)


def _conjugates(arrays: Sequence[Array]) -> list[Array]:
    return [anp.conj(array) if anp.iscomplexobj(getval(array)) else array for array in arrays]


STACK = Autograd()
