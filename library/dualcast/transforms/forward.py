"""Forward mode: each array travels with its tangent."""

from __future__ import annotations

from collections.abc import Callable

from dualcast.core.array import Array
from dualcast.core.basic import filled, project
from dualcast.core.errors import TracingError
from dualcast.core.interpreter import bind_all
from dualcast.core.primitive import Arrays, Derivatives, Linear, Primitive
from dualcast.core.sharing import snapshot
from dualcast.ops.mapping import Map
from dualcast.scalar import dtypes
from dualcast.transforms.differentiator import Custom, Differentiator, Pullback, moving_outputs
from dualcast.transforms.reverse import record


class Forward(Differentiator):
    def process(self, primitive: Primitive, inputs: Arrays) -> list[Array]:
        primals, tangents = zip(*map(self.unwrap, inputs), strict=True)
        active = [tangent is not None for tangent in tangents]
        outputs: Arrays
        moves: Derivatives
        if isinstance(primitive, Custom):
            outputs, pullback = self.run_custom(primitive, primals)
            moves = _transposed(primitive.name, pullback, primals, outputs, tangents)
        elif isinstance(primitive, Map) and any(primitive.moving_outputs(active)):
            outputs, moves = primitive.with_tangents(primals, tangents)
        else:
            outputs = bind_all(primitive, primals)
            if not any(moving_outputs(primitive, active, outputs)):
                return list(outputs)
            moves = _tangents(primitive, tangents, primals, outputs)
        moving = moving_outputs(primitive, active, outputs)
        return [
            self.wrap(output, project(move, output)) if is_moving and move is not None else output
            for output, move, is_moving in zip(outputs, moves, moving, strict=True)
        ]


def push_forward(
    function: Callable[[list[Array]], Arrays], inputs: Arrays, tangents: Derivatives
) -> tuple[list[Array], Derivatives]:
    trace = Forward()
    with trace.active():
        arguments = [
            x if tangent is None else trace.wrap_argument(x, snapshot(tangent))
            for x, tangent in zip(inputs, tangents, strict=True)
        ]
        pairs = [trace.unwrap(output) for output in function(arguments)]
    return [primal for primal, _ in pairs], [tangent for _, tangent in pairs]


def _tangents(
    primitive: Primitive, tangents: Derivatives, inputs: Arrays, outputs: Arrays
) -> Derivatives:
    if not isinstance(primitive, Linear):
        return primitive.tangent(tangents, inputs, outputs)
    moves = [
        tangent if tangent is not None else filled(0, x) if dtypes.is_inexact(x.dtype) else x
        for tangent, x in zip(tangents, inputs, strict=True)
    ]
    return bind_all(primitive, moves)


def _transposed(
    name: str, pullback: Pullback, inputs: Arrays, outputs: Arrays, tangents: Derivatives
) -> Derivatives:
    """A pullback is linear in its cotangents, so its own pullback is the forward rule."""
    inexact = [dtypes.is_inexact(output.dtype) for output in outputs]
    seeds: list[Array | None] = []

    def linear(cotangents: list[Array]) -> Arrays:
        remaining = iter(cotangents)
        results = pullback([next(remaining) if flag else None for flag in inexact])
        triples = [one for one in zip(results, inputs, tangents, strict=True) if one[0] is not None]
        seeds.extend(tangent for _, _, tangent in triples)
        return [project(result, like) for result, like, _ in triples]  # type: ignore[arg-type]

    refusal = f"{name} has no forward mode, since its backward rule"
    zeros = [filled(0, output) for output, flag in zip(outputs, inexact, strict=True) if flag]
    try:
        recording = record(linear, zeros)
    except TracingError as error:
        raise NotImplementedError(f"{refusal} cannot itself be differentiated") from error
    if not recording.trace.is_linear():
        raise NotImplementedError(f"{refusal} is not linear in the cotangent")
    found = iter(recording.pull_back(seeds))
    return [next(found) if flag else None for flag in inexact]
