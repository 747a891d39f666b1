"""Compiled Python: broadcasts with control flow and captures, and what a kernel's threads do."""

import cmath
import math
from dataclasses import dataclass
from functools import partial

import numpy as np

import dualcast as dc
import gradmatrix as gm

case = partial(gm.case, stacks=["dualcast"])
REAL = ["float16", "bfloat16", "float32", "float64"]
WIDE = ["float32", "float64", "complex64", "complex128"]


def each(function):
    """The same function, run by Python on one element at a time."""
    return lambda *arrays: np.array([function(*point) for point in zip(*arrays, strict=True)])


def piecewise(x, y):
    if abs(x) < 1:
        return x * y
    return y / x if x.real > 0 else y * y


@case(gm.array(8), gm.array(8, eltype="other"), reference=each(piecewise), order=2)
def broadcast_branches(x, y):
    return dc.broadcast(piecewise, x, y)


def halve_until_small(x):
    total = 0
    while abs(x) > 0.3:
        total += x * x
        x /= 2
    return total


@case(gm.array(8, low=0.5, high=4), reference=each(halve_until_small), eltypes=WIDE, order=2)
def broadcast_loops(x):
    return dc.broadcast(halve_until_small, x)


def three_libraries(x):
    return cmath.log(x) + math.exp(x.real) * np.exp(x)


@case(gm.array(6, low=0.5, high=2), reference=each(three_libraries), eltypes=WIDE)
def broadcast_math_cmath_and_numpy(x):
    return dc.broadcast(three_libraries, x)


@case(gm.array((2, 3)), gm.array(3, eltype="real"), reference=lambda z, r: (z * r, abs(z) + r * r))
def broadcast_tuple_results(z, r):
    return dc.broadcast(lambda z, r: (z * r, abs(z) + r * r), z, r)


@case(
    gm.array(5, low=-0.6, high=0.6),
    gm.array(40),
    gm.array(()),
    reference=lambda x, c, scale: scale * np.polyval(c[::-1], x),
    eltypes=WIDE,
)
def broadcast_captures_through_a_helper(x, c, scale):
    def series(t):
        return sum(c[k] * t**k for k in range(len(c)))

    return dc.broadcast(lambda t, scale=scale: scale * series(t), x)


def interpolate(x, table):
    i = int(x)
    return table[i] + (x - i) * (table[i + 1] - table[i])


@case(
    gm.values([0.25, 2.5, 2.75, 3.5]),
    gm.array(5),
    reference=lambda x, table: np.interp(x, np.arange(5), table),
    eltypes=REAL,
)
def broadcast_looks_up_a_table(x, table):
    return dc.broadcast(interpolate, x, dc.Ref(table))


@dataclass(frozen=True)
class Line:
    slope: object
    offsets: object

    def at(self, x, i):
        return self.slope * x + self.offsets[i]


@dc.kernel
def apply_line(line, x: dc.Matrix, out: dc.Matrix):
    i, j = dc.global_idx.y, dc.global_idx.x
    if i >= x.shape[0] or j >= x.shape[1]:
        return
    out[i, j] = line.at(x[i, j], j)


@case(gm.array((3, 5)), gm.array(3), reference=lambda x, b: 2 * x.T + b[::-1], order=0)
def kernel_with_a_dataclass_and_strides(x, b):
    out = dc.zeros_like(x.T)
    apply_line(Line(2, b[::-1]), x.T, out)
    return out


TILE = 8


@dc.kernel
def reverse_tiles(x: dc.Vector):
    tile = dc.shared_array(TILE, x.dtype)
    tile[dc.thread_idx.x] = x[dc.global_idx.x]
    dc.barrier()
    x[dc.global_idx.x] = tile[-1 - dc.thread_idx.x]


@case(gm.array(3 * TILE), reference=lambda x: x.reshape(3, TILE)[:, ::-1].ravel(), order=0)
def kernel_with_shared_memory(x):
    reverse_tiles[3, TILE](x)
    return x


@dc.kernel
def warp_totals(x: dc.Vector, total: dc.Scalar):
    i = dc.global_idx.x
    value = x[i] if i < len(x) else 0
    for distance in (16, 8, 4, 2, 1):
        value += dc.shuffle_down(value, distance)
    if i % 32 == 0:
        dc.atomic_add(total, (), value)


@case(gm.array(100, low=1, high=2), reference=np.sum, order=0)
def kernel_with_shuffles_and_atomics(x):
    total = dc.zeros_like(x[0, ...])
    warp_totals(x, total)
    return total


@dc.kernel
def cube(x, values, slopes):
    i = dc.global_idx.x
    if i < len(x):
        result = dc.Dual(x[i], 1) ** 3
        values[i], slopes[i] = result.value, result.partials[0]


def cube_with_slopes(x):
    values, slopes = dc.empty_like(x), dc.empty_like(x)
    cube(x, values, slopes)
    return values, slopes


@dc.custom_vjp
def cubed(x):
    return cube_with_slopes(x)[0]


cubed.defvjp(cube_with_slopes, lambda slopes, cotangent: (cotangent * dc.conj(slopes),))


@case(gm.array(6), reference=lambda x: x**3, modes=["reverse"])
def kernel_with_duals_joins_a_gradient(x):
    return cubed(x)
