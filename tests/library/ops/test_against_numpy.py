"""Random expressions, shapes, strides and indices give what NumPy gives."""

import operator

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

import dualcast as dc

seeded = settings(derandomize=True, max_examples=120, deadline=None, database=None)
shapes = hnp.array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=4)


def same(actual, expected):
    actual, expected = dc.to_numpy(actual), np.asarray(expected)
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    np.testing.assert_allclose(actual, expected, rtol=1e-10, atol=1e-10)


@st.composite
def strided(draw, shape=None, eltypes=("float64", "complex128", "int64")):
    """A NumPy view with its axes permuted, spaced and reversed, and a dualcast array on a copy."""
    shape = draw(shapes) if shape is None else shape
    order = draw(st.permutations(range(len(shape))))
    steps = [draw(st.sampled_from([1, 2, -1, -2])) for _ in shape]
    stored = [shape[order.index(i)] * abs(steps[order.index(i)]) for i in range(len(shape))]
    dtype = np.dtype(draw(st.sampled_from(eltypes)))
    real, imag = np.random.default_rng(draw(st.integers(0, 9))).integers(-3, 4, (2, *stored))
    base = np.array(real + 1j * imag if dtype.kind == "c" else real, dtype)
    key = (*(slice(None, None, step) for step in steps), ...)
    return base.transpose(order)[key], dc.permute_dims(dc.asarray(base), order)[key]


@st.composite
def indices(draw, shape):
    entries, axis = [], 0
    picks = draw(hnp.array_shapes(min_dims=1, max_dims=2, min_side=0, max_side=3))
    while axis < len(shape):
        size = shape[axis]
        kind = draw(st.sampled_from(["slice", "new", "rest", "mask", *["int", "array"] * 2]))
        if kind == "rest" and not any(one is ... for one in entries):
            entries.append(...)
            axis += draw(st.integers(0, len(shape) - axis))
            continue
        if kind == "new":
            entries.append(draw(st.sampled_from([None, None, True])))
            continue
        if kind == "mask":
            covered = shape[axis : axis + draw(st.integers(1, 2))]
            entries.append(draw(hnp.arrays(bool, covered)))
            axis += len(covered) - 1
        elif kind == "int" and size:
            entries.append(draw(st.integers(-size, size - 1)))
        elif kind == "array" and size:
            entries.append(draw(hnp.arrays("int32", picks, elements=st.integers(-size, size - 1))))
        else:
            entries.append(draw(st.slices(size)))
        axis += 1
    return tuple(entries)


@settings(seeded, max_examples=400)
@given(st.data(), strided(eltypes=["float64"]), st.booleans())
def test_indexing_assignment_and_their_gradients(data, pair, on_device):
    host, x = pair
    index = data.draw(indices(host.shape))
    ours = tuple(dc.asarray(i) if on_device and isinstance(i, np.ndarray) else i for i in index)
    try:
        picked = np.asarray(host[index])
    except IndexError:
        with pytest.raises(IndexError):
            x[ours]
        return
    values = np.arange(1.0, picked.size + 1).reshape(picked.shape)
    places = np.arange(host.size).reshape(host.shape)[index]
    added = np.bincount(np.ravel(places), values.ravel(), host.size).reshape(host.shape) * 1.0
    assigned = host.copy()
    assigned[index] = values
    with dc.allow_scalar():
        same(x[ours], picked)
        same(dc.grad(lambda x: dc.sum(x[ours] * values))(x), added)
        same(x.at[ours].add(values), host + added)
        same(x.at[ours].set(values), assigned)
        result, pullback = dc.vjp(lambda v: x.at[ours].set(v), dc.asarray(values))
        same(result, assigned)
        same(pullback(dc.ones_like(x))[0], 1.0 * (assigned[index] == values))
        x[ours] = values
    same(x, assigned)


UNARY = [operator.neg, abs, lambda x: x.T, lambda x: x[..., None], lambda x: x.conj() * 2]
BINARY = [operator.add, operator.sub, operator.mul, lambda a, b: np.where(a == b, a, 1)]


@seeded
@given(st.data(), hnp.mutually_broadcastable_shapes(num_shapes=3, max_dims=3, min_side=0))
def test_expressions_eagerly_and_compiled(data, broadcastable):
    hosts, arrays = zip(*(data.draw(strided(s)) for s in broadcastable.input_shapes), strict=True)
    first, second = (data.draw(st.sampled_from(BINARY)) for _ in range(2))
    inner, outer = (data.draw(st.sampled_from(UNARY)) for _ in range(2))

    def expression(a, b, c):
        return outer(inner(second(first(a, b), c)))

    same(expression(*arrays), expression(*hosts))
    same(dc.jit(expression)(*arrays), expression(*hosts))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@seeded
@given(st.data(), strided(), st.booleans())
def test_reductions(data, pair, keepdims):
    host, x = pair
    axis = data.draw(st.none() | hnp.valid_tuple_axes(host.ndim))
    ordered = ["max", "min", "median"] if host.size and host.dtype.kind != "c" else []
    moments = ["mean", "var", "std"] if host.size else []
    for name in ["sum", "prod", "any", "all", "count_nonzero", *moments, *ordered]:
        if name != "median" or axis != ():
            expected = getattr(np, name)(host, axis=axis, keepdims=keepdims)
            same(getattr(dc, name)(x, axis=axis, keepdims=keepdims), expected)


@seeded
@given(st.data(), strided(eltypes=["float64", "int8", "bool"]))
def test_functions_along_an_axis(data, pair):
    host, x = pair
    if not host.ndim:
        host, x = host[None], x[None]
    axis = data.draw(st.integers(-host.ndim, host.ndim - 1))
    extremes = [np.argmax, np.argmin] if host.shape[axis] else []
    for function in [np.cumsum, np.cumprod, np.sort, np.flip, np.diff, *extremes]:
        same(function(x, axis=axis), function(host, axis=axis))
    same(dc.argsort(x, axis), np.argsort(host, axis, "stable"))
    same(dc.argsort(x, axis, descending=True), np.argsort(-host.astype(float), axis, "stable"))
    same(dc.roll(x, -5, axis), np.roll(host, -5, axis))
    same(dc.concat([x, x], axis), np.concatenate([host, host], axis))
    same(dc.tile(x, (2, 1)), np.tile(host, (2, 1)))
    counts = np.arange(host.shape[axis])
    same(dc.repeat(x, dc.asarray(counts), axis), np.repeat(host, counts, axis))
    same(dc.argwhere(x), np.argwhere(host))
    same(dc.isin(x, [1, -2]), np.isin(host, [1, -2]))
    expected = np.unique(host.ravel(), True, True, True)
    for ours, theirs in zip(dc.unique_all(x), expected, strict=True):
        same(dc.ravel(ours), theirs)


@seeded
@given(st.data(), hnp.mutually_broadcastable_shapes(signature=np.matmul.signature, min_side=0))
def test_products(data, broadcastable):
    (a, x), (b, y) = (data.draw(strided(shape)) for shape in broadcastable.input_shapes)
    same(x @ y, a @ b)
    same(dc.dot(x, y), np.dot(a, b))
    same(dc.inner(x, x), np.inner(a, a))
    same(dc.vdot(y, dc.ravel(y)), np.vdot(b, b))


@seeded
@given(st.data(), hnp.array_shapes(min_side=2, max_side=5).flatmap(strided))
def test_fourier_transforms(data, pair):
    host, x = pair
    norm = data.draw(st.sampled_from(["backward", "ortho", "forward"]))
    axes = data.draw(hnp.valid_tuple_axes(host.ndim, min_size=1))
    sizes = data.draw(st.none() | st.tuples(*[st.integers(1, 6)] * len(axes)))
    for function in [np.fft.fftn, np.fft.ifftn, np.fft.irfftn]:
        same(function(x, sizes, axes, norm), function(host, sizes, axes, norm))
    same(dc.fft.rfftn(x.real, sizes, axes, norm), np.fft.rfftn(host.real, sizes, axes, norm))
    same(dc.fft.fftshift(x, axes), np.fft.fftshift(host, axes))


@pytest.mark.parametrize(("name", "args"), [
    ("arange", (5,)), ("arange", (7, -3, -4)), ("arange", (1, 0)), ("arange", (0.5, 2, 0.25)),
    ("linspace", (1, 2j, 4)), ("linspace", (0, 1, 3, False)), ("linspace", ([0, 1], 3, 3)),
    ("linspace", (2, 3, 1)), ("eye", (2, 3, 1)), ("full", ((2,), True)), ("diag", ([1, 2], -1)),
    ("round", ([1.25, 2.675], 1)), ("round", ([15, 25], -1)), ("clip", ([1, 5], 1.5, None)),
    ("pad", ([[1]], ((1, 0), (0, 2)))), ("searchsorted", ([1, 2, 2], 2.0, "right")),
    ("isclose", ([1, np.inf, np.nan], [1 + 1e-7, np.inf, np.nan])), ("flatnonzero", ([[0, 2]],)),
    ("nan_to_num", ([complex(np.nan, -np.inf)],)), ("unique", ([np.nan, 1, np.nan],)),
    ("median", ([1, np.nan, 2],)), ("array_equal", ([1], [[1]])), ("cross", ([1, 2, 3], [0, 1, 5])),
    ("trace", ([[1, 2], [3, 4]], -1)), ("diagonal", ([[1, 2]], 5)), ("take", ([[1, 2]], 0, 0)),
])  # fmt: skip
def test_single_calls(name, args):
    same(getattr(dc, name)(*args), getattr(np, name)(*args))


@pytest.mark.parametrize("n", [1, 4, 5])
def test_frequencies(n):
    same(dc.fft.fftfreq(n, 0.5), np.fft.fftfreq(n, 0.5))
    same(dc.fft.rfftfreq(n), np.fft.rfftfreq(n))
