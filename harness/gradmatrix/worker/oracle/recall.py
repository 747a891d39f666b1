"""Lets a `jit` cell reuse what its eager twin, just before it, learnt in double precision.

The witnesses of the two are the same uncompiled functions at the same points. The subject is
never among those that are recalled.
"""

from __future__ import annotations

from collections import deque

from gradmatrix.worker.oracle.functions import Function
from gradmatrix.worker.oracle.layout import LARGE, joined

_eager: deque[Function] = deque(maxlen=2)  # a cell's double run and its reference


def share(witness: Function, subject: Function) -> Function:
    """Keeps an eager cell's witness, or gives a jit cell's the evaluations of one that was kept."""
    if not subject.jit:
        if witness.inputs.size + witness.outputs.size < LARGE:
            _eager.append(witness)
    elif twin := next((one for one in _eager if _is_same(one, witness)), None):
        witness.memory = twin.memory
    return witness


def _is_same(one: Function, other: Function) -> bool:
    def setting(function: Function) -> tuple[object, ...]:
        code = function.code
        return (
            *map(id, (code.func, *code.args, *code.keywords.values())),
            type(function.stack),
            function.device,
            function.inputs.slots,
            [(slot, values.tobytes()) for slot, values in function.constants],
            function.point.tobytes(),
            joined(function.first.arrays).tobytes(),  # in case it reads state that has changed
        )

    return one.case.inputs is other.case.inputs and setting(one) == setting(other)
