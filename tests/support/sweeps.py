"""Builds sweeps from Python functions, and runs them on a device with the strides given."""

from functools import cache

import numpy as np

from dualcast.devices import get_device
from dualcast.devices.base import Sweep
from dualcast.scalar import dtypes
from dualcast.scalar.builder import Builder

NAMES = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 bfloat16 float32 float64"
ELTYPES = [dtypes.as_dtype(name) for name in [*NAMES.split(), "complex64", "complex128"]]


def sweep_of(function, types, folds=None, axes=(), stored=None):
    builder = Builder()
    results = function(*(builder.parameter(dtypes.as_dtype(one)) for one in types))
    built = builder.finish("test", results)
    stored = tuple(map(dtypes.as_dtype, stored or [result.dtype for result in built.results]))
    return Sweep(built, tuple(folds or [None] * len(results)), stored, axes)


def mirrored(cuda, host, memory="device"):
    """A native array with the elements, strides and offset that a NumPy view has."""
    if not isinstance(host, np.ndarray):
        return host
    base = host
    while isinstance(base.base, np.ndarray):
        base = base.base
    block = cuda.upload(base.ravel("K"), memory)
    start = block.data + (host.ctypes.data - base.ctypes.data if host.size else 0)
    return cuda.xp.ndarray(host.shape, block.dtype, start, host.strides)


def on_cuda(cuda, sweep, shape, operands, memory="device"):
    natives = cuda.sweep(sweep, shape, [mirrored(cuda, one, memory) for one in operands], memory)
    return [cuda.download(*pair) for pair in zip(natives, sweep.dtypes, strict=True)]


def on_cpu(sweep, shape, operands):
    return get_device("cpu").sweep(sweep, shape, operands, "device")


def assert_as_on_cpu(cuda, sweep, shape, operands):
    """For data whose sums are exact in any order."""
    pairs = zip(on_cuda(cuda, sweep, shape, operands), on_cpu(sweep, shape, operands), strict=True)
    for found, expected in pairs:
        assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
        wide = dtypes.widened(found.dtype)
        np.testing.assert_array_equal(found.astype(wide), expected.astype(wide))


@cache
def mixed(axes, types=("float32", "int16")):
    """Stores one result and folds two."""
    folds = (None, "add", "maximum") if axes else None
    return sweep_of(lambda x, y: [x * y + 1, x + y, x - y], types, folds, axes)


def random_view(rng, shape, dtype):
    """Broadcast, transposed, stepped, reversed and offset, each now and then."""
    own = [1 if rng.random() < 0.2 else n for n in shape][rng.random() < 0.2 :]
    steps = rng.choice([1, 1, 1, 1, 1, 2, -1], len(own))
    starts = rng.choice([0, 0, 0, 0, 1, 4], len(own))
    order = rng.permutation(len(own)) if rng.random() < 0.4 else np.arange(len(own))
    full = [start + n * abs(step) for n, step, start in zip(own, steps, starts, strict=True)]
    base = rng.integers(-8, 9, [full[axis] for axis in order]).astype(dtype)
    view = np.asarray(base).transpose(np.argsort(order))
    view = view[(*(slice(start, None) for start in starts), ...)]
    return view[(*(slice(None, None, step) for step in steps), ...)]
