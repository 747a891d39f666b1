"""The devices, behind the interface in `base`."""

from __future__ import annotations

from importlib import import_module

from dualcast.devices.base import Device

# Imported on demand, so that CuPy is not loaded until a CUDA array is made.
_DEVICES = {
    "cpu": ("dualcast.devices.cpu", "CpuDevice"),
    "cpu-nvrtc": ("dualcast.devices.cuda.checked", "NvrtcCheckedDevice"),
    "cuda": ("dualcast.devices.cuda.device", "CudaDevice"),
}
OPENED: dict[str, Device] = {}


def get_device(name: str) -> Device:
    """A device's constructor raises RuntimeError, with the cause, where it cannot work."""
    if name in OPENED:
        return OPENED[name]
    if name not in _DEVICES:
        raise ValueError(f"there is no device {name!r}; choose from {', '.join(_DEVICES)}")
    module, constructor = _DEVICES[name]
    return OPENED.setdefault(name, getattr(import_module(module), constructor)())


def why_unavailable(device: str) -> str | None:
    """Why a device cannot be used here, or None if it can."""
    try:
        get_device(device)
    except RuntimeError as error:
        return str(error)
    return None
