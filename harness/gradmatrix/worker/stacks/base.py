"""What gradmatrix needs of a library under test."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from gradmatrix.worker.watch.tally import Tally

Array = Any
Flat = Callable[..., Sequence[Array]]  # arrays in, floating-point arrays out
Pullback = Callable[[Sequence[Array]], list[Array]]


class Module(NamedTuple):
    """A callable with state of its own, taken apart."""

    parameters: Mapping[str, Array]
    buffers: Mapping[str, Array]  # state that takes no gradient
    call: Callable[..., Any]  # call({name: array}, *inputs), which leaves the original as it was


class Stack:
    """A library under test. The defaults describe one with NumPy's arrays and no autodiff."""

    name: str
    xp: Any  # the namespace that portable cases get
    xp_caveat: str | None = None  # why its names may not mean here what they do in NumPy
    packages: tuple[str, ...] = ()  # its top-level modules: a line in them is not the user's
    devices: tuple[str, ...] = ("cpu",)
    eltypes: tuple[str, ...] = ("float16", "float32", "float64", "complex64", "complex128")
    modes: tuple[str, ...] = ()  # of "reverse" and "forward"
    variants: tuple[str, ...] = ("eager",)
    jit_outermost: bool = False  # its jit compiles a derivative only when wrapped around it
    untraceable: str | None = None  # the pattern of its error for code that jit cannot record
    refusals: tuple[str, ...] = ()  # patterns of its messages for a function or eltype it lacks
    backward_functions: tuple[str, ...] = ()  # those in `packages` that run a backward pass
    compiling_functions: tuple[str, ...] = ()  # those whose reads are its compiler's own
    detector: str | None = None  # the name of what `watch` attaches, if it attaches anything

    def why_unavailable(self, device: str) -> str | None:
        """Why one of `devices` cannot be used on this machine."""
        return None

    def using(self, device: str) -> AbstractContextManager[object]:
        """Create arrays on `device` and allow doubles. It nests, and restores every setting."""
        return nullcontext()

    def using_narrow(self, device: str) -> AbstractContextManager[object]:
        """The same for a cell without doubles, if allowing them changes what code means."""
        return self.using(device)

    def is_array(self, value: object) -> bool:
        return isinstance(value, (np.ndarray, np.generic))

    def from_numpy(self, values: np.ndarray, eltype: str, device: str) -> Array:
        """A fresh array that shares no memory with `values`, cast to `eltype`."""
        return np.array(values, dtype=numpy_dtype(eltype))

    def to_numpy(self, array: Array) -> np.ndarray:
        """A copy of an array or a Python number. bfloat16 comes back, exactly, as float32."""
        values = np.array(array)
        return values.astype(np.float32) if values.dtype.name == "bfloat16" else values

    def eltype_of(self, array: Array) -> str:
        return str(array.dtype.name)

    def device_of(self, array: Array) -> str:
        return "cpu"

    def vjp(self, function: Flat, primals: Sequence[Array]) -> tuple[list[Array], Pullback]:
        """The outputs, and the adjoint under Re⟨a, b⟩, which may be called once.

        A primal may be a Python number. Calls nest, with `jvp` too, for second derivatives.
        """
        raise NotImplementedError(f"{self.name} has no reverse mode")

    def jvp(
        self, function: Flat, primals: Sequence[Array], tangents: Sequence[Array]
    ) -> tuple[list[Array], list[Array]]:
        """The outputs and their tangents."""
        raise NotImplementedError(f"{self.name} has no forward mode")

    def jit(self, function: Callable[..., Any]) -> Callable[..., Any]:
        raise NotImplementedError(f"{self.name} has no jit")

    def draws_random(self, function: Flat, arrays: Sequence[Array]) -> bool:
        """Whether a call is seen to draw random numbers, seeded or not."""
        return False

    def take_apart(self, function: object) -> Module | None:
        """The parts of `function`, if it is a module with parameters."""
        return None

    def lacks(self, error: BaseException) -> str | None:
        """The reason, if `error` says that the library plainly lacks a function, eltype or rule."""
        message = str(error).strip().partition("\n")[0]
        missing = re.match(r"module '(\w+)[\w.]*' has no attribute", message)
        if isinstance(error, AttributeError) and missing and missing[1] in self.packages:
            return message
        refused = any(re.search(pattern, message) for pattern in self.refusals)
        return message if refused or isinstance(error, NotImplementedError) else None

    def watch(self, tally: Tally) -> AbstractContextManager[object]:
        """Tell `tally` of each element touched, each read and each device used."""
        return nullcontext()

    def allow_scalar(self) -> AbstractContextManager[object]:
        """Silence the library's own guard against scalar indexing, if it has one."""
        return nullcontext()


def numpy_dtype(eltype: str) -> np.dtype:
    if eltype == "bfloat16":
        import ml_dtypes

        return np.dtype(ml_dtypes.bfloat16)
    return np.dtype(eltype)


def inexact(primal: Array) -> Array:
    """Most libraries refuse to differentiate at a Python integer."""
    return float(primal) if isinstance(primal, int) else primal


def listed(function: Flat) -> Flat:
    """`function`, with its outputs in the container that cotangents will come in."""
    return lambda *arrays: list(function(*arrays))
