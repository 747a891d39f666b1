"""Fixtures for tests that should hold on every device, and the `gpu` mark."""

from contextlib import nullcontext
from functools import cache

import pytest

# By test id: the device and the kind of memory.
PLACES = {
    "cpu": ("cpu", "device"),
    "cpu-nvrtc": ("cpu-nvrtc", "device"),
    "emulated": ("cuda", "device"),
    "cuda": ("cuda", "device"),
    "cuda-unified": ("cuda", "unified"),
    "cuda-host": ("cuda", "host"),
}


@cache
def _has_gpu():
    from dualcast.devices import get_device, why_unavailable

    return not why_unavailable("cuda") and "emulated" not in get_device("cuda").xp.__version__


def pytest_generate_tests(metafunc):
    for fixture, places in (("device", list(PLACES)), ("cuda", ["emulated", "cuda"])):
        marks = metafunc.definition.iter_markers("parametrize")
        if fixture in metafunc.fixturenames and not any(fixture in m.args[0] for m in marks):
            marked = [
                pytest.param(place, marks=[pytest.mark.gpu] if place.startswith("cuda") else [])
                for place in places
            ]
            metafunc.parametrize(fixture, marked, indirect=True)


def pytest_collection_modifyitems(config, items):
    """Not a skip, so that `pytest -m gpu` fails on a machine without one."""
    needy = [item for item in items if item.get_closest_marker("gpu")]
    if needy and not _has_gpu():
        config.hook.pytest_deselected(items=needy)
        items[:] = [item for item in items if not item.get_closest_marker("gpu")]


def _enter(place):
    from dualcast.core.place import default_device
    from dualcast.devices import why_unavailable
    from support.emulator import emulated_cuda

    name, memory = PLACES[place]
    with emulated_cuda() if place == "emulated" else nullcontext():
        if reason := why_unavailable(name):
            pytest.skip(reason)
        with default_device(name, memory):
            yield name


@pytest.fixture
def device(request):
    """The name of each device in turn, which is also the default for new arrays meanwhile.

    On all but "cpu" each new kernel is compiled, so ask for it where the device matters.
    """
    yield from _enter(request.param)


@pytest.fixture
def cuda(request):
    """As `device`, for the emulated GPU and any real one. It gives the Device itself."""
    from dualcast.devices import get_device

    for name in _enter(request.param):
        yield get_device(name)
