"""An array as strict as CuPy's, and a way to run NumPy's routines on it."""

import math
import sys
from types import SimpleNamespace

import numpy as np

from . import machine, memory


def _supported(dtype):
    dtype = np.dtype(dtype)
    if dtype.char not in "?bhilqBHILQefdFD" or dtype.kind == "V":
        raise ValueError(f"Unsupported dtype {dtype}")
    return dtype


class ndarray:
    __module__ = "cupy"
    __array_priority__ = 100
    __hash__ = None

    def __init__(self, shape, dtype=float, memptr=None, strides=None):
        shape, dtype = tuple(map(int, np.atleast_1d(shape))), _supported(dtype)
        if min(shape, default=0) < 0:
            raise ValueError("Negative dimensions are not allowed")
        self.data = memptr or memory.alloc(math.prod(shape) * dtype.itemsize)
        place = {"data": (self.data.ptr or 512, False), "strides": strides, "version": 3}
        interface = {"shape": shape, "typestr": dtype.str, **place}
        self._values = np.asarray(SimpleNamespace(__array_interface__=interface, owner=self.data))
        self.dtype, self.itemsize, self.nbytes = dtype, dtype.itemsize, self._values.nbytes
        self.shape, self.ndim, self.size = shape, len(shape), self._values.size
        self.strides = self._values.strides if strides is None else tuple(strides)

    @property
    def flags(self):
        own = self._values.flags
        return SimpleNamespace(c_contiguous=own.c_contiguous, f_contiguous=own.f_contiguous)

    @property
    def device(self):
        return machine.Device(self.data.device_id)

    @property
    def __cuda_array_interface__(self):
        described = {"shape": self.shape, "typestr": self.dtype.str, "strides": self.strides}
        return {**described, "data": (self.data.ptr, False), "version": 3, "stream": 1}

    def __dlpack_device__(self):
        return 2, self.data.device_id

    def __dlpack__(self, *, stream=None, max_version=None, dl_device=None, copy=None):
        return self._values.__dlpack__(max_version=max_version)

    def get(self):
        machine.record("download", machine.get_current_stream().ptr)
        return self._values.copy()

    def set(self, arr):
        if not isinstance(arr, np.ndarray) or arr.dtype != self.dtype:
            raise TypeError("Only a numpy.ndarray of the same dtype can be set to cupy.ndarray")
        if arr.shape != self.shape or not self.flags.c_contiguous:
            raise ValueError("Shape mismatch, or not contiguous")
        machine.record("upload", machine.get_current_stream().ptr)
        self._values[...] = arr

    def __array__(self, *args, **kwargs):
        raise TypeError("Implicit conversion to a NumPy array is not allowed.")

    def __array_ufunc__(self, ufunc, method, *inputs, **options):
        if any(not isinstance(one, (ndarray, np.ndarray, *_SCALARS)) for one in inputs):
            return NotImplemented
        return getattr(getattr(sys.modules["cupy"], ufunc.__name__), method)(*inputs, **options)

    def __getitem__(self, index):
        return _call(np.ndarray.__getitem__, self, _wrapped_round(index, self.shape))

    def __setitem__(self, index, value):
        _call(np.ndarray.__setitem__, self, _wrapped_round(index, self.shape), value)

    def __len__(self):
        return len(self._values)

    def __iter__(self):
        return (self[i] for i in range(len(self)))

    def __repr__(self):
        return repr(self.get())


def _wrapped_round(index, shape):
    """CuPy never checks an array of indices, and gives a 0-d view where NumPy gives a scalar."""
    parts = [
        copy_of(np.asarray(part)) if isinstance(part, (list, np.ndarray)) else part
        for part in (index if isinstance(index, tuple) else (index,))
    ]
    if not any(part is ... for part in parts):
        parts.append(...)
    is_mask = [isinstance(part, ndarray) and part.dtype == bool for part in parts]
    axes = [
        part.ndim if mask else int(not (part is None or part is ... or isinstance(part, bool)))
        for part, mask in zip(parts, is_mask, strict=True)
    ]
    axis = 0
    for i, part in enumerate(parts):
        if isinstance(part, ndarray) and not is_mask[i] and axis < len(shape) and shape[axis]:
            parts[i] = copy_of(np.asarray(part._values.astype(np.int64) % shape[axis]))
        axis += len(shape) - sum(axes) if part is ... else axes[i]
    return tuple(parts)


def copy_of(host):
    array = ndarray(host.shape, host.dtype)
    array._values[...] = host
    return array


def _call(function, *args, **options):
    given = []

    def unwrap(value):
        if isinstance(value, np.ndarray):
            raise TypeError(f"Unsupported type {type(value)}")
        if type(value) in (list, tuple):
            return type(value)(map(unwrap, value))
        if isinstance(value, ndarray):
            given.append(value)
            return value._values
        return value

    def wrap(value):
        if isinstance(value, (list, tuple)):
            return (list if isinstance(value, list) else tuple)(map(wrap, value))
        if isinstance(value, np.generic) or type(value) is int:
            value = np.asarray(value)
        if not isinstance(value, np.ndarray):
            return value
        for array in given:
            block, offset = array.data.mem, value.ctypes.data - array.data.mem.ptr
            if value is array._values:
                return array
            if 0 <= offset < block.size:
                start = memory.MemoryPointer(block, offset)
                return ndarray(value.shape, value.dtype, start, value.strides)
        return copy_of(value)

    args, options = unwrap(args), {name: unwrap(value) for name, value in options.items()}
    with np.errstate(all="ignore"):
        return wrap(function(*args, **options))


class Routine:
    """A function or ufunc of NumPy's that takes and gives only our arrays."""

    def __init__(self, function):
        self._function = function

    def __call__(self, *args, **options):
        return _call(self._function, *args, **options)

    def __getattr__(self, name):
        if name not in ("__call__", "accumulate", "at", "outer", "reduce", "reduceat"):
            raise AttributeError(name)
        return Routine(getattr(self._function, name))


_SCALARS = (bool, int, float, complex, np.generic)
_METHODS = """all any argmax argmin argsort astype clip conj copy cumprod cumsum diagonal dot fill
    flatten max mean min nonzero prod ravel repeat reshape sort squeeze sum swapaxes take trace
    transpose view __abs__ __invert__ __neg__ __pos__"""
_COMPARISONS = "eq ne lt le gt ge"
_ARITHMETIC = "add sub mul truediv floordiv mod pow matmul and or xor lshift rshift"


def _method(name):
    return lambda *args, **options: _call(getattr(np.ndarray, name), *args, **options)


def _operator(name):
    def operate(self, other):
        known = isinstance(other, (ndarray, np.ndarray, *_SCALARS))
        return _call(getattr(np.ndarray, name), self, other) if known else NotImplemented

    return operate


for _name in _METHODS.split():
    setattr(ndarray, _name, _method(_name))
for _name in _COMPARISONS.split() + [
    side + n for n in _ARITHMETIC.split() for side in ("", "r", "i")
]:
    setattr(ndarray, f"__{_name}__", _operator(f"__{_name}__"))
for _name in ("T", "real", "imag"):
    setattr(ndarray, _name, property(lambda self, name=_name: _call(getattr, self, name)))
for _name in ("item", "tolist", "__bool__", "__int__", "__float__", "__complex__"):
    setattr(ndarray, _name, lambda self, name=_name: getattr(self.get(), name)())
