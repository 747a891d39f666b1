"""Running sums and products, and differences."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from dualcast.core.array import Array, Spec
from dualcast.core.interpreter import bind, constant
from dualcast.core.place import Place
from dualcast.core.primitive import Arrays, Derivatives, Linear, OwnKernel
from dualcast.devices.base import Device, Native
from dualcast.ops.axes import one_axis, resized
from dualcast.ops.creation import full
from dualcast.ops.eltypes import astype, converted, copied, finfo, promoted, widened
from dualcast.ops.functions import maximum, minimum, rint
from dualcast.ops.joining import concat
from dualcast.ops.operands import as_arrays, operand
from dualcast.ops.pointwise import fused
from dualcast.ops.scan_kernel import scan
from dualcast.ops.slicing import along
from dualcast.ops.views import atleast_1d, broadcast_to, flip, ravel
from dualcast.scalar import dtypes
from dualcast.scalar.dtypes import DType
from dualcast.scalar.operand import op

__all__ = ["cumprod", "cumsum", "cumulative_prod", "cumulative_sum", "diff"]


@dataclass(frozen=True)
class RunningSum(OwnKernel, Linear):
    axis: int

    def describe(self, *inputs: Array) -> Spec:
        return inputs[0]._spec

    def evaluate(self, device: Device, *natives: Native) -> Native:
        return np.cumsum(natives[0], self.axis, natives[0].dtype)

    def launch(self, place: Place, *natives: Native) -> list[Native]:
        return [scan(place, natives[0], self.axis, np.add)]

    def adjoint(self, cotangent: Array, position: int, *inputs: Array) -> Array:
        return flip(bind(self, flip(cotangent, self.axis)), self.axis)


@dataclass(frozen=True)
class RunningProduct(OwnKernel):
    axis: int

    def describe(self, *inputs: Array) -> Spec:
        return inputs[0]._spec

    def evaluate(self, device: Device, *natives: Native) -> Native:
        return np.cumprod(natives[0], self.axis, natives[0].dtype)

    def launch(self, place: Place, *natives: Native) -> list[Native]:
        return [scan(place, natives[0], self.axis, np.multiply)]

    def tangent(self, tangents: Derivatives, inputs: Arrays, outputs: Arrays) -> Derivatives:
        # dy[k] = x[k] dy[k-1] + y[k-1] dx[k], solved by doubling. It never divides, so it holds
        # at zeros, and so do its own derivatives.
        if not inputs[0].size:
            return tangents
        factors, own_powers, powers = balanced(inputs[0], self.axis)
        lift = _lift(own_powers, powers, self.axis, factors.dtype)
        total = shifted(bind(self, factors), self.axis, 1, 1)
        total = total * times_power_of_two(tangents[0], -own_powers - lift)
        for level in range((factors.shape[self.axis] - 1).bit_length()):
            if level:
                factors = factors * shifted(factors, self.axis, 2 ** (level - 1), 1)
            head = along(total, self.axis, slice(2**level))
            earlier = along(total, self.axis, slice(-(2**level)))
            own, reach = (along(one, self.axis, slice(2**level, None)) for one in (total, factors))
            total = concat([head, own + reach * earlier], self.axis)
        return [times_power_of_two(total, powers + lift)]


def balanced(x: Array, axis: int) -> tuple[Array, Array, Array]:
    """Factors and powers of two that make up `x`, and the powers' running sum, which is constant.

    Any stretch of the factors has a product of about 1, or 0, where one of `x` may be out of range.
    """
    powers = rint(bind(RunningSum(axis), fused(_logarithm, constant(x))))
    own = powers - shifted(powers, axis, 1, 0)
    return times_power_of_two(x, -own), own, powers


def _logarithm(x: Any) -> Any:
    size = astype(abs(x), dtypes.float64)
    return op.where(op.isfinite(size) & (size > 0), op.log2(size), 0)


def _lift(own_powers: Array, powers: Array, axis: int, dtype: DType) -> Array:
    """For each line, a power that keeps a product from underflowing while its slopes do not."""
    from dualcast.ops import reductions  # whose own rules are built on scans

    highest = reductions.max(maximum(own_powers, powers), axis, keepdims=True)
    room = maximum(_top_power(dtype) // 2 - highest, 0)  # the other half is for the cotangent
    return minimum(-reductions.min(own_powers, axis, keepdims=True), room)


def _top_power(dtype: DType) -> int:
    return -round(math.log2(finfo(dtype).smallest_normal))


def times_power_of_two(x: Any, power: Array) -> Array:
    """It is exact unless the result is out of range, even where 2 ** power is."""
    return fused(_times_power_of_two, x, power)


def _times_power_of_two(x: Any, power: Any) -> Any:
    real = dtypes.real_of(x.dtype)
    for _ in range(3):  # enough to cross the eltype's whole range
        step = op.minimum(op.maximum(power, -_top_power(real)), _top_power(real))
        x, power = x * op.exp2(astype(step, real)), power - step
    return x


def _led(x: Array, axis: int, count: int, fill: int) -> Array:
    lead = full(resized(x.shape, axis, count), fill, x.dtype, device=x.device, memory=x.memory)
    return concat([lead, x], axis)


def shifted(x: Array, axis: int, count: int, fill: int) -> Array:
    """The elements moved `count` places up an axis, with `fill` coming in."""
    return along(_led(x, axis, count, fill), axis, slice(x.shape[axis]))


def total_type(x: Array, dtype: Any) -> DType:
    """The eltype of a sum or a product: small integers widen to 64 bits."""
    if dtype is not None:
        return dtypes.as_dtype(dtype)
    return {"b": dtypes.int64, "i": dtypes.int64, "u": dtypes.uint64}.get(x.dtype.kind, x.dtype)


def _scan(kind: Any, x: Any, axis: int | None, dtype: Any, initial: int | None) -> Array:
    x = atleast_1d(x)
    if axis is None and x.ndim > 1:
        raise ValueError(f"name the axis to accumulate along: the shape is {x.shape}")
    axis, dtype = one_axis(axis or 0, x.ndim), total_type(x, dtype)
    terms = converted(x, dtype)
    terms = converted(terms, total_type(terms, None)) if dtype.itemsize == 1 else widened(terms)
    result = converted(bind(kind(axis), terms), dtype)
    return result if initial is None else _led(result, axis, 1, initial)


def cumulative_sum(
    x: Any, /, *, axis: int | None = None, dtype: Any = None, include_initial: bool = False
) -> Array:
    """The running sum along an axis, after a 0 with `include_initial`."""
    return _scan(RunningSum, x, axis, dtype, 0 if include_initial else None)


def cumulative_prod(
    x: Any, /, *, axis: int | None = None, dtype: Any = None, include_initial: bool = False
) -> Array:
    """The running product along an axis, after a 1 with `include_initial`."""
    return _scan(RunningProduct, x, axis, dtype, 1 if include_initial else None)


def cumsum(x: Any, /, axis: int | None = None, dtype: Any = None) -> Array:
    """The running sum along an axis, or in flat order."""
    return cumulative_sum(ravel(x) if axis is None else x, axis=axis, dtype=dtype)


def cumprod(x: Any, /, axis: int | None = None, dtype: Any = None) -> Array:
    """The running product along an axis, or in flat order."""
    return cumulative_prod(ravel(x) if axis is None else x, axis=axis, dtype=dtype)


def diff(x: Any, /, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Array:
    """The n-th difference between neighbours along an axis."""
    if n < 0:
        raise ValueError(f"the order of a difference cannot be {n}")
    x = operand(x)
    axis = one_axis(axis, x.ndim)
    if n and (prepend is not None or append is not None):
        parts = promoted(*as_arrays(*(part for part in (prepend, x, append) if part is not None)))
        edge = resized(x.shape, axis, 1)
        x = concat([part if part.ndim else broadcast_to(part, edge) for part in parts], axis)
    for _ in range(n):
        later, earlier = along(x, axis, slice(1, None)), along(x, axis, slice(-1))
        x = later != earlier if x.dtype == dtypes.bool_ else later - earlier
    return x if n else copied(x)
