"""What an array primitive declares. Each is a frozen dataclass whose fields are its parameters.

A primitive gives one rule, from which both modes of differentiation follow:

- a `Linear` one gives its `adjoint`;
- any other gives its `tangent`, which reverse mode transposes. It may add a `pullback` where that
  is much cheaper than the transposition.

Rules are written in traced operations, which gives every higher order. They need not unbroadcast,
take real parts, cast or move what they return: the engine projects it.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar, TypeAlias

from dualcast.core.array import Array, Spec
from dualcast.core.place import Place
from dualcast.devices.base import Device, Native
from dualcast.fusion.loop import Loop

Arrays: TypeAlias = "Sequence[Array]"
Derivatives: TypeAlias = "Sequence[Array | None]"  # None is a zero that was never made


class Primitive:
    is_view: ClassVar[bool] = False  # its output may share its first input's memory
    has_effect: ClassVar[bool] = False  # under jit it runs on every call, in order
    takes_numbers: ClassVar[bool] = False  # as NumPy scalars on the host, as effects always do
    writes: tuple[int, ...] = ()  # the inputs that an effect changes in place

    @property
    def name(self) -> str:
        return type(self).__name__.lower()

    def destination(self, place: Place | None) -> Place | None:
        """Where the outputs live, given where the inputs do."""
        return place

    def describe(self, *inputs: Any) -> Spec | list[Spec]:
        """The outputs' shapes and eltypes, from the inputs'. It refuses inputs that do not fit."""
        raise NotImplementedError

    def evaluate(self, device: Device, *natives: Any) -> Any:
        """One native array, or a list. Unless it is a view, none may share an input's memory."""
        raise NotImplementedError

    def tangent(self, tangents: Derivatives, inputs: Arrays, outputs: Arrays) -> Derivatives:
        """How each output moves. It must be linear in the tangents, of which one at least is given.

        That is asked only where an output is real or complex.
        """
        raise NotImplementedError(f"{self.name} has no derivative; give it one with dc.custom_vjp")

    def pullback(
        self, cotangents: Derivatives, inputs: Arrays, outputs: Arrays, wanted: Sequence[bool]
    ) -> Derivatives | None:
        """The adjoint of `tangent` under Re⟨a, b⟩ for each wanted input, or None to derive it."""
        return None

    def remembers(self, inputs: Arrays, wanted: Sequence[bool]) -> Sequence[bool]:
        """Which inputs' values the backward pass reads. It gets the rest without their data."""
        return [True] * len(inputs)

    remembers_outputs: ClassVar[bool] = True


class Linear(Primitive):
    """Has one output, linear in all its real and complex inputs together. The rest are indices."""

    remembers_outputs = False

    def adjoint(self, cotangent: Array, position: int, *inputs: Array) -> Array:
        """The cotangent of one input. Only integer and boolean inputs come with their data."""
        raise NotImplementedError

    def written(self, x: Array, value: Array) -> Array:
        """For a view: what `x` would be with `value` written to it. This fits a rearrangement."""
        return self.adjoint(value, 0, x)

    def pullback(
        self, cotangents: Derivatives, inputs: Arrays, outputs: Arrays, wanted: Sequence[bool]
    ) -> Derivatives:
        (cotangent,) = cotangents
        assert cotangent is not None
        return [
            self.adjoint(cotangent, position, *inputs) if is_wanted else None
            for position, is_wanted in enumerate(wanted)
        ]

    def remembers(self, inputs: Arrays, wanted: Sequence[bool]) -> Sequence[bool]:
        return [x.dtype.kind in "biu" for x in inputs]


class OwnKernel(Primitive):
    """On a GPU it runs kernels of ours, and not CuPy's. `evaluate` is then for NumPy alone."""

    def launch(self, place: Place, *natives: Any) -> list[Native]:
        """The outputs, which it gets from the device, in the place's kind of memory."""
        raise NotImplementedError


class Fusible(Primitive):
    """Runs as a generated kernel, and under jit as part of one. It must be hashable."""

    def lower(self, *inputs: Spec) -> Loop:
        """Stands in for `describe` and `evaluate`. The loop has a parameter for each input."""
        raise NotImplementedError
