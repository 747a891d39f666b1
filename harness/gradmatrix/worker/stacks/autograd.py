"""HIPS autograd, whose cotangents are the conjugates of ours."""

from __future__ import annotations

from collections.abc import Sequence

import autograd
import autograd.builtins
import autograd.numpy as anp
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
        pullback, outputs = autograd.make_vjp(_packed(function))(_pack(primals))
        return list(outputs), lambda cotangents: _conjugates(
            pullback(_pack(_conjugates(cotangents)))
        )

    def jvp(
        self, function: Flat, primals: Sequence[Array], tangents: Sequence[Array]
    ) -> tuple[list[Array], list[Array]]:
        outputs, pushed = autograd.make_jvp(_packed(function))(_pack(primals))(_pack(tangents))
        return list(outputs), list(pushed)


def _pack(arrays: Sequence[Array]) -> Array:
    return autograd.builtins.tuple([inexact(array) for array in arrays])


def _packed(function: Flat) -> Flat:
    return lambda arrays: autograd.builtins.tuple(function(*arrays))


def _conjugates(arrays: Sequence[Array]) -> list[Array]:
    return [anp.conj(array) if anp.iscomplexobj(getval(array)) else array for array in arrays]


STACK = Autograd()
