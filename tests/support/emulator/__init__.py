"""Runs the real CUDA device with no GPU: g++ compiles its kernels, behind a stand-in for CuPy.

It finds wrong indexing, missing barriers, undefined C++ and misuse of CuPy. It cannot show speed,
the GPU's own maths library, or faults of ordering between streams.
"""

import importlib
import shutil
import sys
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import pytest

from dualcast import devices

PATH = Path(__file__).with_name("path")  # on PYTHONPATH, it makes `import cupy` give the stand-in


def _cupy_modules():
    return {name: sys.modules[name] for name in list(sys.modules) if name.split(".")[0] == "cupy"}


@cache
def _stand_in():
    with pytest.MonkeyPatch.context() as patch:
        for name in _cupy_modules():
            patch.delitem(sys.modules, name)
        patch.setattr(sys, "path", [str(PATH), *sys.path])
        importlib.import_module("cupy")
        modules = _cupy_modules()
        device = importlib.import_module("dualcast.devices.cuda.device").CudaDevice()
        for name in modules:
            del sys.modules[name]
    return modules, device


@contextmanager
def emulated_cuda():
    """Meanwhile, `import cupy` gives the stand-in, and the device named "cuda" runs over it."""
    if not shutil.which("g++") or sys.platform != "linux":
        pytest.skip("the CUDA emulator needs g++ on Linux")
    modules, device = _stand_in()
    with pytest.MonkeyPatch.context() as patch:
        for name, module in modules.items():
            patch.setitem(sys.modules, name, module)
        patch.setitem(devices.OPENED, "cuda", device)
        yield device
