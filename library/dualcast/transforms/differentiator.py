"""What the interpreters of forward and reverse mode share."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from dualcast.core.array import Array
from dualcast.core.errors import TracingError
from dualcast.core.interpreter import Interpreter, trace_of, unstaged
from dualcast.core.primitive import Arrays, Derivatives, Primitive
from dualcast.core.rebinding import is_sure_view, refresh
from dualcast.core.sharing import ARGUMENT, become_lent, snapshot
from dualcast.ops.mapping import Map
from dualcast.scalar import dtypes

Pullback = Callable[[Derivatives], Derivatives]


class Traced(NamedTuple):
    primal: Array  # the value, as the interpreters further out see it
    tag: Any  # a tangent, or a node on the tape


@dataclass(frozen=True, eq=False)
class Custom(Primitive):
    """A call with a hand-written derivative. It is bound only where something differentiates it."""

    function_name: str
    run: Callable[[Arrays], tuple[Arrays, Pullback]]

    @property
    def name(self) -> str:
        return self.function_name


class Differentiator(Interpreter):
    def wrap(self, primal: Array, tag: Any) -> Array:
        x = Array(primal.shape, primal.dtype, primal._place, Traced(primal, tag), self)
        x._weak = primal._weak
        return x

    def wrap_argument(self, x: Array, tag: Any) -> Array:
        traced = self.wrap(snapshot(x), tag)
        traced._base = None if x._weak else ARGUMENT
        return traced

    def unwrap(self, x: Array) -> Traced:
        """The tag is None for a value that is constant here."""
        if x._trace is not self and trace_of(x) is not self:
            return Traced(x, None)
        primal, tag = x._data
        if primal._weak != x._weak:
            primal = primal._alias()
            primal._weak = x._weak
        return Traced(primal, tag)

    def reveal(self, x: Array, action: str, loses_gradient: bool) -> Array:
        if loses_gradient and not self.finished:
            raise TracingError(
                f"{action} would cut this value off from its gradient: use dc.* functions, give "
                "outside code a rule with dc.custom_vjp, or take dc.stop_gradient(x) first if no "
                "gradient is meant"
            )
        if self.finished and is_sure_view(x):  # its base may have changed since
            self.release(x)
            return x
        return x._data.primal

    def release(self, x: Array) -> None:
        with unstaged():  # or a later jit that merely reads it would take it over
            if is_sure_view(x):
                refresh(x)
            else:
                become_lent(x, x._data.primal)

    def run_custom(self, custom: Custom, primals: Arrays) -> tuple[Arrays, Pullback]:
        outputs, pullback = custom.run(primals)
        traces = [trace_of(output) for output in outputs]
        if any(trace is not None and trace.level >= self.level for trace in traces):
            raise TracingError(
                f"{custom.name} captures a value that is being differentiated, which its custom "
                "rule cannot see: pass the value as an argument"
            )
        return [snapshot(output) for output in outputs], pullback


def moving_outputs(primitive: Primitive, active: Sequence[bool], outputs: Arrays) -> Sequence[bool]:
    if isinstance(primitive, Map):
        return primitive.moving_outputs(active)
    return [dtypes.is_inexact(output.dtype) for output in outputs]
