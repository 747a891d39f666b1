"""In CUDA.jl a helper typed for vectors refused a view, and a 0-d cell could not be passed."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np
import pytest

import dualcast as dc
import gradmatrix as gm

case = partial(gm.case, stacks=["dualcast"], order=0)


def add_up(values: dc.Vector, total: dc.Scalar):
    total[()] = sum(values)


@dc.kernel
def total_of(values: dc.Vector, total: dc.Scalar):
    add_up(values, total)


@dc.kernel
def row_totals(rows: dc.Matrix, totals: dc.Vector):
    row = dc.block_idx.x
    add_up(rows[row], totals[row, ...])


@case(gm.array((3, 5), low=1, high=2), reference=lambda m: (m.sum(1), m[:, ::-2].sum(0)))
def views_made_in_a_kernel(m):
    rows, columns = dc.zeros_like(m[:, 0]), dc.zeros_like(m[:, 0])
    row_totals[3, 1](m, rows)
    row_totals[3, 1](m[:, ::-2].T, columns)
    return rows, columns


@case(
    gm.array((3, 5), low=1, high=2),
    reference=lambda m: np.array([m[0].sum(), m[1].sum(), m[::-1, 2].sum()]),
)
def one_annotation_takes_arrays_and_views(m):
    totals = dc.zeros_like(m[:, 0])
    for i, values in enumerate([dc.asarray(m[0], copy=True), m[1], m[::-1, 2]]):
        total_of[1, 1](values, totals[i, ...])
    return totals


@dc.kernel
def increment(x: dc.Scalar):
    x[()] += 1


@case(gm.values(2.0), value=3.0)
def increment_a_0d_array(x):
    increment[1, 1](x)
    return x


@case(gm.values(2.0), value=(3.0, 42.0), eltypes=["float64"])
def increment_a_ref(x):
    number = dc.Ref(41)
    increment[1, 1](number)
    increment[1, 1](dc.Ref(x))
    return x, dc.full_like(x, number[()])


@dataclass(frozen=True)
class Replica:
    spins: object
    history: object


@case(gm.values([1.0]), value=[1.0], eltypes=["float64"])
def a_bad_argument_is_named(x):
    with pytest.raises(TypeError, match=r"argument 2 \(total\.history\) is a list"):
        total_of[1, 1](x, Replica(x, history=[]))
    return x


SIDE = 3
SITES = SIDE * SIDE
LADDERS = 128
BETAS = [0.1, 0.2, 0.3, 0.45]


@dc.overload
def sweep(spins: dc.Vector, beta, energy: dc.Scalar, rng):
    for _ in range(SITES):
        site = rng.integers(SITES)
        row, column = divmod(site, SIDE)
        beside = sum(spins[row * SIDE + (column + step) % SIDE] for step in (-1, 1))
        cost = 2 * spins[site] * (beside + spins[(site + SIDE) % SITES] + spins[site - SIDE])
        if rng.uniform() < math.exp(-beta * cost):
            spins[site] = -spins[site]
            energy[()] += cost


@sweep.register
def _(spins: dc.Matrix, betas, energies: dc.Vector, rng):
    rung = dc.thread_idx.x
    sweep(spins[rung], betas[rung], energies[rung, ...], rng)


@dc.kernel
def metropolis(spins: dc.VecOrMat, betas, energies, first_stream):
    sweep(spins, betas, energies, dc.random_stream(7, first_stream + dc.thread_idx.x))


@dc.kernel
def temper(spins, betas, energies, means, sweeps, seed):
    rows, levels, a = spins[dc.block_idx.x], energies[dc.block_idx.x], dc.thread_idx.x
    rng, total = dc.random_stream(seed), 0
    for step in range(sweeps):
        sweep(rows, betas, levels, rng)
        total += levels[a]
        dc.barrier()
        b = a + 1
        is_offered = a % 2 == step % 2 and b < len(betas)
        if is_offered and rng.uniform() < math.exp((betas[a] - betas[b]) * (levels[a] - levels[b])):
            levels[a], levels[b] = levels[b], levels[a]
            for site in range(SITES):
                rows[a, site], rows[b, site] = rows[b, site], rows[a, site]
        dc.barrier()
    means[dc.block_idx.x, a] = total / sweeps


def ground_states(betas, *copies):
    shape = (*copies, len(betas))
    spins = dc.ones((*shape, SITES), dtype=dc.int8, device=betas.device)
    return spins, dc.full(shape, -2.0 * SITES, dtype=betas.dtype, device=betas.device)


@case(gm.values(BETAS), value=(0.0, 0.0, 1.0), eltypes=["float32", "float64"])
def one_helper_sweeps_one_replica_or_many(betas):
    many, many_energies = ground_states(betas)
    single, single_energies = ground_states(betas)
    metropolis[1, len(betas)](many, betas, many_energies, 0)
    for rung in range(len(betas)):
        metropolis[1, 1](single[rung], betas[rung, ...], single_energies[rung, ...], rung)
    facts = dc.any(many != single), dc.any(many_energies != single_energies), dc.any(many < 0)
    return tuple(dc.astype(fact, betas.dtype) for fact in facts)


def exact_mean_energies():
    states = (np.arange(2**SITES)[:, None] >> np.arange(SITES) & 1).reshape(-1, SIDE, SIDE) * 2 - 1
    levels = -(states * (np.roll(states, 1, 1) + np.roll(states, 1, 2))).sum((1, 2))
    weights = np.exp(-np.outer(BETAS, levels))
    return (weights @ levels / weights.sum(1)).tolist()


@case(gm.values(BETAS), value=[0.0] * len(BETAS), eltypes=["float32", "float64"])
def parallel_tempering(betas):
    """How far each mean energy lies from the exact one, beyond four standard errors."""
    spins, energies = ground_states(betas, LADDERS)
    means = dc.zeros_like(energies)
    for seed, sweeps in enumerate([14, 8]):  # the first run only warms up
        temper[LADDERS, len(betas)](spins, betas, energies, means, sweeps, seed)
    exact = dc.asarray(exact_mean_energies(), dtype=betas.dtype, device=betas.device)
    allowed = 4 * dc.std(means, axis=0) / math.sqrt(LADDERS)
    return dc.maximum(dc.abs(dc.mean(means, axis=0) - exact) - allowed, 0)
