"""The code that talks to CUPTI and the CUDA driver, against stand-ins for both."""

import ctypes
import re
import threading
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import pytest

from gradmatrix.worker import driver
from gradmatrix.worker.watch import Recorder, cupti
from gradmatrix.worker.watch.tally import Scope, Tally

BASE = 0x7F00_0000_0000
HEADER = Path("/usr/local/cuda/include/cupti_driver_cbid.h")


class Library:
    """Calls back as CUPTI does: through a C pointer, on entry and on exit, if enabled.

    A thread whose exit went unreported is never reported again.
    """

    def __init__(self, status=0):
        self.status, self.enabled, self.inside = status, set(), set()

    def cuptiSubscribe(self, handle, callback, userdata):
        self.callback = callback
        return self.status

    def cuptiEnableCallback(self, on, handle, domain, call):
        (self.enabled.add if on else self.enabled.discard)(call)
        return 0

    def call(self, call, address=0, size=0, target=0, meanwhile=lambda: None):
        copy, thread = ctypes.pointer(cupti.Copy(target, address, size)), threading.get_ident()
        if call in self.enabled and thread not in self.inside:
            self.inside.add(thread)
            self.callback(None, 1, call, ctypes.pointer(cupti.Call(0, b"", copy)))
            meanwhile()
            if call in self.enabled:
                self.inside.remove(thread)
                self.callback(None, 1, call, ctypes.pointer(cupti.Call(1, b"", copy)))


def observe(monkeypatch, *calls, threaded=False):
    library = Library()
    subscriber = cupti.Subscriber(library)
    monkeypatch.setattr(cupti, "subscriber", lambda: subscriber)
    recorder = Recorder([], "cuda")
    library.call(279, BASE, 4)  # the harness's own, before and after
    with recorder.switched(True):
        for call in calls:
            if threaded:  # with none of this file's frames, as in a library's own thread
                data = ctypes.pointer(cupti.Call(0, b"", ctypes.pointer(cupti.Copy(0, *call[1:]))))
                thread = threading.Thread(target=library.callback, args=(None, 1, call[0], data))
                thread.start(), thread.join()
            else:
                library.call(*call)
    library.call(279, BASE, 4)
    assert recorder.detector == "cupti"
    return recorder


@pytest.mark.parametrize("call", cupti.READS)
@pytest.mark.parametrize(
    ("stride", "size", "kind"),
    [
        (4, 4, "scalar-fallback"),
        (0, 4, "host-transfer"),  # a convergence check
        (512, 4, "host-transfer"),  # losses that are kept, each in an allocation of its own
        (400, 400, "host-transfer"),  # whole rows
    ],
)
def test_reads_are_told_apart_by_address(monkeypatch, call, stride, size, kind):
    reads = [(call, BASE + stride * index, size) for index in range(5)]
    (finding,) = observe(monkeypatch, *reads).findings()

    assert (finding.kind, finding.count, finding.bytes) == (kind, 5, 5 * size)
    assert finding.file == __file__


@pytest.mark.parametrize("call", cupti.COPIES)
def test_a_copy_is_a_read_if_it_leaves_the_gpu(monkeypatch, call):
    monkeypatch.setattr(driver, "is_on_gpu", lambda address: address >= BASE)
    copies = [
        (call, BASE, 100, 64),
        (call, BASE, 200, BASE),
        (call, 64, 400, BASE),
        (call, 8, 8, 8),
    ]
    (finding,) = observe(monkeypatch, *copies).findings()

    assert (finding.kind, finding.count, finding.bytes) == ("host-transfer", 1, 100)


def test_what_a_solver_reads_for_itself_is_no_walk(monkeypatch):
    assert any("libffi" in path or "_ctypes" in path for path in cupti.callers())
    monkeypatch.setattr(cupti, "callers", lambda: ["/lib/libcuda.so.1", "/lib/libcusolver.so.12"])
    (finding,) = observe(monkeypatch, *[(279, BASE + 4 * i, 4) for i in range(5)]).findings()

    assert (finding.kind, finding.count) == ("host-transfer", 5)


def test_a_read_by_a_helper_thread_is_put_on_the_line_that_waits_for_it(monkeypatch):
    (finding,) = observe(monkeypatch, (279, BASE, 64), threaded=True).findings()

    assert (finding.file, finding.function) == (__file__, "observe")


def test_a_launch_shows_that_the_gpu_was_used(monkeypatch):
    launched = observe(monkeypatch, (307,), (307,))

    assert (launched.scope.devices, launched.findings()) == ({"cuda"}, [])
    assert observe(monkeypatch).scope.devices == set()


def test_reads_are_still_seen_after_a_launch(monkeypatch):
    (finding,) = observe(monkeypatch, (307,), (279, BASE, 64)).findings()

    assert finding.bytes == 64


def test_a_call_that_outlasts_the_watch_is_followed_to_its_end():
    library = Library()
    with ExitStack() as watching:
        watching.enter_context(cupti.Subscriber(library).watch(Tally(Scope())))
        library.call(279, BASE, 64, meanwhile=watching.close)

    assert (library.inside, library.enabled) == (set(), set())


def test_where_cupti_refuses_nothing_is_said_to_have_watched(monkeypatch):
    monkeypatch.setattr(driver, "library", object)
    monkeypatch.setattr(cupti, "libraries", lambda: ["libcupti.so"])
    monkeypatch.setattr(ctypes, "CDLL", lambda path: Library(status=39))
    monkeypatch.setattr(cupti, "subscriber", cupti.subscriber.__wrapped__)
    recorder = Recorder([], "cuda")
    with recorder.switched(True):
        pass

    assert recorder.detector is None


@pytest.mark.skipif(not HEADER.exists(), reason="needs the CUDA toolkit's headers")
def test_callback_numbers_are_the_headers():
    numbers = re.findall(r"CUPTI_DRIVER_TRACE_CBID_(\w+) += (\d+)", HEADER.read_text())

    assert {(int(n), name) for name, n in numbers} >= (
        cupti.READS | cupti.COPIES | cupti.LAUNCHES
    ).items()


@pytest.mark.parametrize(
    ("started", "active", "status", "fault"),
    [(0, 0, 700, None), (1, 0, 700, None), (1, 1, 0, None), (1, 1, 700, "ILLEGAL_ADDRESS")],
)
def test_only_a_gpu_in_use_is_asked_for_faults(monkeypatch, started, active, status, fault):
    def give(pointer, value):
        pointer._obj.value = value
        return 0

    cuda = SimpleNamespace(
        cuDeviceGetCount=lambda count: give(count, 1) if started else 3,
        cuDevicePrimaryCtxGetState=lambda device, flags, state: give(state, active),
        cuDevicePrimaryCtxRetain=lambda context, device: 0,
        cuDevicePrimaryCtxRelease_v2=lambda device: 0,
        cuCtxPushCurrent_v2=lambda context: 0,
        cuCtxPopCurrent_v2=lambda context: 0,
        cuCtxSynchronize=lambda: status,
        cuGetErrorName=lambda status, name: give(name, b"ILLEGAL_ADDRESS"),
    )
    monkeypatch.setattr(driver, "library", lambda: cuda)

    assert driver.fault() == fault
