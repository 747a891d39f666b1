"""The adjugate and its derivatives, in NumPy or CuPy, with no division by a singular value."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from dualcast.devices.base import Native


class Factors(NamedTuple):
    """The matrix is 2^rows U diag(s) Vh 2^columns. All are in double precision."""

    u: Native
    s: Native
    vh: Native
    unit: Native  # the determinant of U Vh, or NaN for a matrix that is not finite
    rows: Native
    columns: Native


def factorise(xp: Any, a: Native) -> Factors:
    """Rows and columns are scaled first, or the small singular values would be lost."""
    # LAPACK would refuse the whole stack for one such matrix.
    is_finite = xp.isfinite(a).all((-2, -1), keepdims=True)
    a = xp.where(is_finite, a, a.dtype.type(0)).astype("D" if a.dtype.kind == "c" else "d")
    rows = _exponents(xp, a, -1)
    columns = _exponents(xp, a := a * 2.0**-rows, -2)
    u, s, vh = xp.linalg.svd(a * 2.0**-columns)
    unit = xp.asarray(xp.linalg.det(u @ vh))[..., None, None]
    return Factors(u, s, vh, xp.where(is_finite, unit, math.nan), rows, columns)


def _exponents(xp: Any, a: Native, axis: int) -> Native:
    """A line of zeros counts as far smaller than any other, and so does the noise that it adds."""
    top = xp.abs(a).max(axis, keepdims=True)
    found = xp.floor(xp.log2(xp.where(top == 0, 1.0, top)))
    return xp.where(top == 0, found.min((-2, -1), keepdims=True) - 60, found).clip(-1000, 1000)


def adjugate(xp: Any, a: Native, moves: Sequence[Native], factors: Factors | None = None) -> Native:
    """Or its derivative along each of the moves in turn."""
    if len(moves) > 1:
        return sum(_through_row(xp, a, moves, row) for row in range(a.shape[-1]))
    u, s, vh, unit, rows, columns = factors or factorise(xp, a)
    v, uh = (x.conj().swapaxes(-1, -2) for x in (vh, u))
    weights, power = _products_of_others(xp, s, pairs=bool(moves))
    if moves:
        core = unit * _slope(xp, uh, weights, v, moves[0] * 2.0**-rows * 2.0**-columns)
    else:
        rough = unit * (v * weights @ uh)
        core = _refined(xp, rough, a * 2.0**-rows * 2.0**-columns, s, power)
    power = power + (rows.sum(-2, keepdims=True) + columns.sum(-1, keepdims=True))
    half = 2.0 ** ((power - rows.swapaxes(-1, -2) - columns.swapaxes(-1, -2)) / 2)
    return xp.where(core == 0, core, core * half * half)


def _refined(xp: Any, rough: Native, a: Native, s: Native, power: Native) -> Native:
    """det(a) a⁻¹, which keeps zeros and small entries, where that is within the rough error."""
    size = a.shape[-1]
    sign, log = (xp.asarray(one)[..., None, None] for one in xp.linalg.slogdet(a))
    same = xp.broadcast_to(xp.eye(size, dtype=a.dtype), a.shape)
    inverse = xp.linalg.solve(xp.where(xp.isfinite(log), a, same), same)
    direct = sign * 2.0 ** (log / math.log(2) - power) * inverse
    error = 2.0**-44 * size * (s[..., 0] / s[..., max(0, size - 2)])[..., None, None]
    agrees = xp.abs(direct - rough).max((-2, -1), keepdims=True) < error
    return xp.where(agrees & xp.isfinite(log), direct, rough)


def _products_of_others(xp: Any, s: Native, pairs: bool) -> tuple[Native, Native]:
    """For each singular value, or each pair, the product of the rest: a share of 2 to a power.

    They are sums of logarithms, since a part of a product can overflow where the whole does not.
    """

    def of_others(terms: Native) -> Native:
        row = terms[..., None, :]
        rest = row.sum(-1, keepdims=True) - row
        return rest - terms[..., None] if pairs else rest

    vanishes = of_others((s == 0).astype(s.dtype)) != 0
    if pairs:
        vanishes = vanishes | xp.eye(s.shape[-1], dtype=bool)
    powers = xp.where(vanishes, -math.inf, of_others(xp.log2(xp.where(s == 0, 1.0, s))))
    top = powers.max((-2, -1), keepdims=True)
    top = xp.where(xp.isfinite(top), 2 * xp.floor(top / 2), 0.0)
    return 2.0 ** (powers - top), top


def _slope(xp: Any, uh: Native, pairs: Native, v: Native, move: Native) -> Native:
    """A row of the move leaves that column of the adjugate alone, and a column that row.

    Scaling can make one of each huge, so they go apart, and their rounding is kept out of there.
    """
    places, sizes = xp.arange(move.shape[-1]), xp.abs(move)
    in_row = (places == sizes.max(-1).argmax(-1)[..., None])[..., None]
    in_column = (places == sizes.max(-2).argmax(-1)[..., None])[..., None, :]
    rows = xp.stack([in_row, ~in_row])[:, None]
    columns = xp.stack([in_column, ~in_column])[None]
    inner = uh @ xp.where(rows & columns, move, 0.0) @ v
    diagonal = (pairs * inner.diagonal(0, -2, -1)[..., None, :]).sum(-1, keepdims=True)
    parts = v @ xp.where(places == places[:, None], diagonal, -inner * pairs) @ uh
    untouched = (rows & in_row).swapaxes(-1, -2) | (columns & in_column).swapaxes(-1, -2)
    return xp.where(untouched, 0.0, parts).sum((0, 1))


def _through_row(xp: Any, a: Native, moves: Sequence[Native], row: int) -> Native:
    """One row's share of the last move. Each column is linear in every row but its own."""
    (*rest, last), zero = moves, a.dtype.type(0)
    is_row = (xp.arange(a.shape[-1]) == row)[:, None]
    last = xp.where(is_row, last, zero)
    # It goes in at the matrix's own size, and a row of zeros then gives exactly 0.
    sizes = [xp.abs(x).max((-2, -1), keepdims=True) for x in (a, last)]
    size, length = (xp.where(one == 0, one.dtype.type(1), one) for one in sizes)
    replaced = xp.where(is_row, last / length * size, a)
    share = adjugate(xp, replaced, [xp.where(is_row, zero, move) for move in rest])
    return xp.where(is_row.T, 0.0, share * (sizes[1] / size))
