"""Turns what users pass into arrays."""

from __future__ import annotations

from typing import Any

import numpy as np

from dualcast.core.array import Array
from dualcast.core.basic import host_number
from dualcast.core.place import common_place, default_place
from dualcast.core.sharing import adopt, is_native, upload
from dualcast.scalar.operand import NUMBERS


def operands(*values: Any) -> list[Array]:
    """Arrays for one operation. NumPy and CuPy arrays are used where they lie, with no copy."""
    if all(type(value) is Array for value in values):
        return list(values)
    place = common_place(value._place for value in values if isinstance(value, Array))
    arrays = []
    for value in values:
        if isinstance(value, np.ndarray) and value.ndim == 0:
            value = value[()]
        if isinstance(value, NUMBERS):
            value = host_number(value)
        elif is_native(value):
            host = place or default_place()
            value = adopt(value, host if host.device.xp is np else None)
        elif isinstance(value, (list, tuple, range)):
            value = upload(np.asarray(value), place or default_place())
        elif not isinstance(value, Array):
            raise TypeError(f"expected an array or a number, not {type(value).__name__}")
        arrays.append(value)
    return arrays


def operand(value: Any) -> Array:
    return value if type(value) is Array else operands(value)[0]
