"""Live progress on standard error: a bar for each runtime, or plain lines in a log."""

from __future__ import annotations

import threading
import time
from collections import Counter, defaultdict
from dataclasses import dataclass, field

from rich import progress
from rich.console import Console
from rich.text import Text

from gradmatrix.report.overview import STATUSES
from gradmatrix.report.text import brief
from gradmatrix.results import Result

LOG_INTERVAL = 15.0  # seconds between a runtime's lines in a log


@dataclass
class _Tally:
    planned: int = 0
    statuses: Counter[str] = field(default_factory=Counter)
    logged: float = field(default_factory=time.monotonic)

    def __str__(self) -> str:
        done = self.statuses.total()
        counts = ", ".join(
            f"{self.statuses[one]:,} {one}" for one in STATUSES if self.statuses[one]
        )
        return f"{done:,}/{max(done, self.planned):,} ({counts})" if done else f"0/{self.planned:,}"


class Progress:
    """A context manager whose methods may be called from any thread."""

    def __init__(self) -> None:
        self._console = Console(stderr=True, highlight=False)
        self._bars = progress.Progress(
            progress.TextColumn("{task.description}", style="bold", markup=False),
            progress.BarColumn(bar_width=24),
            progress.TimeElapsedColumn(),
            progress.TextColumn("{task.fields[note]}", markup=False),
            console=self._console,
            transient=True,
            refresh_per_second=5,
            redirect_stdout=False,
        )
        self._tasks: dict[str, progress.TaskID] = {}
        self._tallies: defaultdict[str, _Tally] = defaultdict(_Tally)
        self._lock = threading.Lock()

    def __enter__(self) -> Progress:
        if self._console.is_interactive:
            self._bars.start()
        return self

    def __exit__(self, *exception: object) -> None:
        if self._console.is_interactive:
            self._bars.stop()

    def stage(self, runtime: str, doing: str) -> None:
        """Say what a runtime is doing, such as "building"."""
        with self._lock:
            self._bars.update(self._task(runtime), note=brief(doing))
            self._log(runtime, doing)

    def plan(self, runtime: str, results: int) -> None:
        """Expect this many more results of a runtime."""
        with self._lock:
            self._tallies[runtime].planned += results
            self._draw(runtime)

    def advance(self, result: Result) -> None:
        runtime = result.cell.runtime
        with self._lock:
            tally = self._tallies[runtime]
            tally.statuses[result.status] += 1
            self._draw(runtime)
            finished = tally.statuses.total() == tally.planned
            if finished or time.monotonic() - tally.logged > LOG_INTERVAL:
                tally.logged = time.monotonic()
                self._log(runtime, str(tally))

    def _task(self, runtime: str) -> progress.TaskID:
        if runtime not in self._tasks:
            self._tasks[runtime] = self._bars.add_task(brief(runtime), total=None, note="")
        return self._tasks[runtime]

    def _draw(self, runtime: str) -> None:
        tally = self._tallies[runtime]
        done = tally.statuses.total()
        self._bars.update(self._task(runtime), total=tally.planned, completed=done, note=str(tally))

    def _log(self, runtime: str, note: str) -> None:
        if not self._console.is_interactive:
            self._console.print(Text(brief(f"{runtime}: {note}")), soft_wrap=True)
