"""GPU memory is shared with CuPy, PyTorch and JAX without a copy, and in the order of the work."""

import numpy as np
import pytest

import dualcast as dc

pytestmark = pytest.mark.gpu


def address(array):
    return array.__cuda_array_interface__["data"][0]


@pytest.fixture(params=["cupy", "torch", "jax.numpy"])
def peer(request):
    return pytest.importorskip(request.param)


@pytest.mark.parametrize("memory", ["device", "unified", "host"])
@pytest.mark.parametrize("eltype", ["int8", "float16", "float32", "complex64"])
def test_dlpack_goes_both_ways(peer, eltype, memory):
    x = dc.asarray([1, 2, 3], eltype, device="cuda", memory=memory)
    theirs = peer.from_dlpack(x)
    doubled = theirs + theirs
    ours = dc.from_dlpack(doubled)

    assert (address(theirs), address(ours)) == (address(x), address(doubled))
    assert (ours.device, ours.dtype, ours.tolist()) == ("cuda", x.dtype, [2, 4, 6])


@pytest.mark.parametrize("peer", ["torch", "jax.numpy"], indirect=True)
def test_bfloat16_goes_both_ways(peer):
    x = dc.asarray([1, 2, 3], dc.bfloat16, device="cuda")
    theirs = peer.from_dlpack(x)
    assert (theirs.dtype, (theirs + theirs).tolist()) == (peer.bfloat16, [2, 4, 6])
    for back in (dc.from_dlpack(theirs), dc.asarray(theirs)):
        assert (back.dtype, address(back._data)) == (x.dtype, address(x._data))


def test_the_array_interface_is_taken(peer):
    theirs = peer.from_dlpack(dc.asarray([1, 2, 3], dc.float32, device="cuda")) * 2
    ours = dc.asarray(theirs)

    assert (address(ours), ours.tolist()) == (address(theirs), [2, 4, 6])


def test_pytorch_writes_through_a_strided_view():
    torch, x = pytest.importorskip("torch"), dc.zeros((2, 3), device="cuda")
    torch.as_tensor(x[:, ::2], device="cuda").add_(1)

    assert x.tolist() == [[1, 0, 1]] * 2


def slowly(x):
    for _ in range(2_000_000):
        x = x * 0.5 + 1
    return x


def test_a_consumer_waits_for_the_stream_that_makes_the_array(peer):
    cupy = pytest.importorskip("cupy")
    for _ in range(2):  # the first round compiles, which would hide a race
        with cupy.cuda.Stream(non_blocking=True):
            x = dc.broadcast(slowly, dc.asarray(np.zeros(4, np.float32), device="cuda"))
            assert (peer.from_dlpack(x) + 1).tolist() == [3] * 4
