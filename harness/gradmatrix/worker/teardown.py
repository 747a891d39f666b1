"""The teardown of what tests share: a class, a file, a package or the session.

pytest blames a failure there on whichever test ran last. That differs between workers and shards,
so here it is a result of its own.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from traceback import format_exception
from typing import Any

import pytest
from _pytest.warnings import catch_warnings_for_item

from gradmatrix.results import TEARDOWN, Cell, Result, to_json
from gradmatrix.worker.protocol import Job
from gradmatrix.worker.sites import error_finding, placed


class Teardowns:
    def __init__(self, session: pytest.Session, job: Job, send: Callable[..., None]) -> None:
        self._session, self._job, self._send = session, job, send
        session.config.pluginmanager.register(self)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_fixture_setup(self, request: Any) -> Iterator[None]:
        """A fixture with parameters also ends in the set-up of a test that wants the next one."""
        node, add = request.node, request.addfinalizer
        if not isinstance(node, pytest.Item):
            request.addfinalizer = lambda finalizer: add(self._reporting(node)(finalizer))
        yield

    def make_way(self, item: pytest.Item | None) -> None:
        """Tear down all that `item` does not share."""
        state, config = self._session._setupstate, self._session.config
        needed = item.listchain() if item else []
        for node in [node for node in reversed(state.stack) if node not in needed]:
            self._send("leaving", self._name(node))
            with (
                self._reporting(node),
                catch_warnings_for_item(config, node.ihook, "runtest", None),
            ):
                state.teardown_exact(node.parent)  # type: ignore[arg-type]
            self._send("left")

    @contextmanager
    def _reporting(self, node: Any) -> Iterator[None]:
        try:
            yield
        except (pytest.skip.Exception, pytest.xfail.Exception):
            pass
        except BaseException as error:
            finding = placed(error_finding(error), self._job.root)
            cell = Cell(self._name(node), self._job.runtime)
            output = "".join(format_exception(error))[-4000:]
            result = Result(cell, "fail", (finding,), file=finding.file, output=output)
            self._send("teardown", to_json(result))

    def _name(self, node: Any) -> str:
        return (node.nodeid if node.parent else "session") + TEARDOWN
