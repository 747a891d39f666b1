"""Under jit, folds along rows and what uses them are one kernel, and give the eager results."""

import numpy as np
import pytest

import dualcast as dc
from support.arrays import activity, assert_close


def softmax_loss(x, w):
    e = dc.exp(x - dc.max(x, axis=-1, keepdims=True))
    return dc.sum(e / dc.sum(e, axis=-1, keepdims=True) * w)


def layer_norm_loss(x, gain, w):
    centred = x - dc.expand_dims(dc.mean(x, axis=-1), 1)
    spread = dc.sqrt(dc.mean(centred**2, axis=-1, keepdims=True) + 1e-5)
    return dc.sum(centred / spread * gain * w)


def cross_entropy(x, w):
    log_total = dc.log(dc.sum(dc.exp(x), axis=-1))
    return dc.mean(log_total - dc.sum(x * w, axis=-1))


def draw(*shapes, dtype=np.float64):
    rng = np.random.default_rng(0)
    return [rng.uniform(0.5, 1.5, shape).astype(dtype) for shape in shapes]


def launches_as_eager(function, *inputs, view=lambda x: x, tolerance=1e-11):
    """Checks jit on the default device against the CPU without it."""
    with dc.default_device("cpu"):
        expected = function(*(view(dc.asarray(x)) for x in inputs))
    arrays, compiled = [view(dc.asarray(x)) for x in inputs], dc.jit(function)
    compiled(*arrays)
    with activity() as seen:
        found = compiled(*arrays)
    dc.tree_map(lambda a, b: assert_close(a, b, tolerance, tolerance), found, expected)
    return seen.launches


@pytest.mark.parametrize("shape", [(64, 32), (3, 2048), (5, 7, 10), (300, 3), (9, 1001), (1, 70)])
def test_a_softmax_and_its_gradient_are_one_launch(cuda, shape):
    assert launches_as_eager(dc.value_and_grad(softmax_loss), *draw(shape, shape)) == 1


def test_a_layer_norm_takes_another_launch_only_for_its_columns(cuda):
    inputs = draw((40, 300), 300, (40, 300))
    assert launches_as_eager(dc.value_and_grad(layer_norm_loss), *inputs) == 1
    assert launches_as_eager(dc.value_and_grad(layer_norm_loss, (0, 1)), *inputs) == 2


def test_a_total_of_results_for_each_row(cuda):
    inputs = draw((700, 40), (700, 40))
    assert launches_as_eager(dc.value_and_grad(cross_entropy), *inputs) == 2  # then a division


def test_a_short_vector_is_one_row(cuda):
    def unit(z):
        return z / dc.sqrt(dc.sum(dc.abs(z) ** 2))

    (x,) = draw(1000)
    assert launches_as_eager(unit, x + 1j * x[::-1]) == 1


def test_results_of_every_kind_leave_a_chain(cuda):
    def many(x, scale, shift):
        peak = dc.max(x, axis=1, keepdims=True)
        above = dc.sum(x > peak * scale, axis=1)
        scaled = x / peak + shift
        return peak, above, scaled, dc.min(scaled), scaled - dc.max(scaled), dc.cumsum(peak, axis=0)

    x, scale = draw((33, 48), (33, 1), dtype=np.float16)
    launches_as_eager(lambda x, scale: many(x, scale, 2), x, scale, tolerance=0)


def test_a_row_result_that_is_read_along_the_columns_is_not_chained(cuda):
    def crossed(x):
        return dc.sum(x * dc.sum(x, axis=1), axis=1)

    assert launches_as_eager(crossed, *draw((16, 16))) == 2


def test_a_write_ends_a_chain(cuda):
    def overwritten(x):
        y = dc.copy(x)
        total = dc.sum(y, axis=1, keepdims=True)
        y[:, 0] = 0
        return y / total

    launches_as_eager(overwritten, *draw((6, 8)))


@pytest.mark.parametrize(
    ("view", "is_one"),
    [(lambda x: x[::-2, :, 1:], False), (lambda x: x[:, 2, 1:], True), (lambda x: x[0].T, False)],
)
def test_views(cuda, view, is_one):
    inputs = draw((6, 5, 21), (6, 5, 21))
    launches = launches_as_eager(dc.grad(softmax_loss), *inputs, view=view)
    assert (launches == 1) == is_one


def test_a_loss_and_a_bias_gradient_share_their_pass(device):
    function = dc.value_and_grad(lambda x, b: dc.sum(dc.tanh(x + b)), 1)
    x, b = draw((64, 12), 12)
    assert launches_as_eager(function, x, b) == 2
    x, b = dc.asarray(x), dc.asarray(b)
    with activity() as seen:
        dc.jit(function)(x, b)
    assert seen.allocated == 2 * b.nbytes + 8


@pytest.mark.parametrize("device", ["cpu-nvrtc"], indirect=True)
def test_nvrtc_compiles_a_chain(device):
    with activity() as seen:
        launches_as_eager(dc.value_and_grad(softmax_loss), *draw((4, 600), (4, 600)))
    assert {event.name.split("#")[0] for event in seen.of("compilation")} == {"rows"}
