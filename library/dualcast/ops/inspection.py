"""What the Array API lets a caller ask of the namespace."""

from __future__ import annotations

from importlib import import_module
from typing import Any

import numpy as np

from dualcast.core.array import Array
from dualcast.core.methods import register
from dualcast.core.place import default_place
from dualcast.devices import why_unavailable
from dualcast.ops.eltypes import KINDS, isdtype
from dualcast.scalar import dtypes
from dualcast.scalar.dtypes import DType

API_VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12", "2025.12")
_STANDARD_ELTYPES = tuple(np.dtype(code) for code in "?bhilBHILfdFD")


@register("__array_namespace__")
def namespace(x: Array, /, *, api_version: str | None = None) -> Any:
    if api_version is not None and api_version not in API_VERSIONS:
        raise ValueError(f"dualcast follows Array API {', '.join(API_VERSIONS)}, not {api_version}")
    return import_module("dualcast")


class Info:
    def capabilities(self) -> dict[str, Any]:
        return {"boolean indexing": True, "data-dependent shapes": True, "max dimensions": 32}

    def default_device(self) -> str:
        return default_place().device.name

    def devices(self) -> tuple[str, ...]:
        return tuple(name for name in ("cpu", "cuda") if why_unavailable(name) is None)

    def default_dtypes(self, *, device: str | None = None) -> dict[str, DType]:
        floating = {"real floating": dtypes.float64, "complex floating": dtypes.complex128}
        return {**floating, "integral": dtypes.int64, "indexing": dtypes.int64}

    def dtypes(self, *, device: str | None = None, kind: Any = None) -> dict[str, DType]:
        kind = tuple(KINDS) if kind is None else kind
        return {dtype.name: dtype for dtype in _STANDARD_ELTYPES if isdtype(dtype, kind)}
