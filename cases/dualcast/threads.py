"""How a kernel's threads work together, beyond sums: warps, atomics and memory of their own."""

from functools import partial

import numpy as np

import dualcast as dc
import gradmatrix as gm

case = partial(gm.case, stacks=["dualcast"], order=0)
REAL = ["float16", "bfloat16", "float32", "float64"]
WARP = 32


@dc.kernel
def exchange(x: dc.Vector, moved: dc.Matrix, votes: dc.Matrix):
    i = dc.thread_idx.x
    own = dc.local_array(3, x.dtype)
    own[i % 3] = x[i]
    moved[i] = dc.shuffle(x[i], 3), dc.shuffle_up(x[i], 2), dc.shuffle_xor(x[i], 1), own[0]
    is_positive = x[i].real > 0
    votes[i] = dc.vote_all(is_positive), dc.vote_any(is_positive), dc.vote_ballot(is_positive)


def exchanged_by_numpy(x):
    i, is_positive = np.arange(WARP), x.real > 0
    moved = np.full(WARP, x[3]), x[np.where(i < 2, i, i - 2)], x[i ^ 1], x * (i % 3 == 0)
    votes = is_positive.all(), is_positive.any(), is_positive @ 2**i
    return np.stack(moved, 1), np.tile(votes, (WARP, 1))


@case(gm.array(WARP), reference=exchanged_by_numpy)
def threads_shuffle_and_vote(x):
    moved, votes = dc.empty((WARP, 4), dtype=x.dtype), dc.empty((WARP, 3), dtype=dc.int64)
    exchange[1, WARP](x, moved, votes)
    return moved, votes


@dc.kernel
def contend(x: dc.Vector, cells: dc.Vector, displaced: dc.Vector, winners: dc.Scalar):
    i = dc.global_idx.x
    dc.atomic_min(cells, 0, x[i])
    dc.atomic_max(cells, 1, x[i])
    displaced[i] = dc.atomic_exchange(cells, 2, x[i])
    if dc.atomic_cas(cells, 3, 0, 1) == 0:
        dc.atomic_add(winners, (), 1)


@case(
    gm.array(2 * WARP),
    reference=lambda x: (np.array([x.min(), x.max()]), np.sort(np.append(x, 0)), 1),
    eltypes=REAL,
)
def threads_contend_for_cells(x):
    """In whatever order threads arrive, no exchanged value is lost and one swap succeeds."""
    cells, displaced, winners = dc.zeros_like(x[:4]), dc.empty_like(x), dc.zeros((), dtype=dc.int32)
    contend[2, WARP](x, cells, displaced, winners)
    return cells[:2], dc.sort(dc.append(displaced, cells[2:3])), winners
