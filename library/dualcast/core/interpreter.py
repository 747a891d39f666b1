"""`bind` hands a primitive to the innermost interpreter among its inputs, or else runs it."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from functools import lru_cache
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from dualcast.core.array import Array, Spec
from dualcast.core.errors import TracingError
from dualcast.core.place import Place, common_place, default_place, host_place
from dualcast.core.primitive import Arrays, Fusible, OwnKernel, Primitive
from dualcast.devices import events
from dualcast.devices.base import Native, Shape
from dualcast.fusion.loop import CACHED_FUNCTIONS, Loop, copy_native
from dualcast.scalar.dtypes import DType

_NOTHING = nullcontext()
_levels = itertools.count(1)
_stack: ContextVar[tuple[Interpreter, ...]] = ContextVar("interpreters", default=())


class Interpreter:
    """Follows some arrays through a function. Its level keeps nested ones from mixing theirs up."""

    differentiates = True  # False for jit, which sits at the bottom and is given every primitive

    def __init__(self) -> None:
        self.level = next(_levels) if self.differentiates else 0
        self.finished = False
        self.on_numpy = False  # the outermost transformation was given no dualcast array

    def follows_numpy(self, x: Array) -> bool:
        """Whether `x` stands for what would be NumPy's, were the function simply called."""
        return self.on_numpy and x.device == "cpu"

    def process(self, primitive: Primitive, inputs: Arrays) -> list[Array]:
        raise NotImplementedError

    def lift(self, x: Array) -> Array:
        """For jit: its own array for `x`, which may come from outside the function."""
        raise NotImplementedError

    def depend_on(self, x: Array | np.ndarray[Any, Any]) -> None:
        """For jit: what it records holds only while an outside array keeps its elements."""
        raise NotImplementedError

    def is_within(self, x: Array, low: float, high: float) -> bool:
        """For jit: the answer on this call, which what it records then assumes."""
        raise NotImplementedError

    def reveal(self, x: Array, action: str, loses_gradient: bool) -> Array:
        """The value under one of this interpreter's arrays, or a TracingError about `action`."""
        raise NotImplementedError

    def release(self, x: Array) -> None:
        """Deals with one of this interpreter's arrays that has outlived it."""
        raise NotImplementedError

    @contextmanager
    def active(self) -> Iterator[None]:
        token = _stack.set((*_stack.get(), self))
        try:
            yield
        finally:
            _stack.reset(token)
            self.finished = True


def interpreters() -> tuple[Interpreter, ...]:
    """Those at work on this thread, outermost first."""
    return _stack.get()


def outermost() -> Interpreter | None:
    return next(iter(_stack.get()), None)


def stager() -> Interpreter | None:
    """The jit that is recording on this thread."""
    stack = _stack.get()
    return stack[0] if stack and not stack[0].differentiates else None


def note_read(value: Any) -> None:
    """Tells jit that Python is about to use the elements of an array, or of those in lists."""
    jit = stager()
    if jit is None:
        return
    if isinstance(value, (list, tuple)):
        for item in value:
            note_read(item)
    elif isinstance(value, np.ndarray) or (isinstance(value, Array) and not trace_of(value)):
        jit.depend_on(value)


@contextmanager
def unstaged() -> Iterator[None]:
    """Runs operations on concrete arrays at once, even while jit is recording."""
    token = _stack.set(tuple(one for one in _stack.get() if one.differentiates))
    try:
        yield
    finally:
        _stack.reset(token)


def trace_of(x: Array) -> Interpreter | None:
    while x._trace is not None and x._trace.finished:
        x._trace.release(x)
    return x._trace


def is_differentiated(x: Array) -> bool:
    trace = trace_of(x)
    return trace is not None and trace.differentiates


def constant(x: Array) -> Array:
    """The value under every derivative. It shares the array's memory, so it is not for users."""
    while is_differentiated(x):
        x = x._data.primal
    return x


def is_number(x: Array, trace: Interpreter | None) -> bool:
    """Whether it stands for a scalar of Python's or NumPy's, which never changes in place."""
    if x._place is None:
        return True
    is_array = x.shape or x._is_cell or x._base is not None
    return not is_array and trace is not None and trace.follows_numpy(x)


def is_within(x: Array, low: float, high: float) -> bool:
    """Whether the Python number that an array stands for is in a closed range, under jit too."""
    trace = trace_of(x)
    return low <= x.item() <= high if trace is None else trace.is_within(x, low, high)


def bind(primitive: Primitive, *inputs: Array) -> Array:
    (output,) = bind_all(primitive, inputs)
    return output


def bind_all(primitive: Primitive, inputs: Arrays) -> list[Array]:
    top = None
    for x in inputs:
        trace = x._trace and trace_of(x)
        if trace is not None and (top is None or trace.level > top.level):
            top = trace
    if top is not None and top.differentiates and primitive.has_effect:
        raise TracingError(
            f"{primitive.name} changes memory in place, which a gradient cannot follow: wrap the "
            "call in dc.custom_vjp, or pass dc.stop_gradient(x) if no gradient is meant"
        )
    if primitive.is_view and inputs[0]._borrowed:
        detach(inputs[0])
    top = top or stager()
    if top is not None and not top.differentiates:
        inputs = [top.lift(x) for x in inputs]
    for position in primitive.writes:
        before_write(inputs[position])
    outputs = top.process(primitive, inputs) if top else _evaluate(primitive, inputs)
    if primitive.is_view:
        link(outputs[0], inputs[0], primitive)
    return outputs


def link(view: Array, parent: Array, step: object) -> None:
    if not parent.shape and is_number(parent, parent._trace if is_differentiated(parent) else None):
        return  # it has no memory to share
    root = parent._base if isinstance(parent._base, Array) else parent
    view._steps = (*(() if root is parent else parent._steps), (step, parent.shape))
    if root._views is None:
        root._views = WeakValueDictionary()
    root._views[id(view)] = view
    view._base, view._storage = root, parent._storage


def before_write(x: Array) -> None:
    """Lets every snapshot of the array's memory keep the value that it has now."""
    if x._borrowed:
        detach(x)
    if x._storage.snapshots:
        for snapshot in list(x._storage.snapshots.values()):
            detach(snapshot)


def detach(x: Array) -> None:
    """Gives an array memory of its own."""
    from dualcast.core.basic import Copy  # a primitive like any other, so it is built on `bind`

    if x._trace is not None:
        x._become(bind(Copy(x.dtype), x._alias()))
        return
    with unstaged():
        x._become(bind(Copy(x.dtype), x._alias()))


@lru_cache(CACHED_FUNCTIONS)
def lowered(primitive: Fusible, specs: tuple[tuple[Shape, DType], ...]) -> Loop:
    return primitive.lower(*map(Spec._make, specs))


def place_of(primitive: Primitive, inputs: Arrays) -> Place | None:
    """Where the outputs go. Only arithmetic on host numbers gives host numbers."""
    place = primitive.destination(common_place([x._place for x in inputs]))
    return place if place or isinstance(primitive, Fusible) else default_place()


def described(primitive: Primitive, inputs: Arrays) -> list[Spec]:
    specs = primitive.describe(*inputs)
    return [specs] if isinstance(specs, Spec) else specs


def _evaluate(primitive: Primitive, inputs: Arrays) -> list[Array]:
    place, operands = place_of(primitive, inputs), [x._data for x in inputs]
    if isinstance(primitive, Fusible):
        loop = lowered(primitive, tuple([(x._shape, x._dtype) for x in inputs]))
        return _arrays(loop.outputs, place, run_loop(loop, place, operands))
    assert place is not None
    specs = described(primitive, inputs)
    return _arrays(specs, place, run_routine(primitive, place, specs, operands))


def _arrays(specs: Sequence[Any], place: Place | None, natives: list[Native]) -> list[Array]:
    if len(natives) == 1:
        return [Array(specs[0].shape, specs[0].dtype, place, natives[0])]
    pairs = zip(specs, natives, strict=True)
    return [Array(spec.shape, spec.dtype, place, native) for spec, native in pairs]


def run_loop(loop: Loop, place: Place | None, operands: Sequence[Any]) -> list[Native]:
    if place is not None:
        return loop.run_on(place)(operands)
    return [native[()] for native in loop.run_on(host_place())(operands)]


def run_routine(
    primitive: Primitive, place: Place, specs: Sequence[Spec], operands: Sequence[Any]
) -> list[Native]:
    device, memory = place
    if not (primitive.has_effect or primitive.takes_numbers):
        operands = [
            copy_native(device, one, one.dtype, memory) if isinstance(one, np.generic) else one
            for one in operands
        ]
    if isinstance(primitive, OwnKernel) and device.xp is not np:
        return primitive.launch(place, *operands)
    with _NOTHING if primitive.is_view else np.errstate(all="ignore"):
        found = primitive.evaluate(device, *operands)
    natives = found if isinstance(found, list) else [found]
    natives = [np.asarray(one) if isinstance(one, np.generic) else one for one in natives]
    for spec, native in zip(specs, natives, strict=True):
        # Sweeps trust the eltype, so a routine that promoted otherwise must not get through.
        same_eltype = native.dtype == spec.dtype or spec.dtype.kind == "V"
        if native.shape != spec.shape or not same_eltype or native.itemsize != spec.dtype.itemsize:
            raise AssertionError(f"{primitive.name} gave {native.dtype}{native.shape} for {spec}")
    if primitive.is_view or not natives:
        return natives
    events.emit("launch", device.name, name=primitive.name)
    for position, native in enumerate(natives):
        events.emit("allocation", device.name, native.nbytes)
        if device.memory_of(native) not in (None, memory):
            natives[position] = copy_native(device, native, specs[position].dtype, memory)
    return natives
