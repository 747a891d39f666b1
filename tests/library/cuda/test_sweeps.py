"""Sweeps over any shapes, strides and folds give the CPU device's results, in one launch."""

import math

import numpy as np
import pytest

from dualcast.devices.base import KernelError, Sweep
from dualcast.devices.cuda import layout
from dualcast.devices.events import observe
from dualcast.scalar import dtypes, ir
from dualcast.scalar.builder import Builder
from support.sweeps import (
    ELTYPES,
    assert_as_on_cpu,
    mirrored,
    mixed,
    on_cuda,
    random_view,
    sweep_of,
)


def whole_numbers(shape, dtype="float32", seed=0):
    return np.random.default_rng(seed).integers(-8, 9, shape).astype(dtype)


@pytest.mark.parametrize("seed", range(40))
def test_random_shapes_strides_and_folds(cuda, seed):
    rng = np.random.default_rng(seed)
    shape = (10**6,)
    while math.prod(shape) > 60_000:
        lengths = [1, 2, 3, 4, 8, 12, 33, 64, 96, 257, 1000, 4099]
        shape = tuple(rng.choice(lengths, rng.integers(1, 5)).tolist())
    axes = tuple(axis for axis in range(len(shape)) if rng.random() < 0.4)
    types = rng.choice(["float32", "float64"]), rng.choice(["int8", "int16", "float16", "float32"])
    operands = [random_view(rng, shape, dtype) for dtype in types]
    assert_as_on_cpu(cuda, mixed(axes, types), shape, operands)


@pytest.mark.parametrize("axes", [(0,), (1,)])
def test_rows_and_columns_of_any_proportions(cuda, axes):
    for shape in [(2, 20_000), (5000, 8), (300, 128), (3, 4), (40, 1028), (1500, 48)]:
        operands = [whole_numbers(shape), whole_numbers(shape[1], "int16")]
        assert_as_on_cpu(cuda, mixed(axes), shape, operands)


@pytest.mark.parametrize("axes", [(), (0,), (1,), (0, 1)])
def test_a_transposed_operand(cuda, axes):
    operands = [whole_numbers((128, 96)), whole_numbers((96, 128), "int16").T]
    assert_as_on_cpu(cuda, mixed(axes), (128, 96), operands)


def test_a_new_size_is_one_launch_with_no_compilation_and_no_temporary(cuda):
    def events_of(size):
        operands = [whole_numbers(size), whole_numbers(size, "int16")]
        natives, events = [mirrored(cuda, one) for one in operands], []
        with observe(events.append):
            cuda.sweep(mixed((0,)), (size,), natives, "device")
        assert_as_on_cpu(cuda, mixed((0,)), (size,), operands)
        return [(event.kind, event.bytes) for event in events]

    events_of(1024)
    for size in (2, 3, 5, 1023, 1025, 4097, 70_001):
        allocations = [("allocation", 4 * size), ("allocation", 4), ("allocation", 4)]
        assert events_of(size) == [*allocations, ("launch", 0)]


@pytest.mark.parametrize("axes", [(0,), (0, 1)])
def test_folds_give_the_same_bits_on_every_run(cuda, axes):
    x = np.random.default_rng(0).normal(size=(3000, 16)).astype(np.float32)
    runs = [on_cuda(cuda, mixed(axes), x.shape, [x, np.int16(0)])[1] for _ in range(4)]
    assert len({run.tobytes() for run in runs}) == 1
    np.testing.assert_allclose(runs[0], x.sum(axes, np.float64, keepdims=True), atol=1e-3)


def test_every_fold_in_every_eltype(cuda):
    types = [dtype for dtype in ELTYPES if not dtypes.is_half(dtype)]
    folds = [
        (i, fold)
        for i, dtype in enumerate(types)
        for fold in ("add", "multiply", "maximum", "minimum")[: 2 if dtype.kind == "c" else 4]
    ]
    positions, names = zip(*folds, strict=True)
    sweep = sweep_of(lambda *values: [values[i] for i in positions], types, names, (1,))
    signs = np.random.default_rng(0).choice([1, -1], (3, 700))
    signs[1], signs[2] = 1, -1  # so that a wrong identity shows
    assert_as_on_cpu(cuda, sweep, signs.shape, [signs.astype(dtype) for dtype in types])


def test_nan_wins_a_maximum(cuda):
    x = whole_numbers(9000)
    x[4321] = np.nan
    assert np.isnan(on_cuda(cuda, mixed((0,)), x.shape, [x, np.zeros(9000, np.int16)])[2])


def test_empty_and_zero_dimensional_spaces(cuda):
    sums = sweep_of(lambda x: [x, x + 1], ["float32"], ["add", None], (1,))
    for shape in [(0, 5), (5, 0), (0, 0), (1, 0), (0, 1), (1, 1), (5, 1)]:
        assert_as_on_cpu(cuda, sums, shape, [whole_numbers(shape)])
    assert_as_on_cpu(cuda, sums, (5, 0), [whole_numbers((5, 1))])
    assert_as_on_cpu(cuda, mixed(()), (), [np.array(3, np.float32), np.int16(2)])


@pytest.mark.parametrize("axes", [(), (0, 2)])
def test_indices_of_64_bits(cuda, monkeypatch, axes):
    monkeypatch.setattr(layout, "NARROW_LIMIT", 0)
    shape, sweep = (7, 33, 100), mixed.__wrapped__(axes)
    operands = [whole_numbers(shape)[::-1], whole_numbers((33, 1), "int16")]
    assert_as_on_cpu(cuda, sweep, shape, operands)


def test_out_takes_any_strides_and_may_be_an_operand(cuda):
    host = whole_numbers((40, 50))
    whole = cuda.upload(host, "device")
    part = whole[::-2, 3:43].T
    cuda.sweep(sweep_of(lambda x: [x * 3], ["float32"]), part.shape, [part], "device", part)
    host[::-2, 3:43] *= 3
    np.testing.assert_array_equal(whole.get(), host)


def test_more_operands_than_a_launch_can_pass(cuda):
    count = 270
    sweep = sweep_of(lambda *values: [sum(values)], ["complex128"] * count)
    operands = [np.complex128(i + 1j) for i in range(count - 1)]
    assert_as_on_cpu(cuda, sweep, (5,), [*operands, whole_numbers(5, "complex128")])


def shared_gradient(size, dtype, stored, axes=()):
    """Reads a table and adds to an accumulator: at one offset for all, and at each one's own."""
    builder = Builder()
    x, index = builder.parameter(dtype), builder.parameter(dtypes.int64, "index")
    table = builder.buffer_parameter(dtype, "table", size)
    sums = ir.Buffer(dtype, "sums", "accumulator", size)
    total = builder.variable(dtype, "total")
    with builder.repeat(min(size, 5)) as k:
        builder.assign(total, builder.read(total) + builder.step("load", [table, k], dtype))
        builder.effect("accumulate", [sums, k, x])
    with builder.block() as sometimes:
        builder.effect("accumulate", [sums, index % size, x + x])
    builder.append(ir.If((index % 3 == 0).atom, tuple(sometimes)))
    function = builder.finish("shared", [builder.read(total) * x], [sums])
    return Sweep(function, ("add" if axes else None,), (dtype, stored), axes)


@pytest.mark.parametrize(
    ("size", "dtype", "stored", "axes"),
    [
        (8, "float32", "float32", (0, 1)),
        (8, "complex64", "complex64", (1,)),
        (3, "float32", "float16", ()),
        (100, "complex128", "complex128", (0,)),
        (100, "float32", "bfloat16", ()),
        (9000, "float32", "float32", ()),
        (9000, "int64", "int16", (0, 1)),
    ],
)
def test_accumulators(cuda, size, dtype, stored, axes):
    sweep = shared_gradient(size, dtypes.as_dtype(dtype), dtypes.as_dtype(stored), axes)
    for shape in [(60, 120), (2, 4), (60, 120), (4, 0)]:
        index = np.random.default_rng(1).integers(0, 10**6, shape)
        operands = [whole_numbers(shape, dtype), index, whole_numbers(size, dtype)]
        assert_as_on_cpu(cuda, sweep, shape, operands)


def test_a_failed_assertion_names_its_line_and_leaves_folds_working(cuda):
    builder = Builder()
    x = builder.parameter(dtypes.float32)
    builder.location = ir.Location("model.py", 12)
    builder.effect("assert", [x < 100, x], "{} is too large")
    sweep = Sweep(builder.finish("checked", [x]), ("add",), (dtypes.float32,), (0,))
    values = whole_numbers(20_000)
    with pytest.raises(KernelError, match=r"model.py:12: in checked, .*: 250.5 is too large"):
        on_cuda(
            cuda,
            sweep,
            values.shape,
            [np.where(np.arange(20_000) == 77, 250.5, values).astype("f")],
        )
    assert_as_on_cpu(cuda, sweep, values.shape, [values])
