"""Compatibility and regression CI for GPU array code.

PYTEST_DONT_REWRITE, since a worker imports it before pytest could.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gradmatrix.cases import array, case, draw, scalar, values
    from gradmatrix.worker.oracle import check_gradient
    from gradmatrix.worker.stacks.base import Stack
    from gradmatrix.worker.watch import allow_scalar

__all__ = ["Stack", "allow_scalar", "array", "case", "check_gradient", "draw", "scalar", "values"]

# Names load on first use, so that the command line starts without NumPy.
_HOMES = {
    **dict.fromkeys(["array", "case", "draw", "scalar", "values"], "cases"),
    "check_gradient": "worker.oracle",
    "Stack": "worker.stacks.base",
    "allow_scalar": "worker.watch",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
