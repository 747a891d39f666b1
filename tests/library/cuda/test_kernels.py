"""Kernels, written straight in the IR, do on CUDA what they do on the CPU device."""

import numpy as np
import pytest

from dualcast.devices import get_device, why_unavailable
from dualcast.devices.base import KernelError
from dualcast.devices.cuda import messages
from dualcast.devices.cuda.kernels import kernel_source
from dualcast.scalar import dtypes, ir
from dualcast.scalar.builder import Builder
from support.sweeps import ELTYPES


def position(builder, name):
    return builder.step("position", [], dtypes.int64, name)


def run(device, kernel, grid, block, arguments):
    natives = [device.upload(x, "device") if isinstance(x, np.ndarray) else x for x in arguments]
    device.launch(kernel, grid, block, natives)
    pairs = zip(natives, arguments, strict=True)
    return [device.download(x, host.dtype) for x, host in pairs if isinstance(host, np.ndarray)]


def assert_as_on_cpu(cuda, *launch):
    """The CPU's run is on cpu-nvrtc where there is one, so that NVRTC sees the kernel too."""
    cpu = get_device("cpu" if why_unavailable("cpu-nvrtc") else "cpu-nvrtc")
    for found, expected in zip(run(cuda, *launch), run(cpu, *launch), strict=True):
        assert found.tobytes() == expected.tobytes(), (found, expected)


def test_shared_memory_barriers_and_loops(cuda):
    builder = Builder()
    x, sums = (builder.buffer_parameter(dtypes.float64, name) for name in ("x", "sums"))
    tile = ir.Buffer(dtypes.float64, "tile", "shared", 1024)
    thread = position(builder, "threadIdx.x") + 32 * position(builder, "threadIdx.z")
    block = position(builder, "blockIdx.y")
    builder.effect(
        "store", [tile, thread, builder.step("load", [x, block * 1024 + thread], x.dtype)]
    )
    half, going = (
        builder.variable(dtypes.int64, "half", 512),
        builder.variable(dtypes.bool_, "go", True),
    )
    with builder.block() as body:
        builder.effect("barrier", [])
        reach = builder.read(half)
        with builder.block() as fold:
            a, b = (builder.step("load", [tile, thread + d], x.dtype) for d in (0, reach))
            builder.effect("store", [tile, thread, a + b])
        builder.append(ir.If((thread < reach).atom, tuple(fold)))
        builder.assign(half, reach // 2)
        builder.assign(going, reach > 1)
    builder.append(ir.While(going, tuple(body)))
    with builder.block() as first:
        builder.effect("store", [sums, block, builder.step("load", [tile, 0], x.dtype)])
    builder.append(ir.If((thread != 0).atom, (), tuple(first)))
    arguments = [np.random.default_rng(0).normal(size=3 * 1024), np.zeros(3)]
    assert_as_on_cpu(cuda, builder.finish("tree"), (1, 3, 1), (32, 1, 32), arguments)


def test_a_value_is_read_before_what_overwrites_it(cuda):
    builder = Builder()
    x = builder.buffer_parameter(dtypes.int32, "x")
    a, b = builder.variable(dtypes.int32, "a", 1), builder.variable(dtypes.int32, "b", 2)
    old_a, old_b, first = builder.read(a), builder.read(b), builder.step("load", [x, 0], x.dtype)
    builder.assign(a, old_b)
    builder.assign(b, old_a)
    builder.effect("store", [x, 0, builder.read(a) * 10 + builder.read(b)])
    builder.effect("store", [x, 1, -(first - -3)])
    results = run(cuda, builder.finish("swap"), (1, 1, 1), (1, 1, 1), [np.array([5, 0], np.int32)])
    assert results[0].tolist() == [21, -8]


def test_shuffles_and_votes_with_a_short_last_warp(cuda):
    builder, rng, arguments = Builder(), np.random.default_rng(0), []
    thread = position(builder, "threadIdx.x")
    lane = builder.convert(thread * 7 - 3, dtypes.int32)
    for dtype in map(dtypes.as_dtype, ["int8", "float16", "float64", "complex128"]):
        for name in ("shuffle", "shuffle_up", "shuffle_down", "shuffle_xor"):
            x = builder.buffer_parameter(dtype, "x")
            moved = builder.step(name, [builder.step("load", [x, thread], dtype), lane], dtype)
            builder.effect("store", [x, thread, moved])
            arguments.append(rng.integers(0, 100, 45).astype(dtype))
    for name, dtype in (("vote_all", "bool"), ("vote_any", "bool"), ("vote_ballot", "uint32")):
        for vote in (thread > 30, thread % 5 == 2, thread == 3):
            out = builder.buffer_parameter(np.dtype(dtype), "out")
            builder.effect("store", [out, thread, builder.step(name, [vote], out.dtype)])
            arguments.append(np.zeros(45, dtype))
    assert_as_on_cpu(cuda, builder.finish("warps"), (1, 1, 1), (45, 1, 1), arguments)


def test_atomics_in_every_eltype(cuda):
    builder, arguments = Builder(), []
    thread = position(builder, "threadIdx.x")
    for dtype in ELTYPES:
        kind = dtypes.kind(dtype)
        names = ["add"] + ["min", "max"] * (kind != "c") + ["and", "or", "xor"] * (kind in "biu")
        for name in names:
            cells = builder.buffer_parameter(dtype, name)
            value = builder.convert(thread % 7 - 2 * (kind in "if"), dtype)
            builder.effect(f"atomic_{name}", [cells, thread % 3, value])
            arguments.append(np.array([0, 1, 5]).astype(dtype))
    assert_as_on_cpu(cuda, builder.finish("atomics"), (2, 1, 1), (40, 1, 1), arguments)


@pytest.mark.parametrize("eltype", ["int8", "float32", "int64"])
def test_atomics_give_the_old_value(cuda, eltype):
    builder, dtype = Builder(), np.dtype(eltype)
    cells, seen = builder.buffer_parameter(dtype, "cells"), builder.buffer_parameter(dtype, "seen")
    thread = position(builder, "threadIdx.x")
    zero, one, own = (builder.convert(value, dtype) for value in (0, 1, thread + 1))
    updates = {"atomic_add": [one], "atomic_exchange": [own], "atomic_cas": [zero, own]}
    for i, (name, values) in enumerate(updates.items()):
        old = builder.step(name, [cells, i, *values], dtype)
        builder.effect("store", [seen, 50 * i + thread, old])
    arguments = [np.zeros(3, dtype), np.zeros((3, 50), dtype)]
    cells, seen = run(cuda, builder.finish("tickets"), (1, 1, 1), (50, 1, 1), arguments)
    assert sorted([*seen[0], cells[0]]) == sorted([*seen[1], cells[1]]) == list(range(51))
    assert sorted(seen[2]) == [0] + [cells[2]] * 49


def talkative():
    builder = Builder()
    limit, thread = builder.parameter(dtypes.int64, "limit"), position(builder, "threadIdx.y")
    half, number = builder.convert(thread / 4, dtypes.float16), thread + 1j
    builder.effect("print", [thread, half, number, thread > 0], "{{100%}} {} {} {} {} é")
    builder.location = ir.Location("spins.py", 7)
    builder.effect("assert", [thread + position(builder, "blockIdx.x") < limit, thread], "saw {}")
    return builder.finish("talk")


def test_prints_and_assertions_read_as_on_the_cpu(cuda, capsys):
    def outcome(device):
        with pytest.raises(KernelError) as failure:
            device.launch(talkative(), (2, 1, 1), (1, 3, 1), [np.int64(3)])
        return str(failure.value), sorted(capsys.readouterr().out.splitlines())

    error, lines = outcome(cuda)
    assert error == "spins.py:7: in talk, thread (0, 2, 0) of block 1: saw 2"
    assert lines[2] == "{100%} 1 0.25 (1+1j) True é"
    assert (error, lines) == outcome(get_device("cpu"))
    cuda.launch(talkative(), (2, 1, 1), (1, 3, 1), [np.int64(9)])


def test_lines_beyond_the_log_are_counted(cuda, capsys, monkeypatch):
    monkeypatch.setattr(messages, "LOG_BYTES", 1024)
    with pytest.warns(RuntimeWarning, match="printed 30 lines, and only 11 were kept"):
        cuda.launch(talkative(), (1, 1, 1), (1, 30, 1), [np.int64(99)])
    assert len(capsys.readouterr().out.splitlines()) == 11


def test_any_python_name_will_do(cuda):
    names = """float new dc arguments messages θ φ x.y[0] __ 2 NULL threadIdx int64 t t t1 exp
        cudaSuccess Arguments x1 x x"""
    builder = Builder()
    out = builder.buffer_parameter(dtypes.int64, "default")
    values = [builder.parameter(dtypes.int64, name) for name in names.split()]
    for i, value in enumerate(values):
        builder.effect("store", [out, i, (value + 1) * (value + 1)])
    arguments = [np.zeros(len(values), np.int64), *map(np.int64, range(len(values)))]
    assert_as_on_cpu(cuda, builder.finish("<λ>"), (1, 1, 1), (1, 1, 1), arguments)


def test_the_source_reads_as_the_kernel_does():
    builder = Builder()
    a = builder.parameter(dtypes.float32, "a")
    x, y = (builder.buffer_parameter(dtypes.float32, name) for name in "xy")
    i = position(builder, "threadIdx.x")
    loaded = [builder.step("load", [buffer, i], dtypes.float32) for buffer in (x, y)]
    builder.effect("store", [y, i, (a + 0.1) * loaded[0] + loaded[1]])
    assert "y[t] = ((a + 0.1f) * x[t]) + y[t];" in kernel_source(builder.finish("axpy")).text
