"""NOT CuPy: the tests' stand-in for it, which computes on the CPU.

It has only what CuPy 13.6 has. Its routines are NumPy's, so they say nothing of CuPy's own results.
"""

from types import SimpleNamespace

import numpy as _np

from . import cuda as cuda
from . import memory as _memory
from .arrays import Routine as _Routine
from .arrays import copy_of as _copy_of
from .arrays import ndarray

__version__ = "0+emulated"

_ROUTINES = """
    abs absolute add all allclose any arange arccos arccosh arcsin arcsinh arctan arctan2 arctanh
    argmax argmin argwhere array_equal ascontiguousarray asfortranarray bincount bitwise_and
    bitwise_or bitwise_xor broadcast_arrays broadcast_to ceil clip concatenate conj conjugate copy
    copyto cos cosh count_nonzero cumprod cumsum diag diagonal diff divide dot einsum empty
    empty_like equal exp expand_dims eye flatnonzero flip floor frexp full full_like greater
    greater_equal imag isfinite isin isinf isnan kron ldexp less less_equal lexsort linspace log
    log2 logical_and logical_not logical_or matmul max maximum may_share_memory mean min minimum
    moveaxis multiply negative nonzero not_equal ones ones_like outer power prod ravel real repeat
    reshape roll searchsorted shares_memory sign sin sinh sort sqrt squeeze stack subtract sum
    swapaxes take take_along_axis tan tanh tensordot tile trace transpose tril triu true_divide
    unique unravel_index vdot where zeros zeros_like
"""
_LINALG = "cholesky det eigh eigvalsh inv lstsq matrix_rank norm pinv qr slogdet solve svd"
_FFT = "fft fft2 fftn hfft ifft ifft2 ifftn ihfft irfft irfft2 irfftn rfft rfft2 rfftn"
_TYPES = """bool_ complex64 complex128 dtype float16 float32 float64 int8 int16 int32 int64 uint8
    uint16 uint32 uint64"""


def _routines(module, names):
    return {name: _Routine(getattr(module, name)) for name in names.split()}


globals().update(_routines(_np, _ROUTINES), **{name: getattr(_np, name) for name in _TYPES.split()})
argsort = _Routine(lambda *given, **options: _np.argsort(*given, **{**options, "kind": "stable"}))
linalg = SimpleNamespace(**_routines(_np.linalg, _LINALG), LinAlgError=_np.linalg.LinAlgError)
fft = SimpleNamespace(**_routines(_np.fft, _FFT))
lib = SimpleNamespace(
    stride_tricks=SimpleNamespace(**_routines(_np.lib.stride_tricks, "as_strided"))
)


def array(obj, dtype=None):
    return asarray(obj, dtype).copy()


def asarray(a, dtype=None):
    if not isinstance(a, ndarray) and hasattr(a, "__cuda_array_interface__"):
        given = a.__cuda_array_interface__
        block = _memory.UnownedMemory(given["data"][0], 0, a)
        a = ndarray(
            given["shape"], given["typestr"], cuda.MemoryPointer(block, 0), given["strides"]
        )
        block.size = a.nbytes
    if isinstance(a, ndarray):
        return a if dtype is None else a.astype(dtype, copy=False)
    return _copy_of(_np.asarray(a, dtype))


def asnumpy(a):
    return a.get() if isinstance(a, ndarray) else _np.asarray(a)


def from_dlpack(array):
    values = _np.from_dlpack(array)
    interface = values.__array_interface__
    return asarray(SimpleNamespace(__cuda_array_interface__=interface, owner=values))
