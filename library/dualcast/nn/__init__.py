"""Layers, losses and optimisers."""

from dualcast.nn.activations import (
    elu,
    gelu,
    leaky_relu,
    log_softmax,
    logsumexp,
    relu,
    sigmoid,
    silu,
    softmax,
    softplus,
)
from dualcast.nn.convolution import Conv, ConvTranspose, avg_pool, max_pool
from dualcast.nn.layers import Dense, Embedding, LSTMCell, dropout
from dualcast.nn.losses import binary_cross_entropy, cross_entropy, huber_loss, mse_loss
from dualcast.nn.normalisation import BatchNorm, LayerNorm
from dualcast.nn.optimisers import SGD, Adam
from dualcast.nn.transformer import MultiHeadAttention, attention

__all__ = [
    "SGD",
    "Adam",
    "BatchNorm",
    "Conv",
    "ConvTranspose",
    "Dense",
    "Embedding",
    "LSTMCell",
    "LayerNorm",
    "MultiHeadAttention",
    "attention",
    "avg_pool",
    "binary_cross_entropy",
    "cross_entropy",
    "dropout",
    "elu",
    "gelu",
    "huber_loss",
    "leaky_relu",
    "log_softmax",
    "logsumexp",
    "max_pool",
    "mse_loss",
    "relu",
    "sigmoid",
    "silu",
    "softmax",
    "softplus",
]
