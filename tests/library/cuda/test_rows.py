"""Every row of the table, in every eltype, means on CUDA what it means in NumPy."""

from functools import cache

import numpy as np
import pytest

from dualcast.scalar import dtypes, meanings
from dualcast.scalar.operand import apply
from dualcast.scalar.table import ROWS
from support.sweeps import ELTYPES, assert_as_on_cpu, on_cpu, on_cuda, sweep_of

INTEGRAL = [dtype for dtype in ELTYPES if not dtypes.is_inexact(dtype)]
INEXACT = [dtypes.float32, dtypes.float64, dtypes.complex64, dtypes.complex128]
EXACT = [
    "add",
    "subtract",
    "multiply",
    "divide",
    "negative",
    "square",
    "sqrt",
    "floor_divide",
    "remainder",
    "fmod",
]
FUSING = ["multiply", "square", "pow", "sech"]  # complex products round once; NumPy's may not
ULPS = 12  # CUDA documents up to 11, for gamma

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def rows_of(dtype):
    return [row for row in ROWS.values() if dtypes.kind(dtype) in row.kinds]


@cache
def all_rows(dtype):
    def function(a, b):
        return [apply(row.name, *(a == b, a, b)[-len(row.rules) :]) for row in rows_of(dtype)]

    return sweep_of(function, [dtype, dtype])


def special_values(dtype):
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        small = np.array([0, 1, -1, 2, -2, 3, -3, 7, -7, limits.bits - 1, limits.bits, 100])
        return np.concatenate([small.astype(dtype), np.array([limits.min, limits.max], dtype)])
    limits = np.finfo(dtype)
    extremes = [limits.max, limits.tiny, limits.smallest_subnormal, np.log(limits.max) + 0.2]
    sizes = [0.0, 0.5, 1, 1 + limits.eps, 1 - limits.eps, 2, 3, 30, 1e-10, 1e10, np.inf, *extremes]
    parts = np.array([*sizes, *(-size for size in sizes), np.nan], limits.dtype)
    return meanings.make_complex(parts[:, None], parts).ravel() if dtype.kind == "c" else parts


def operands(dtype):
    rng, special = np.random.default_rng(0), special_values(dtype)
    size = (4, 1500)
    parts = rng.normal(size=size) * 10 ** rng.uniform(-3, 1.3, size)
    if dtype.kind == "c":
        random = (parts[:2] + 1j * parts[2:]).astype(dtype)
        random[1, :200] = np.exp(1j * parts[0, :200])  # where the logarithm cancels
        pairs = np.tile(special, 2), np.append(rng.permutation(special), special)
        pairs[1][len(special) :] = rng.integers(-4, 5, len(special))
        pairs = np.append(pairs[0], rng.permutation(special)), np.append(pairs[1], special)
    else:
        random = (parts[:2] * (1 if dtype.kind == "f" else 100)).astype(dtype)
        pairs = np.repeat(special, len(special)), np.tile(special, len(special))
    return [np.concatenate(both) for both in zip(pairs, random, strict=True)]


@pytest.mark.parametrize("dtype", INTEGRAL, ids=str)
def test_integers_and_bools_agree_exactly(cuda, dtype):
    a, b = operands(dtype)
    assert_as_on_cpu(cuda, all_rows(dtype), a.shape, [a, b])


def classes(values):
    """Tells NaN, the infinities and the signs apart."""
    size = np.where(np.isinf(values), 2, 1)
    return np.where(np.isnan(values), 0, np.where(np.signbit(values), -size, size))


def reference(name, a, b, expected):
    """What to expect, the size that errors scale with, and where to look at all."""
    is_complex, everywhere = a.dtype.kind == "c", np.ones(a.shape, bool)
    moderate = [(abs(x) < 50) & (abs(x) > 1e-9) for x in (a, b)]
    if name == "lgamma":  # its zeros are inexact, in Python and in CUDA
        return expected, np.maximum(abs(expected), 4), everywhere
    if name == "logaddexp":  # a sum that cancels near 0, in NumPy as much as in CUDA
        return expected, np.maximum(abs(expected), abs(np.maximum(a, b))), everywhere
    if is_complex and name == "log1p":  # NumPy adds the 1 first
        wide = b.astype(complex)
        near = (2 * np.arctanh(wide / (2 + wide))).astype(b.dtype)
        expected = np.where(moderate[1] & (abs(b) < 0.5), near, expected)
        return expected, abs(expected), moderate[1] | (abs(b) > 1)
    if is_complex and name in ("expm1", "exp2"):  # NumPy overflows early, and scales by ln 2
        return expected, abs(expected) * np.maximum(1, abs(b)), moderate[1]
    if is_complex and name == "pow":
        size = abs(expected) * np.maximum(1, abs(b * np.log(a)))
        return expected, size, (moderate[0] & moderate[1]) | (a == 0) | (b == 0)
    if is_complex and name in ("multiply", "square", "divide"):  # where no product underflows
        normal = (abs(b.real) > 1e-30) | (b.real == 0), (abs(b.imag) > 1e-30) | (b.imag == 0)
        usual = moderate[0] & moderate[1] & normal[0] & normal[1]
        return expected, abs(expected), usual | np.isnan(b) | (b == 0)
    if is_complex and name == "acosh":  # C99 and C17 disagree at 0 + NaN i
        return expected, abs(expected), ~((b.real == 0) & np.isnan(b.imag))
    return expected, abs(expected), everywhere


@pytest.mark.parametrize("dtype", INEXACT, ids=str)
def test_floats_agree_to_a_few_ulps_and_in_zeros_cuts_and_infinities(cuda, dtype):
    a, b = operands(dtype)
    limits, sweep, wrong = np.finfo(dtype), all_rows(dtype), {}
    results = on_cuda(cuda, sweep, a.shape, [a, b]), on_cpu(sweep, a.shape, [a, b])
    for row, found, expected in zip(rows_of(dtype), *results, strict=True):
        if found.dtype == bool:
            bad = found != expected
        else:
            expected, size, looked_at = reference(row.name, a, b, expected)
            ulps = 0 if dtype.kind == "f" and row.name in EXACT else ULPS
            allowed = ulps * (size * limits.eps + limits.smallest_subnormal)
            bad = abs(found - expected) > allowed
            for part in (np.real, np.imag):
                differs = classes(part(found)) != classes(part(expected))
                # The sign of what is lost in rounding, or of a zero beside a NaN, is anyone's.
                rounded = (part(expected) != 0) | (row.name in FUSING and part(found) != 0)
                lost = rounded & (abs(part(found) - part(expected)) <= allowed)
                zeros = (part(found) == 0) & (part(expected) == 0)
                tie = np.isnan(expected) | (row.name in ("maximum", "minimum", "pow", "sech"))
                bad |= differs & ~lost & ~(zeros & tie)
            bad &= looked_at
        if bad.any():
            wrong[row.name] = [one[bad][:3].tolist() for one in (a, b, found, expected)]
    assert not wrong, str(wrong)


@pytest.mark.parametrize("device", ["cpu-nvrtc"], indirect=True)
@pytest.mark.parametrize("dtype", ["bool", "int8", "uint64", "float32", "complex64"])
def test_nvrtc_compiles_every_row(device, dtype):
    from dualcast.devices import get_device

    one = np.ones((), dtype)
    results = get_device(device).sweep(all_rows(one.dtype), (), [one, one], "device")
    assert len(results) == len(rows_of(one.dtype))


@cache
def all_conversions():
    def function(*values):
        return [value.builder.convert(value, dtype) for value in values for dtype in ELTYPES]

    return sweep_of(function, ELTYPES)


def test_conversions_between_all_eltypes(cuda):
    values = np.array(
        [0, 1, 2.5, 3.5, 100.75, 1 + 2**-11, 1 + 2**-11 + 2**-30, 1 + 3 * 2**-8, 6e-8]
    )
    sources = [
        dtypes.cast(values + 1j * values[::-1] if dtype.kind == "c" else values, dtype)
        for dtype in ELTYPES
    ]
    assert_as_on_cpu(cuda, all_conversions(), values.shape, sources)


def test_half_precision_rounds_as_numpy_does(cuda):
    halves = np.arange(0, 2**16, 7, dtype=np.uint16).view(np.float16)
    ties = (halves.astype(np.float32) + np.nextafter(halves, np.float16(np.inf))) / 2
    floats = np.random.default_rng(0).integers(0, 2**32, len(halves), np.uint32).view(np.float32)
    types, stored = ["float16", "float32", "float32"], ["float32", "float16", "bfloat16"]
    sweep = sweep_of(lambda *values: values, types, stored=stored)
    assert_as_on_cpu(cuda, sweep, halves.shape, [halves, ties, floats])


def test_constants_keep_their_bits(cuda):
    constants = [value for dtype in ELTYPES[:9] for value in special_values(dtype)[-2:]]
    constants += [*special_values(dtypes.float32), *special_values(dtypes.float64)]
    constants += [np.complex64(complex(-0.0, -np.inf)), np.float16(0.1), ELTYPES[10].type(-0.1)]
    results = on_cuda(cuda, sweep_of(lambda: constants, []), (), [])
    for found, expected in zip(results, constants, strict=True):
        assert found.tobytes() == expected.tobytes() or (np.isnan(found) and np.isnan(expected))
