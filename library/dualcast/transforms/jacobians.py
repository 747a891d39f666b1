"""jacobian and hessian, a row at a time."""

from __future__ import annotations

from functools import wraps
from typing import Any

import numpy as np

from dualcast.core.array import Array
from dualcast.core.basic import filled, reshape
from dualcast.core.place import default_place
from dualcast.core.sharing import upload
from dualcast.ops.joining import stack
from dualcast.ops.mapping import Cotangent, apply_row
from dualcast.ops.pointwise import elementwise
from dualcast.scalar import dtypes
from dualcast.transforms import boundary
from dualcast.transforms.gradients import Argnums, FlatCall, Function, check_holomorphic, select
from dualcast.transforms.reverse import Recording, record


def jacobian(
    fun: Function,
    argnums: Argnums = 0,
    has_aux: bool = False,
    holomorphic: bool = False,
    allow_int: bool = True,
) -> Function:
    """Makes the Jacobian: for each output, for each input, an array of both shapes in turn."""

    @wraps(fun)
    def evaluate(*args: Any, **kwargs: Any) -> Any:
        call = FlatCall(*select(fun, argnums, args, kwargs), has_aux)
        check_holomorphic(call.arrays, holomorphic)
        if not holomorphic and any(dtypes.is_complex(x.dtype) for x in call.arrays):
            raise TypeError(
                "a Jacobian in complex inputs needs holomorphic=True; for any other function, "
                "use dc.vjp or dc.jvp, or pass the real and imaginary parts apart"
            )
        recording = record(call, call.arrays)
        trees = []
        for position in range(len(recording.outputs)):
            blocks = _blocks(recording, position, holomorphic)
            tree = call.inputs.rebuild(map(_give, blocks, call.inputs.forms))
            trees.append(tree[0] if isinstance(argnums, int) else tree)
        result = call.with_aux(call.outputs.rebuild(trees))
        return result if has_aux else result[0]

    return evaluate


def hessian(
    fun: Function, argnums: Argnums = 0, has_aux: bool = False, holomorphic: bool = False
) -> Function:
    """Makes the Jacobian of the Jacobian."""
    return jacobian(jacobian(fun, argnums, has_aux, holomorphic), argnums, has_aux, holomorphic)


def _give(block: Array, form: boundary.Form) -> Any:
    if block.shape and form in ("python", "numpy scalar"):
        return boundary.give_value(block, form)
    return boundary.give(block, form)


def _blocks(recording: Recording, position: int, holomorphic: bool) -> list[Array]:
    """One output's Jacobian in each input."""
    output = recording.outputs[position]
    if not output.shape:
        return _row(recording, position, None, holomorphic)
    place = output._place or default_place()
    shapes = [output.shape + x.shape for x in recording.sources]
    if not output.size:
        pairs = zip(shapes, recording.sources, strict=True)
        return [upload(np.zeros(shape, x.dtype), x._place or place) for shape, x in pairs]
    indices = upload(np.arange(output.size).reshape(output.shape), place)
    rows = [_row(recording, position, indices == i, holomorphic) for i in range(output.size)]
    columns = zip(*rows, strict=True)
    return [reshape(stack(column), shape) for column, shape in zip(columns, shapes, strict=True)]


def _row(
    recording: Recording, position: int, chosen: Array | None, holomorphic: bool
) -> list[Array]:
    trace, sources, outputs = recording
    output = outputs[position]

    def pull_back(unit: complex) -> list[Array]:
        # The other elements are masked, so that a NaN slope stays in its own row.
        seed = filled(unit, output) if chosen is None else elementwise("where", chosen, unit, 0)
        seeds = [Cotangent(seed, chosen) if one is output else None for one in outputs]
        found = trace.backward(outputs, seeds, sources, keep_tape=True)
        return boundary.give_derivatives([one and one.value for one in found], sources, [seed])

    real = pull_back(1)
    if holomorphic:
        return [apply_row("conj", part) for part in real]
    if not dtypes.is_complex(output.dtype):
        return real
    return [apply_row("complex", *parts) for parts in zip(real, pull_back(1j), strict=True)]
