"""Lets a fold over everything share a pass with a fold over some axes, as a loss and a bias do."""

from __future__ import annotations

import math
from dataclasses import replace

from dualcast.fusion.graph import LoopNode, Value
from dualcast.fusion.loop import Loop, Output, conversion

LEAST_SHRINKING = 32  # so that the partial results are no temporary to speak of


def in_two_steps(node: LoopNode) -> list[LoopNode]:
    """The node, with each total folded first over the others' axes, and then by a small loop."""
    loop, size = node.loop, math.prod(node.loop.shape)
    terms = {
        one.axes: math.prod(loop.shape[d] for d in one.axes) for one in loop.outputs if one.fold
    }
    axes = next((axes for axes, count in terms.items() if LEAST_SHRINKING <= count < size), None)
    if axes is None or size not in terms.values():
        return [node]
    shape = tuple(1 if d in axes else n for d, n in enumerate(loop.shape))
    first = LoopNode(node.inputs, loop, node.place, outputs=list(node.outputs))
    outputs, second = list(loop.outputs), []
    for i, (output, result) in enumerate(zip(loop.outputs, loop.function.results, strict=False)):
        if output.fold and terms[output.axes] == size:
            outputs[i] = Output(shape, result.dtype, output.fold, axes)
            first.outputs[i] = Value(shape, result.dtype, first)
            rest = Loop(conversion(result.dtype, result.dtype), shape, (output,))
            second.append(LoopNode([first.outputs[i]], rest, node.place, outputs=[node.outputs[i]]))
    first.loop = replace(loop, outputs=tuple(outputs))
    return [first, *second]
