"""Sweeps on the CPU device, and the bugs that it finds in kernels."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dualcast as dc
from dualcast.devices import get_device
from dualcast.devices.base import Sweep
from dualcast.devices.cpu import lanes
from dualcast.scalar.builder import Builder
from dualcast.scalar.operand import op
from support.programs import load

pytestmark = pytest.mark.filterwarnings("error")
seeded = settings(max_examples=150, derandomize=True, deadline=None, database=None)


def sweep(formula, operands, fold=None, axes=()):
    builder = Builder()
    result = formula(*(builder.parameter(operand.dtype) for operand in operands))
    described = Sweep(builder.finish("f", [result]), (fold,), (result.dtype,), axes)
    shape = np.broadcast_shapes(*(operand.shape for operand in operands))
    return get_device("cpu").sweep(described, shape, operands, "device")[0]


@seeded
@given(st.data(), st.lists(st.integers(0, 7), max_size=4), st.sampled_from([1, 5, 64, 9999]))
def test_any_tiling_gives_numpys_answer(data, shape, tile):
    def operand(shape):
        order = data.draw(st.permutations(range(len(shape))))
        values = np.random.default_rng(len(shape)).integers(-9, 9, [shape[i] for i in order])
        return np.array(values, float).transpose(np.argsort(order).astype(int))

    x, y = operand(shape), operand([data.draw(st.sampled_from([1, n])) for n in shape[1:]])
    axes = tuple(axis for axis in range(len(shape)) if data.draw(st.booleans()))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(lanes, "_CACHED_LANES", tile)
        stored = sweep(op.multiply, [x, y])
        summed = sweep(op.multiply, [x, y], "add", axes)
        largest = sweep(lambda x, y: y, [x, y], "maximum", axes)
    assert stored.flags.c_contiguous
    np.testing.assert_array_equal(stored, x * y)
    np.testing.assert_array_equal(summed, np.sum(x * y, axes, keepdims=True))
    np.testing.assert_array_equal(largest, np.max(y + 0 * x, axes, keepdims=True, initial=-np.inf))


@pytest.mark.parametrize("shape", [(400_000, 2), (3, 300_000), (2000, 300)])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("axes", [(0,), (1,), (0, 1)])
def test_sums_are_pairwise_on_every_axis(shape, order, axes):
    x = np.full(shape, 0.1, np.float32, order)
    exact = x.sum(axes, np.float64, keepdims=True)
    np.testing.assert_allclose(sweep(op.positive, [x], "add", axes), exact, rtol=4e-7)


def test_no_temporary_is_as_large_as_the_operands():
    x = np.linspace(-1, 1, 1 << 20)
    tracemalloc.start()
    total = sweep(lambda x: op.log(x) * op.exp(x) / x, [x], "add", (0,))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.isnan(total)
    assert peak < x.nbytes / 8


def run(body, blocks=1, threads=4, **given):
    lines = ["i, t = dc.global_idx.x, dc.thread_idx.x", *body.split("\n")]
    source = "def f(x, y):\n" + "".join(f"    {line}\n" for line in lines)
    arrays = {"x": np.zeros(blocks * threads), "y": np.zeros(blocks * threads), **given}
    dc.kernel(load(source, dc=dc))[blocks, threads](**arrays)
    return arrays["x"].tolist()


@pytest.mark.parametrize(
    ("body", "blocks", "message"),
    [
        ("x[i + 1] = 0", 2, ":3: in f, thread 3 of block 1: index 8 is out of bounds for size 8"),
        ("x[i] = y[:2][t]", 1, ":3: in f, thread 2 of block 0: index 2 is out of bounds"),
        ("s = dc.shared_array(3, dc.int8)\ns[t] = 1", 1, ":4: in f, thread 3 .* out of bounds"),
        (
            "x[0] = i",
            1,
            ":3: .*data race: it writes an element of x that thread . of block 0 writes",
        ),
        (
            "x[i] = 1\ny[i] = x[i - 1]",
            1,
            ":4: in f, thread 0 .* reads .* thread 3 .* writes at .*:3",
        ),
        ("y[i] = x[0]\nif t == 3: x[0] = 1", 1, ":4: in f, thread 3 .* writes .* reads at .*:3"),
        ("x[i] = 1\ndc.barrier()\ny[i] = x[i - 1]", 2, "block 0: data race.* of block 1 writes"),
        ("dc.atomic_add(x, 0, 1)\ny[i] = x[0]", 1, "data race.* atomically updates"),
        ("if i in (0, 39999): x[0] = i", 10000, "block 9999: data race.* thread 0 of block 0"),
        ("s = dc.shared_array(4, dc.int8)\ns[t] = 1\nx[i] = s[t - 1]", 1, ":5: .*data race"),
        ("if t < 2: dc.barrier()", 1, ":3: in f, thread 2 of block 0: divergent barrier"),
        ("if i == 5: return\ndc.barrier()", 2, ":4: in f, thread 1 of block 1: divergent barrier"),
        ("for _ in range(t): dc.barrier()", 1, "thread 0 of block 0: divergent barrier"),
        ("if t: x[i] = dc.shuffle(t, 0)", 1, "thread 0 of block 0: divergent shuffle"),
        ("if t: z = 1\nx[i] = z", 1, ":4: in f, thread 0 of block 0: z is read before it is set"),
    ],
)
def test_bugs_are_reported_with_thread_and_line(body, blocks, message):
    with pytest.raises(dc.KernelError, match=message):
        run(body, blocks)


def test_a_race_between_overlapping_arguments():
    memory = np.arange(8.0)
    assert run("x[i] = y[i]", x=memory[::2], y=memory[1::2]) == [1, 3, 5, 7]
    with pytest.raises(dc.KernelError, match="data race"):
        run("x[i] = y[i]", x=memory[1:], y=memory[:-1])
    with pytest.raises(dc.KernelError, match="data race"):
        run("x[2 * i + 1] = y[i - 1].real", x=memory, y=memory.view(complex))


def test_a_barrier_that_whole_blocks_skip_is_allowed():
    body = "if i >= 4:\n    y[i] = t\n    dc.barrier()\n    x[i] = y[i ^ 1]"
    assert run(body, blocks=2) == [0, 0, 0, 0, 1, 0, 3, 2]


@dc.kernel
def replay(x, y, script):
    for kind, threads in script:
        i = dc.global_idx.x
        if kind == 3:
            dc.barrier()
        elif threads >> i & 1:
            if kind == 0:
                y[i] = x[()]
            elif kind == 1:
                x[()] = 1
            else:
                dc.atomic_add(x, (), 1)


thread_sets = st.sets(st.integers(0, 3), min_size=1, max_size=3)


@settings(seeded, max_examples=400)
@given(st.lists(st.tuples(st.sampled_from([0, 0, 0, 1, 2, 3, 3]), thread_sets), max_size=6))
def test_races_are_found_exactly(script):
    """Two blocks of two threads read, write, update or wait, against the definition of a race."""
    accesses = [
        (kind, thread, sum(earlier == 3 for earlier, _ in script[:at]))
        for at, (kind, threads) in enumerate(script)
        for thread in threads
        if kind != 3
    ]
    has_race = any(
        a != b and (kind != other or kind == 1) and (a // 2 != b // 2 or epoch == other_epoch)
        for kind, a, epoch in accesses
        for other, b, other_epoch in accesses
    )
    rows = [(kind, sum(1 << thread for thread in threads)) for kind, threads in script]
    try:
        replay[2, 2](np.zeros(()), np.zeros(4), np.array(rows, int).reshape(-1, 2))
    except dc.KernelError:
        assert has_race
    else:
        assert not has_race
