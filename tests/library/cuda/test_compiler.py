"""The cache of compiled kernels, and the device that compiles without a GPU."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

import dualcast as dc
from dualcast.devices import get_device
from dualcast.devices.cuda import nvrtc
from dualcast.devices.cuda.kernels import kernel_source
from dualcast.devices.events import observe
from dualcast.scalar.builder import Builder
from support.sweeps import sweep_of

SOURCE = kernel_source(Builder().finish("idle"))
checked = pytest.mark.parametrize("device", ["cpu-nvrtc"], indirect=True)


class Counting(nvrtc.Compiler):
    version, capabilities = (12, 0), (70, 90)

    def __init__(self):
        self.count = 0

    def _compile(self, text, options, machine_code):
        self.count += 1
        return f"{options[-1]} {machine_code} ".encode() * 10_000


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("DUALCAST_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_a_kernel_is_compiled_once_for_each_source_gpu_and_compiler(cache):
    first, second, newer = Counting(), Counting(), Counting()
    newer.version = (13, 0)
    assert first.compile(SOURCE, 90) == second.compile(SOURCE, 90) == newer.compile(SOURCE, 90)
    assert (first.count, second.count, newer.count) == (1, 0, 1)
    second.compile(SOURCE, 70), second.compile(replace(SOURCE, text="other"), 90)
    assert second.count == 2


def test_a_damaged_entry_is_compiled_again(cache):
    compiler = Counting()
    image = compiler.compile(SOURCE, 90)
    (entry,) = cache.glob("*/*")
    entry.write_bytes(entry.read_bytes()[:-1])
    assert compiler.compile(SOURCE, 90) == compiler.compile(SOURCE, 90) == image
    assert compiler.count == 2


def test_writers_that_race_leave_one_whole_entry(cache):
    with ThreadPoolExecutor(8) as pool:
        images = set(pool.map(lambda _: Counting().compile(SOURCE, 90), range(32)))
    assert len(images) == len(list(cache.glob("*/*"))) == 1


def test_a_cache_that_cannot_be_written_is_no_error(cache):
    cache.write_text("a file, where a folder should be")
    assert Counting().compile(SOURCE, 90)


def test_a_gpu_that_nvrtc_does_not_know(cache):
    assert Counting().compile(SOURCE, 120).startswith(b"--gpu-architecture=compute_90 False")
    with pytest.raises(RuntimeError, match=r"NVRTC 12\.0 is too new .* capability 6\.1"):
        Counting().compile(SOURCE, 61)


@checked
def test_a_rejection_is_one_line_and_a_file(device, cache):
    with pytest.raises(RuntimeError, match=r"could not compile idle: .*nonsense") as failure:
        get_device(device).compiler.compile(replace(SOURCE, text="nonsense x;"), 90)
    (kept,) = cache.glob("*/*.cu")
    assert str(failure.value).splitlines()[1:] == [f"See {kept}"]


@checked
@pytest.mark.parametrize("length", [48, 200])
def test_a_loop_of_middling_length_makes_a_small_kernel(device, cache, length):
    """Left to itself, NVRTC takes a minute to write megabytes."""
    x, coefficients = dc.ones(4096, dc.float32), dc.ones(length, dc.float32)
    dc.jit(dc.grad(lambda c, x: dc.sum(dc.broadcast(dc.evalpoly, x, dc.Ref(c)))))(coefficients, x)

    assert 0 < max(path.stat().st_size for path in cache.glob("*/*")) < 150_000


def test_no_nvrtc(monkeypatch):
    monkeypatch.setattr(nvrtc, "_library_folders", tuple)
    with pytest.raises(RuntimeError, match="pip install nvidia-cuda-nvrtc"):
        nvrtc.InstalledNvrtc()


@checked
def test_every_launch_names_the_kernel_that_it_compiled(device):
    x, events = np.ones(64, np.float32), []
    with observe(events.append):
        for operand in (x, x[:37], x[::2]):
            sweep = sweep_of(lambda x: [x + 1], ["float32"])
            get_device(device).sweep(sweep, operand.shape, [operand], "device")
    dense, shorter, strided = (event.name for event in events if event.kind == "compilation")
    assert dense == shorter != strided
