"""Whatever calls a routine of CuPy's agrees with the CPU, and reads nothing back."""

import numpy as np
import pytest

import dualcast as dc
from support.arrays import activity


def assigned(x):
    y = x.copy()
    y[0, [2, 0]] = x[1, :2]
    y[1:, ::-1] = 2 * y[:1]
    return y


FUNCTIONS = {
    "indexing": lambda x: dc.concat([x[:, [2, 0, 2]], x[::-1, ::-1], dc.pad(x[:1, :1], 1)]),
    "assignment": assigned,
    "scatter": lambda x: x.at[[0, 0]].add(x),
    "scans": lambda x: dc.cumsum(x, 1) + dc.cumprod(x[0]),
    "products": lambda x: x @ x.T @ x[None],
    "sorting": lambda x: dc.sort(x.real) * dc.argmax(x.real),
    "fourier": lambda x: dc.fft.irfft2(dc.fft.rfft(x.real)),
}


@pytest.mark.parametrize(
    ("name", "eltype"),
    [(name, "bfloat16") for name in FUNCTIONS] + [("indexing", "complex64"), ("scatter", "int8")],
)
def test_library_routines(cuda, name, eltype):
    def run(device):
        x = dc.asarray([[1, -2, 3], [2, 1, -1]], eltype, device=device)
        x = x * (1 + 1j) if eltype == "complex64" else x
        if eltype == "int8":
            return [FUNCTIONS[name](x)]
        value, pullback = dc.vjp(FUNCTIONS[name], x)
        return [value, *pullback(value)]

    with activity() as events:
        results = run("cuda")
    assert not events.of("host-transfer")
    for ours, expected in zip(results, run("cpu"), strict=True):
        assert (ours.device, ours.dtype) == ("cuda", expected.dtype)
        np.testing.assert_allclose(ours.tolist(), expected.tolist(), 1e-2, 1e-5)


def test_a_mask_reads_back_only_its_count(cuda):
    x = dc.asarray([3.0, -1.0, 3.0], memory="unified")
    with activity() as events:
        picked = x[x > 0]
    assert [event.bytes for event in events.of("host-transfer")] == [8]
    assert (picked.tolist(), picked.memory) == ([3, 3], "unified")


def test_an_element_and_a_reshaped_copy_keep_their_kind_of_memory(cuda):
    x = dc.asarray([[1.0, 2.0], [3.0, 4.0]], memory="unified")
    with dc.allow_scalar():
        results = [x.T.reshape(4), x[1][0]]
    assert [one.tolist() for one in results] == [[1, 3, 2, 4], 3]
    assert [dc.asarray(one._data).memory for one in results] == ["unified"] * 2


def test_random_numbers_are_the_same_on_every_device(cuda):
    def draws(device):
        rng = dc.random.default_rng(1)
        return dc.jit(lambda: rng.random(5, device=device))().tolist()

    assert draws("cuda") == draws("cpu")


def test_of_several_nans_the_first_is_the_extreme(device):
    values = np.arange(6000.0).reshape(2, 3000)
    values[0, 1500:] = np.nan
    x = dc.asarray(values)
    assert dc.argmax(x, axis=1).tolist() == [1500, 2999]
    assert dc.argmin(x, axis=1, keepdims=True).tolist() == [[1500], [0]]


@pytest.mark.parametrize("dtype", ["int8", "uint64", "float16", "float32", "float64", "complex64"])
def test_where_keeps_every_bit_of_long_and_broadcast_operands(dtype):
    rng = np.random.default_rng(0)
    x = np.frombuffer(rng.bytes(6000 * np.dtype(dtype).itemsize), dtype).reshape(3, 2000)
    mask = rng.random(2000) < 0.5
    for first, second in [(x, x[::-1]), (x[:, :1], x[:, ::-1]), (x[0, 0], x[1, 1])]:
        found = dc.where(*map(dc.asarray, (mask, first, second)))
        assert dc.to_numpy(found).tobytes() == np.where(mask, first, second).tobytes()
