"""What one detector saw, by source line, and which lines walk an array."""

from __future__ import annotations

import dis
import sys
import threading
from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import islice
from numbers import Integral
from types import CodeType, FrameType
from typing import Any, Literal, NamedTuple

from gradmatrix.results import Finding
from gradmatrix.worker.sites import PLUMBING, PYTEST, is_inside, is_users

Phase = Literal["forward", "backward"]

# A walk is one instruction that reaches this many elements. So `x[0] * x[1] * x[2]` is none, and
# nor is a convergence check, which comes back to the same element.
WALK = 3
_PRINTING = ("__repr__", "__str__", "__format__")  # PyTorch walks a tensor to format it


class Site(NamedTuple):
    file: str
    line: int
    function: str


class Element(NamedTuple):
    """An array is known only by its size, since `x = x.at[i].set(v)` makes a new one each time."""

    array: Hashable
    position: Hashable


def element_at(array: Any, index: Any) -> Element | None:
    """The element that `array[index]` is, if the index is an integer for each axis."""
    parts = index if isinstance(index, tuple) else (index,)
    single = len(parts) == array.ndim and all(isinstance(part, Integral) for part in parts)
    return Element(array.shape, parts) if single else None


@dataclass
class Scope:
    """What the tallies of one result share."""

    device: str | None = None  # the cell's
    home: Site | None = None  # stands in when a library works with no line of the user's above it
    ignored: frozenset[str] = frozenset()  # files whose own reads do not count
    plumbing: tuple[str, ...] = PLUMBING
    backward_functions: frozenset[str] = frozenset()
    compiling_functions: frozenset[str] = frozenset()
    phase: Phase | None = None  # set while the oracle runs the subject
    allowed: int = 0  # how many `allow_scalar` regions are open
    devices: set[str] = field(default_factory=set)
    kernels: set[str] = field(default_factory=set)


@dataclass
class _Instruction:
    count: int = 0
    bytes: int = 0
    positions: dict[Hashable, set[Hashable]] = field(default_factory=lambda: defaultdict(set))
    walks: bool = False

    def add(self, size: int, element: Element | None) -> None:
        self.count += 1
        self.bytes += size
        if element is not None and not self.walks:
            self.positions[element.array].add(element.position)
            self.walks = len(self.positions[element.array]) >= WALK


_Line = dict[tuple[bool, Hashable], _Instruction]  # by whether it reads, and by its call path


class Tally:
    def __init__(self, scope: Scope) -> None:
        self.scope = scope
        self._lines: dict[tuple[Site, Phase], _Line] = defaultdict(
            lambda: defaultdict(_Instruction)
        )

    def used(self, device: str) -> None:
        self.scope.devices.add(device)

    def touch(self, size: int, element: Element, phase: Phase | None = None) -> None:
        """One element of `size` bytes was taken or assigned."""
        self._add(False, size, element, phase)

    def read(self, size: int, element: Element | None = None, phase: Phase | None = None) -> None:
        """`size` bytes went to the host; `element` says which, if they were part of an array."""
        self._add(True, size, element, phase)

    def findings(self) -> Iterator[Finding]:
        for (site, phase), line in self._lines.items():
            walks = [one for one in line.values() if one.walks]
            reads = [one for (is_read, _), one in line.items() if is_read]
            if walks:
                worst = max(walks, key=lambda one: one.count)
                count, size = worst.count, worst.bytes
                message = f"walks an array one element at a time: {count:,} elements"
            elif reads:
                count, size = sum(one.count for one in reads), sum(one.bytes for one in reads)
                times = "once" if count == 1 else f"{count:,} times"
                message = f"reads from the device {times}, {size:,} bytes"
            else:
                continue
            yield Finding(
                "scalar-fallback" if walks else "host-transfer",
                f"{message}, in the {phase} pass",
                *site,
                count=count,
                bytes=size,
                phase=phase,
            )

    def _add(self, is_read: bool, size: int, element: Element | None, phase: Phase | None) -> None:
        scope = self.scope
        if scope.allowed:
            return
        site, path, backward = scope.home, [], "backward" in (phase, scope.phase)
        searching = True
        for frame in frames():
            code = frame.f_code
            if is_inside(code.co_filename, PYTEST):
                break
            if not is_users(code.co_filename, scope.plumbing):
                if searching and code.co_name in scope.compiling_functions:
                    return
                if searching and code.co_name in _PRINTING:
                    element = None
                backward = backward or code.co_name in scope.backward_functions
            elif searching:
                site, searching = Site(code.co_filename, frame.f_lineno, code.co_name), False
                path.append(_instruction(code, frame.f_lasti))
                if operation(frame).startswith("UNPACK"):  # a, b, c = x
                    element = None
            if searching:
                path.append(_instruction(code, frame.f_lasti))
        # What the oracle runs is the subject, even where a test file defines it.
        if site is not None and (scope.phase or site.file not in scope.ignored):
            line = self._lines[site, "backward" if backward else "forward"]
            line[is_read, tuple(path)].add(size, element)


def frames() -> Iterator[FrameType]:
    """The calls that led here, innermost first. A helper thread's go on in the main thread's."""
    starts = [sys._getframe(1)]
    if threading.get_ident() != (main := threading.main_thread().ident or 0):
        starts.append(sys._current_frames()[main])
    frame: FrameType | None
    for frame in starts:
        while frame is not None:
            yield frame
            frame = frame.f_back


def operation(frame: FrameType) -> str:
    """The name of the instruction that a frame is running."""
    return _instruction(frame.f_code, frame.f_lasti)[0]


@lru_cache(maxsize=4096)
def _instruction(code: CodeType, offset: int) -> tuple[str, Hashable]:
    """An instruction's name and place. Its offset alone shifts as Python specialises a hot loop."""
    while offset > 0 and dis.opname[code.co_code[offset]] == "CACHE":
        offset -= 2
    name = dis.opname[code.co_code[offset]].removeprefix("PRE")
    if sys.version_info < (3, 11):
        return name, (code.co_filename, code.co_firstlineno, offset)
    return name, (code.co_filename, next(islice(code.co_positions(), offset // 2, None)))
