"""The emulator catches the faults that it is there to catch."""

from dataclasses import replace

import numpy as np
import pytest

from dualcast.devices.cuda import device as cuda_device
from dualcast.devices.cuda.kernels import kernel_source
from dualcast.scalar import dtypes
from dualcast.scalar.builder import Builder

pytestmark = pytest.mark.parametrize("cuda", ["emulated"], indirect=True)


def run_planted(cuda, monkeypatch, statements):
    builder = Builder()
    builder.effect("store", [builder.buffer_parameter(dtypes.int32, "x"), 0, np.int32(0)])
    kernel = builder.finish("planted")
    source = kernel_source(kernel)
    planted = replace(source, text=source.text.replace("x[0LL] = 0;", statements))
    monkeypatch.setattr(cuda_device, "kernel_source", lambda *_: planted)
    x = cuda.upload(np.full(64, 2**31 - 1, np.int32), "device")
    cuda.launch(kernel, (1, 1, 1), (64, 1, 1), [x])
    return x.get()


@pytest.mark.parametrize(
    ("statements", "fault"),
    [
        ("x[0] = x[threadIdx.x + 1];", "out of bounds"),
        ("x[0] = dc::load<4>(x + 1)[0];", "misaligned"),
        ("x[0] = x[1] + 1;", "add_overflow"),
        ("if (threadIdx.x < 16) dc::shuffle(1, 0); __syncthreads();", "lanes that never come"),
    ],
)
def test_a_faulty_kernel_stops(cuda, monkeypatch, statements, fault):
    with pytest.raises(RuntimeError, match=fault):
        run_planted(cuda, monkeypatch, statements)


def test_a_missing_barrier_shows(cuda, monkeypatch):
    swap = "__shared__ int s[64]; s[threadIdx.x] = 1; {} x[threadIdx.x] = s[threadIdx.x ^ 32];"
    assert run_planted(cuda, monkeypatch, swap.format("__syncthreads();")).all()
    assert not run_planted(cuda, monkeypatch, swap.format("")).all()


def test_its_arrays_do_not_mix_with_numpys(cuda):
    x, host = cuda.xp.ones(3), np.ones(3)
    for mixing in (
        lambda: np.asarray(x),
        lambda: x + host,
        lambda: host + x,
        lambda: cuda.xp.dot(x, host),
    ):
        with pytest.raises(TypeError):
            mixing()
    assert "emulated" in cuda.xp.__version__
