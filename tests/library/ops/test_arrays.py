"""What arrays promise beyond NumPy's values: sharing, the guard, precision and clear errors."""

import itertools
import math
import operator
import subprocess
import sys

import numpy as np
import pytest

import dualcast as dc
from support.arrays import activity, assert_close

INEXACT = ["float16", "bfloat16", "float32", "float64", "complex64", "complex128"]


def test_host_data_is_copied_unless_sharing_is_asked_for():
    host = np.zeros(2)
    copied, shared = dc.asarray(host), dc.asarray(host, copy=False)
    host[0] = 1
    assert (copied.tolist(), shared.tolist()) == ([0, 0], [1, 0])
    assert dc.asarray(copied) is copied
    assert dc.asarray(host.astype(">f8")).tolist() == [1, 0]
    with pytest.raises(ValueError, match="needs a copy"):
        dc.asarray(host, dc.float32, copy=False)


def test_an_element_is_a_copy_and_an_ellipsis_gives_a_view():
    x = dc.arange(3)
    with dc.allow_scalar():
        x[0], x[2] = x[2], x[0]
    cell = x[1, ...]
    cell[()] += 6
    assert x.tolist() == [2, 7, 0]


@pytest.mark.parametrize(
    "walk", [lambda x: x[1], list, lambda x: x.__setitem__(1, 0), lambda x: x.at[1].set(0)]
)
def test_the_guard_sees_each_way_to_one_element(walk):
    with dc.allow_scalar(False), pytest.raises(dc.ScalarIndexingError):
        walk(dc.ones(3))


def test_the_guard_leaves_bulk_access_jit_and_gradients_alone():
    x = dc.ones((2, 3))
    with dc.allow_scalar():
        _, pullback = dc.vjp(lambda x: x[0, 1], x)
    with dc.allow_scalar(False):
        assert len(list(x)) == 2
        assert float(x[0, 1, ...] + x[0][dc.argmax(x)] + dc.jit(lambda x: x[0, 1])(x)) == 3
        assert pullback(1.0)[0].tolist() == [[0, 1, 0], [0, 0, 0]]


@pytest.mark.filterwarnings("ignore::dualcast.ScalarIndexingWarning")
def test_the_guard_tells_a_walk_from_one_element_read_again():
    x = dc.ones((3, 2))
    with activity() as walk:
        [row[0] for row in x]
    with activity() as again:
        [(x + step)[0, 0] for step in range(3)]
    assert len({event.element for event in walk.of("scalar-indexing")}) == 3
    assert len({event.element for event in again.of("scalar-indexing")}) == 1


def test_overlapping_assignments_read_before_they_write():
    x, y = dc.arange(5), dc.arange(5)
    x[1:] = x[:-1]
    y[[4, 3, 2, 1, 0]] = y
    y += y[::-1]
    assert (x.tolist(), y.tolist()) == ([0, 0, 1, 2, 3], [4] * 5)


def test_the_gradient_of_an_indexing_loop_takes_linear_memory():
    x = dc.ones(300)
    with dc.allow_scalar(), activity() as events:
        gradient = dc.grad(lambda x: sum(one * one for one in x))(x)
    assert_close(gradient, 2 * x)
    assert events.allocated < 20 * x.nbytes


@pytest.mark.parametrize(
    "make",
    [
        lambda x: x @ dc.eye(2),
        lambda x: dc.roll(x[None], 1)[0] * 1,
        lambda x: dc.tile(x, 1),
        lambda x: x[[1, 0]],
        lambda x: dc.tensordot(x, dc.eye(2), 1),
        lambda x: dc.sort(x, descending=True),
        lambda x: dc.fft.fftshift(x),
    ],
)
def test_a_new_array_may_be_changed_in_place_under_grad(make):
    def loss(x):
        y = make(x)
        y *= 3
        return dc.sum(y)

    assert_close(dc.grad(loss)(dc.asarray([1.0, 2.0])), [3, 3])


def test_a_change_that_a_gradient_cannot_follow_names_the_cure():
    def through_a_view(x):
        x[1:] += x[1:]
        return dc.sum(x)

    with pytest.raises(dc.TracingError, match=r"x\.at\[index\]"):
        dc.grad(through_a_view)(dc.ones(3))


def test_shapes_that_depend_on_data_under_jit():
    x, mask = dc.asarray([1.0, -2.0]), dc.asarray([False, True])

    def clamp(x):
        x[x < 0] = 0

    assert dc.jit(lambda x: x[mask] + dc.unique(mask)[1:] + dc.flatnonzero(mask))(x).tolist() == [0]
    for function in [lambda x: x[x > 0], dc.nonzero, dc.unique]:
        with pytest.raises(dc.TracingError, match="depends on the data"):
            dc.jit(function)(x)
    dc.jit(clamp)(x)
    assert x.tolist() == [1, 0]


def test_parts_of_a_complex_array_are_assigned_whole():
    z = dc.asarray([1 + 2j])
    z.real += 1
    z.imag = 5
    assert z.tolist() == [2 + 5j]
    with pytest.raises(ValueError, match="are copies"):
        z.imag[:] = 0


@pytest.mark.parametrize(
    ("left", "right"), list(itertools.product(["bool", "int8", *INEXACT], repeat=2))
)
def test_every_pair_of_eltypes_multiplies_and_a_dot_needs_no_temporary(left, right):
    a, b = dc.ones((2, 100), left), dc.ones((100, 2), right)
    with activity() as events:
        dot = dc.dot(a[0], b[:, 0])
    assert events.launches == 1
    assert events.allocated == dot.nbytes
    for product in (dot, a @ b, a @ b[:, 0], a[0] @ b):
        assert product.dtype == dc.result_type(a, b)
        assert dc.all(product == (True if product.dtype == dc.bool else 100))


@pytest.mark.parametrize("eltype", ["float16", "bfloat16"])
def test_half_precision_accumulates_in_single(eltype):
    x, same_place = dc.ones(4096, eltype), dc.zeros(4096, dc.int64)
    scattered = dc.grad(lambda x: dc.sum(x[same_place]))(x[:1])
    totals = [dc.sum(x), x @ x, x[None] @ x, dc.cumsum(x)[-1:], scattered]
    assert [total.item() for total in totals] == [4096] * 5
    assert dc.mean(x * 32768).item() == 32768
    assert dc.std(x * dc.asarray([1, -1] * 2048, eltype) * 1024).item() == 1024


@pytest.mark.parametrize("eltype", INEXACT)
@pytest.mark.parametrize("end", ["max", "smallest_normal"])
def test_a_norm_and_its_gradient_hold_over_the_whole_range(eltype, end):
    limits = dc.finfo(eltype)
    scale = 2.0 ** (math.frexp(getattr(limits, end))[1] - 3 * (end == "max"))
    x = dc.asarray([3 * scale, 4 * scale], eltype)
    value, gradient = dc.value_and_grad(dc.linalg.norm)(x)
    assert value.item() == 5 * scale
    assert gradient.tolist() == pytest.approx([0.6, 0.8], limits.eps)


@pytest.mark.parametrize("function", [dc.linalg.norm, dc.std])
def test_a_length_of_zero_has_gradient_zero(function):
    x = dc.zeros(2)
    assert dc.grad(function)(x).tolist() == [0, 0]
    assert dc.jvp(function, (x,), (dc.asarray([1.0, 2.0]),))[1].item() == 0


def test_mapreduce_keeps_the_order_and_takes_init_once():
    x = dc.asarray([[0, 3, 0, 5, 7], [0, 0, 0, 0, 2]])
    first = dc.mapreduce(lambda v: 2 * v, lambda a, b: a if a != 0 else b, x, axis=1)
    assert first.tolist() == [6, 4]
    assert dc.mapreduce(operator.mul, operator.add, x, x, init=100).item() == 187
    assert dc.mapreduce(abs, max, x[:0], init=-1).item() == -1


def test_elementwise_functions_take_duals():
    x = dc.Dual(2.0, 1.0)
    for result in [dc.clip(x, 0, 3), dc.where(x > 1, x, 0), dc.astype(x, dc.float32)]:
        assert (result.value, result.partials) == (2, (1,))
    assert dc.log(dc.complex(dc.Dual(1.0, 1.0))).partials == (1,)


def test_a_diagonal_is_differentiated_as_a_container():
    gradient = dc.grad(lambda d: dc.sum(np.ones((3, 2)) @ (2 * d).T))(dc.Diagonal([1.0, 2.0]))
    assert gradient.diagonal.tolist() == [6, 6]


def test_other_operations_take_a_diagonal_as_dense():
    d = dc.Diagonal([3.0, 4.0])
    assert (dc.ones((2, 2)) - d).tolist() == [[-2, 1], [1, -3]]
    assert (dc.linalg.norm(d).item(), dc.asarray(d).shape) == (5, (2, 2))


def test_a_list_of_traced_numbers_is_an_operand():
    assert dc.grad(lambda a: dc.sum([a, a * a, 1]) + dc.sum(dc.ones(2) * [a, 2]))(3.0) == 8


def test_complex_expm1_at_infinity():
    z = [complex(math.inf, 0), complex(-math.inf, math.inf), 1e-20]
    assert dc.expm1(z).tolist() == [math.inf, -1, 1e-20]


def test_an_empty_mask_and_a_distant_diagonal_select_nothing():
    x = dc.ones((2, 2))
    assert x[dc.zeros(0, dc.bool)].shape == (0, 2)
    assert not dc.any(dc.eye(2, k=2**70) + dc.tril(x, -(2**70)) + dc.triu(x, 2**70))


def test_indices_beyond_32_bits():
    x = dc.broadcast_to(dc.asarray([1, 2], dc.int8)[:, None], (2, 2**32))
    assert x[1, 2**32 - 2 :].tolist() == x[1, [-1, 2**31]].tolist() == [2, 2]


@pytest.mark.parametrize(("mistake", "error", "text"), [
    (lambda x: x[2], IndexError, "out of bounds for axis 0"),
    (lambda x: x[:, [3]], IndexError, "out of bounds for axis 1"),
    (lambda x: x[0, 0, 0], IndexError, "too many indices"),
    (lambda x: x[1.0], IndexError, "made of integers"),
    (lambda x: x[x], IndexError, "integers or booleans"),
    (lambda x: x[(x > 0).T], IndexError, "mask of shape"),
    (lambda x: x @ x, ValueError, r"\(2, 3\) and \(2, 3\)"),
    (lambda x: dc.dot(x[0], x[0, :1]), ValueError, "do not match"),
    (lambda x: dc.Diagonal([1]) @ x, ValueError, "do not match"),
    (lambda x: dc.concat([x, x.T]), ValueError, "cannot join"),
    (lambda x: x.reshape(4, -1), ValueError, "cannot reshape"),
    (lambda x: x.T.reshape(6, copy=False), ValueError, "without a copy"),
    (lambda x: x.sum(2), ValueError, "axis 2"),
    (lambda x: x[:0].max(), ValueError, "no elements"),
    (lambda x: dc.sort(x * 1j), TypeError, "no order"),
    (lambda x: x.fill(1j), TypeError, "cannot hold"),
    (lambda x: operator.iadd(x.astype(int), 0.5), TypeError, "cannot hold"),
    (lambda x: operator.iadd(x[0], x), ValueError, "cannot hold"),
    (lambda x: dc.var(x, correction=1, ddof=2), ValueError, "give either"),
    (lambda x: x.flatten("F"), ValueError, "only the order 'C'"),
    (lambda x: dc.broadcast_to(x, (2, 2, 3)).fill(0), ValueError, "read-only"),
    (lambda x: dc.asarray([300], dc.uint8), OverflowError, "300"),
    (lambda x: dc.asarray([1, None], dc.float32), TypeError, "NoneType"),
    (lambda x: dc.asarray("1", dc.float32), TypeError, "no eltype"),
    (lambda x: dc.zeros(-1), ValueError, "negative"),
])  # fmt: skip
def test_mistakes_are_named_and_change_nothing(mistake, error, text):
    x = dc.ones((2, 3))
    with pytest.raises(error, match=text):
        mistake(x)
    assert dc.all(x == 1)


def test_importing_loads_no_optional_package():
    code = "import sys, dualcast.linalg; print(*{'cupy', 'ml_dtypes'} & set(sys.modules))"
    library = dc.__path__[0].removesuffix("dualcast")
    assert subprocess.check_output([sys.executable, "-c", code], cwd=library).strip() == b""


@pytest.mark.parametrize(
    ("elements", "eltype"),
    [
        ([0.5] * 100 + [2] * 140, "float32"),
        ([2] * 100 + [0.5] * 200, "float32"),
        ([0.5j] * 100 + [2] * 140, "complex64"),
        ([2.0**-100] * 9 + [2.0**100] * 12, "float64"),
        ([2.0**-10] * 10 + [0] + [2.0**10] * 14, "float32"),
        ([1e-30, 1e-30], "float32"),
        ([1e30, 1e-30, 3], "float32"),
        ([1e30, 1e30], "float32"),
    ],
)
def test_products_have_their_slopes_where_a_stretch_is_out_of_range(elements, eltype):
    x = np.array(elements, eltype)
    others = np.where(np.eye(len(x), dtype=bool), 1, x.astype(np.result_type(x, float)))
    slopes, ones = np.triu(np.cumprod(others, 1)), np.ones_like(x)
    for f, rows in (dc.cumprod, slopes), (dc.prod, slopes[:, -1:]):
        value, pullback = dc.vjp(f, x)
        assert_close(pullback(np.ones_like(value))[0], rows.sum(1).conj(), 1e-5)
        assert_close(np.ravel(dc.jvp(f, (x,), (ones,))[1]), rows.sum(0), 1e-5)
    last = dc.grad(lambda x: dc.sum(dc.real(dc.cumprod(x)[-1:])))(x)
    assert_close(last, slopes[:, -1].conj(), 1e-5)


@pytest.mark.parametrize("exponent", range(-5, 10))
def test_whole_powers_and_their_slopes_hold_wherever_they_are_in_range(exponent):
    reach = 120 / (abs(exponent) + 1)
    x = (2 ** np.linspace(-reach, reach, 500) * (-1) ** np.arange(500)).astype(np.float32)
    value, slope = dc.jvp(lambda x: x**exponent, (x,), (np.ones_like(x),))
    gradient = dc.grad(lambda x: dc.sum(x**exponent))(x)

    np.testing.assert_allclose(value, x.astype(float) ** exponent, rtol=2.0**-21)
    for found in (slope, gradient):
        np.testing.assert_allclose(found, exponent * x.astype(float) ** (exponent - 1), rtol=2**-20)


@pytest.mark.parametrize(
    "keys",
    [
        np.s_[2, 0, 3, 1],
        np.s_[:1, 3:, 1:3],
        [np.s_[:, 2], np.s_[None, :, :2]],
        np.s_[:2, 2:2, 2:],
        np.s_[:2, 3:],  # the rest leave a gap, overlap, step or run backwards
        np.s_[:3, 2:],
        np.s_[::2, 1::2],
        np.s_[1::-1, 2:],
        [np.s_[:2], np.s_[2:, ::-1]],
    ],
)
def test_the_gradients_of_pieces_are_put_back_in_their_places(device, keys):
    rng, expected = np.random.default_rng(0), np.zeros((4, 3))
    weights = [rng.normal(size=expected[key].shape) for key in keys]
    for key, weight in zip(keys, weights, strict=True):
        expected[key] += weight

    def loss(x):
        return sum(dc.sum(x[key] * dc.asarray(w)) for key, w in zip(keys, weights, strict=True))

    np.testing.assert_allclose(dc.to_numpy(dc.grad(loss)(dc.zeros((4, 3)))), expected)


@pytest.mark.parametrize(
    "call",
    [
        lambda x, n: np.diff(x, prepend=n),
        lambda x, n: np.diff(x, 0, append=n),
        lambda x, n: np.dot(n, x),
        lambda x, n: np.inner(x, n),
        lambda x, n: np.append(x, n),
        lambda x, n: np.hstack([x, n]),
        lambda x, n: np.stack([x.max(), n]),
        lambda x, n: np.searchsorted(x, n, "right"),
        lambda x, n: np.isin(x, n),
    ],
)
@pytest.mark.parametrize(("eltype", "number"), [("uint8", 2), ("uint8", 300), ("float32", 0.1)])
def test_a_number_counts_as_an_array_where_it_does_in_numpy(call, eltype, number):
    host = np.array([0.1, 5, 200]).astype(eltype)
    expected = np.asarray(call(host, number))
    for found in (call(dc.asarray(host), number), dc.jit(call)(dc.asarray(host), number)):
        assert (found.dtype, found.tolist()) == (expected.dtype, expected.tolist())


@pytest.mark.parametrize("take", [dc.diagonal, lambda z: z.H, lambda z: np.einsum("ii->i", z)])
def test_a_write_to_what_numpy_gives_as_a_view_is_not_lost(take):
    taken = take(dc.eye(2, dtype=dc.complex64))
    with pytest.raises(ValueError, match="would not change"):
        taken[:] = 1
    with pytest.raises(ValueError, match="would not change"):
        taken += 1
    own = taken.copy()
    own += 1
    assert own.tolist() == (taken + 1).tolist()
