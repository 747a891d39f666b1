"""Discrete Fourier transforms. Half precision is transformed, and returned, in single."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from dualcast.core.array import Array, Spec
from dualcast.core.interpreter import bind
from dualcast.core.place import resolve_place
from dualcast.core.primitive import Linear
from dualcast.devices.base import Device, Native
from dualcast.ops.axes import integers, one_axis, resized, some_axes
from dualcast.ops.creation import positions
from dualcast.ops.eltypes import converted, copied, floating
from dualcast.ops.functions import conj
from dualcast.ops.joining import roll
from dualcast.ops.operands import operand
from dualcast.ops.pointwise import fused
from dualcast.ops.slicing import along, axis_key, embed
from dualcast.scalar import dtypes
from dualcast.scalar.operand import op

# fmt: off
__all__ = [
    "fft", "fft2", "fftfreq", "fftn", "fftshift", "hfft", "ifft", "ifft2", "ifftn", "ifftshift",
    "ihfft", "irfft", "irfft2", "irfftn", "rfft", "rfft2", "rfftfreq", "rfftn",
]
# fmt: on

Norm = str | None
# The scaling that makes a transform in the other direction the adjoint.
_OPPOSITE = {"backward": "forward", "ortho": "ortho", "forward": "backward"}


def _run(routine: Any, device: Device, x: Native, result: Spec, *options: Any) -> Native:
    if not x.size:
        return device.xp.zeros(*result)
    return routine(x, *options).astype(result.dtype, copy=False)  # old NumPy gives only double


@dataclass(frozen=True)
class Fourier(Linear):
    axes: tuple[int, ...]
    norm: str
    inverse: bool

    def describe(self, *inputs: Any) -> Spec:
        return Spec(inputs[0].shape, inputs[0].dtype)

    def evaluate(self, device: Device, *natives: Native) -> Native:
        routine = device.xp.fft.ifftn if self.inverse else device.xp.fft.fftn
        return _run(
            routine, device, natives[0], self.describe(*natives), None, self.axes, self.norm
        )

    def adjoint(self, cotangent: Array, position: int, *inputs: Array) -> Array:
        return bind(Fourier(self.axes, _OPPOSITE[self.norm], not self.inverse), cotangent)


@dataclass(frozen=True)
class RealFourier(Linear):
    """Between `size` real numbers and half their spectrum."""

    axis: int
    size: int
    norm: str
    inverse: bool

    def describe(self, *inputs: Any) -> Spec:
        (x,) = inputs
        if self.inverse:
            return Spec(resized(x.shape, self.axis, self.size), dtypes.real_of(x.dtype))
        return Spec(resized(x.shape, self.axis, self.size // 2 + 1), dtypes.complex_of(x.dtype))

    def evaluate(self, device: Device, *natives: Native) -> Native:
        routine = device.xp.fft.irfft if self.inverse else device.xp.fft.rfft
        result = self.describe(*natives)
        return _run(routine, device, natives[0], result, self.size, self.axis, self.norm)

    def adjoint(self, cotangent: Array, position: int, *inputs: Array) -> Array:
        other = RealFourier(self.axis, self.size, _OPPOSITE[self.norm], not self.inverse)
        if self.inverse:
            return self.weighted(bind(other, cotangent), 2)
        return bind(other, self.weighted(cotangent, 0.5))

    def weighted(self, spectrum: Array, weight: float) -> Array:
        """Scales the frequencies that stand for a conjugate pair, and makes the others real.

        cuFFT, unlike NumPy, does not promise to ignore the imaginary parts of those.
        """
        trailing = spectrum.ndim - 1 - self.axis
        frequency = positions(spectrum.shape[self.axis], spectrum._place, trailing)
        factor = dtypes.cast_number(weight, dtypes.real_of(spectrum.dtype))
        return fused(_weighted, spectrum, frequency, self.size, factor)


def _weighted(z: Any, frequency: Any, size: Any, weight: Any) -> Any:
    is_paired = (frequency > 0) & (2 * frequency < size)
    return op.where(is_paired, op.complex(z.real * weight, z.imag * weight), z.real)


def _norm(norm: Norm) -> str:
    if norm is not None and norm not in _OPPOSITE:
        raise ValueError(f"norm is 'backward', 'ortho' or 'forward', not {norm!r}")
    return norm or "backward"


def _fitted(x: Array, axis: int, size: int) -> Array:
    """Cut, or padded with zeros, to a size."""
    if size <= x.shape[axis]:
        return x if size == x.shape[axis] else along(x, axis, slice(size))
    shape = resized(x.shape, axis, size)
    return embed(shape, [axis_key(shape, axis, slice(x.shape[axis]))], [x])


def _sizes(x: Array, s: Any, axes: Any, *, from_half: bool = False) -> dict[int, int]:
    """The number of points along each axis to transform, in the order given."""
    given = None if s is None else integers(s)
    axes = some_axes(range(-len(given), 0) if axes is None and given else axes, x.ndim)
    if given is not None and len(given) != len(axes):
        raise ValueError(f"the sizes {given} do not match the axes {axes}")
    sizes = {axis: x.shape[axis] for axis in axes}
    if given is not None:
        sizes.update((axis, n) for axis, n in zip(axes, given, strict=True) if n != -1)
    elif from_half and axes:
        sizes[axes[-1]] = 2 * (sizes[axes[-1]] - 1)
    if min(sizes.values(), default=1) < 1:
        raise ValueError(f"a transform needs at least one point, not {tuple(sizes.values())}")
    return sizes


def _complex(x: Array, sizes: dict[int, int], norm: Norm, inverse: bool) -> Array:
    x = converted(x, dtypes.complex_of(floating(x.dtype)))
    for axis, size in sizes.items():
        x = _fitted(x, axis, size)
    return bind(Fourier(tuple(sorted(sizes)), _norm(norm), inverse), x) if sizes else x


def _half_axis(sizes: dict[int, int]) -> tuple[int, int]:
    if not sizes:
        raise ValueError("a real transform needs at least one axis")
    return sizes.popitem()


def _transform(x: Any, s: Any, axes: Any, norm: Norm, inverse: bool) -> Array:
    x = operand(x)
    result = _complex(x, _sizes(x, s, axes), norm, inverse)
    return copied(x) if result is x else result


def fftn(x: Any, /, s: Any = None, axes: Any = None, norm: Norm = None) -> Array:
    """The transform over some axes, by default all, each cut or padded to its size in `s`."""
    return _transform(x, s, axes, norm, inverse=False)


def ifftn(x: Any, /, s: Any = None, axes: Any = None, norm: Norm = None) -> Array:
    """The inverse of `fftn`."""
    return _transform(x, s, axes, norm, inverse=True)


def rfftn(x: Any, /, s: Any = None, axes: Any = None, norm: Norm = None) -> Array:
    """`fftn` of real numbers, without the negative frequencies of the last axis named."""
    x = operand(x)
    if dtypes.is_complex(x.dtype):
        raise TypeError(f"a real transform does not take {x.dtype}: use fft, or take dc.real")
    sizes = _sizes(x, s, axes)
    axis, size = _half_axis(sizes)
    x = _fitted(converted(x, dtypes.widened(floating(x.dtype))), axis, size)
    return _complex(bind(RealFourier(axis, size, _norm(norm), False), x), sizes, norm, False)


def irfftn(x: Any, /, s: Any = None, axes: Any = None, norm: Norm = None) -> Array:
    """The inverse of `rfftn`. `s` is the result's shape, whose last size is even by default."""
    x = operand(x)
    sizes = _sizes(x, s, axes, from_half=True)
    axis, size = _half_axis(sizes)
    half = _complex(_fitted(x, axis, size // 2 + 1), sizes, norm, True)
    primitive = RealFourier(axis, size, _norm(norm), True)
    return bind(primitive, primitive.weighted(half, 1))


def _one(transform: Any, name: str) -> Any:
    def along_one(x: Any, /, n: int | None = None, axis: int = -1, norm: Norm = None) -> Array:
        if n is not None and n < 1:
            raise ValueError(f"a transform needs at least one point, not {n}")
        x = operand(x)
        return transform(x, n, one_axis(axis, x.ndim), norm)

    along_one.__name__ = along_one.__qualname__ = name
    along_one.__doc__ = f"`{transform.__name__}` along one axis, over `n` points."
    return along_one


def _two(transform: Any, name: str) -> Any:
    def along_two(x: Any, /, s: Any = None, axes: Any = (-2, -1), norm: Norm = None) -> Array:
        return transform(x, s, axes, norm)

    along_two.__name__ = along_two.__qualname__ = name
    along_two.__doc__ = f"`{transform.__name__}` over the last two axes."
    return along_two


fft, ifft, rfft, irfft = (_one(one, one.__name__[:-1]) for one in (fftn, ifftn, rfftn, irfftn))
fft2, ifft2, rfft2, irfft2 = (
    _two(one, one.__name__[:-1] + "2") for one in (fftn, ifftn, rfftn, irfftn)
)


def hfft(x: Any, /, n: int | None = None, axis: int = -1, norm: Norm = None) -> Array:
    """The real spectrum of a Hermitian signal, given its first half."""
    return irfft(conj(x), n, axis, _OPPOSITE[_norm(norm)])


def ihfft(x: Any, /, n: int | None = None, axis: int = -1, norm: Norm = None) -> Array:
    """The inverse of `hfft`."""
    return conj(rfft(x, n, axis, _OPPOSITE[_norm(norm)]))


def _frequencies(count: int, wrap: int, n: int, d: Any, dtype: Any, device: str | None) -> Array:
    if n < 1:
        raise ValueError(f"a transform needs at least one point, not {n}")
    index = positions(count, resolve_place(device, like=operand(d)._place))
    return fused(_frequency, index, wrap, n, d, dtype=dtypes.as_dtype(dtype))


def _frequency(index: Any, wrap: Any, n: Any, spacing: Any) -> Any:
    return op.where(index < wrap, index, index - n) / (n * spacing)


def fftfreq(n: int, /, d: Any = 1.0, *, dtype: Any = None, device: str | None = None) -> Array:
    """The frequency of each element of `fft`, for `n` samples that lie `d` apart."""
    return _frequencies(n, (n + 1) // 2, n, d, dtype, device)


def rfftfreq(n: int, /, d: Any = 1.0, *, dtype: Any = None, device: str | None = None) -> Array:
    """The frequency of each element of `rfft`."""
    return _frequencies(n // 2 + 1, n, n, d, dtype, device)


def _shift(x: Any, axes: Any, sign: int) -> Array:
    x = operand(x)
    axes = some_axes(axes, x.ndim)
    return roll(x, [sign * (x.shape[axis] // 2) for axis in axes], axes)


def fftshift(x: Any, /, axes: Any = None) -> Array:
    """Moves frequency 0 to the middle of some axes, by default all."""
    return _shift(x, axes, 1)


def ifftshift(x: Any, /, axes: Any = None) -> Array:
    """The inverse of `fftshift`."""
    return _shift(x, axes, -1)
