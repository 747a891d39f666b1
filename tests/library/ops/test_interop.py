"""NumPy's functions on our arrays, and memory that is shared with other libraries."""

import copy
import pickle

import numpy as np
import pytest

import dualcast as dc
from support.arrays import activity, assert_close, differences

HOST = np.array([[0.5, -1.0, 2.0], [1.5, 3.0, -0.25]])

CALLS = [
    lambda x: np.sum(np.sin(x), 0, None, None, True),
    lambda x: np.var(x, axis=1, ddof=1) + np.amax(a=x, axis=1) + np.mean(x, dtype=np.float64),
    lambda x: np.clip(x, a_min=0, a_max=1.75) + np.clip(x, None, 1) + x.clip(max=1),
    lambda x: np.where(x > 0, x, 0) + np.around(x, decimals=0) + np.zeros_like(x),
    lambda x: np.concatenate([x, HOST], axis=1) @ np.ones(6) + np.dot(HOST, x[0]),
    lambda x: np.reshape(x, (3, 2), order="C").T * np.stack([x[0], x[1]]),
    lambda x: np.linalg.norm(x, axis=1, keepdims=True) + np.linalg.solve(x[:, :2], x),
    lambda x: np.abs(np.fft.fft(x, n=4, norm="ortho")),
    lambda x: np.sort(x, kind="stable") * np.size(x) * np.shape(x)[0],
    lambda x: np.add.reduce(x) + np.multiply.accumulate(x, axis=1) + np.add.outer(x[:, 0], x[0]),
    lambda x: np.einsum("ij,kj->ik", x, x, optimize=True) + np.trace(x) + np.float32(2) * x[:, :2],
    lambda x: np.sum(x, 0, keepdims=np._NoValue),
    lambda x: np.tile(x, reps=2) + np.repeat(x, repeats=2, axis=1),
    lambda x: np.moveaxis(x, source=0, destination=1).take([1], axis=0).std(axis=1, ddof=1),
    lambda x: np.multiply(x, 2, out=x * 0) + np.cumsum(x, 1, out=x * 0),
    lambda x: x.transpose(1, 0).flatten().max(keepdims=True) + divmod(x, 0.7)[1],
]


@pytest.mark.parametrize("call", CALLS)
def test_numpy_code_stays_on_the_device_and_differentiates(call):
    x = dc.asarray(HOST)
    with activity() as events:
        result = call(x)
    assert isinstance(result, dc.Array)
    assert not events.of("host-transfer")
    assert_close(result, call(HOST))

    def loss(x):
        return np.sum(np.abs(call(x + 0.01)) ** 2)

    gradient = dc.grad(loss)(HOST)
    assert type(gradient) is np.ndarray
    assert_close(gradient, differences(loss, HOST), rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize(
    "call",
    [
        np.i0,
        np.spacing,
        np.subtract.reduce,
        lambda x: np.sum(x, where=x > 0),
        lambda x: np.sin(x, where=x > 0),
        lambda x: np.reshape(x, 6, order="F"),
        lambda x: np.unique(x, axis=0),
    ],
)
def test_what_we_lack_is_refused(call):
    with pytest.raises(TypeError, match="dualcast does not have"):
        call(dc.asarray(HOST))


def test_numpy_writes_in_place():
    x, total, cell = dc.zeros(2), np.ones(2), np.array(1.0)
    np.add.at(x, [0, 0], 1)
    total += x
    cell += dc.sum(x)
    assert (total.tolist(), cell) == ([3, 1], 3)


@pytest.mark.parametrize(
    "leak",
    [np.asarray, np.from_dlpack, pickle.dumps, dc.to_numpy, lambda x: np.ones(2).__iadd__(x)],
)
def test_a_traced_value_cannot_leave(leak):
    with pytest.raises(dc.TracingError):
        dc.grad(leak)(dc.ones(2))


def test_dlpack_shares_memory_both_ways():
    host, x = np.zeros(2), dc.zeros(2)
    taken, given, apart = dc.from_dlpack(host), np.from_dlpack(x), dc.from_dlpack(host, copy=True)
    host += 1
    x += 1
    assert (taken.tolist(), given.tolist(), apart.tolist()) == ([1, 1], [1, 1], [0, 0])
    with pytest.raises(TypeError, match="not a list"):
        dc.from_dlpack([1.0])


class Foreign:
    def __init__(self, x):
        self.dtype, self.__dlpack__ = x.dtype, x.__dlpack__
        self.__dlpack_device__ = x.__dlpack_device__


def test_bfloat16_passes_through_dlpack(device):
    x = dc.asarray([1.5, -2, 3e38], dc.bfloat16)
    shared, taken = dc.from_dlpack(Foreign(x[::2])), dc.asarray(Foreign(x), copy=True)
    expected = x.tolist()
    x[:1] = 7
    assert (shared.dtype, shared.tolist()) == (dc.bfloat16, [7, expected[2]])
    assert (taken.dtype, taken.tolist()) == (dc.bfloat16, expected)


@pytest.mark.peers
@pytest.mark.parametrize("eltype", ["float32", "bfloat16"])
def test_pytorch_and_jax_share_memory(eltype):
    torch, jnp = pytest.importorskip("torch"), pytest.importorskip("jax.numpy")
    x, tensor = dc.zeros(2, eltype), torch.zeros(2, dtype=getattr(torch, eltype))
    torch.from_dlpack(x).add_(1)
    dc.from_dlpack(tensor)[...] = 2
    assert (x.tolist(), tensor.tolist()) == ([1, 1], [2, 2])
    for take in (dc.from_dlpack, dc.asarray):
        for theirs in (jnp.from_dlpack(x) * 2, tensor):
            assert (take(theirs).dtype, take(theirs).tolist()) == (x.dtype, [2, 2])


@pytest.mark.parametrize(
    "clone", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))]
)
@pytest.mark.parametrize("device", ["cpu", "emulated"], indirect=True)
def test_a_clone_has_the_same_place_and_its_own_memory(clone, device):
    x = dc.asarray([1, 2], dc.bfloat16, memory="unified")
    other = clone(x)
    x.fill(0)
    assert (other.tolist(), other.dtype) == ([1, 2], x.dtype)
    assert (other.device, other.memory) == (device, "unified")


def test_cupy_arrays_are_shared_and_differentiated(cuda):
    native = cuda.xp.asarray(HOST)
    x = dc.asarray(native)
    for shared in (cuda.xp.asarray(x), dc.from_dlpack(native), dc.from_dlpack(x)):
        assert shared.__cuda_array_interface__["data"][0] == native.data.ptr
    gradient = dc.grad(lambda x: np.sum(native * x))(native)
    assert_close(gradient.get(), HOST)
    with pytest.raises(TypeError, match="stop_gradient"):
        dc.grad(lambda x: x.__cuda_array_interface__)(x)
    assert not hasattr(dc.zeros(1, device="cpu"), "__cuda_array_interface__")


def test_gpu_memory_is_not_lent_to_the_host(cuda):
    with pytest.raises(BufferError, match="without a copy"):
        dc.ones(2).__dlpack__(dl_device=(1, 0), copy=False)
    assert dc.ones(2, device="cpu").__dlpack__(dl_device=(1, 0))


def test_containers_move_between_devices(cuda):
    tree = {"w": [dc.ones(2, device="cpu"), np.zeros(1)], "name": "layer"}
    moved = dc.to_device(tree, "cuda", "unified")
    assert [(x.device, x.memory) for x in moved["w"]] == [("cuda", "unified")] * 2
    back = dc.to_numpy(moved)
    assert (back["w"][0].tolist(), back["name"]) == ([1, 1], "layer")
    with pytest.raises(ValueError, match="different devices"):
        dc.concat([tree["w"][0], moved["w"][0]])
