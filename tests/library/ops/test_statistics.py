"""Bins, quantiles, interpolation, diagonals and least squares give NumPy's values and eltypes."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dualcast as dc
from support.arrays import activity, assert_close, differences, host

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # NumPy's, about NaN
seeded = settings(derandomize=True, max_examples=50, deadline=None, database=None)
INF, NAN = np.inf, np.nan
FLOATS = ["float16", "float32", "float64"]
REALS = st.sampled_from([*FLOATS, "int8", "uint8", "int64"])
RANDOM = np.random.default_rng(0)
TALL, SIDES = RANDOM.normal(size=(4, 2)), RANDOM.normal(size=(4, 2))


@st.composite
def arrays(draw, shape, dtypes=REALS, special=()):
    """Tenths, so that ties, and elements on edges and knots, are common."""
    dtype, size = np.dtype(draw(dtypes)), int(np.prod(shape))
    elements = st.integers(0 if dtype.kind == "u" else -12, 12)
    if dtype.kind in "fc":
        elements = st.sampled_from([i / 10 for i in range(-12, 13)] + [*special] * 2)
    parts = [draw(st.lists(elements, min_size=size, max_size=size)) for _ in range(2)]
    values = list(map(complex, *parts)) if dtype.kind == "c" else parts[0]
    return np.array(values, dtype).reshape(shape)


def ours(value):
    return dc.asarray(value) if isinstance(value, np.ndarray) else value


def assert_same(found, expected, ulps=0):
    if isinstance(expected, tuple):
        for pair in zip(found, expected, strict=True):
            assert_same(*pair, ulps)
        return
    assert isinstance(found, dc.Array)
    assert found.dtype == expected.dtype
    slack = ulps * float(np.finfo(found.dtype).eps) if found.dtype.kind in "fc" else 0
    for part in (np.real, np.imag):
        assert_close(part(host(found)), part(expected), slack, slack)


@seeded
@given(st.data(), st.integers(1, 6), st.integers(0, 15))
def test_bincount(data, size, minlength):
    x = abs(data.draw(arrays(size, st.sampled_from(["bool", "int8", "uint16", "int64"]))))
    weights = data.draw(st.none() | arrays(size, special=[INF, NAN]))
    assert_same(np.bincount(ours(x), ours(weights), minlength), np.bincount(x, weights, minlength))


@settings(seeded, max_examples=100)
@given(st.data(), st.integers(0, 8))
def test_histogram_in_even_bins(data, size):
    span = data.draw(st.sampled_from([None, None, (-1, 1), (0.1, 0.7), (1, 1), np.float32([0, 1])]))
    a = data.draw(arrays(size, special=[] if span is None else [INF, -INF, NAN]))
    count = data.draw(st.integers(1, 12))
    edges = np.histogram(a, count, span)[1]
    if a.dtype == edges.dtype:
        a = np.concatenate([a, edges, np.nextafter(edges[1:], edges[0])])
    found = np.histogram(ours(a), count, span)
    assert_same(found, np.histogram(a, count, span))


@seeded
@given(st.data(), st.integers(0, 8), st.integers(1, 5))
def test_histogram_between_edges(data, size, count):
    a = data.draw(arrays((size, 1), special=[INF, -INF, NAN]))
    edges = np.sort(data.draw(arrays(count, special=[INF, -INF])))
    kinds = st.sampled_from(["int64", "float32", "float64", "complex64"])
    weights = data.draw(st.none() | arrays(a.shape, kinds))
    found = np.histogram(ours(a), ours(edges), weights=ours(weights))
    assert_same(found, np.histogram(a, edges, weights=weights), ulps=16)


@pytest.mark.parametrize("bins", [3, [-2, 0, 0, 1, INF], np.int8([-100, 0, 100])])
@pytest.mark.parametrize("weights", [None, TALL**2, TALL + 1j])
def test_density(bins, weights):
    found = dc.histogram(SIDES, bins, density=True, weights=weights)
    assert_same(found, np.histogram(SIDES, bins, density=True, weights=weights), ulps=8)


def test_totals_and_widths_are_found_in_64_bits():
    weights = np.float32([2**24, 1, 1])
    assert dc.histogram([0, 0, 0], 1, weights=weights)[0].tolist() == [2**24 + 2]
    assert dc.histogram(np.zeros(4096), 1, weights=np.ones(4096, "e"))[0].tolist() == [4096]
    assert dc.histogram([2**62], [2**62, 2**62 + 4], density=True)[0].tolist() == [0.25]
    assert dc.histogram([0], np.int8([-128, 122]), density=True)[0].tolist() == [1 / 250]


@settings(seeded, max_examples=100)
@given(st.data(), st.integers(1, 5))
def test_interp(data, count):
    knots = np.sort(data.draw(arrays(count, special=[INF, -INF])))
    heights = data.draw(arrays(count, REALS | st.just("complex64"), special=[INF, -INF, NAN] * 2))
    x = np.append(data.draw(arrays(6, special=[INF, -INF, NAN])), knots)[:, None]
    ends = data.draw(st.tuples(*[st.sampled_from([None, 7, NAN])] * 2))
    found = np.interp(ours(x), ours(knots), ours(heights), *ends)
    assert_same(found, np.interp(x, knots, heights, *ends), ulps=8 * (heights.dtype.kind == "c"))


SHARES = [0, 1, 0.0, 0.3, 0.5, 1.0, [0.25, 1.0], [0, 1], [], np.float32([[0.75]]), np.float64(0.9)]


@settings(seeded, max_examples=100)
@given(st.data(), st.sampled_from(SHARES), st.sampled_from([None, 0, -1, (0, 2)]), st.booleans())
def test_quantile_and_percentile(data, q, axis, keepdims):
    shape = data.draw(st.sampled_from([(1, 1, 1), (2, 1, 3), (5, 2, 1)]))
    a = data.draw(arrays(shape, special=data.draw(st.sampled_from([[], [INF, -INF], [NAN]]))))
    for function, share in (np.quantile, q), (np.percentile, np.multiply(q, 100).tolist()):
        found = function(ours(a), share, axis, keepdims=keepdims)
        assert found.dtype == function(a, share, axis).dtype
        exact = function(a.astype(float), share, axis, keepdims=keepdims)  # NumPy rounds each step
        assert_same(found, np.asarray(exact).astype(found.dtype))


def test_a_quantile_overflows_nowhere():
    assert dc.quantile(np.int8([-100, 100]), 0.25).item() == -50
    assert dc.quantile(np.float16([-6e4, 6e4]), 0.5).item() == 0
    assert dc.percentile(np.repeat(np.float16([1, 2]), 40_000), np.float16(90)).item() == 2
    assert dc.quantile([2**62 + 1, 0], 1).item() == 2**62 + 1


@seeded
@given(st.data(), st.sampled_from([(3, 3), (5, 2), (2, 4), (0, 2), (2, 2, 2)]))
def test_fill_diagonal(data, shape):
    a = data.draw(arrays(shape, st.sampled_from([*FLOATS, "int64", "complex64"])))
    values = data.draw(st.sampled_from([(), 0, 2, 7, (2, 2)]).flatmap(arrays) | st.just([1, 2]))
    found = ours(a)
    assert np.fill_diagonal(found.T, ours(values)) is None
    np.fill_diagonal(a.T, values)
    assert_same(found, a)


@seeded
@given(st.data(), st.integers(0, 4), st.integers(0, 3), st.sampled_from([(), (1,), (2,), (0,)]))
def test_lstsq(data, rows, columns, sides):
    kinds = st.sampled_from(["int8", "float32", "float64", "complex64", "complex128"])
    a, b = data.draw(arrays((rows, columns), kinds)), data.draw(arrays((rows, *sides), kinds))
    rcond = data.draw(st.sampled_from([1e-3, 0.31]))
    assert_same(np.linalg.lstsq(ours(a), ours(b), rcond), np.linalg.lstsq(a, b, rcond), ulps=4096)


@pytest.mark.parametrize("rcond", [None, -1, 0, 1e-10, 2])
@pytest.mark.parametrize("small", [1e-9, 3e-16, 1e-17])
def test_lstsq_decides_the_rank_in_double_precision(rcond, small):
    a, b = np.float32([[1, 0], [0, small], [0, 0]]), np.float32([1, 2, 3])
    assert_same(dc.linalg.lstsq(a, b, rcond), np.linalg.lstsq(a, b, rcond), ulps=2)


def test_lstsq_fits_closely_when_badly_conditioned():
    a = np.vander(np.linspace(0, 1, 30), 16)
    b = a.sum(1)
    assert np.linalg.cond(a) > 1e11
    assert_close(a @ host(dc.linalg.lstsq(a, b)[0]), b, rtol=1e-13)


def test_the_gradient_of_lstsq_loses_only_one_condition_number():
    gap = 2.0**-20
    a, b = np.array([[1, 1], [1, 1 + gap], [1, 1 - gap]]), np.array([2, 2 + gap, 2 - gap])
    slopes = np.array([0, 1, -1]) / (2 * gap)  # of x[1] in b, where x is (1, 1)
    found = dc.grad(lambda a: dc.linalg.lstsq(a, b)[0][1, ...])(a)
    assert_close(found, -np.outer(slopes, [1, 1]), rtol=0, atol=1e-8 / gap)


def filled(a, values):
    a = a * a
    np.fill_diagonal(a, values)
    return a


def fitted(a, b, rcond=None):
    x, residuals, _, values = np.linalg.lstsq(a, b, rcond)
    return np.concatenate([np.ravel(x), residuals, values])


def binned(a, weights):
    return np.concatenate(np.histogram(a, 3, density=True, weights=weights))


X, KNOTS, HEIGHTS = np.array([-3, -0.5, 0.7, 4]), np.array([-1, 0.2, 2]), np.array([1, -2, 0.5])
CALLS = {
    "bincount": (lambda weights: np.bincount([2, 0, 2, 4], weights), X),
    "histogram": (binned, X, X**2),
    "histogram-edges": (lambda e, w: np.histogram(X.tolist(), e, None, True, w)[0], KNOTS, X**2),
    "histogram-range": (lambda a, ends: np.histogram(a, 2, ends, True)[0], X, np.array([-4.0, 2])),
    "interp": (np.interp, X, KNOTS, HEIGHTS),
    "interp-ends": (lambda x, f, end: np.interp(x, [-1, 0, 2], f, end, end**2), X, KNOTS, X[1]),
    "interp-complex": (np.interp, X, KNOTS, HEIGHTS + 1j * KNOTS),
    "quantile": (lambda a, q: np.quantile(a, q, 0), TALL, np.array([0.1, 0.55, 0.9])),
    "percentile": (np.percentile, TALL, np.float64(40)),
    "fill_diagonal": (filled, TALL @ SIDES.T, KNOTS),
    "lstsq-tall": (fitted, TALL, SIDES),
    "lstsq-wide": (fitted, TALL.T + 1j * SIDES.T, X[:2]),
    "lstsq-cut": (lambda a, b: fitted(a, b, 0.2), TALL * [1, 0.05], X),
    "lstsq-orthogonal": (lambda a, b: np.linalg.lstsq(a, b, None)[0], np.eye(2), X[:2]),
}
NEED_THE_RANK = {"lstsq-tall", "lstsq-cut"}


@pytest.mark.parametrize("name", CALLS)
def test_first_and_second_derivatives(name):
    call, *inputs = CALLS[name]
    inputs = tuple(map(np.array, inputs))
    moves = tuple(np.cos(1 + np.arange(x.size)).reshape(x.shape).astype(x.dtype) for x in inputs)

    def loss(*inputs):
        return np.sum(np.sin(call(*inputs))).real

    def along_moves(*inputs):
        return dc.jvp(loss, inputs, moves)[1]

    every = tuple(range(len(inputs)))
    gradient = dc.grad(loss, every)
    compiled = gradient if name in NEED_THE_RANK else dc.jit(gradient)
    ahead, behind = (
        gradient(*(x + step * move for x, move in zip(inputs, moves, strict=True)))
        for step in (1e-6, -1e-6)
    )
    firsts = gradient(*inputs), compiled(*inputs)
    seconds = dc.jvp(gradient, inputs, moves)[1], dc.grad(along_moves, every)(*inputs)
    for i, x in enumerate(inputs):
        expected = differences(lambda y, i=i: loss(*inputs[:i], y, *inputs[i + 1 :]), x)
        for first, second in zip(firsts, seconds, strict=True):
            assert_close(first[i], expected, 1e-6, 1e-8)
            assert_close(second[i], (ahead[i] - behind[i]) / 2e-6, 1e-6, 1e-8)


@pytest.mark.parametrize("name", ["bincount", "histogram", "interp-ends", "quantile", "lstsq-wide"])
def test_results_stay_in_their_operands_place(name, device):
    call, *inputs = CALLS[name]
    arrays = [dc.asarray(x) for x in inputs]
    with dc.default_device("cpu"), dc.allow_scalar(False):
        found = call(*arrays)
    assert (found.device, found.memory) == (device, arrays[0].memory)
    assert_close(found, call(*inputs), 1e-10)


def test_a_gpu_is_not_waited_for_where_nan_can_show_bad_input(cuda):
    x, q, square = dc.asarray(X), dc.asarray(1.5), dc.zeros((2, 2), memory="unified")
    with activity() as events:
        spoilt = dc.quantile(x, q), dc.interp(x, -x, x)
        dc.fill_diagonal(square, x)
    assert not events.of("transfer")
    assert all(np.isnan(host(one)).all() for one in spoilt)
    assert (square.memory, square.tolist()) == ("unified", [[-3, 0], [0, -0.5]])
    assert_close(dc.quantile(x, np.array([0.5])), [0.1])
    assert dc.histogram(x, KNOTS)[0].tolist() == [1, 1]
    with pytest.raises(ValueError, match="finite"):
        dc.histogram(x / 0)


def derivatives(function, *inputs):
    """The gradient of the sum of squares, and every second derivative by two routes."""
    inputs = tuple(np.array(x, float) for x in inputs)
    every, ones = tuple(range(len(inputs))), tuple(map(np.ones_like, inputs))
    gradient = dc.grad(lambda *inputs: dc.sum(function(*inputs) ** 2), every)
    twice = dc.grad(lambda *inputs: sum(map(dc.sum, gradient(*inputs))), every)
    forward = dc.jvp(function, inputs, ones)[1]
    return forward, *gradient(*inputs), *twice(*inputs), *dc.jvp(gradient, inputs, ones)[1]


@pytest.mark.parametrize(
    ("function", "inputs"),
    [
        (dc.interp, ([-INF, -5, 0, 0.5, 1, 2, INF], [0, 0, 1, 2, 2], [1, 2, 3, 4, 5])),
        (dc.interp, ([0, 0.5, 1, 3], [0, 1, 2, 3], [1, 2, INF, 4])),
        (dc.interp, ([-1, 0.5, 2], [-INF, 0, 1, INF], [1, 2, 3, 4])),
        (lambda *given: dc.interp(*given)[1:], ([NAN, 0.5], [0, 1], [1, 2])),
        (lambda a, q: dc.quantile(a, q, 1)[1:], ([[1, NAN], [1, 2]], 0.5)),
        (dc.quantile, ([-INF, 1, 2, 3, INF], 0.4)),
        (dc.quantile, ([-INF, 1], 1)),
        (lambda a, w: dc.histogram(a, 2, (0, 2), True, w)[0], ([0, 1, NAN, 9], [1, 2, NAN, INF])),
        (lambda a, b: dc.linalg.lstsq(a, b)[0], ([[1, 0], [0, 0], [2, 0]], [1, 2, 3])),
    ],
)
def test_what_is_not_used_spoils_no_derivative(function, inputs):
    assert all(np.isfinite(host(one)).all() for one in derivatives(function, *inputs))


def test_slopes_at_knots_and_ties():
    slopes = dc.grad(lambda x: dc.sum(dc.interp(x, [0, 1, 2], [0, 2, 5])))(np.arange(-1.0, 4))
    assert slopes.tolist() == [0, 2, 3, 3, 0]
    slopes = dc.grad(lambda q: dc.sum(dc.quantile([0, 2, 5], q)))(np.array([0, 0.5, 1]))
    assert slopes.tolist() == [4, 6, 6]
    assert dc.grad(dc.quantile)(np.array([1.0, 1, 4]), 0.75).tolist() == [0.25, 0.25, 0.5]


@pytest.mark.parametrize(
    ("error", "message", "call"),
    [
        (ValueError, "negative", lambda x: dc.bincount([1, -1])),
        (ValueError, "minlength", lambda x: dc.bincount([1], minlength=-1)),
        (ValueError, "vector", lambda x: dc.bincount([[1]])),
        (ValueError, "weights of shape", lambda x: dc.bincount([1], x)),
        (TypeError, "integers", lambda x: dc.bincount(x)),
        (TypeError, "real weights", lambda x: dc.bincount([1], [1j])),
        (TypeError, "auto", lambda x: np.histogram(x, "auto")),
        (TypeError, "integer", lambda x: np.histogram(x, 2.5)),
        (TypeError, "no order", lambda x: np.histogram(x * 1j)),
        (ValueError, "one bin", lambda x: np.histogram(x, 0)),
        (ValueError, "decrease", lambda x: np.histogram(x, [0, 2, 1])),
        (ValueError, "vector", lambda x: np.histogram(x, [[0, 1]])),
        (ValueError, "in order", lambda x: np.histogram(x, 2, (1, 0))),
        (ValueError, "finite", lambda x: np.histogram(x, 2, (0, INF))),
        (ValueError, "two real", lambda x: np.histogram(x, 2, (0, 1, 2))),
        (ValueError, "two real", lambda x: np.histogram(x, 2, 3.0)),
        (ValueError, "decrease", lambda x: np.interp(x, [1, 0], [0, 1])),
        (ValueError, "one length", lambda x: np.interp(x, [0, 1], [0])),
        (ValueError, "with elements", lambda x: np.interp(x, [], [])),
        (ValueError, "one number", lambda x: np.interp(x, [0], [0], left=x)),
        (TypeError, "real", lambda x: np.interp(x, [0], [0], right=1j)),
        (TypeError, "period", lambda x: np.interp(x, [0], [0], period=1)),
        (ValueError, "0 to 1$", lambda x: np.quantile(x, [0.5, 50])),
        (ValueError, "0 to 100", lambda x: np.percentile(x, NAN)),
        (ValueError, "no elements", lambda x: np.quantile(x[:0], 0.5)),
        (TypeError, "method", lambda x: np.quantile(x, 0.5, method="nearest")),
        (ValueError, "matrix", lambda x: np.fill_diagonal(x, 0)),
        (ValueError, "one size", lambda x: np.fill_diagonal(x[:, None, None], 0)),
        (TypeError, "in place", lambda x: dc.fill_diagonal(np.eye(2), 0)),
        (TypeError, "cannot hold", lambda x: np.fill_diagonal(x[None], 1j)),
        (TypeError, "wrap", lambda x: np.fill_diagonal(x[None], 0, wrap=True)),
        (ValueError, "as many rows", lambda x: np.linalg.lstsq(x[None], x)),
        (ValueError, "one matrix", lambda x: np.linalg.lstsq(x[:, None, None], x)),
    ],
)
def test_bad_input_raises_under_jit_too(error, message, call):
    for function in (call, dc.jit(call)):
        with pytest.raises(error, match=message):
            function(dc.asarray(X))


@pytest.mark.parametrize(
    ("call", "spoilt"),
    [
        (lambda x: dc.histogram(x / 0, 2)[0], [-1, -1]),
        (lambda x: dc.histogram(x * 0 + 1e17, 2)[0], [-1, -1]),
        (lambda x: dc.histogram(x, -x, weights=x)[0], [NAN] * 3),
        (lambda x: dc.interp(0.0, -x, x), NAN),
        (lambda x: dc.quantile(x, x[1:3]), [NAN] * 2),
    ],
)
def test_bad_data_that_jit_cannot_see_spoils_the_result(call, spoilt):
    with pytest.raises(ValueError):
        call(dc.asarray(X))
    assert_close(dc.jit(call)(X), spoilt)


def test_jit_refuses_a_shape_that_depends_on_its_arguments():
    with pytest.raises(dc.TracingError, match="bincount gives a shape"):
        dc.jit(dc.bincount)(np.arange(3))
    with pytest.raises(dc.TracingError, match="pinv"):
        dc.jit(dc.linalg.lstsq)(TALL, X)


def test_jit_follows_a_captured_array_that_decides_a_shape():
    labels, a = dc.asarray([0, 1, 1, 0]), dc.asarray(TALL)
    both = dc.jit(lambda x: (dc.bincount(labels, x), *dc.linalg.lstsq(a, x)))
    for _ in range(2):
        expected = np.bincount(host(labels), X), *np.linalg.lstsq(host(a), X, None)
        assert_same(both(dc.asarray(X)), expected, ulps=64)
        labels *= 3
        a[:, 1] = 0


def test_empty_and_scalar_inputs():
    assert_same(dc.bincount([], minlength=2), np.zeros(2, "int64"))
    assert_same(dc.histogram(3.0, 1), np.histogram(3.0, 1))
    assert_same(dc.interp([], [0, 1], [0, 1]), np.zeros(0))
    assert_same(dc.interp(0.5, [0, 1], [0, 1]), np.float64(0.5))
    assert_same(dc.quantile(np.zeros((0, 3)), [0.5], 1), np.zeros((1, 0)))
    assert_same(dc.quantile(3.0, np.float32(0.5)), np.float64(3))
