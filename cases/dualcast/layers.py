"""Every layer under every loss, with gradients for the input and for the parameters."""

from dataclasses import replace

import pytest

import dualcast as dc
import gradmatrix as gm
from dualcast import nn

REAL = ["float16", "bfloat16", "float32", "float64"]


def dense(x, w):
    return nn.Dense(w, w[0])(x)


def conv(x, w):
    return nn.Conv(w[:, None], w[:, 0], stride=2, padding=1)(x[:, None])


def conv_transpose(x, w):
    return nn.ConvTranspose(w[None], stride=2, padding=1)(x[:, None])


def pooling(x, w):
    y = dense(x, w)[:, None]
    return nn.max_pool(y, 2, 1) + nn.avg_pool(y, 2, 1)


def embedding(x, w):
    return nn.Embedding(w)(dc.asarray([2, 2])) * x


def layer_norm(x, w):
    return nn.LayerNorm(w[0], w[1], eps=0.1)(x)


def batch_norm(x, w):
    layer = replace(nn.BatchNorm.create(3, dtype=x.dtype, eps=0.1), scale=w[0], bias=w[1])
    return layer.train(x)[0] + layer(x)


def dropout(x, w):
    return nn.dropout(dense(x, w), 0.25, dc.random.default_rng(0))


def lstm(x, w):
    gates = dc.tile(w, (1, 4))
    return nn.LSTMCell(nn.Dense(gates), nn.Dense(dc.flip(gates)))(x, (x, x))[0]


def attention(x, w):
    return nn.attention(x, w, w, causal=True)


def like(y):
    return dc.astype(dc.reshape(dc.linspace(0, 1, y.size), y.shape), y.dtype)


LAYERS = [dense, conv, conv_transpose, embedding, layer_norm, batch_norm, dropout]
REAL_LAYERS = [pooling, lstm, attention]
LOSSES = {
    "mse": lambda y: nn.mse_loss(y, like(y)),
    "huber": lambda y: nn.huber_loss(y, like(y)),
}
REAL_LOSSES = {
    "cross_entropy": lambda y: nn.cross_entropy(y, dc.ones(y.shape[:-1], dc.int32)),
    "binary_cross_entropy": lambda y: nn.binary_cross_entropy(y, like(y)),
}


def add_case(layer, loss_name, loss):
    takes_complex = layer in LAYERS and loss_name in LOSSES

    @gm.case(
        gm.array((2, 3), -1, 1),
        gm.array((3, 3), -1, 1),
        name=f"{layer.__name__}_with_{loss_name}",
        stacks=["dualcast"],
        eltypes=None if takes_complex else REAL,
        order=2 if loss_name == "mse" else 1,
    )
    def train(x, w):
        return loss(layer(x, w))


for layer in LAYERS + REAL_LAYERS:
    for loss_name, loss in (LOSSES | REAL_LOSSES).items():
        add_case(layer, loss_name, loss)


@pytest.mark.parametrize(
    "name",
    [
        "relu",
        "leaky_relu",
        "elu",
        "sigmoid",
        "softplus",
        "silu",
        "gelu",
        "softmax",
        "log_softmax",
        "logsumexp",
    ],
)
@gm.case(gm.array(5, -4, 4), stacks=["dualcast"], eltypes=REAL, order=2)
def activation(x, name):
    return getattr(nn, name)(x)


EXTREME = {"stacks": ["dualcast"], "eltypes": REAL}
LOG_2 = 0.6931471805599453


@gm.case(
    gm.values([0.0, 1000, -1000, 1000]),
    gm.values([1.0, 1, 1, 0], grad=False),
    value=[LOG_2, 0, 1000, 1000],
    gradient=[[-0.5, 0, -1, 1], None],
    **EXTREME,
)
def binary_cross_entropy_at_extreme_logits(logits, targets):
    return nn.binary_cross_entropy(logits, targets, reduction="none")


@gm.case(
    gm.values([[0.0, 0], [1000, -1000], [-1000, 1000]]),
    gm.values([0, 0, 0]),
    value=[LOG_2, 0, 2000],
    gradient=[[[-0.5, 0.5], [0, 0], [-1, 1]], None],
    **EXTREME,
)
def cross_entropy_at_extreme_logits(logits, labels):
    return nn.cross_entropy(logits, labels, reduction="none")
