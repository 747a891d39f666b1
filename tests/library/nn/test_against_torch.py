"""The cases judge gradients against our own values. These judge the values against PyTorch's."""

import numpy as np
import pytest

import dualcast as dc
from dualcast import nn
from support.arrays import assert_close

pytestmark = pytest.mark.peers


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


def random(*shapes):
    rng = np.random.default_rng(0)
    return [rng.normal(size=shape) for shape in shapes]


SETTINGS = {"stride": (2, 1), "padding": (1, 2), "dilation": (1, 2)}
SAME = [
    *(
        (name, getattr(nn, name), [(9,)], {})
        for name in ["relu", "leaky_relu", "elu", "silu", "gelu", "softplus"]
    ),
    (
        "conv2d",
        lambda x, w, b: nn.Conv(w, b, **SETTINGS)(x),
        [(2, 3, 6, 5), (4, 3, 3, 2), (4,)],
        SETTINGS,
    ),
    (
        "conv_transpose2d",
        lambda x, w, b: nn.ConvTranspose(w, b, output_padding=(1, 0), **SETTINGS)(x),
        [(2, 3, 6, 5), (3, 4, 3, 2), (4,)],
        {"output_padding": (1, 0), **SETTINGS},
    ),
    ("conv3d", lambda x, w: nn.Conv(w)(x), [(1, 2, 3, 3, 3), (2, 2, 2, 1, 2)], {}),
    (
        "max_pool2d",
        lambda x: nn.max_pool(x, 3, 2, 1),
        [(2, 2, 5, 6)],
        {"kernel_size": 3, "stride": 2, "padding": 1},
    ),
    (
        "avg_pool1d",
        lambda x: nn.avg_pool(x, 2, padding=1),
        [(2, 2, 5)],
        {"kernel_size": 2, "padding": 1},
    ),
    (
        "scaled_dot_product_attention",
        lambda *qkv: nn.attention(*qkv, causal=True),
        [(2, 3, 4), (2, 5, 4), (2, 5, 2)],
        {"is_causal": True},
    ),
    ("huber_loss", lambda x, y: nn.huber_loss(x, y, delta=0.7), [(9,), (9,)], {"delta": 0.7}),
    ("mse_loss", nn.mse_loss, [(9,), (9,)], {}),
    ("binary_cross_entropy_with_logits", nn.binary_cross_entropy, [(9,), (9,)], {}),
    ("cross_entropy", nn.cross_entropy, [(3, 4), (3, 4)], {}),
    ("log_softmax", nn.log_softmax, [(3, 4)], {"dim": -1}),
]


@pytest.mark.parametrize(("name", "ours", "shapes", "options"), SAME, ids=[row[0] for row in SAME])
def test_functions(torch, name, ours, shapes, options):
    arrays = random(*shapes)
    expected = getattr(torch.nn.functional, name)(*map(torch.tensor, arrays), **options)
    assert_close(ours(*map(dc.asarray, arrays)), expected.numpy(), 1e-10)


def test_normalisation(torch):
    (x,) = random((4, 3, 5))
    theirs = torch.nn.BatchNorm1d(3).double().requires_grad_(False)
    y, ours = nn.BatchNorm.create(3, dtype=dc.float64).train(x)
    assert_close(y, theirs(torch.tensor(x)).numpy(), 1e-10)
    assert_close(ours(x), theirs.eval()(torch.tensor(x)).numpy(), 1e-10)
    expected = torch.nn.functional.layer_norm(torch.tensor(x), (5,))
    assert_close(nn.LayerNorm.create(5)(x), expected.numpy(), 1e-10)


def test_lstm_cell(torch):
    x, hidden, cell = random((2, 3), (2, 4), (2, 4))
    theirs = torch.nn.LSTMCell(3, 4).double().requires_grad_(False)
    w, u, b, c = (parameter.numpy() for parameter in theirs.parameters())
    ours = nn.LSTMCell(nn.Dense(w.T, b), nn.Dense(u.T, c))(x, (hidden, cell))
    expected = theirs(torch.tensor(x), (torch.tensor(hidden), torch.tensor(cell)))
    for found, wanted in zip(ours, expected, strict=True):
        assert_close(found, wanted.numpy(), 1e-10)


def test_multi_head_attention(torch):
    (x,) = random((2, 3, 4))
    theirs = torch.nn.MultiheadAttention(4, 2, batch_first=True).double().requires_grad_(False)
    weights = [*np.split(theirs.in_proj_weight.numpy(), 3), theirs.out_proj.weight.numpy()]
    ours = nn.MultiHeadAttention(*(nn.Dense(weight.T) for weight in weights), heads=2)
    assert_close(ours(x), theirs(*[torch.tensor(x)] * 3)[0].numpy(), 1e-10)


@pytest.mark.parametrize(
    ("ours", "name", "options"),
    [(nn.SGD(0.1, 0.9), "SGD", {"momentum": 0.9}), (nn.Adam(0.1), "Adam", {})],
)
def test_optimisers(torch, ours, name, options):
    (x,) = random((5,))
    parameter = torch.tensor(x, requires_grad=True)
    theirs, state = getattr(torch.optim, name)([parameter], lr=0.1, **options), ours.init(x)
    for _ in range(5):
        parameter.grad = torch.cos(parameter.detach())
        theirs.step()
        x, state = ours.step(x, np.cos(x), state)
    assert_close(x, parameter.detach().numpy(), 1e-10)
