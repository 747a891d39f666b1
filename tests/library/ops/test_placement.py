"""No function strays to the default device. Other tests make the one under test the default."""

import inspect
from contextlib import suppress

import pytest

import dualcast as dc
from dualcast import nn
from dualcast.devices.cuda.checked import NvrtcCheckedDevice

FUNCTIONS = {
    f"{module.__name__}.{name}": getattr(module, name)
    for module in (dc, dc.linalg, dc.fft, nn)
    for name in module.__all__
    if inspect.isfunction(getattr(module, name))
}


@pytest.mark.filterwarnings("ignore")
def test_numbers_and_lists_follow_the_array_to_its_device(monkeypatch):
    if reason := dc.why_unavailable("cpu-nvrtc"):
        pytest.skip(reason)
    monkeypatch.setattr(NvrtcCheckedDevice, "_check", lambda *arguments: None)
    strays, worked = set(), set()
    for shape in [(), (1,), (3,), (2, 2), (2, 2, 2)]:
        x = dc.ones(shape, device="cpu-nvrtc")
        forms = [(x,), (x, 1), (x, 2.0), (2.0, x), ([x, 2.0],), (x, [1]), (x, 2.0, 0), (2.0, x, 0)]
        for name, function in FUNCTIONS.items():
            for arguments in [*forms, (x, x, 1), (x, [0], 2.0), ("...,->...", x, 2.0)]:
                with suppress(Exception):  # most functions take none of these forms
                    try:
                        function(*arguments)
                        worked.add(name)
                    except ValueError as error:
                        strays.update([name] if "different devices" in str(error) else [])

    assert strays == set()
    assert len(worked) > 0.8 * len(FUNCTIONS)
