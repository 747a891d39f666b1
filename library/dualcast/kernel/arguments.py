"""How a kernel's arguments become its parameters."""

from __future__ import annotations

from typing import Any

import numpy as np

from dualcast.core.array import Array
from dualcast.kernel import crossing
from dualcast.scalar import dtypes
from dualcast.scalar.dual import Dual
from dualcast.scalar.frontend.capture import Leaf, Ref
from dualcast.scalar.frontend.flow import Flow
from dualcast.scalar.frontend.reads import Role
from dualcast.scalar.frontend.views import Cell, View
from dualcast.scalar.operand import NUMBERS


class KernelBoundary:
    """A leaf's layout is None for a number, an array's rank, or the shape of a long sequence."""

    is_kernel = True

    def leaf(self, value: Any, role: Role) -> Leaf | None:
        if isinstance(value, NUMBERS):
            return crossing.number_leaf(value, role)
        if crossing.is_array(value):
            is_host_number = isinstance(value, Array) and value._place is None
            return crossing.array_leaf(value, None if is_host_number else value.ndim)
        if isinstance(value, Ref) and isinstance(value.value, NUMBERS):
            held = crossing.number_leaf(value.value, Role.ARGUMENT)
            return held and held._replace(layout=0)
        if type(value) is tuple or (crossing.is_sequence(value) and role != Role.ARGUMENT):
            table = crossing.table_leaf(value)
            # Stacked, 0-d arrays would be copies, and the kernel's writes to them lost.
            return table if table and not _holds_arrays(value) else None
        return None

    def declare(self, flow: Flow, leaf: Leaf, name: str) -> Any:
        builder, (dtype, weak, layout) = flow.builder, leaf
        if layout is None:
            number = builder.parameter(dtype, name)
            number.weak = weak
            return number
        if isinstance(layout, tuple):
            size = int(np.prod(layout))
            return View.over(builder.buffer_parameter(dtype, name, size), layout, weak)
        assert isinstance(layout, int)
        buffer, axes = builder.buffer_parameter(dtype, name), range(layout)
        shape = [flow.natural(builder.parameter(dtypes.int64, f"{name}_size{i}")) for i in axes]
        strides = [builder.parameter(int, f"{name}_stride{i}") for i in axes]
        return (View if layout else Cell)(buffer, 0, shape, strides, weak)

    def check(self, value: Any, label: str) -> None:
        crossing.check_eltype(value, label)
        is_frozen = getattr(getattr(value, "__dataclass_params__", None), "frozen", False)
        accepted = (tuple, Ref, Dual, np.dtype, type(None))
        if not (is_frozen or isinstance(value, accepted) or callable(value)):
            kind = type(value).__name__
            thawed = ", which is not frozen" if hasattr(value, "__dataclass_params__") else ""
            raise TypeError(
                f"{label} is a {kind}{thawed}: a kernel takes arrays, views, Refs, numbers, "
                "functions, and tuples and frozen dataclasses of them"
            )


def _holds_arrays(value: Any) -> bool:
    if crossing.is_sequence(value):
        return any(map(_holds_arrays, value))
    return isinstance(value, Array)
