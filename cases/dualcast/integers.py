"""Booleans and every integer eltype, exactly against NumPy. Sums and products wrap round."""

from functools import partial

import numpy as np

import dualcast as dc
import gradmatrix as gm

INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
EVERY = ["bool", *INTEGERS]


def drawn(shape, eltype, least=-100):
    least, most = (0, 1) if eltype == "bool" else (max(least, np.iinfo(eltype).min), 100)
    return gm.draw(lambda rng: rng.integers(least, most + 1, shape).astype(eltype), eltype=eltype)


def over(eltypes, *shapes, reference=None, **drawing):
    """One case for each eltype. A function of `xp` has NumPy for its reference."""

    def register(function):
        for eltype in eltypes:
            gm.case(
                *(drawn(shape, eltype, **drawing) for shape in shapes),
                name=f"integers_{function.__name__}[{eltype}]",
                stacks=["dualcast"],
                eltypes=["float32"],  # no input follows the cell's, so one cell is enough
                order=0,
                reference=reference or partial(function, np),
            )(function)

    return register


@over(INTEGERS, (2, 3), 3)
def arithmetic(xp, x, y):
    odd = y | 1
    return x + y, x - y, x * y, x // odd, x % odd, abs(x), x << (y & 3), x >> (y & 7), xp.sign(x)


@over(EVERY, (2, 3), 3)
def logic(xp, x, y):
    return x & y, x | y, x ^ y, ~x, x < y, x == y, xp.maximum(x, y), xp.where(x > y, x, y)


@over(EVERY, (2, 40))
def folds(xp, x):
    extremes = xp.max(x, 0), xp.argmin(x, 1), xp.any(x), xp.count_nonzero(x)
    return extremes, xp.sum(x, 1), xp.prod(x[:, :3], 1), xp.cumsum(x, 1), xp.diff(x[0, :5])


@over(EVERY, (2, 5), 3)
def order(xp, x, y):
    return xp.sort(x), xp.searchsorted(xp.sort(x[0]), y), xp.isin(x, y)


@over(EVERY, 9)
def sets(xp, x):
    return xp.unique(x, return_counts=True), xp.nonzero(x), x[x > x[::-1]]


@over(EVERY, (3, 4), 4)
def indexing(xp, x, y):
    z = xp.concatenate([x[::-1], y[None]])
    z[[3, 0], 1:] = x[1:, ::-1][:, :3]
    return z, z[:, [2, -1, 2]], xp.roll(x.T, 1)


@over(INTEGERS, 5, least=0)
def as_indices(xp, i):
    return xp.arange(101)[::-1][i]


@over(EVERY, (2, 3), (3, 2))
def products(xp, a, b):
    wide = a.astype("float32")
    return a @ b, xp.dot(a[0], b[:, 1]), xp.dot(wide[0], b[:, 0]), wide @ b, xp.kron(a, b)


@dc.kernel
def combine(x: dc.Vector, cells: dc.Vector, passed: dc.Vector):
    i = dc.thread_idx.x
    dc.atomic_add(cells, 0, x[i])
    dc.atomic_max(cells, 1, x[i])
    dc.atomic_xor(cells, 2, x[i])
    dc.atomic_min(cells, 3, x[i])
    dc.atomic_or(cells, 4, x[i] & 0x55)
    dc.atomic_and(cells, 5, x[i] | 0x55)
    passed[i] = dc.shuffle_xor(x[i], 1)


def combined_by_numpy(x):
    cells = [np.sum(x, dtype=x.dtype), np.max(x, initial=0), np.bitwise_xor.reduce(x)]
    cells += [np.min(x), np.bitwise_or.reduce(x & 0x55), np.bitwise_and.reduce(x | 0x55)]
    return np.array(cells), x[np.arange(32) ^ 1]


@over(INTEGERS, 32, reference=combined_by_numpy)
def atomics_and_shuffles(x):
    cells, passed = dc.asarray([0, 0, 0, 127, 0, -1]).astype(x.dtype), dc.empty_like(x)
    combine[1, 32](x, cells, passed)
    return cells, passed
