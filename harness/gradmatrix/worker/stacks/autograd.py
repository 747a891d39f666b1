"""HIPS autograd, whose cotangents are the conjugates of ours."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import autograd
import autograd.builtins
import autograd.numpy as anp
from autograd.extend import defvjp, primitive, vspace
from autograd.tracer import getval, isbox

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
        traced = _packed(function)
        back, outputs = autograd.make_vjp(lambda root: traced([_enter(root, s) for s in slots]))(
            0.0
        )

        def pullback(cotangents: Sequence[Array]) -> list[Array]:
            back(_pack(_conjugates(cotangents)))
            return _conjugates([slot.gradient for slot in slots])

        return list(outputs), pullback

    def jvp(
        self, function: Flat, primals: Sequence[Array], tangents: Sequence[Array]
    ) -> tuple[list[Array], list[Array]]:
        outputs, pushed = autograd.make_jvp(_packed(function))(_pack(primals))(_pack(tangents))
        return list(outputs), list(pushed)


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


def _pack(arrays: Sequence[Array]) -> Array:
    return autograd.builtins.tuple([inexact(array) for array in arrays])


def _packed(function: Flat) -> Flat:
    return lambda arrays: autograd.builtins.tuple(function(*arrays))


def _conjugates(arrays: Sequence[Array]) -> list[Array]:
    return [anp.conj(array) if anp.iscomplexobj(getval(array)) else array for array in arrays]


STACK = Autograd()
