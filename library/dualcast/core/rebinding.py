"""Changes in place that gradients follow: an array's handle, and its views', take fresh values."""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce
from typing import Any, NamedTuple

from dualcast.core.array import Array
from dualcast.core.basic import READ_ONLY, Assign, Copy, Reshape
from dualcast.core.errors import TracingError
from dualcast.core.interpreter import (
    bind,
    bind_all,
    is_differentiated,
    is_number,
    link,
    outermost,
    stager,
    trace_of,
)


def _refuse(x: Array, value: Array) -> Array:
    raise ValueError(READ_ONLY)


class Mirror(NamedTuple):
    """A step from an array to what is a view in NumPy, and a copy here."""

    read: Callable[[Array], Array]
    written: Callable[[Array, Array], Array] = _refuse

    def __call__(self, x: Array) -> Array:
        found, trace = self.read(x), trace_of(x)
        if trace is not None and trace.differentiates and trace.follows_numpy(x):
            link(found, x, self)
        return found


def is_replaced(x: Array) -> bool:
    """Whether `x += y` leaves other names for `x` alone, as with Python's and NumPy's scalars."""
    is_captured = stager() is not None and trace_of(x) is None  # so it outlives the call
    return is_number(x, None if is_captured else outermost())


def write(target: Array, value: Array) -> None:
    """`target[...] = value`, broadcasting and converting the value."""
    if is_differentiated(target) or is_differentiated(value) or target._place is None:
        Assign(value.dtype, target.dtype).describe(target, value)
        rebind(target, bind(Copy(target.dtype, target._place, target.shape), value))
    else:
        bind_all(Assign(value.dtype, target.dtype), [target, value])


def rebind(target: Array, value: Array) -> None:
    """Gives an array a fresh value, which whatever shares its memory then shows too."""
    root = target._base if isinstance(target._base, Array) else target
    views = list(root._views.values()) if root._views else []
    if reason := _obstacle(root, views):
        raise TracingError(
            f"a gradient cannot follow this change in place, since the array {reason}: write "
            "x = x + y or x = x.at[index].set(y), or change x.copy() instead"
        )
    root._become(value if root is target else _written(root._alias(), target._steps, value))
    root._is_cell = True
    for view in views:
        refresh(view)


def _obstacle(root: Array, views: list[Array]) -> str | None:
    if root._base is not None:
        return "is an argument, or a view of one"
    if root._storage.exposed:
        return "belongs to NumPy or another library (dc.zeros and np.zeros_like(x) make our own)"
    if stager() is not None and trace_of(root) is None and root._place is not None:
        return "outlives the function under jit"
    if not all(map(is_sure_view, views)):
        return "may share its memory with a reshaped one"
    return None


def is_sure_view(x: Array) -> bool:
    """A reshape shares memory only if strides allow, unless it merely adds or drops axes of 1."""
    return isinstance(x._base, Array) and not any(
        isinstance(step, Reshape) and _long_axes(step.shape) != _long_axes(shape)
        for step, shape in x._steps
    )


def _long_axes(shape: tuple[int, ...]) -> list[int]:
    return [size for size in shape if size != 1]


def refresh(view: Array) -> None:
    """Takes a view again, from the value that its base has now."""
    assert isinstance(view._base, Array)
    view._become(reduce(_read, [step for step, _ in view._steps], view._base))


def _read(x: Array, step: Any) -> Array:
    return step.read(x) if isinstance(step, Mirror) else bind(step, x)


def _written(x: Array, steps: Any, value: Array) -> Array:
    """A copy of `x` with a value in the place of the view that the steps lead to."""
    (step, _), *rest = steps
    return step.written(x, _written(_read(x, step), rest, value) if rest else value)
