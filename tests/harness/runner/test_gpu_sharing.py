"""The sharing of GPUs, against a stand-in for the driver and for the workers."""

import ctypes
import threading
import time
from collections import Counter

import pytest

from gradmatrix.config import load_matrix
from gradmatrix.results import Cell, Result, RuntimeRecord
from gradmatrix.runner import gpus, pool, run_matrix
from support.projects import Project


class Driver:
    def __init__(self, *devices):
        self.devices = devices  # (GiB, compute mode)

    def cuInit(self, flags):
        return 0 if self.devices else 100

    def cuDeviceGetCount(self, count):
        count._obj.value = len(self.devices)

    def cuDeviceGet(self, device, index):
        device._obj.value = index

    def cuDeviceGetAttribute(self, value, attribute, device):
        value._obj.value = self.devices[device.value][1]

    def cuDeviceTotalMem_v2(self, size, device):
        size._obj.value = self.devices[device.value][0] * 2**30


@pytest.mark.parametrize(
    ("devices", "visible", "seats"),
    [
        ([(24, 0), (4, 0)], "", "0 1 0 0"),
        ([(80, 3), (16, 0)], "5,GPU-ab", "5 GPU-ab GPU-ab"),
        ([(140, 0)], "", "0 " * 8),
        ([], "", ""),
    ],
)
def test_a_gpu_takes_as_many_workers_as_its_memory_and_mode_allow(
    monkeypatch, devices, visible, seats
):
    monkeypatch.setattr(ctypes, "CDLL", lambda name: Driver(*devices))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    found = gpus.find_gpus.__wrapped__()
    assert found.seats == tuple(seats.split())
    assert (found.missing is None) == bool(devices)


def test_no_more_workers_use_a_gpu_than_it_has_seats(tmp_path, monkeypatch):
    seated, most, lock = Counter(), Counter(), threading.Lock()

    class Worker:
        def __init__(self, job):
            self.job, self.gpu = job, job.env.get("CUDA_VISIBLE_DEVICES")

        def __enter__(self):
            with lock:
                seated[self.gpu] += 1
                most[self.gpu] = max(most[self.gpu], seated[self.gpu])

        def __exit__(self, *error):
            with lock:
                seated[self.gpu] -= 1

        def probe(self):
            return RuntimeRecord("3.12.1")

        def collect(self):
            axes = [(f"c{n}", device) for n in range(30) for device in self.job.devices]
            return [Cell(case, self.job.runtime, "jax", device) for case, device in axes]

        def finish(self):
            return []

        def execute(self, cells):
            assert all((cell.device == "cuda") == bool(self.gpu) for cell in cells)
            time.sleep(0.01)
            return [Result(cell, "pass") for cell in cells]

    monkeypatch.setattr(pool, "Worker", Worker)
    monkeypatch.setattr(pool, "find_gpus", lambda: gpus.Gpus(("0", "1", "0")))
    text = "stacks: jax\ndevices: [cpu, cuda]\nruntimes: {a: {inherit: true}, b: {inherit: true}}"
    run = run_matrix(load_matrix(Project(tmp_path, text, any="").root / "matrix.yaml"), jobs=8)
    assert len(run.results) == 120
    assert 1 <= most["0"] <= 2 and most["1"] <= 1
