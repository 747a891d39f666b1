"""GPU arrays, kernels and automatic differentiation on CuPy."""

from dualcast.core.array import Array
from dualcast.core.errors import ScalarIndexingError, ScalarIndexingWarning, TracingError
from dualcast.core.guard import allow_scalar
from dualcast.core.place import default_device
from dualcast.core.trees import tree_map
from dualcast.devices import why_unavailable
from dualcast.devices.base import KernelError
from dualcast.devices.events import observe
from dualcast.ops import pointwise as pointwise
from dualcast.scalar.dual import Dual

__all__ = [
    "Array",
    "Dual",
    "KernelError",
    "ScalarIndexingError",
    "ScalarIndexingWarning",
    "TracingError",
    "allow_scalar",
    "default_device",
    "observe",
    "tree_map",
    "why_unavailable",
]
