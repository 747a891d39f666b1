"""What gpu_speed.py times. Each is written once for every library, and once more by hand.

A function takes a namespace with NumPy's names, and `sigmoid`, `softmax` and `evalpoly`. Its
reference gets the inputs in double, and gives the value and then the gradients in closed form.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

Inputs = list[tuple[tuple[int, ...], str]]  # shapes and eltypes


class Workload(NamedTuple):
    name: str
    group: str  # dot, gradient or axes
    inputs: Inputs
    argnums: tuple[int, ...]
    function: Callable[..., Any]
    reference: Callable[..., list[Any]]


def dot(xp: Any, x: Any, y: Any) -> Any:
    return xp.vdot(x, y)


def dot_reference(xp: Any, x: Any, y: Any) -> list[Any]:
    return [(x.conj() * y).sum()]


def polynomial(xp: Any, x: Any, c: Any) -> Any:
    return xp.sum(xp.evalpoly(x, c))


def polynomial_reference(xp: Any, x: Any, c: Any) -> list[Any]:
    moments = xp.stack([(x**k).sum() for k in range(len(c))])
    slope = sum(k * c[k] * x ** (k - 1) for k in range(1, len(c)))
    return [(c * moments).sum(), slope, moments]


def complex_field(xp: Any, z: Any, w: Any) -> Any:
    return xp.sum(xp.abs(xp.exp(z) * xp.log(z + 2) + w * z) ** 2)


def complex_field_reference(xp: Any, z: Any, w: Any) -> list[Any]:
    u = xp.exp(z) * xp.log(z + 2) + w * z
    slope = xp.exp(z) * (xp.log(z + 2) + 1 / (z + 2)) + w
    return [(abs(u) ** 2).sum(), 2 * u * slope.conj(), 2 * (u * z.conj()).real]


def scaled_norm(xp: Any, a: Any, x: Any, y: Any) -> Any:
    return xp.linalg.norm(a * x * y)


def scaled_norm_reference(xp: Any, a: Any, x: Any, y: Any) -> list[Any]:
    norm = xp.sqrt((abs(x * y) ** 2).sum())
    return [abs(a) * norm, xp.sign(a) * norm]


def gated_cell(xp: Any, c: Any, f: Any, i: Any, g: Any) -> Any:
    u = xp.sigmoid(i) * xp.tanh(g)
    return xp.sum(xp.where(c > 0.75, xp.sigmoid(f) * c + u, u))


def gated_cell_reference(xp: Any, c: Any, f: Any, i: Any, g: Any) -> list[Any]:
    forget, admit, new = 1 / (1 + xp.exp(-f)), 1 / (1 + xp.exp(-i)), xp.tanh(g)
    kept = (c > 0.75) * forget
    slopes = [kept, kept * (1 - forget) * c, admit * (1 - admit) * new, admit * (1 - new**2)]
    return [(kept * c + admit * new).sum(), *slopes]


def softmax(xp: Any, x: Any, w: Any) -> Any:
    return xp.sum(xp.softmax(x) * w)


def softmax_reference(xp: Any, x: Any, w: Any) -> list[Any]:
    p = xp.exp(x) / xp.exp(x).sum(1, keepdims=True)
    return [(p * w).sum(), p * (w - (p * w).sum(1, keepdims=True))]


def layer_norm(xp: Any, x: Any, gain: Any, bias: Any, w: Any) -> Any:
    centred = x - xp.mean(x, axis=1, keepdims=True)
    spread = xp.sqrt(xp.mean(centred**2, axis=1, keepdims=True) + 1e-5)
    return xp.sum((centred / spread * gain + bias) * w)


def layer_norm_reference(xp: Any, x: Any, gain: Any, bias: Any, w: Any) -> list[Any]:
    centred = x - x.mean(1, keepdims=True)
    spread = xp.sqrt((centred**2).mean(1, keepdims=True) + 1e-5)
    unit, d = centred / spread, gain * w
    slope = (d - d.mean(1, keepdims=True) - unit * (d * unit).mean(1, keepdims=True)) / spread
    return [((unit * gain + bias) * w).sum(), slope, (unit * w).sum(0), w.sum(0)]


def bias(xp: Any, x: Any, b: Any) -> Any:
    return xp.sum(xp.tanh(x + b))


def bias_reference(xp: Any, x: Any, b: Any) -> list[Any]:
    return [xp.tanh(x + b).sum(), (1 - xp.tanh(x + b) ** 2).sum(0)]


def transposed(xp: Any, x: Any, y: Any) -> Any:
    return xp.sum(xp.tanh(x * y.T))


def transposed_reference(xp: Any, x: Any, y: Any) -> list[Any]:
    return [xp.tanh(x * y.T).sum(), (1 - xp.tanh(x * y.T) ** 2) * y.T]


def workloads(size: int) -> list[Workload]:
    """At 2^26 elements, a matrix is 16,384 × 4,096."""
    columns = max(1, math.isqrt(size) // 2)
    rows = max(1, size // columns)
    real, complex_ = ((size,), "float32"), ((size,), "complex64")
    matrix, row = ((rows, columns), "float32"), ((columns,), "float32")
    pairs = [("float32", "complex64"), ("float16", "float32"), ("complex64", "float64")]
    dots = [
        Workload(f"vdot {a} {b}", "dot", [((size,), a), ((size,), b)], (), dot, dot_reference)
        for a, b in pairs
    ]
    gradients = [
        (polynomial, polynomial_reference, [real, ((8,), "float32")], (0, 1)),
        (complex_field, complex_field_reference, [complex_, real], (0, 1)),
        (scaled_norm, scaled_norm_reference, [((), "float32"), real, complex_], (0,)),
        (gated_cell, gated_cell_reference, [real] * 4, (0, 1, 2, 3)),
    ]
    axes = [
        (softmax, softmax_reference, [matrix, matrix], (0,)),
        (layer_norm, layer_norm_reference, [matrix, row, row, matrix], (0, 1, 2)),
        (bias, bias_reference, [matrix, row], (1,)),
        (transposed, transposed_reference, [matrix, ((columns, rows), "float32")], (0,)),
    ]
    return dots + [
        Workload(function.__name__.replace("_", " "), group, inputs, argnums, function, reference)
        for group, members in (("gradient", gradients), ("axes", axes))
        for function, reference, inputs, argnums in members
    ]
