"""Two small GPUs, and each host thread's current one, with its current stream."""

import itertools
import threading
from collections import deque
from types import SimpleNamespace

GPUS = 2
MULTIPROCESSORS = 4  # few, so that small arrays already reach every path of a fold
calls = deque(maxlen=100)  # the latest that were sent to a stream, for tests to look at


def record(name, stream, **details):
    calls.append(SimpleNamespace(name=name, stream=stream, **details))


class _Current(threading.local):
    def __init__(self):
        self.gpu = 0
        self.context = None  # a new thread has none until the runtime binds one
        self.streams = [[Stream.null] for _ in range(GPUS)]


def bind_context():
    current.context = current.gpu


class Stream:
    _handles = itertools.count()

    def __init__(self, non_blocking=False):
        self.ptr = next(self._handles)

    def __enter__(self):
        current.streams[current.gpu].append(self)
        return self

    def __exit__(self, *error):
        current.streams[current.gpu].pop()

    def synchronize(self):
        record("synchronize", self.ptr)


Stream.null = Stream()
current = _Current()


def get_current_stream(device_id=-1):
    return current.streams[current.gpu if device_id == -1 else device_id][-1]


class Device:
    compute_capability = "90"

    def __init__(self, device=None):
        self.id = current.gpu if device is None else device

    def __eq__(self, other):
        return isinstance(other, Device) and other.id == self.id

    def __enter__(self):
        self._previous, current.gpu = current.gpu, self.id
        bind_context()
        return self

    def __exit__(self, *error):
        current.gpu = self._previous
        bind_context()

    def synchronize(self):
        record("synchronize", None)
