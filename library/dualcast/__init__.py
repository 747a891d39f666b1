"""GPU arrays, kernels and automatic differentiation on CuPy."""

# Each module's own `__all__` says what it adds to the namespace.
# ruff: noqa: F401, F403, I001

import sys as _sys
import types as _types
from math import e, inf, nan, pi

from dualcast import nn
from dualcast.core.array import Array
from dualcast.core.errors import ScalarIndexingError, ScalarIndexingWarning, TracingError
from dualcast.core.guard import allow_scalar
from dualcast.core.place import default_device
from dualcast.core.trees import tree_map
from dualcast.devices import why_unavailable
from dualcast.devices.base import KernelError
from dualcast.devices.events import observe
from dualcast.kernel import *
from dualcast.ops import fft, linalg, random
from dualcast.ops import members as _members
from dualcast.ops.broadcast import broadcast, evalpoly
from dualcast.ops.conversion import *
from dualcast.ops.creation import *
from dualcast.ops.einsum import *
from dualcast.ops.eltypes import *
from dualcast.ops.filling import *
from dualcast.ops.functions import *
from dualcast.ops.inspection import API_VERSIONS as _API_VERSIONS
from dualcast.ops.inspection import Info as __array_namespace_info__
from dualcast.ops.interop import *
from dualcast.ops.joining import *
from dualcast.ops.mapreduce import *
from dualcast.ops.matrices import *
from dualcast.ops.numpy_composed import COMPOSED as _COMPOSED
from dualcast.ops.products import *
from dualcast.ops.reductions import *
from dualcast.ops.scans import *
from dualcast.ops.selecting import *
from dualcast.ops.sets import *
from dualcast.ops.sorting import *
from dualcast.ops.statistics import *
from dualcast.ops.views import *
from dualcast.scalar import dtypes as _dtypes
from dualcast.scalar.dtypes import bool_ as bool
from dualcast.scalar.dtypes import complex64, complex128, float16, float32, float64
from dualcast.scalar.dtypes import int8, int16, int32, int64, uint8, uint16, uint32, uint64
from dualcast.scalar.dual import Dual
from dualcast.transforms import *

newaxis = None
__array_api_version__ = _API_VERSIONS[-1]

for _module in (fft, linalg, random):  # for `import dualcast.linalg`
    _sys.modules[_module.__name__.replace(".ops", "")] = _module


# What users of CuPy and JAX look for.
_ELSEWHERE = {
    "asnumpy": "dc.to_numpy",
    "identity": "dc.eye",
    "jacfwd": "dc.jacobian, or dc.jvp for one direction",
    "jacrev": "dc.jacobian",
    "ndarray": "dc.Array",
    "vmap": "dc.broadcast for a function of numbers, or else a leading axis",
}


def __getattr__(name: str) -> _dtypes.DType:
    if name == "bfloat16":  # on demand, since it needs ml_dtypes
        return _dtypes.bfloat16()
    advice = f": use {_ELSEWHERE[name]}" if name in _ELSEWHERE else ""
    if f"numpy.{name}" in _COMPOSED:
        advice = f": use np.{name}, which keeps a dualcast array on its device"
    raise AttributeError(f"module 'dualcast' has no attribute {name!r}{advice}")


__all__ = ["fft", "linalg", "nn", "random"]
__all__ += [
    name
    for name, value in globals().copy().items()
    if not name.startswith("_") and not isinstance(value, _types.ModuleType)
]
