"""Compiled functions against the same functions run by Python."""

import cmath
import dataclasses
import functools
import inspect
import math
import operator
import random
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dualcast as dc
from dualcast.scalar.frontend.source import definition_of
from support.programs import load, random_source

X, Y = np.random.default_rng(0).uniform(-2, 2, (2, 24))
POINTS = list(zip(X.tolist(), Y.tolist(), strict=True))


def assert_as_python(f):
    found = dc.tree_map(dc.to_numpy, dc.broadcast(f, dc.asarray(X), dc.asarray(Y)))
    expected = np.array([f(*point) for point in POINTS])
    np.testing.assert_allclose(np.array(found).T, expected, rtol=1e-9, atol=1e-12)


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(st.integers(0, 2**32))
def test_random_programs(seed):
    assert_as_python(load(random_source(random.Random(seed))))


@pytest.mark.parametrize("seed", range(12))
def test_gradients_of_random_programs_are_those_of_duals(seed):
    f = load(random_source(random.Random(seed)))
    gradient = dc.grad(lambda x, y: dc.sum(dc.broadcast(f, x, y) * 1.0), argnums=(0, 1))(X, Y)
    duals = [f(dc.Dual(x, 1.0, 0.0), dc.Dual(y, 0.0, 1.0)) for x, y in POINTS]
    expected = [getattr(dual, "partials", (0, 0)) for dual in duals]
    np.testing.assert_allclose(np.array(gradient).T, expected, rtol=1e-7, atol=1e-9)


@pytest.mark.parametrize("device", ["emulated"], indirect=True)
@pytest.mark.parametrize("seed", range(4))
def test_random_programs_as_cuda(device, seed):
    assert_as_python(load(random_source(random.Random(seed))))


class Pair(NamedTuple):
    low: float
    high: float

    def width(self):
        return self.high - self.low


@dataclasses.dataclass(frozen=True)
class Point:
    x: float
    y: float = 1.0

    def __add__(self, other):
        return Point(self.x + other.x, self.y + other.y)

    @property
    def norm(self):
        return math.hypot(self.x, self.y)


def records(x, y):
    pair = Pair(x, y) if x < y else Pair(high=x, low=y)
    point = Point(x)
    while point.norm < 5:
        point = dataclasses.replace(point + Point(0.5), y=point.y * 2)
    low, _ = pair
    return pair.width(), low, pair[-1], pair._replace(low=0).low, point.x, len(pair)


def endless_loop(x, y):
    while True:
        step = abs(x) + 0.1
        y += step
        if y > 3:
            break
    while True:
        if y < 0:
            return y, step
        y -= 0.7


def closures(x, y):
    total = 0

    def add(value, *more, scale=2, **named):
        nonlocal total
        if value > 0:
            total += scale * value + sum(more) + named.get("extra", 0)

    def times(k):
        return lambda t: k * t

    for i in range(7):
        add(x - i / 4, y, 1, extra=times(y)(i))
    return total


def factorial(n):
    return 1 if n == 0 else n * factorial(n - 1)


def lists(x, y):
    powers = []
    for k in range(9):
        powers.append(x**k / factorial(k))
    first, *rest = [power * y for power in powers if True]
    state = [x, y]
    for _ in range(int(abs(y) * 4)):
        state = [state[1], state[0] + state[1]]
    return first, sum(rest), powers[int(x * 4)], state[0], sum([0] * 3 + rest[::2])


def set_on_some_paths(x, y):
    if x > 0:
        z = y * 2
    for k in range(int(y) + 3):
        last = k
    return (z if x > 0 else 0), last


def helper_returns_from_nested_loops(x, y):
    def first_above(limit):
        for i in range(6):
            for j in range(i):
                if i * x + j * y > limit:
                    return i, j
        return -1, -1

    import math as m
    from math import floor

    return (*first_above(2.5), floor(m.exp(x)))


@pytest.mark.parametrize(
    "f",
    [records, endless_loop, closures, lists, set_on_some_paths, helper_returns_from_nested_loops],
)
def test_functions(f):
    assert_as_python(f)


@pytest.mark.parametrize(
    "expression",
    [
        "(x > 0) - (x < 0) + (y > 0), -(x > 0), not x, x > 0 and y, x > 0 or y",
        "x // y, x % y, *divmod(int(x * 9), -4), int(x) << 3, int(y * 5) >> 1, ~int(x), int(x) ^ 5",
        "2 ** -abs(int(x * 2)), 2 ** abs(int(y * 2))",
        "int(x * 3 + 7) ** -1, pow(x, 3), (-1) ** int(x)",
        "round(x), round(x * 100, 1), round(y, 2)",
        "math.floor(x), math.ceil(x), math.trunc(y), bool(x)",
        "min(x, y, 0), max((x, y)), max(x * k for k in range(-9, 9)), min(range(3, int(y) + 6))",
        "any(x > k for k in range(9)), all(t > 0 for t in (x, y))",
        "int(x) in (0, 1), (x, 1) == (y, 1)",
        "sum(i * t for i, t in enumerate(reversed((x, y)), 1)), len(range(int(x * 5), 3, -2))",
        "sum(a * b for a, b in zip(range(int(y * 3) + 6), (x, y, 2))), math.prod(map(abs, (x, y)))",
        "functools.reduce(operator.sub, (x, y, 3)), {'a': x, 'b': y}['b'], (z := x * y) + z",
        "math.log(abs(x), 3), math.atan2(x, y), math.hypot(x, y, 2), math.fmod(x, y), math.erf(x)",
        "math.remainder(x, y), math.ldexp(x, 3)",
        "*math.modf(x), math.degrees(x), math.pow(abs(x), y)",
        "math.copysign(x, y), math.gamma(x), math.sin(int(x)), math.isclose(x, y, abs_tol=1)",
        "cmath.sqrt(x), cmath.log(x), cmath.exp(complex(x, y))",
        "*cmath.polar(x + 1j), cmath.rect(x, y)",
        "complex(1j * x, 1j), complex(1j * x, y)",
        "(x + 1j * y).conjugate().imag, abs(complex(x, y))",
        "np.where(x > y, x, y), np.clip(x, -1, 1)",
        "np.sinc(x), np.heaviside(x, 0), np.fmax(x, np.nan)",
        "np.arctan2(x, y), np.sign(x), np.float32(x)",
        "np.deg2rad(x), np.round(x), np.dot((x, y), (1, 2))",
        "x * math.factorial(4), np.linspace(0, 1, 5)[int(x)], np.finfo(np.float32).eps * x",
        "isinstance(x, float), isinstance(x, (int, complex))",
        "x is None, type(x)(y), float('inf') > x",
    ],
)
def test_expressions(expression):
    names = {"cmath": cmath, "np": np, "functools": functools, "operator": operator}
    assert_as_python(load(f"f = lambda x, y: ({expression},)", **names))


def accumulate(x):
    total = 0
    for _ in range(10):
        total = total / 2 + x
    return total


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "complex64"])
def test_an_accumulator_takes_the_type_of_what_it_meets(dtype):
    x = np.array([0.25 + 0.5j if "complex" in dtype else 0.25], dtype)
    found = dc.broadcast(accumulate, x)
    assert found.dtype == dtype
    np.testing.assert_allclose(dc.to_numpy(found), x * (2 - 2**-9), rtol=1e-3)


def test_a_type_travels_round_a_loop_through_several_variables():
    def f(x):
        a = b = c = 0
        for _ in range(6):
            a, b, c = b, c, x * 1j
        return a

    assert dc.broadcast(f, np.float32(0.5)).item() == 0.5j


def test_python_integers_do_not_wrap_round_in_a_narrow_eltype():
    def f(small):
        chosen = small if small > 100 else 1000
        return chosen, sum(i < small for i in range(300)), max(small, -1)

    found = dc.broadcast(f, np.array([5, 200], np.uint8))
    assert [one.tolist() for one in found] == [[1000, 200], [5, 200], [5, 200]]


def test_duals_pass_through_branches_and_loops():
    def f(x, y):
        total = 0
        for k in range(8):
            if k > y:
                total += math.sin(dc.Dual(x, 1.0)) * k
        return total.partials[0], cmath.log(complex(dc.Dual(1.0, 1.0))).partials[0]

    slope, of_log = dc.broadcast(f, X, Y)
    weights = [sum(k for k in range(8) if k > y) for y in Y]
    np.testing.assert_allclose(dc.to_numpy(slope), np.cos(X) * weights)
    assert np.all(dc.to_numpy(of_log) == 1)


def test_results_keep_their_structure():
    found = dc.broadcast(lambda x: {"p": Point(x), "r": [Pair(x, 2)]}, np.array([3.0]))
    assert dc.tree_map(dc.Array.tolist, found) == {"p": Point([3], [1]), "r": [Pair([3], [2])]}


def test_every_function_of_a_large_module_is_matched_with_its_source():
    functions = [one for one in vars(dataclasses).values() if inspect.isfunction(one)]
    assert len(functions) > 20
    assert all(map(definition_of, functions))


class Span(NamedTuple):
    low: float
    high: float

    def __bool__(self):
        return bool(self.low < self.high)

    def __len__(self):
        return 3

    def __iter__(self):
        return map(float, (self.low, (self.low + self.high) / 2, self.high))

    def __contains__(self, x):
        return self.low <= x <= self.high

    def __iadd__(self, x):
        return Span(self.low, self.high + x)


def test_a_records_special_methods_are_its_own():
    def f(x, y):
        span = Span(x, y)
        span += 1
        return 1.0 if span else 0.0, len(span) * sum(span), x * (0.5 in span)

    assert_as_python(f)


def test_numpys_isclose():
    assert_as_python(lambda x, y: x * np.isclose(x, y, rtol=0.5, atol=0.1))


@pytest.mark.parametrize("f", [lambda x: pow(x, 5, 7), lambda x: min(x, 1, key=abs)])
def test_a_form_that_device_code_lacks_goes_by_the_users_name(f):
    with pytest.raises(dc.CompileError, match=r"(pow|min)\(\) in device code"):
        dc.broadcast(f, dc.asarray(X))


@dataclasses.dataclass
class Metres:
    length: float


@dataclasses.dataclass
class Feet:
    length: float


def test_equality_minds_the_class_and_a_list_repeats_in_place():
    def f(x, y):
        first = second = [x, y]
        first *= 2
        alike = Metres(x) == Metres(x), Metres(x) == Feet(x), (x, y) == [x, y]
        return *alike, len(second), sum(i for i, _ in enumerate(first, np.uint8(200)))

    assert_as_python(f)
