"""Asks the CUDA driver which GPUs this machine has, without making a context on any."""

from __future__ import annotations

import ctypes
import os
from dataclasses import dataclass
from functools import cache

BYTES_PER_WORKER = 8 * 2**30
MAX_WORKERS_PER_GPU = 8
_COMPUTE_MODE = 20  # CU_DEVICE_ATTRIBUTE_COMPUTE_MODE, which is 0 when processes may share the GPU


@dataclass(frozen=True)
class Gpus:
    seats: tuple[str, ...] = ()  # a value of CUDA_VISIBLE_DEVICES for each worker that fits
    missing: str | None = None  # why there are none


def needs_gpu(device: str) -> bool:
    return device.startswith("cuda")


@cache
def find_gpus() -> Gpus:
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return Gpus(missing="no NVIDIA driver is installed (libcuda.so.1 was not found)")
    count = ctypes.c_int()
    status = driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count))
    if status or not count.value:
        return Gpus(missing=f"the NVIDIA driver found no usable GPU (CUDA error {status})")
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    names = visible.split(",") if visible else [str(index) for index in range(count.value)]
    room = {names[index].strip(): _room(driver, index) for index in range(count.value)}
    # In turns, so that no GPU takes a second worker while another has none.
    turns = range(MAX_WORKERS_PER_GPU)
    return Gpus(tuple(name for turn in turns for name in room if turn < room[name]))


def _room(driver: ctypes.CDLL, index: int) -> int:
    device, mode, memory = ctypes.c_int(), ctypes.c_int(), ctypes.c_size_t()
    driver.cuDeviceGet(ctypes.byref(device), index)
    driver.cuDeviceGetAttribute(ctypes.byref(mode), _COMPUTE_MODE, device)
    driver.cuDeviceTotalMem_v2(ctypes.byref(memory), device)
    return 1 if mode.value else max(1, memory.value // BYTES_PER_WORKER)
