"""Memory, streams, GPUs and errors of the CUDA device."""

import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest

from dualcast.devices.base import MEMORY_KINDS
from dualcast.devices.cuda.device import CudaDevice
from dualcast.scalar import dtypes
from support.sweeps import sweep_of

TOTAL = sweep_of(lambda x: [x], ["float32"], ["add"], (0,))
emulated = pytest.mark.parametrize("cuda", ["emulated"], indirect=True)


def total(cuda, native, memory="device"):
    return cuda.sweep(TOTAL, native.shape, [native], memory)[0]


@pytest.mark.parametrize("memory", MEMORY_KINDS)
def test_each_kind_of_memory_holds_operands_and_results(cuda, memory):
    host = np.arange(60_000, dtype=np.float32)[::-2] % 7
    native = cuda.upload(host, memory)
    result = total(cuda, native, memory)
    assert cuda.download(result, dtypes.float32) == host.sum()
    for one in (native, native[3:], result, cuda.empty((0, 3), dtypes.int8, memory)):
        assert isinstance(one, cuda.xp.ndarray)
        assert cuda.memory_of(one) == memory


def test_bfloat16_and_odd_shapes_survive_a_round_trip(cuda):
    values = np.arange(6).reshape(2, 3).astype(dtypes.bfloat16())
    for host in (values, values.T, values[1, 2, ...], values[:0]):
        back = cuda.download(cuda.upload(host, "device"), host.dtype)
        assert (back.shape, back.dtype, back.tobytes()) == (host.shape, host.dtype, host.tobytes())


def test_running_out_of_memory_says_so_and_does_no_harm(cuda):
    with pytest.raises(MemoryError, match=r"out of device memory.* 8,796,093,022,208 bytes"):
        cuda.empty((2**20, 2**20), dtypes.float64, "device")
    assert total(cuda, cuda.upload(np.ones(9, np.float32), "device")).get() == 9


def test_an_array_that_would_fault_is_refused(cuda):
    floats = cuda.upload(np.ones(9, np.float32), "device")
    shifted = cuda.xp.ndarray((4,), np.float32, floats.data + 1)
    with pytest.raises(ValueError, match="not aligned"):
        total(cuda, shifted)


def test_threads_and_streams_do_not_share_scratch(cuda):
    def work(value):
        with cuda.xp.cuda.Stream(non_blocking=True):
            native = cuda.upload(np.full(100_000, value, np.float32), "device")
            return [float(result.get()[0]) for result in [total(cuda, native) for _ in range(3)]]

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(6))) == [[value * 1e5] * 3 for value in range(6)]


@emulated
def test_all_work_goes_to_the_current_stream_and_none_waits(cuda):
    from cupy.machine import calls

    for _ in range(2):
        with cuda.xp.cuda.Stream() as stream:
            calls.clear()
            native = cuda.upload(np.ones(100_000, np.float32), "unified")
            total(cuda, native), total(cuda, native)
        expected = [(name, stream.ptr) for name in ("upload", "memset", "launch", "launch")]
        assert [(call.name, call.stream) for call in calls] == expected


@emulated
def test_the_host_touches_pinned_memory_only_after_queued_work(cuda):
    from cupy.machine import calls

    calls.clear()
    cuda.download(cuda.upload(np.ones(3), "host"), dtypes.float64)
    assert [call.name for call in calls] == ["synchronize", "upload", "synchronize", "download"]


@emulated
def test_the_current_gpu_is_used_and_another_ones_array_is_refused(cuda):
    first, unified = (cuda.upload(np.ones(9, np.float32), kind) for kind in ("device", "unified"))
    total(cuda, first)
    with cuda.xp.cuda.Device(1):
        result = total(cuda, unified)
        assert (result.data.device_id, result.get()) == (1, 9)
        with pytest.raises(ValueError, match="on GPU 0, but CuPy's current device is GPU 1"):
            total(cuda, first)


@emulated
def test_offsets_beyond_32_bits(cuda):
    untouched = np.zeros(3 * 2**28 * 4 + 1, np.int8)  # takes no pages but those that are written
    untouched[:: 2**30] = 1, 2, 4, 8
    memory = cuda.xp.cuda.UnownedMemory(untouched.ctypes.data, untouched.nbytes, untouched)
    far = cuda.xp.ndarray((4,), np.int8, cuda.xp.cuda.MemoryPointer(memory, 0), (2**30,))
    sweep = sweep_of(lambda x: [x], ["int8"], ["add"], (0,))
    assert cuda.sweep(sweep, (4,), [far], "device")[0].get() == 15


def test_no_cupy(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    with pytest.raises(RuntimeError, match="CuPy is not installed: pip install"):
        CudaDevice()


@pytest.mark.parametrize(("version", "cause"), [(0, "no NVIDIA driver"), (13000, "no usable GPU")])
def test_no_driver_or_no_gpu(monkeypatch, version, cause):
    def count():
        raise OSError("what CUDA said")

    runtime = SimpleNamespace(
        CUDARuntimeError=OSError, getDeviceCount=count, driverGetVersion=lambda: version
    )
    monkeypatch.setitem(sys.modules, "cupy", SimpleNamespace(cuda=SimpleNamespace(runtime=runtime)))
    with pytest.raises(RuntimeError, match=f"{cause}.*what CUDA said"):
        CudaDevice()
