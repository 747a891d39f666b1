"""Kernels, on the CPU device and as the CUDA C++ that is generated for them."""

import math
from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dualcast as dc

both = pytest.mark.parametrize("device", ["cpu", "emulated"], indirect=True)
everywhere = pytest.mark.usefixtures("device")


@dc.kernel
def add_one(x: dc.Vector, by=1):
    i = dc.global_idx.x
    if i < len(x):
        x[i] += by


@everywhere
def test_positions_in_three_dimensions():
    @dc.kernel
    def locate(out):
        cell = out[dc.global_idx.z, dc.global_idx.y, dc.global_idx.x]
        cell[:] = dc.thread_idx.x, dc.thread_idx.y, dc.block_idx.z, dc.grid_dim.y, dc.block_dim.z

    out = dc.zeros((6, 6, 8, 5), dtype=dc.int32)
    locate[(2, 3, 2), (4, 2, 3)](out)
    z, y, x = np.indices((6, 6, 8))
    expected = np.stack([x % 4, y % 2, z // 3, 0 * x + 3, 0 * x + 3], -1)
    np.testing.assert_array_equal(dc.to_numpy(out), expected)


@dc.kernel
def copy_slice(x, out, count, start, stop, step):
    part = x[start:stop:step]
    count[()] = len(part)
    out[: len(part)] = part


bounds = st.integers(-9, 9)


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(st.integers(0, 7), st.none() | bounds, st.none() | bounds, st.none() | bounds.filter(bool))
def test_slices_are_numpys(size, start, stop, step):
    x, out, count = np.arange(14.0)[::-2][:size], np.zeros(7), dc.Ref(0)
    copy_slice(x, out, count, start, stop, step)
    assert out[: count.value].tolist() == x[start:stop:step].tolist()


@everywhere
def test_views_of_views_and_chosen_at_run_time():
    @dc.kernel
    def gather(m, out):
        i = dc.thread_idx.x
        line = m.T[i, ::-1] if i % 2 else m[i, 1:]
        first, second = line[:2]
        out[i] = (
            line.mean() + dc.sum(line) + 100 * first + second + np.max(m[None, ..., -1]) + line.size
        )

    m, out = np.arange(16.0).reshape(4, 4), dc.zeros(4)
    gather[1, 4](dc.asarray(m), out)
    lines = [m.T[i, ::-1] if i % 2 else m[i, 1:] for i in range(4)]
    assert out.tolist() == [v.mean() + v.sum() + 100 * v[0] + v[1] + 15 + v.size for v in lines]


@everywhere
def test_a_reduction_in_shared_memory():
    threads = 64

    @dc.kernel
    def total(x, out):
        partial, t = dc.shared_array(threads, x.dtype), dc.thread_idx.x
        partial[t] = sum(x[dc.global_idx.x :: dc.grid_dim.x * threads])
        half = threads // 2
        while half:
            dc.barrier()
            if t < half:
                partial[t] += partial[t + half]
            half //= 2
        if t == 0:
            dc.atomic_add(out, (), partial[0])

    out = dc.zeros((), dtype=dc.complex64)
    total[3, threads](dc.asarray(np.arange(1000) * (1 + 2j), dtype=dc.complex64), out)
    assert out.item() == 499500 + 999000j


@everywhere
@pytest.mark.parametrize("dtype", ["int16", "uint64"])
def test_atomics(dtype):
    @dc.kernel
    def update(cells, tickets, winners):
        i = dc.global_idx.x
        tickets[i] = dc.atomic_add(cells, (0, i % 2), 1)
        dc.atomic_min(cells, (1, 0), i + 3)
        dc.atomic_max(cells[1], 1, i)
        dc.atomic_or(cells[2, 0, ...], (), 1 << i % 5)
        dc.atomic_and(cells, (2, 1), 6 | i % 2)
        dc.atomic_xor(cells, (3, 0), i + 1)
        dc.atomic_add(winners, 0, dc.atomic_cas(cells, (3, 1), 0, i + 1) == 0)
        dc.atomic_add(winners, 1, dc.atomic_exchange(cells, (4, 0), 1) == 0)

    cells = dc.asarray([[0, 0], [99, 0], [0, 15], [0, 0], [0, 0]], dtype=dtype)
    tickets, winners = dc.zeros(200, dtype=dtype), dc.zeros(2, dtype=dc.int32)
    update[4, 50](cells, tickets, winners)
    assert cells.tolist()[:3] == [[100, 100], [3, 199], [31, 6]]
    assert cells.tolist()[3][0] == np.bitwise_xor.reduce(np.arange(1, 201))
    assert sorted(tickets.tolist()) == sorted([*range(100)] * 2)
    assert winners.tolist() == [1, 1]


@everywhere
def test_shuffles_and_votes():
    @dc.kernel
    def exchange(out):
        i = dc.thread_idx.x
        moved = dc.shuffle(i, 3), dc.shuffle_up(i, 2), dc.shuffle_down(i, 2), dc.shuffle_xor(i, 1)
        out[i] = *moved, dc.vote_all(i < 40), dc.vote_any(i == 40), dc.vote_ballot(i % 2)

    out = dc.zeros((48, 7), dtype=dc.int64)
    exchange[1, 48](out)
    for i, row in enumerate(out.tolist()):
        warp = range(32) if i < 32 else range(32, 48)
        moved = [j if j in warp else i for j in (warp[3], i - 2, i + 2, i ^ 1)]
        assert row == [*moved, i < 32, i >= 32, 0xAAAAAAAA if i < 32 else 0xAAAA]


@everywhere
def test_local_arrays_start_as_zeros():
    @dc.kernel
    def commonest(rows, out):
        counts = dc.local_array(6, dc.int32)
        for value in rows[dc.thread_idx.x]:
            counts[value] += 1
        out[dc.thread_idx.x] = max(counts)

    out = dc.zeros(2, dtype=dc.int32)
    commonest[1, 2](dc.asarray([[1, 1, 5, 1], [0, 2, 2, 3]]), out)
    assert out.tolist() == [3, 2]


@dc.kernel
def draw(out, seed):
    rng = dc.random_stream(seed)
    for row in out[dc.global_idx.x]:
        row[:] = rng.uniform(), rng.uniform(dc.float32), rng.integers(-2, 3), rng.normal()


def drawn(seed, blocks, threads, **place):
    out = dc.zeros((blocks * threads, 8, 4), **place)
    draw[blocks, threads](out, seed)
    return dc.to_numpy(out)


def test_random_numbers_are_the_same_on_every_device_and_for_any_block_size(device):
    here, on_cpu = drawn(5, 2, 32), drawn(5, 4, 16, device="cpu")
    np.testing.assert_array_equal(here[..., :3], on_cpu[..., :3])
    np.testing.assert_allclose(here[..., 3], on_cpu[..., 3], atol=1e-14)


def test_random_numbers_have_the_right_moments_and_no_correlation():
    first, second = drawn(0, 32, 256), drawn(1, 32, 256)
    error = 4 / math.sqrt(first[..., 0].size)
    scores = (first - [0.5, 0.5, 0, 0]) / np.sqrt([1 / 12, 1 / 12, 2, 1])
    assert np.all(abs(scores.mean((0, 1))) < error)
    assert np.all(abs(scores.std((0, 1)) - 1) < error)
    for neighbour in (np.roll(first, 1, 0), np.roll(first, 1, 1), np.roll(first, 1, 2), second):
        assert abs(np.corrcoef(first[..., 0].ravel(), neighbour[..., 0].ravel())[0, 1]) < error
    assert set(first[..., 2].ravel()) == {-2, -1, 0, 1, 2}


@everywhere
def test_print_and_assert(capsys):
    @dc.kernel
    def report(x):
        i = dc.thread_idx.x
        if i == 1:
            print("{x}", f"at {i} is", x[i], (True, dc.Dual(x[0], 1)))
        assert x[i] < 2

    report[1, 2](dc.asarray([0.5, 1.5]))
    assert capsys.readouterr().out == "{x} at 1 is 1.5 (True, Dual(0.5, 1))\n"
    line = report.function.__code__.co_firstlineno + 5
    with pytest.raises(dc.KernelError, match=rf":{line}: .*thread 0 of block 0: .*x\[i\] < 2"):
        report[1, 1](dc.asarray([3.0]))


@dataclass(frozen=True)
class Settings:
    scale: object
    extras: object


@everywhere
def test_structured_arguments_captures_and_awkward_names():
    log, steps = dc.zeros(1), tuple(range(40))

    @dc.kernel
    def double(settings, class_, *, θ, activation=math.tanh):
        new, template = settings.extras
        class_[()] += settings.scale * new[-1] + steps[template] + activation(θ)
        log[0] += 1

    total = dc.Ref(0.5)
    double[1, 1](Settings(2, (dc.asarray([1.0, 4.0]), 30)), total, θ=-3, activation=abs)
    assert (total[()], type(total.value), log.tolist()) == (41.5, float, [1])


def test_cupy_arrays_are_written_in_place(cuda):
    x = cuda.xp.zeros(4)
    add_one(x[::-2], by=2)
    assert x.get().tolist() == [0, 2, 0, 2]
    with pytest.raises(ValueError, match="different devices"):
        copy_slice(x, dc.zeros(4, device="cpu"), dc.Ref(0), 0, 1, 1)


@both
@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "int8"])
@pytest.mark.parametrize("size", [0, 1, 257])
def test_a_chosen_configuration_covers_the_array(device, dtype, size):
    x = dc.zeros(size, dtype=dtype)
    add_one(x)
    add_one.over(size)(x)
    assert x.tolist() == [2] * size


def test_a_chosen_configuration_follows_the_indices_that_are_read():
    def visits(position, shape):
        @dc.kernel
        def visit(x):
            index = position()
            if all(i < size for i, size in zip(index, x.shape, strict=True)):
                x[index] += 1

        x = np.zeros(shape)
        visit(x)
        return set(x.flat)

    assert visits(lambda: (dc.thread_idx.x,), 700) == {1}
    assert visits(lambda: (dc.block_idx.x,), 700) == {1}
    assert visits(lambda: (dc.global_idx.y, dc.global_idx.x), (70, 3)) == {1}
    assert visits(lambda: (dc.global_idx.x, dc.global_idx.y, dc.global_idx.z), (3, 9, 5)) == {1}
    with pytest.raises(ValueError, match="over"):
        visits(lambda: (dc.global_idx.x, dc.global_idx.y), (5000, 2))


@pytest.mark.parametrize(
    "configuration", [4, (1, 0), (1, 1025), (-1, 1), (1.5, 1), (1, (1, 1, 65)), ((1, 65536), 1)]
)
def test_a_configuration_that_a_gpu_would_refuse(configuration):
    with pytest.raises((TypeError, ValueError), match=r"block"):
        add_one[configuration]


@dc.overload
def rank_name(x: dc.VecOrMat):
    return 12


@rank_name.register
def _(x: "dc.Vector"):
    return 1


@rank_name.register
def _(x: dc.Scalar):
    return 0


def test_overloads_take_the_narrowest_fit():
    @dc.kernel
    def ranks(m, out):
        out[:] = [*map(rank_name, (m, m[0], m[0, 0, ...], 2.5)), isinstance(m.T, dc.Matrix)]

    out = np.zeros(5)
    ranks(np.ones((2, 2)), out)
    assert out.tolist() == [12, 1, 0, 0, 1]
    assert rank_name(out) == 1
    with pytest.raises(dc.CompileError, match=r"no definition of rank_name fits.*3-d view of m"):
        ranks(np.ones((2, 2, 2)), out)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([1.0],), r"argument 1 \(x\) is a list"),
        ((np.ones(1), Settings(1, (2, "s"))), r"argument 2 \(by\.extras\[1\]\) is a str"),
        ((np.ones(1), dc.Ref({})), r"argument 2 \(by\) is a dict"),
        ((np.array(["s"]),), r"argument 1 \(x\).*no such eltype"),
        ((np.ones((1, 1)),), r"argument 1 \(x\) must be a Vector, not a 2-d"),
        ((None,), r"argument 1 \(x\) must be a Vector, not None"),
        ((np.ones(1, int), 0.5), "round it with int"),
        ((np.ones(1), 1j), r"take \.real"),
        ((), "missing"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(TypeError, match=message):
        add_one(*arguments)


def test_what_a_kernel_cannot_do():
    with pytest.raises(ValueError, match="read-only"):
        add_one(np.broadcast_to(np.ones(1), 4))
    with pytest.raises(dc.CompileError, match="cannot return"):
        dc.kernel(lambda x: x[0])(np.ones(1))
    with pytest.raises(dc.CompileError, match="compile time"):
        dc.kernel(lambda n: print(dc.shared_array(n, dc.int8)[0]))(4)
    with pytest.raises(dc.CompileError, match="49,152 bytes"):
        dc.kernel(lambda: print(dc.shared_array((100, 100), dc.float64)[0, 0]))()
    with pytest.raises(TypeError, match="only inside"):
        dc.barrier()


def test_source_keeps_the_users_names():
    source = add_one.source(np.ones(1, np.float32))
    assert "add_one" in source
    assert "const int64 i =" in source


@both
def test_a_launch_runs_on_every_call_of_a_jitted_function(device):
    @dc.jit
    def twice(x, by):
        y = x * 2
        before = y + 0
        add_one(y, by)
        add_one(y[1:], 10)
        return before, y

    for by in (1.0, 5.0):
        before, after = twice(dc.asarray([1.0, 2.0]), by)
        assert (before.tolist(), after.tolist()) == ([2, 4], [2 + by, 14 + by])
    ref = dc.Ref(0)
    with pytest.raises(dc.TracingError, match="0-d array"):
        dc.jit(lambda x: copy_slice(x, x + 1, ref, 0, 1, 1))(dc.ones(2))


def test_a_differentiated_value_cannot_reach_a_kernel():
    def captured(x):
        dc.kernel(lambda: print(x[0]))()

    for launch in (add_one, lambda x: add_one(dc.zeros(2), dc.Ref(x[0, ...])), captured):
        with pytest.raises(dc.TracingError, match="custom_vjp"):
            dc.grad(lambda x, launch=launch: launch(x) or dc.sum(x))(dc.ones(2))


def test_a_launch_does_not_change_what_a_gradient_remembers():
    weights = dc.asarray([1.0, 2.0])

    def loss(x):
        total = dc.sum(dc.broadcast(lambda t: t * weights[1], x))
        add_one(weights)
        return total

    assert dc.grad(loss)(dc.ones(2)).tolist() == [2, 2]


def test_a_tuple_or_a_vector_is_repeated_down_a_matrix(device):
    @dc.kernel
    def fill(a, b, c, v):
        a[:] = (1, 2, 3)
        b[:] = v
        c[:] = ((1, 2), v[1:])
        v[:2] = (v[1, ...], v[0, ...])

    a, b, c, v = dc.zeros((3, 3)), dc.zeros((2, 3)), dc.zeros((2, 2)), dc.arange(3.0)
    fill[1, 1](a, b, c, v)
    found = a.tolist(), b.tolist(), c.tolist(), v.tolist()
    assert found == ([[1, 2, 3]] * 3, [[0, 1, 2]] * 2, [[1, 2]] * 2, [1, 0, 2])


def test_a_byte_swapped_array_is_read_but_never_written():
    @dc.kernel
    def copy(source, target):
        target[:] = source

    swapped, plain = np.array([1, 2], ">f8"), np.zeros(2)
    copy[1, 1](swapped, plain)
    assert plain.tolist() == [1, 2]
    with pytest.raises(ValueError, match="byte-swapped"):
        copy[1, 1](plain, swapped)


def test_an_axis_of_one_element_is_repeated(device):
    @dc.kernel
    def fill(a, b, c, v):
        a[:] = v[:, None]
        b[:] = (5,)
        c[:] = v[1:]

    a, b, c = dc.zeros((2, 3)), dc.zeros(2), dc.zeros(3)
    fill[1, 1](a, b, c, dc.asarray([1.0, 2.0]))
    assert (a.tolist(), b.tolist(), c.tolist()) == ([[1] * 3, [2] * 3], [5, 5], [2] * 3)
