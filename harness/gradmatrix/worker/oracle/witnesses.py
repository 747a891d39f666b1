"""The double-precision functions that a subject is judged by."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np

from gradmatrix.cases import Case
from gradmatrix.worker import stacks
from gradmatrix.worker.oracle.functions import Function
from gradmatrix.worker.oracle.inputs import Inputs
from gradmatrix.worker.oracle.layout import joined, moved, signed
from gradmatrix.worker.oracle.precision import (
    DOUBLE,
    SINGLE,
    Precision,
    coarsest,
    is_floating,
    largest,
    rounded,
)
from gradmatrix.worker.oracle.recall import share
from gradmatrix.worker.stacks.base import Stack


class Witnesses:
    def __init__(self, case: Case, inputs: Inputs, subject: Function) -> None:
        self.case, self.inputs, self.subject, self.stack = case, inputs, subject, subject.stack
        self.no_double = ""  # why `double` is None

    @cached_property
    def double(self) -> Function | None:
        """The subject itself in double precision, on the CPU where it can run there."""
        subject, slots = self.subject, [datum.slot for datum in self.inputs.data]
        # A subject with a reference may be a kernel that host memory would crash.
        has_cpu = "cpu" in self.stack.devices and self.case.reference is None
        is_double = coarsest(slot.eltype for slot in slots) == DOUBLE
        is_double &= all(is_floating(slot.eltype) for slot in subject.inputs.slots)
        for device in dict.fromkeys(["cpu"] * has_cpu + [subject.device]):
            is_same = is_double and device == subject.device and not subject.jit
            function = subject if is_same else self._make(self.case.function, self.stack, device)
            try:
                slots = function.first.slots
            except Exception as error:
                self.no_double = f"it cannot run in double precision ({summary(error)})"
                continue
            narrow = [one.eltype for one in slots if coarsest([one.eltype]) != DOUBLE]
            if narrow:
                self.no_double = f"its double-precision run comes back narrower, as {narrow[0]}"
            elif _shapes(function) != _shapes(subject):
                self.no_double = "its outputs have other shapes in double precision"
            else:
                return share(function, subject)
        return None

    @cached_property
    def reference(self) -> Function | None:
        """The case's reference, on NumPy's arrays or on the stack's, whichever it takes."""
        if self.case.reference is None:
            return None
        candidates = [self._on_numpy(self.case.reference), *self._native_references]
        # On PyTorch's tensors, methods such as `var` and `max` mean something else.
        if self.stack.name == "torch" or self.case.reference_gradient:
            candidates = candidates[1:] + candidates[:1]
        errors = []
        for function in candidates:
            try:
                _ = function.first
                return share(function, self.subject)
            except Exception as error:
                errors.append(error)
        raise errors[0]

    @cached_property
    def native_reference(self) -> Function | None:
        """The reference as a function that the stack can differentiate."""
        for function in self._native_references:
            with suppress(Exception):
                function.reverse(function.point, function.outputs.ones())
                return function
        return None

    @cached_property
    def _native_references(self) -> list[Function]:
        assert self.case.reference
        devices = dict.fromkeys(["cpu"] * ("cpu" in self.stack.devices) + [self.subject.device])
        return [self._make(self.case.reference, self.stack, device) for device in devices]

    def numpy(self) -> Iterator[Function]:
        """A portable case on NumPy. Where NumPy's releases disagree, either meaning will do."""
        namespaces: list[Any] = [np, _NumPy2()] if np.sign(1j) == 1 else [np]
        for xp in namespaces if self.case.portable else []:
            function = self._on_numpy(self.case.function, xp)
            with suppress(Exception):
                _ = function.first
                if xp is np or xp.differs:
                    yield function

    def precision_of(self, function: Function) -> Precision:
        """What a reference really computes in, which the dtype of its outputs may not show."""
        if function.code.func is self.case.function and function.stack is self.stack:
            return DOUBLE
        named = coarsest(slot.eltype for slot in function.outputs.slots)
        y = function.value(function.point, function.outputs)
        if named != DOUBLE or (rounded(y, "float32") != y)[np.isfinite(y)].any():
            return named
        with suppress(Exception):
            shifts = 2.0**-7 * signed(np.random.default_rng(3), len(function.point))
            other = function.value(moved(function.point, shifts), function.outputs)
            changed = other[np.isfinite(other) & (other != y)]
            if len(changed) and (rounded(changed, "float32") == changed).all():
                return SINGLE
        return DOUBLE

    def is_true_double(self) -> bool:
        """Whether the subject's double run gives the reference's value to double precision."""
        if self.double is None or self.reference is None:
            return False
        got, want = (joined(one.first.arrays) for one in (self.double, self.reference))
        tolerance = self.precision_of(self.reference).tolerance
        return largest(got - want) <= tolerance * largest(want)

    def _on_numpy(self, code: Callable[..., Any], xp: Any = np) -> Function:
        host = _Host(self.stack)
        return Function(code, self.case, self.inputs, host, self.subject.device, double=True, xp=xp)

    def _make(self, code: Callable[..., Any], stack: Stack, device: str) -> Function:
        return Function(code, self.case, self.inputs, stack, device, double=True)


class _Host(Stack):
    """NumPy's arrays go in. Those of the stack may come out, if the function calls on it."""

    def __init__(self, stack: Stack) -> None:
        self.xp, self.using = np, stack.using  # type: ignore[method-assign]
        self._stack = stack

    def to_numpy(self, array: Any) -> np.ndarray:
        return (self._stack if self._stack.is_array(array) else stacks.load("numpy")).to_numpy(
            array
        )

    def is_array(self, value: object) -> bool:
        return super().is_array(value) or self._stack.is_array(value)

    def eltype_of(self, array: Any) -> str:
        return self._stack.eltype_of(array) if self._stack.is_array(array) else array.dtype.name


class _NumPy2:
    """NumPy 1 with the definition that NumPy 2 changed."""

    differs = False  # whether that definition has been used

    def __getattr__(self, name: str) -> Any:
        return getattr(np, name)

    def sign(self, z: Any) -> Any:
        if not np.iscomplexobj(z):
            return np.sign(z)
        self.differs = True
        return z / np.where(z == 0, 1, np.abs(z))


def summary(error: BaseException) -> str:
    return f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0][:200]}"


def _shapes(function: Function) -> list[tuple[tuple[int, ...], int]]:
    return [(slot.shape, slot.parts) for slot in function.first.slots]
