"""Evaluates the IR with NumPy, all threads in lock-step under masks. It needs no compiler."""

from dualcast.devices.cpu.device import CpuDevice

__all__ = ["CpuDevice"]
