import numpy as np
import pytest

import dualcast as dc
from dualcast import nn
from support.arrays import activity, assert_close, host


@pytest.mark.parametrize("optimiser", [nn.SGD(0.1, 0.5), nn.Adam(0.05)])
@pytest.mark.parametrize("dtype", [dc.float16, dc.complex64])
def test_a_compiled_step_trains_and_keeps_eltypes_and_settings(optimiser, dtype):
    layer = nn.Conv.create(1, 1, (2,), seed=0, dtype=dtype, stride=2)
    x = dc.asarray(np.random.default_rng(0).normal(size=(8, 1, 6)), dtype=dtype)
    target = x[..., ::2] - 2 * x[..., 1::2]

    @dc.jit
    def step(layer, state):
        gradient = dc.grad(lambda layer: nn.mse_loss(layer(x), target))(layer)
        return optimiser.step(layer, gradient, state)

    state = optimiser.init(layer)
    for _ in range(200):
        layer, state = step(layer, state)
    assert (layer.stride, layer.weight.dtype) == (2, dtype)
    assert_close(layer.weight, [[[1, -2]]], atol=0.02)


@pytest.mark.parametrize("device", ["cpu", "emulated"], indirect=True)
def test_a_backward_pass_reads_nothing_back(device):
    model = nn.Conv.create(1, 2, (2, 2), seed=0), nn.Dense.create(2, 3, seed=1)
    x, labels = dc.ones((2, 1, 3, 3), dc.float32), dc.asarray([0, 2])

    def loss(model):
        features = nn.max_pool(nn.relu(model[0](x)), 2)
        return nn.cross_entropy(model[1](dc.reshape(features, (2, 2))), labels)

    with activity() as seen:
        gradient = dc.grad(loss)(model)
    assert not seen.of("host-transfer") + seen.of("scalar-indexing")
    assert gradient[0].weight.device == device
    assert host(gradient[1].bias).any()


def test_a_label_out_of_range_spoils_the_loss_and_its_gradient():
    value, gradient = dc.value_and_grad(nn.cross_entropy)(np.zeros((2, 3)), np.array([0, 3]))
    assert np.isnan(value)
    assert np.isnan(gradient[1]).all()


def test_targets_that_would_broadcast_are_refused():
    with pytest.raises(ValueError, match=r"\(3, 1\).*\(3,\)"):
        nn.mse_loss(dc.ones((3, 1)), dc.ones(3))


def test_infinite_logits_mask_a_softmax():
    logits = np.array([0, -np.inf, 0])
    assert_close(nn.softmax(logits), [0.5, 0, 0.5])
    assert_close(dc.grad(nn.logsumexp)(logits), [0.5, 0, 0.5])
    assert nn.logsumexp(np.full(2, -np.inf)) == -np.inf


def test_a_query_that_sees_no_key_gives_zeros_and_no_nan():
    x, mask = np.eye(2), np.array([[True, False], [False, False]])
    y, pullback = dc.vjp(lambda x: nn.attention(x, x, x, mask=mask), x)
    assert_close(y, [[1, 0], [0, 0]])
    assert_close(pullback(np.ones((2, 2)))[0], [[1, 1], [0, 0]])


def test_dropout_keeps_the_mean_and_draws_afresh_under_jit():
    generator = dc.random.default_rng(0)
    drop = dc.jit(lambda x: nn.dropout(x, 0.2, generator))
    first, second = (host(drop(dc.ones(10_000))) for _ in range(2))
    assert set(first) == {0, 1.25}
    assert abs(first.mean() - 1) < 0.02
    assert (first != second).any()


@pytest.mark.parametrize("activation", [nn.relu, nn.elu, nn.gelu, nn.silu, nn.softplus])
def test_activations_work_in_device_code_and_on_duals(activation):
    x = np.array([-0.5, 1.5])
    slopes = dc.grad(lambda x: dc.sum(activation(x)))(x)
    assert_close(dc.grad(lambda x: dc.sum(dc.broadcast(lambda x: activation(x), x)))(x), slopes)
    assert_close([activation(dc.Dual(value, 1.0)).partials[0] for value in x], slopes)


def test_dropout_refuses_a_generator_of_numpy():
    with pytest.raises(TypeError, match=r"dc\.random\.default_rng"):
        nn.dropout(dc.ones(2), 0.5, np.random.default_rng(0))


def test_softmaxes_take_an_empty_axis():
    x = dc.zeros((2, 0))
    assert nn.softmax(x).shape == nn.log_softmax(x).shape == (2, 0)
    assert nn.logsumexp(x, 1).tolist() == [-np.inf, -np.inf]
    assert dc.grad(nn.logsumexp)(x).shape == (2, 0)


@pytest.mark.parametrize(
    ("queries", "keys"), [((0, 3), (0, 3)), ((2, 0), (2, 0)), ((2, 3), (2, 0))]
)
def test_attention_takes_an_empty_batch_or_sequence(queries, keys):
    layer = nn.MultiHeadAttention.create(4, 2, seed=0)
    x, context = dc.ones((*queries, 4)), dc.ones((*keys, 4))
    assert layer(x, context, causal=True).shape == x.shape
    assert_close(dc.grad(lambda x: dc.sum(layer(x, context)))(x), np.zeros(x.shape))
