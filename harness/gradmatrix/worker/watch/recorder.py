"""The detectors of one result, and when they are on."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import TYPE_CHECKING, ClassVar

from gradmatrix.results import Finding
from gradmatrix.worker import stacks
from gradmatrix.worker.sites import PLUMBING
from gradmatrix.worker.watch import cupti
from gradmatrix.worker.watch.tally import Phase, Scope, Site, Tally

if TYPE_CHECKING:
    from gradmatrix.worker.oracle import Verdict
    from gradmatrix.worker.stacks.base import Stack

Detector = Callable[[Tally], AbstractContextManager[object]]


class Recorder:
    current: ClassVar[Recorder | None] = None

    def __init__(
        self,
        watched: Sequence[Stack],
        device: str | None,
        home: Site | None = None,
        ignored: frozenset[str] = frozenset(),
    ) -> None:
        self.scope = Scope(
            device,
            home,
            ignored,
            plumbing=PLUMBING + tuple(name for stack in watched for name in stack.packages),
            backward_functions=frozenset(
                name for stack in watched for name in stack.backward_functions
            ),
            compiling_functions=frozenset(
                name for stack in watched for name in stack.compiling_functions
            ),
        )
        self.verdicts: list[Verdict] = []
        self._detectors: dict[str, Detector] = {
            stack.detector: stack.watch for stack in watched if stack.detector
        }
        if (device or "cuda").startswith("cuda") and (subscriber := cupti.subscriber()):
            self._detectors["cupti"] = subscriber.watch
        self._tallies: dict[str, Tally] = {}
        self._attached: ExitStack | None = None

    @property
    def detector(self) -> str | None:
        """What watched. None when nothing did, which is not the same as seeing nothing."""
        return "+".join(self._tallies) or None

    def findings(self) -> list[Finding]:
        """One for each line and phase. Where detectors saw the same line, the gravest stands."""
        seen = [finding for tally in self._tallies.values() for finding in tally.findings()]
        seen.sort(key=lambda finding: (finding.failing, finding.count))
        sites = {(str(one.file), one.line or 0, str(one.phase)): one for one in seen}
        return [sites[site] for site in sorted(sites)]

    @contextmanager
    def as_current(self) -> Iterator[None]:
        previous, Recorder.current = Recorder.current, self
        try:
            yield
        finally:
            Recorder.current = previous

    @contextmanager
    def switched(self, on: bool, phase: Phase | None = None) -> Iterator[None]:
        before = self._attached is not None, self.scope.phase
        try:
            self._switch(on, phase)
            yield
        finally:
            self._switch(*before)

    def _switch(self, on: bool, phase: Phase | None) -> None:
        self.scope.phase = phase
        if on and self._attached is None:
            self._attached = ExitStack()
            for name, detector in self._detectors.items():
                tally = self._tallies.setdefault(name, Tally(self.scope))
                self._attached.enter_context(detector(tally))
        elif not on and self._attached is not None:
            attached, self._attached = self._attached, None
            attached.close()


def _recorder() -> Recorder:
    """Outside a worker there is none, and one without detectors stands in."""
    return Recorder.current or Recorder((), "cpu")


def watch(phase: Phase) -> AbstractContextManager[None]:
    """Watch one evaluation of the subject."""
    return _recorder().switched(True, phase)


def unwatched() -> AbstractContextManager[None]:
    """Hide the harness's own work from a test's detectors."""
    return _recorder().switched(False)


def note(verdict: Verdict) -> None:
    """Add a verdict to the current result."""
    _recorder().verdicts.append(verdict)


def note_kernel(name: str) -> None:
    """Count a kernel that was compiled for the current result, watched or not."""
    _recorder().scope.kernels.add(name)


@contextmanager
def allow_scalar() -> Iterator[None]:
    """Mark a region, or as a decorator a function, whose element loops and reads are intended."""
    scope = _recorder().scope
    with ExitStack() as regions:
        for name in stacks.BUILT_IN.keys() & sys.modules.keys():
            regions.enter_context(stacks.load(name).allow_scalar())
        scope.allowed += 1
        try:
            yield
        finally:
            scope.allowed -= 1
