"""What each eltype can hold, and how far a right result in it may stray."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np


class Precision(NamedTuple):
    eps: float
    tolerance: float  # the relative error that needs no explanation
    tiny: float  # the absolute error that underflow explains
    largest: float
    declared: float = 0.0  # the case's own `precision`, relative to a typical element

    def allowance(self, expected: np.ndarray) -> np.ndarray:
        size = np.abs(expected)
        return self.tolerance * size + self.tiny + self.declared * typical(size)


HALF = Precision(2.0**-10, 2.0**-8, 2.0**-18, 65504.0)
SINGLE = Precision(2.0**-23, 2.0**-13, 2.0**-126, 3.4028234e38)
DOUBLE = Precision(2.0**-52, 2.0**-30, 2.0**-1022, 1.7976931348623157e308)
PRECISIONS = {
    "float16": HALF,
    "bfloat16": SINGLE._replace(eps=2.0**-7, tolerance=2.0**-5, largest=3.3895314e38),
    "tf32": SINGLE._replace(eps=HALF.eps, tolerance=HALF.tolerance),
    "float32": SINGLE,
    "float64": DOUBLE,
    "complex32": HALF,
    "complex64": SINGLE,
    "complex128": DOUBLE,
}


def coarsest(eltypes: Iterable[str], declared: str | float | None = None) -> Precision:
    rows = [DOUBLE, *(PRECISIONS[eltype] for eltype in eltypes if eltype in PRECISIONS)]
    if isinstance(declared, str):
        rows.append(PRECISIONS[declared]._replace(declared=PRECISIONS[declared].eps))
    elif declared:
        rows.append(DOUBLE._replace(eps=declared / 2, tolerance=2 * declared, declared=declared))
    return Precision(*map(max, *rows, DOUBLE))._replace(largest=min(row.largest for row in rows))


def is_floating(eltype: str) -> bool:
    return "float" in eltype or is_complex(eltype)


def is_complex(eltype: str) -> bool:
    return eltype.startswith("complex")


def real_of(eltype: str) -> str:
    return f"float{int(eltype.removeprefix('complex')) // 2}" if is_complex(eltype) else eltype


def complex_of(eltype: str) -> str:
    return "complex128" if real_of(eltype) == "float64" else "complex64"


def widened(eltype: str) -> str:
    return "complex128" if is_complex(eltype) else "float64"


def rounded(reals: np.ndarray, eltype: str) -> np.ndarray:
    """The nearest numbers that the eltype holds, as doubles."""
    if eltype == "bfloat16":
        return shortened(rounded(reals, "float32"), 8)
    if not is_floating(eltype):
        return np.rint(reals)
    return reals.astype(real_of(eltype), copy=False).astype(np.float64, copy=False)


def shortened(reals: np.ndarray, bits: int, cut: np.ufunc = np.rint) -> np.ndarray:
    """Only so many significant bits of each number."""
    fraction, exponent = np.frexp(reals)
    return np.ldexp(cut(fraction * 2.0**bits), exponent - bits)


def largest(values: np.ndarray) -> float:
    """The greatest finite magnitude, or 0."""
    size = np.abs(values)
    return float(size.max(initial=0.0, where=np.isfinite(size)))


def typical(values: np.ndarray) -> float:
    """The root mean square of the finite magnitudes, without overflow."""
    size = np.abs(values[np.isfinite(values)])
    top = size.max(initial=0.0)
    return float(top * np.sqrt(np.mean((size / top) ** 2))) if top else 0.0


def sensitivity(allowance: np.ndarray, values: np.ndarray) -> float | None:
    """The smallest relative error in all of `values` that the allowances would not have hidden."""
    live = np.isfinite(values) & (values != 0)
    if not live.any():
        return None
    size = np.abs(values[live])
    ratios = allowance[live] / size
    return min(_rank(ratios[size >= size.max() / 8], 0.5), _rank(ratios, 0.25))


def _rank(values: np.ndarray, fraction: float) -> float:
    position = int(fraction * len(values))
    return float(np.partition(values, position)[position])
