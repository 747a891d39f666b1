"""A worker's life: one pytest session that collects once, then runs the cells that it is sent."""

from __future__ import annotations

import faulthandler
import gc
import json
import os
import resource
import signal
import sys
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import pytest
from _pytest.runner import runtestprotocol

from gradmatrix.results import Cell, Finding, Result, Status, to_json
from gradmatrix.worker import driver, plugin, stacks
from gradmatrix.worker.axes import attempt
from gradmatrix.worker.collection import case_of_item
from gradmatrix.worker.inventory import Inventory
from gradmatrix.worker.outcome import Outcome
from gradmatrix.worker.probe import probe
from gradmatrix.worker.protocol import Job, encode, tail
from gradmatrix.worker.sites import portable_path
from gradmatrix.worker.teardown import Teardowns
from gradmatrix.worker.watch import Recorder

_KEEPS_OUTPUT: tuple[Status, ...] = ("fail", "known", "inconclusive")
_GROWTH_BYTES = 2**30
_FEWEST_CELLS = 100  # or large cases would each pay for a start
_YOUNG_COLLECTIONS = 200  # for each full one
_RSS_UNIT = 1 if sys.platform == "darwin" else 1024
# A project's -x and -n are for its own runs, as are the files that every worker would overwrite.
_OVERRIDES = {
    **{"maxfail": 0, "numprocesses": 0, "dist": "no", "tx": [], "looponfail": False},
    **dict.fromkeys(["xmlpath", "htmlpath", "json_report", "report_log", "allure_report_dir"]),
    **{"cov_source": [], "basetemp": None, "log_file": os.devnull},
}


class Channel:
    def __init__(self, commands: int, replies: int) -> None:
        for descriptor in (commands, replies):
            os.set_inheritable(descriptor, False)
        self._commands, self._replies = os.fdopen(commands, "rb"), os.fdopen(replies, "wb")
        self._process = os.getpid()

    def __iter__(self) -> Iterator[tuple[str, Any]]:
        return map(json.loads, self._commands)

    def send(self, word: str, data: Any = None) -> None:
        if os.getpid() != self._process:  # a test forked, and its child came back
            os._exit(0)
        self._replies.write(encode(word, data))
        self._replies.flush()


class Server:
    """The pytest plugin that takes over the loop over tests."""

    def __init__(self, job: Job, channel: Channel, inventory: Inventory) -> None:
        self.job, self.channel, self.inventory = job, channel, inventory
        self.axes = inventory.axes()
        self.log = os.dup(1)
        self.served = False
        self.judged = self.first_peak = 0
        self.imported: list[str] = []
        self.test_files: frozenset[str] = frozenset()
        self.teardowns: Teardowns | None = None

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Iterator[None]:
        vars(config.option).update(_OVERRIDES)
        config.stash[plugin.HOST] = self.inventory
        yield

    @pytest.hookimpl(hookwrapper=True)
    def pytest_load_initial_conftests(self, early_config: pytest.Config) -> Iterator[None]:
        early_config.known_args_namespace.cov_source = []  # pytest-cov starts this early
        yield

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        if not self.inventory.cut_short:
            self.teardowns = Teardowns(session, self.job, self.channel.send)
            self.serve()
        return True

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item, nextitem: pytest.Item | None) -> bool:
        runtestprotocol(item, log=False, nextitem=nextitem)
        return True

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Iterator[None]:
        if case_of_item(item):  # the oracle says when to watch
            yield
            return
        outcome = item.stash[plugin.OUTCOME]
        outcome.recorder = recorder = Recorder(
            self.watched(), outcome.cell.device, ignored=self.test_files
        )
        with recorder.as_current(), recorder.switched(True):
            yield

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, item: pytest.Item, call: Any) -> Iterator[None]:
        made: Any = yield
        item.stash[plugin.OUTCOME].add(made.get_result(), call.excinfo and call.excinfo.value)

    def watched(self) -> list[Any]:
        """An ordinary test may use any stack of the matrix, or one that its suite imports."""
        loaded = map(attempt, dict.fromkeys([*self.job.stacks, *self.imported]))
        return [stack for stack in loaded if not isinstance(stack, Exception)]

    def serve(self) -> None:
        self.served = True
        self.imported = [name for name in stacks.BUILT_IN if name in sys.modules]
        self.test_files = self.inventory.test_files()
        if self.inventory.mistake:
            self.channel.send("refused", self.inventory.mistake)
            return
        self.channel.send("ready")
        for word, data in self.channel:
            if word == "probe":
                self.channel.send("probed", to_json(probe(self.axes)))
            elif word == "collect":
                self.channel.send("collected", list(self.inventory.cells()))
            elif word == "finish":
                self.make_way(None)
                self.channel.send("finished")
            else:
                self.execute([Cell(*cell) for cell in data])
        gc.freeze()  # or pytest, as it ends, would spend seconds looking through the same caches

    def execute(self, cells: list[Cell]) -> None:
        for cell in cells:
            if item := self.inventory.items.get(cell.case):
                self.make_way(item)
            self.prepare(cell, item)
            os.ftruncate(self.log, 0)
            self.channel.send("started", item and self.place(item))
            if item is None:
                result = self.inventory.result(cell)
            elif obstacle := self.axes.obstacle(cell):
                file, line = self.place(item)
                result = Result(cell, obstacle.status, reason=obstacle.reason, file=file, line=line)
            else:
                result = self.run(cell, item)
            if fault := driver.fault():
                crash = Finding("crash", f"the GPU faulted: {fault}", result.file, result.line)
                output = result.output or tail(self.log) or None
                result = replace(result, status="fail", findings=(crash,), output=output)
                self.channel.send("spent", to_json(result))
                os._exit(1)
            if item and case_of_item(item) and self.is_bloated():
                self.channel.send("spent", to_json(result))
                return
            self.channel.send("result", to_json(result))

    def make_way(self, item: pytest.Item | None) -> None:
        if self.teardowns:
            self.teardowns.make_way(item)

    def is_bloated(self) -> bool:
        """JAX keeps all that it compiles, some 8 MB a cell. A fresh worker gives that back."""
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * _RSS_UNIT
        self.judged += 1
        self.first_peak = self.first_peak or peak
        return self.judged >= _FEWEST_CELLS and peak - self.first_peak > _GROWTH_BYTES

    def prepare(self, cell: Cell, item: pytest.Item | None) -> None:
        """Import what the cell needs before its clock starts."""
        if item is None or self.axes.obstacle(cell):
            return
        if case_of_item(item):
            import gradmatrix.worker.oracle  # noqa: F401

            # A full collection goes through all that a stack has cached, and frees little of it.
            gc.set_threshold(*gc.get_threshold()[:2], _YOUNG_COLLECTIONS)
        else:
            self.watched()

    def place(self, item: pytest.Item) -> tuple[str, int | None]:
        if (case := case_of_item(item)) and case.file:
            return portable_path(case.file, self.job.root), case.line
        line = item.location[1]
        return portable_path(str(item.path), self.job.root), None if line is None else line + 1

    def run(self, cell: Cell, item: pytest.Item) -> Result:
        outcome = item.stash[plugin.OUTCOME] = Outcome(cell, self.job.root)
        start = time.perf_counter()
        # pytest keeps what the next item shares, so this tears down the test's own fixtures alone.
        item.ihook.pytest_runtest_protocol(item=item, nextitem=item.parent)
        seconds = round(time.perf_counter() - start, 4)
        del item.stash[plugin.OUTCOME]
        item._report_sections.clear()
        result, (file, line) = outcome.result(), self.place(item)
        printed = (
            tail(self.log) + outcome.traceback[-4000:] if result.status in _KEEPS_OUTPUT else ""
        )
        return replace(result, seconds=seconds, file=file, line=line, output=printed or None)


def main(commands: int, replies: int) -> None:
    channel = Channel(commands, replies)
    _, (fields, casualties, scratch) = next(iter(channel))
    job = Job(**fields | {"root": Path(fields["root"])})
    inventory = Inventory(job, casualties, channel.send)
    server = Server(job, channel, inventory)
    faulthandler.enable(server.log)
    faulthandler.register(signal.SIGUSR1, server.log, chain=True)  # shows a hang's line, and dies

    options = ["-p", plugin.__name__, "--capture=no", "--tb=short", "-o", f"cache_dir={scratch}"]
    options += ["-k", job.keyword] if job.keyword else []
    while paths := inventory.paths():
        os.ftruncate(server.log, 0)
        inventory.cut_short = False
        status = pytest.main([*job.pytest_args, *options, *paths], [server, inventory])
        if not inventory.cut_short:
            if status == pytest.ExitCode.USAGE_ERROR and not server.served:
                channel.send("refused", tail(server.log).strip())
            sys.exit(status)
    server.serve()
