"""A case as a function from one real vector to another, evaluated by a stack."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property, partial
from itertools import compress, repeat
from numbers import Number
from typing import Any, NamedTuple

import numpy as np

from gradmatrix.cases import Case, leaves, parameters, takes_xp
from gradmatrix.worker.oracle.inputs import Inputs
from gradmatrix.worker.oracle.layout import Layout, Path, Slot, rebuilt, select, spelled
from gradmatrix.worker.oracle.precision import is_floating, widened
from gradmatrix.worker.stacks.base import Array, Flat, Stack

Watch = Callable[[Any], AbstractContextManager[object]]
_REMEMBERED_SIZE = 4096  # checks share evaluations, where that costs little memory


class Outputs(NamedTuple):
    slots: list[Slot]
    arrays: list[np.ndarray]


class WrongShape(Exception):
    def __init__(self, slot: Slot, shape: tuple[int, ...]) -> None:
        super().__init__(f"the derivative for {slot.name} has shape {shape}, not {slot.shape}")
        self.slot, self.shape = slot, shape


class Function:
    """Each evaluation gets fresh inputs, cotangents and a fresh graph."""

    def __init__(
        self,
        code: Callable[..., Any],
        case: Case,
        inputs: Inputs,
        stack: Stack,
        device: str,
        *,
        double: bool,
        jit: bool = False,
        xp: Any = None,
    ) -> None:
        self.case, self.stack, self.device = case, stack, device
        self.double, self.jit = double, jit
        self.point, self.wanted = inputs.point, inputs.wanted
        self.code = self._bound(code, xp or stack.xp)
        self.rule = case.vjp if code is case.function else None
        self.constants = [(self._own(slot), values) for slot, values in inputs.constants]
        self.inputs = Layout(self._own(slot, varying=True) for slot in inputs.layout.slots)
        self._using = stack.using if double or self._needs_doubles() else stack.using_narrow
        self.gradient_eltypes: list[str] = []  # of the latest gradient
        self.memory: dict[tuple[Any, ...], Any] = {}

    @cached_property
    def first(self) -> Outputs:
        return self.evaluate(self.point)

    @cached_property
    def outputs(self) -> Layout:
        """The floating-point outputs."""
        return Layout(slot for slot in self.first.slots if is_floating(slot.eltype))

    def evaluate(self, x: np.ndarray, watch: Watch = nullcontext) -> Outputs:
        with self._using(self.device):
            arguments = self._natives(_inexact(self.inputs), x) + self._constants()
            with watch("forward"):
                tree = self._call(*arguments)
            found = list(compress(_arrays(tree), self.wanted or repeat(True)))
            arrays = [self._host(array) for _, array in found]
        slots = [
            Slot(spelled("output", path), path, host.shape, self._eltype(array))
            for (path, array), host in zip(found, arrays, strict=True)
        ]
        return Outputs(slots, arrays)

    def results(self, x: np.ndarray) -> Outputs:
        return self.first if x is self.point else self._remembered(self.evaluate, x)

    def value(self, x: np.ndarray, like: Layout) -> np.ndarray:
        """The outputs that `like` holds, by their positions among all the outputs."""
        slots, arrays = self.results(x)
        pairs = zip(self.first.slots, arrays, strict=True)
        if len(like.slots) < len(slots):
            arrays = [array for slot, array in pairs if is_floating(slot.eltype)]
        return like.pack(arrays)

    def reverse(self, x: np.ndarray, cotangent: np.ndarray) -> np.ndarray:
        return self._remembered(self.pull_back, x, cotangent)

    def forward(self, x: np.ndarray, tangent: np.ndarray) -> np.ndarray:
        return self._remembered(self.push_forward, x, tangent)

    def pull_back(
        self, x: np.ndarray, cotangent: np.ndarray, watch: Watch = nullcontext
    ) -> np.ndarray:
        with self._using(self.device):
            primals, constants = self._natives(self.inputs, x), self._constants()
            if self.is_compiled_whole and not self.rule:
                cotangents = self._cotangents(cotangent, [one.eltype for one in self.outputs.slots])
                with watch("forward"):
                    gradients = self._compiled_vjp(primals, constants, cotangents)
            else:
                flat, by_hand = self.flat(constants), self._by_hand(x) if self.rule else None
                with watch("forward"):
                    outputs, pullback = (
                        (flat(*primals), by_hand) if by_hand else self.stack.vjp(flat, primals)
                    )
                cotangents = self._cotangents(cotangent, list(map(self._eltype, outputs)))
                with watch("backward"):
                    gradients = pullback(cotangents)
            self.gradient_eltypes = [self._eltype(gradient) for gradient in gradients]
            return self._packed(self.inputs, gradients)

    def push_forward(self, x: np.ndarray, tangent: np.ndarray) -> np.ndarray:
        with self._using(self.device):
            primals = self._natives(self.inputs, x)
            tangents = self._natives(_inexact(self.inputs), tangent)
            return self._packed(self.outputs, self._jvp(primals, self._constants(), tangents))

    def primal(self, mode: str, x: np.ndarray) -> np.ndarray:
        """The floating-point outputs, as the stack computes them while it differentiates."""
        with self._using(self.device):
            flat, primals = self.flat(self._constants()), self._natives(self.inputs, x)
            if mode == "reverse":
                return self._packed(self.outputs, self.stack.vjp(flat, primals)[0])
            tangents = self._natives(_inexact(self.inputs), self.inputs.ones())
            return self._packed(self.outputs, self.stack.jvp(flat, primals, tangents)[0])

    def draws_random(self) -> bool:
        with self._using(self.device):
            arrays = self._natives(_inexact(self.inputs), self.point)
            return self.stack.draws_random(self.flat(self._constants()), arrays)

    def flat(self, constants: Sequence[Array]) -> Flat:
        """The function for one evaluation, from native arrays to its floating-point outputs."""
        wanted = [is_floating(slot.eltype) for slot in self.first.slots]

        def call(*primals: Array) -> list[Array]:
            found = _arrays(self._call(*primals, *constants))
            return [array for (_, array), keep in zip(found, wanted, strict=True) if keep]

        return call

    @property
    def is_compiled_whole(self) -> bool:
        """Whether `jit` must go around the derivative, to compile that too."""
        return self.jit and self.stack.jit_outermost

    @cached_property
    def _compiled_vjp(self) -> Callable[..., list[Array]]:
        def vjp(primals: list[Array], constants: list[Array], weights: list[Array]) -> list[Array]:
            return self.stack.vjp(self.flat(constants), primals)[1](weights)

        return self.stack.jit(vjp)

    @cached_property
    def _jvp(self) -> Callable[..., list[Array]]:
        def jvp(primals: list[Array], constants: list[Array], weights: list[Array]) -> list[Array]:
            return self.stack.jvp(self.flat(constants), primals, weights)[1]

        return self.stack.jit(jvp) if self.is_compiled_whole else jvp

    def _cotangents(self, vector: np.ndarray, eltypes: Sequence[str]) -> list[Array]:
        parts = zip(self.outputs.slots, eltypes, self.outputs.unpack(vector), strict=True)
        return [self._native(slot._replace(eltype=eltype), part) for slot, eltype, part in parts]

    @cached_property
    def _call(self) -> Callable[..., Any]:
        def call(*arrays: Array) -> Any:
            return self.code(*self._arguments(arrays))

        return self.stack.jit(call) if self.jit else call

    def _arguments(self, arrays: Sequence[Array]) -> tuple[Any, ...]:
        """Python numbers that take no gradient are put in here, so that `jit` sees them as such."""
        slots = [*self.inputs.slots, *(slot for slot, _ in self.constants if not slot.python)]
        given = {slot.path: array for slot, array in zip(slots, arrays, strict=True)}
        return rebuilt(self.case.inputs, given | self._numbers)

    @cached_property
    def _numbers(self) -> dict[Path, Any]:
        return {slot.path: values.item() for slot, values in self.constants if slot.python}

    def _by_hand(self, x: np.ndarray) -> Callable[[Sequence[Array]], list[Array]]:
        assert self.rule
        rule = self._bound(self.rule, self.stack.xp)
        structure = self._structure

        def pullback(cotangents: Sequence[Array]) -> list[Array]:
            given = dict(zip((slot.path for slot in self.outputs.slots), cotangents, strict=True))
            result = rule(rebuilt(structure, given), *arguments)
            return _by_input(result, self.case.inputs, self.inputs.slots)

        arguments = self._arguments(self._natives(self.inputs, x) + self._constants())
        return pullback

    @cached_property
    def _structure(self) -> Any:
        """The containers that the outputs come in, with None for each output."""
        tree = self._call(*self._natives(_inexact(self.inputs), self.point), *self._constants())
        return rebuilt(tree, {path: None for path, _ in leaves(tree)})

    def _bound(self, code: Callable[..., Any], xp: Any) -> partial[Any]:
        given = self.case.arguments
        names = [one.name for one in parameters(code)] if given else []
        fixtures = {name: given[name] for name in names if name in given}
        return partial(code, *[xp] * takes_xp(code), **fixtures)

    def _needs_doubles(self) -> bool:
        arrays = [(slot, values) for slot, values in self.constants if not slot.python]
        slots = [*self.inputs.slots, *(slot for slot, _ in arrays if is_floating(slot.eltype))]
        named = [str(self.case.dtype), *(slot.eltype for slot in slots)]
        integers = (values for slot, values in arrays if not is_floating(slot.eltype))
        is_long = any(np.abs(values.astype(float)).max(initial=0) >= 2**31 for values in integers)
        return is_long or any(re.search("float64|complex128|int64", name) for name in named)

    def _own(self, slot: Slot, varying: bool = False) -> Slot:
        if self.double and (varying or is_floating(slot.eltype)):
            return slot._replace(eltype=widened(slot.eltype))
        return slot

    def _constants(self) -> list[Array]:
        return [self._native(slot, values) for slot, values in self.constants if not slot.python]

    def _natives(self, layout: Layout, vector: np.ndarray) -> list[Array]:
        return list(map(self._native, layout.slots, layout.unpack(vector)))

    def _native(self, slot: Slot, values: np.ndarray) -> Array:
        if slot.python:
            return values.item() if is_floating(slot.eltype) else int(values)
        return self.stack.from_numpy(values, slot.eltype, self.device)

    def _host(self, array: Array) -> np.ndarray:
        host = self.stack.to_numpy(array)
        if host.dtype.kind not in "biufc":
            raise TypeError(f"a result must be an array or a number, not {type(array).__name__}")
        return host

    def _eltype(self, array: Array) -> str:
        is_native = self.stack.is_array(array)
        return self.stack.eltype_of(array) if is_native else np.asarray(array).dtype.name

    def _packed(self, layout: Layout, natives: Sequence[Array]) -> np.ndarray:
        arrays = [self._host(native) for native in natives]
        for slot, array in zip(layout.slots, arrays, strict=True):
            if array.shape != slot.shape:
                raise WrongShape(slot, array.shape)
        return layout.pack(arrays)

    def _remembered(self, method: Callable[..., Any], *vectors: np.ndarray) -> Any:
        if self.inputs.size + self.outputs.size > _REMEMBERED_SIZE:
            return method(*vectors)
        key = (method.__name__, *(vector.tobytes() for vector in vectors))
        if key not in self.memory:
            self.memory[key] = method(*vectors)
        return self.memory[key]


class Gradient(Function):
    """A function's gradient, as a function of its inputs and cotangent."""

    def __init__(self, base: Function, cotangent: np.ndarray) -> None:
        self.base, self.stack, self.device, self.rule = base, base.stack, base.device, None
        self.jit, self.constants, self._using = base.jit, base.constants, base._using
        self.point = np.concatenate([base.point, cotangent])
        weights = (one._replace(name=f"the cotangent of {one.name}") for one in base.outputs.slots)
        self.inputs = Layout([*base.inputs.slots, *weights])
        self.outputs = Layout(
            slot._replace(name=f"the gradient for {slot.name}", python=False)
            for slot in _inexact(base.inputs).slots
        )
        self.memory = base.memory.setdefault(("gradient",), {})

    def evaluate(self, x: np.ndarray, watch: Watch = nullcontext) -> Outputs:
        gradient = self.base.reverse(*np.split(x, [self.base.inputs.size]))
        return Outputs(list(self.outputs.slots), self.outputs.unpack(gradient))

    def flat(self, constants: Sequence[Array]) -> Flat:
        count, flat = len(self.base.inputs.slots), self.base.flat(constants)
        return lambda *arrays: self.stack.vjp(flat, arrays[:count])[1](arrays[count:])


class Part(Function):
    """A function of some of another's inputs. It still runs, and is differentiated, as a whole."""

    def __init__(self, whole: Function, slots: Sequence[Slot]) -> None:
        self.whole = whole
        self.moves = np.zeros(whole.inputs.size, bool)
        names, own = {(slot.name, slot.path) for slot in slots}, []  # a double run's are wider
        for slot, span in zip(whole.inputs.slots, whole.inputs.spans, strict=True):
            if (slot.name, slot.path) in names:
                self.moves[span] = True
                own.append(slot)
        self.inputs, self.outputs, self.point = Layout(own), whole.outputs, whole.point[self.moves]

    def value(self, x: np.ndarray, like: Layout) -> np.ndarray:
        return self.whole.value(self._within(self.whole.point, x), like)

    def reverse(self, x: np.ndarray, cotangent: np.ndarray) -> np.ndarray:
        return self.whole.reverse(self._within(self.whole.point, x), cotangent)[self.moves]

    def forward(self, x: np.ndarray, tangent: np.ndarray) -> np.ndarray:
        padded = self._within(np.zeros(len(self.moves)), tangent)
        return self.whole.forward(self._within(self.whole.point, x), padded)

    def _within(self, background: np.ndarray, own: np.ndarray) -> np.ndarray:
        vector = background.copy()
        vector[self.moves] = own
        return vector


def _inexact(layout: Layout) -> Layout:
    """Integers that take a gradient are floats wherever the stack is not differentiating."""
    if all(is_floating(slot.eltype) for slot in layout.slots):
        return layout
    return Layout(
        slot if is_floating(slot.eltype) else slot._replace(eltype="float64")
        for slot in layout.slots
    )


def _arrays(tree: Any) -> list[tuple[Path, Array]]:
    """The outputs, in an order that `jit`, which may sort a dict, does not change."""
    found = [pair for pair in leaves(tree) if not isinstance(pair[1], (str, type(None)))]
    if len(found) > 1:
        found.sort(
            key=lambda pair: [(0, k) if isinstance(k, Number) else (1, str(k)) for k in pair[0]]
        )
    return found


def _by_input(result: Any, inputs: tuple[Any, ...], slots: Sequence[Slot]) -> list[Array]:
    """What a hand-written rule returned: an entry for each input, or each that takes a gradient."""
    positions = list(dict.fromkeys(slot.path[0] for slot in slots))
    is_listed = isinstance(result, (tuple, list))
    if len(positions) == 1 and not (is_listed and len(result) in (1, len(inputs))):
        result = [result]
    elif not is_listed or len(result) not in (len(inputs), len(positions)):
        raise ValueError(f"vjp must return a gradient for each of the {len(inputs)} inputs")
    if len(result) != len(inputs):
        result = dict(zip(positions, result, strict=True))
    gradients = [select(result, slot.path, "what vjp returned") for slot in slots]
    return [
        np.zeros(slot.shape, widened(slot.eltype)) if gradient is None else gradient
        for slot, gradient in zip(slots, gradients, strict=True)
    ]
