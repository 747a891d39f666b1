"""What the cases cannot show: single vectors, degenerate matrices, shapes and refusals."""

import itertools
import math
import tracemalloc

import numpy as np
import pytest

import dualcast as dc
from dualcast import linalg
from dualcast.devices import get_device
from support.arrays import assert_close, differences, host, random


@pytest.mark.parametrize("is_complex", [False, True])
@pytest.mark.parametrize(
    ("factorise", "shape"),
    [
        (linalg.eigh, (3, 3)),
        (linalg.qr, (4, 2)),
        (linalg.qr, (2, 4)),
        (linalg.svd, (3, 3)),
        (lambda a: linalg.svd(a, full_matrices=False), (2, 4)),
        (lambda a: linalg.svd(a, full_matrices=False), (4, 2)),
        (lambda a: [linalg.svd(a).S], (4, 2)),
        (lambda a: [linalg.cholesky(a + 9 * dc.eye(3), upper=True)], (3, 3)),
        (linalg.eig, (2, 2)),
    ],
)
def test_the_gradient_is_that_of_the_very_factors_returned(factorise, shape, is_complex):
    def loss(a):
        return sum(dc.real(dc.vdot(random(x.shape, True, 1), x)) for x in factorise(dc.asarray(a)))

    a = random(shape, is_complex)
    assert_close(dc.grad(loss)(a), differences(lambda a: float(loss(a)), a), 1e-5, 1e-7)


@pytest.mark.parametrize("shape", [(2, 4, 3), (3, 4), (0, 3, 3)])
def test_complex_factors_multiply_back(shape, device):
    a = random(shape, True)
    u, s, vh = map(host, linalg.svd(dc.asarray(a)))
    rank = s.shape[-1]
    assert_close(u[..., :rank] * s[..., None, :] @ vh[..., :rank, :], a, 1e-10)
    assert_close(dc.matmul(*linalg.qr(dc.asarray(a), mode="complete")), a, 1e-10)
    assert_close(linalg.pinv(dc.asarray(a)), np.linalg.pinv(a), 1e-10)


@pytest.mark.parametrize("dtype", ["float32", "float64", "complex64", "complex128"])
@pytest.mark.parametrize("shape", [(5, 5), (2, 5, 5), (0, 3, 3)])
def test_eigenvectors_belong_to_their_values(shape, dtype, device):
    """An odd real matrix has a real eigenvalue among its pairs, which cuSOLVER packs apart."""
    a = random(shape, "complex" in dtype).astype(dtype)
    given, slack = dc.asarray(a).mT, 200 * np.finfo(dtype).eps
    if not hasattr(get_device(device).xp.linalg, "eig"):
        with pytest.raises(NotImplementedError, match="CuPy 14"):
            linalg.eig(dc.eye(2, dtype=dtype))
        return
    values, vectors = map(host, linalg.eig(given))
    assert values.dtype == vectors.dtype == np.result_type(dtype, "complex64")
    assert_close(a.swapaxes(-1, -2) @ vectors, vectors * values[..., None, :], slack, slack)
    assert_close(np.linalg.norm(vectors, axis=-2), np.ones(shape[:-1]), slack)
    for found in values, host(linalg.eigvals(given)):
        gaps = abs(found[..., None] - np.linalg.eigvals(a)[..., None, :])
        assert (gaps.min(-2) < slack).all()


@pytest.mark.parametrize("a", [np.zeros((2, 2)), np.eye(2), np.ones((2, 2))])
def test_det_has_exact_derivatives_at_singular_and_tied_matrices(a):
    assert_close(dc.grad(linalg.det)(a), a[::-1, ::-1] * [[1, -1], [-1, 1]], atol=1e-15)
    hessian = dc.hessian(linalg.det)(a).reshape(4, 4)
    assert_close(hessian, np.diag([1.0, -1, -1, 1])[::-1], atol=1e-15)


def derivative(f, modes):
    """At a number, once for each letter: f is forward mode, and r is reverse."""
    if not modes:
        return f
    inner = derivative(f, modes[1:])
    return dc.grad(inner) if modes[0] == "r" else lambda s: dc.jvp(inner, (s,), (1.0,))[1]


@pytest.mark.parametrize("modes", ["rrr", "fff", "rfr", "frrf", "rrrrr"])
@pytest.mark.parametrize(
    "a", [np.eye(4), np.eye(4) + 1, np.zeros((4, 4)), np.ones((4, 4)), random((4, 4), True)]
)
def test_det_has_every_derivative_at_any_matrix(a, modes):
    move, order = random((4, 4), np.iscomplexobj(a), 1), len(modes)
    rows = itertools.combinations(np.eye(4)[..., None], order)
    exact = math.factorial(order) * sum(np.linalg.det(np.where(sum(r), move, a)) for r in rows)
    found = derivative(lambda s: dc.real(linalg.det(a + s * 1e-20 * move)), modes)(0.0)
    assert_close(found * 1e20**order, np.real(exact), 1e-11, 1e-11)


@pytest.mark.parametrize(
    "function", [linalg.det, linalg.svdvals, linalg.pinv, lambda a: linalg.norm(a, "nuc")]
)
def test_a_backward_pass_factorises_nothing(monkeypatch, function):
    """On a GPU that would read from the device."""
    a = dc.asarray(random((3, 3)))
    first = dc.grad(lambda a: dc.sum(function(a)))
    passes = [dc.vjp(one, a) for one in (function, first)]
    monkeypatch.delattr(np.linalg, "svd")

    for value, pullback in passes:
        assert np.isfinite(host(pullback(dc.ones_like(value))[0])).all()


def test_a_matrix_that_is_not_finite_spoils_only_its_own_determinant(device):
    a = dc.asarray([np.eye(3), np.diag([1, np.nan, 1]), np.diag([1, np.inf, 1])])

    def slopes(f):
        return dc.grad(lambda a: dc.sum(f(a) * dc.eye(3)))

    f = dc.grad(lambda a: dc.sum(linalg.det(a)))
    for found, factor in (f(a), 1), (slopes(f)(a), 2), (slopes(slopes(f))(a), 2):
        assert_close(found[0], factor * np.eye(3), atol=1e-14)
        assert np.isnan(host(found)[1:, 0, 0]).all()


def test_tied_values_have_gradients_and_their_vectors_have_none_that_is_plausible():
    assert_close(dc.grad(lambda a: dc.sum(linalg.eigvalsh(a) ** 2))(np.eye(2)), 2 * np.eye(2))
    assert_close(dc.grad(lambda a: linalg.norm(a, "nuc"))(np.eye(2)), np.eye(2))
    assert not np.isfinite(dc.grad(lambda a: dc.sum(linalg.eigh(a)[1]))(np.eye(2))).all()


def rotated(values, rows):
    """A matrix with these singular values, to within rounding, and symmetric if it is square."""
    size = len(values)
    left, right = (np.linalg.qr(random((n, size)))[0] for n in (rows, size))
    return left * values @ right.T


@pytest.mark.parametrize("modes", ["rr", "fr", "rf", "ff"])
@pytest.mark.parametrize(
    ("values", "a"),
    [
        (linalg.eigvalsh, np.eye(3) + 1),
        (linalg.eigvals, np.eye(3) + 1),
        (linalg.svdvals, rotated([3, 1, 1], 3)),
        (linalg.svdvals, rotated([3, 1, 0], 4)),
        (linalg.svdvals, rotated([3, 1, 0], 3) * np.exp(1j)),
    ],
)
def test_values_that_are_equal_but_for_rounding_give_no_plausible_curvature(values, a, modes):
    move = random(a.shape, np.iscomplexobj(a), 1)
    curvature = derivative(lambda s: dc.sum(dc.abs2(values(a + s * move))), modes)
    assert np.isnan(curvature(0.0))
    assert np.isfinite(curvature(0.1))


@pytest.mark.parametrize("modes", ["r", "f"])
@pytest.mark.parametrize(
    "leading",
    [lambda a: linalg.eigh(a)[1][0, -1, ...] ** 2, lambda a: linalg.svd(a).U[0, 0, ...] ** 2],
)
def test_equal_values_do_not_spoil_the_derivative_of_another_vector(leading, modes, device):
    a, move = dc.asarray(rotated([3, 1, 1], 3)), dc.asarray(random((3, 3), seed=1))

    def f(s):
        return leading(a + s * move)

    assert_close(derivative(f, modes)(0.0), (f(1e-6) - f(-1e-6)) / 2e-6, 1e-6)


@pytest.mark.parametrize("modes", ["r", "f", "rr", "fr", "rf", "ff", "rrr"])
@pytest.mark.parametrize(
    "a",
    [
        np.diag([2.0, 0.5]),
        np.diag([2.0, 2, 0.5, 0.5]),
        rotated([2, 1, 0.4, 0], 5),
        rotated([2, 1, 0.4], 4).T * np.exp([1j, 2j, 3j, 4j]),
        np.stack([rotated([2, 1], 3), rotated([2, 0.1], 3)]),
    ],
)
def test_pinv_has_the_derivatives_of_what_is_left_after_the_cut(a, modes):
    move, weights = (random(a.shape, np.iscomplexobj(a), seed) for seed in (1, 2))

    def f(s):
        return dc.real(dc.vdot(weights, linalg.pinv(a + s * move, rtol=0.3).mT))

    lower = derivative(f, modes[1:])
    assert_close(derivative(f, modes)(0.0), (lower(1e-6) - lower(-1e-6)) / 2e-6, 1e-6)


@pytest.mark.parametrize("factorise", [linalg.svd, lambda a: linalg.qr(a, mode="complete")])
def test_arbitrary_columns_refuse_a_gradient(factorise):
    with pytest.raises(NotImplementedError, match="arbitrary"):
        dc.grad(lambda a: dc.sum(factorise(a)[0]))(random((3, 2)))


@pytest.mark.parametrize("order", [1, 2, 3, 0.5, np.inf])
def test_norms_have_a_gradient_of_zero_at_zero_and_do_not_overflow(order):
    assert_close(dc.grad(lambda x: linalg.norm(x, order))(np.zeros(2)), [0, 0])
    huge = np.array([3e200, 0, 4e200])
    assert_close(linalg.norm(huge, order), 1e200 * np.linalg.norm([3, 4], order))


@pytest.mark.parametrize(
    ("elements", "order"),
    [
        ([0.95, 0.5], 200),
        ([1.9, 1], 150),
        ([1.9, 3], -250),
        ([3.402823e38, 1], 3),
        ([1e-30, 1e-30, 1e-30], 0.01),
        ([1e20, 1e-30], 0.03),
    ],
)
def test_a_norm_of_any_order_overflows_only_if_its_value_does(elements, order):
    x = np.float32(elements)
    exact = np.linalg.norm(x.astype(float), order)
    assert_close(linalg.norm(x, order), exact, 2e-5)
    if abs(order) > 1:
        slopes = (x.astype(float) / exact) ** (order - 1)
        assert_close(dc.grad(linalg.norm)(x, order), slopes, 2e-5, 1e-37)


@pytest.mark.parametrize(
    ("eltype", "powers"),
    [
        ("float16", (-24, 13)),
        ("bfloat16", (-126, 125)),
        ("complex64", (-126, 125)),
        ("float64", (-1074, -300, 0, 1021)),
    ],
)
def test_the_euclidean_norm_is_exact_at_both_ends_of_an_eltype(eltype, powers, device):
    scales = np.exp2(np.array(powers, float))[:, None]
    x = dc.asarray(scales * [3, 4j if eltype == "complex64" else 4], eltype)
    lengths = linalg.norm(x, axis=1, keepdims=True)
    assert (lengths.dtype, lengths.tolist()) == (x.real.dtype, (5 * scales).tolist())


def test_integers_are_solved_in_floats_and_raised_to_powers_exactly():
    a = np.array([[1, 1], [1, 0]])
    assert linalg.matrix_power(a, 80).tolist()[0][1] == 23416728348467685
    assert_close(linalg.matrix_power(a, -2), [[1, -1], [-1, 2]])
    assert_close(linalg.solve(a, np.array([3, 1])), [1, 2])


@pytest.mark.parametrize(
    ("subscripts", "shapes"),
    [
        ("ij,jk", [(2, 3), (3, 4)]),
        ("ba", [(2, 3)]),
        ("ii", [(3, 3)]),
        ("iji->j", [(3, 2, 3)]),
        ("...ij, ...j -> ...i", [(5, 1, 2, 3), (4, 3)]),
        ("i...,i...", [(3, 2), (3, 1)]),
        ("ij,ij->", [(2, 3), (1, 3)]),
        (",i->i", [(), (3,)]),
        ("ab,bc,cd,da->", [(2, 3), (3, 4), (4, 5), (5, 2)]),
        ("bij,bjk,m->bki", [(2, 3, 0), (2, 0, 4), (2,)]),
    ],
)
def test_einsum_is_numpys(subscripts, shapes):
    arrays = [random(shape, seed % 2, seed) for seed, shape in enumerate(shapes)]
    assert_close(dc.einsum(subscripts, *arrays), np.einsum(subscripts, *arrays))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda a: dc.einsum("ij,ij", a, a.T), "sizes 2 and 3"),
        (lambda a: dc.einsum("ijk", a), "does not label"),
        (lambda a: dc.einsum("ij->ik", a), "invents"),
        (lambda a: dc.einsum("ij,jk", a), "2 terms for 1"),
        (linalg.inv, "square matrices"),
        (lambda a: linalg.solve(a @ a.T, a.T), "does not fit"),
        (lambda a: linalg.norm(a, 3), "no norm of order 3"),
    ],
)
def test_bad_shapes_are_explained(call, message):
    with pytest.raises(ValueError, match=message):
        call(dc.ones((2, 3)))


def test_det_has_its_derivatives_at_badly_scaled_matrices(device):
    x = dc.asarray([1990.0, 2000, 2010, 2020, 2030])
    vandermonde = dc.grad(lambda x: linalg.det(x[:, None] ** dc.arange(5)))(x)
    np.testing.assert_allclose(host(vandermonde) / 1e11, [-6, -2.4, 0, 2.4, 6], atol=1e-4)

    scales, core = np.array([1e-9, 1, 1e9]), dc.asarray(np.eye(3) + 1)
    slope = dc.grad(lambda d: linalg.det(core * d * d[:, None]))
    assert_close(host(slope(dc.asarray(scales))) * scales, [8, 8, 8])
    curvature = host(dc.jacobian(slope)(dc.asarray(scales))) * scales * scales[:, None]
    assert_close(curvature, 16 - 8 * np.eye(3))


def test_the_gradient_of_det_keeps_the_zeros_of_a_badly_scaled_triangle(device):
    scales = 10.0 ** np.array([[-9, 12, 0, 5], [3, -14, 8, 0]])
    a = np.triu(random((4, 4))) * scales[0] * scales[1][:, None]
    relative = host(dc.grad(linalg.det)(dc.asarray(a))) * a / np.prod(np.diag(a))

    assert_close(relative, np.eye(4))


@pytest.mark.parametrize("turn", [np.asarray, np.transpose])
def test_a_row_or_column_of_almost_nothing_leaves_the_curvature_of_det_exact(turn):
    a, move = random((3, 3)), random((3, 3), seed=1)
    tiny, zero = (turn(a * np.array([[1], [size], [1]])) for size in (1e-20, 0))
    slope = dc.grad(linalg.det)

    assert_close(dc.jvp(slope, (tiny,), (move,))[1], (slope(zero + move) - slope(zero - move)) / 2)


def test_the_gradient_of_det_overflows_only_if_it_must():
    turn = np.linalg.qr(random((300, 300)))[0]
    a = turn * np.geomspace(1e6, 1e-6, 300) @ turn.T
    expected = np.linalg.det(a) * np.linalg.inv(a).T

    assert abs(dc.grad(linalg.det)(a) - expected).max() < 1e-3 * abs(expected).max()


@pytest.mark.parametrize("function", [linalg.det, linalg.pinv])
def test_a_checkpoint_frees_the_factors(function):
    a = dc.asarray(random((100, 12, 12)))
    total = dc.checkpoint(lambda a: sum(dc.sum(function(a * k)) for k in range(1, 6)))
    dc.vjp(total, a)
    tracemalloc.start()
    _, pullback = dc.vjp(total, a)
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()

    assert held < a.nbytes
    assert np.isfinite(host(pullback(dc.asarray(1.0))[0])).all()
