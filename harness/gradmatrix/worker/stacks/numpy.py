"""NumPy: values, and gradients written by hand."""

from __future__ import annotations

import numpy as np

from gradmatrix.worker.stacks.base import Stack


class NumPy(Stack):
    name = "numpy"
    xp = np
    packages: tuple[str, ...] = ("numpy",)
    refusals: tuple[str, ...] = (
        r"array type \w+ is unsupported in linalg",
        r"ufunc '\w+' not supported for the input types",
    )


STACK = NumPy()
