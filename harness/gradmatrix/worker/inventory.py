"""What a worker's collection found: items by name, and the files that it could not import."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest
from _pytest.config import ConftestImportFailure

from gradmatrix.results import Cell, Finding, Result, result_from_json
from gradmatrix.worker.axes import Axes
from gradmatrix.worker.collection import case_of_item, name_of
from gradmatrix.worker.outcome import skip_reason
from gradmatrix.worker.plugin import cells_of
from gradmatrix.worker.protocol import Job
from gradmatrix.worker.sites import error_finding, placed, portable_path

if TYPE_CHECKING:
    from gradmatrix.cases import Case


class Inventory:
    """A pytest plugin. `casualties` are the results of files whose import killed a worker."""

    def __init__(self, job: Job, casualties: Mapping[str, Any], send: Callable[..., None]) -> None:
        self.job, self.send = job, send
        self.items: dict[str, pytest.Item] = {}
        self.mistake: str | None = None
        self.cut_short = False  # a conftest ended the collection, which can start again without it
        self._named: dict[str, pytest.Item] = {}  # before any is deselected
        self._files = {data["case"]: result_from_json(data) for data in casualties.values()}
        self._shunned = set(map(Path, casualties))
        self._roots = [(job.root / path.partition("::")[0]).resolve() for path in job.cases]

    def paths(self) -> list[str]:
        """The job's paths, less those that cannot be imported."""
        return [
            str(self.job.root / path)
            for path, root in zip(self.job.cases, self._roots, strict=True)
            if not any(root.is_relative_to(shunned.resolve()) for shunned in self._shunned)
        ]

    def axes(self) -> Axes:
        job = self.job
        return Axes(job.runtime, job.stacks, job.devices, job.eltypes, job.variants)

    def conclude(self, result: Result) -> Result:
        return result  # the runner applies `known` and `allow`

    def is_case_file(self, path: Path) -> bool:
        return any(path.resolve().is_relative_to(root) for root in self._roots)

    def cells(self) -> Iterator[Cell]:
        yield from (self._files[name].cell for name in sorted(self._files))
        for name, item in self.items.items():
            yield from cells_of(item, name)

    def result(self, cell: Cell) -> Result:
        """The result of a cell that has no item."""
        if cell.case in self._files:
            return replace(self._files[cell.case], cell=cell)
        message = "not found on collecting again: do its name or parameters change between runs?"
        return Result(cell, "fail", (Finding("error", message),))

    def test_files(self) -> frozenset[str]:
        tests = [item for item in self._named.values() if not case_of_item(item)]
        plugins = tests[0].config.pluginmanager.get_plugins() if tests else ()
        files = [str(getattr(plugin, "__file__", "")) for plugin in plugins]
        conftests = [file for file in files if Path(file).name == "conftest.py"]
        # A class may inherit its tests from another file.
        homes = [str(item.reportinfo()[0]) for item in tests if item.getparent(pytest.Class)]
        return frozenset([*conftests, *homes, *(str(item.path) for item in tests)])

    @pytest.hookimpl(hookwrapper=True)
    def pytest_load_initial_conftests(self) -> Iterator[None]:
        loaded: Any = yield
        if loaded.excinfo and isinstance(failure := loaded.excinfo[1], ConftestImportFailure):
            before = self.paths()
            self._shun(failure)
            if self.paths() == before:  # pytest also loads those of PATH/test*/ first
                self._shunned.add(failure.path.parent.parent)

    @pytest.hookimpl(tryfirst=True)
    def pytest_ignore_collect(self, collection_path: Path) -> bool | None:
        return collection_path in self._shunned or None

    def pytest_collectstart(self, collector: pytest.Collector) -> None:
        if not isinstance(collector, (pytest.Session, pytest.Class)):
            self.send("importing", collector.path)

    def pytest_exception_interact(self, node: Any, call: Any, report: Any) -> None:
        error = call.excinfo.value
        if isinstance(node, pytest.Session) and isinstance(error, ConftestImportFailure):
            self._shun(error)  # pytest 7 stops collecting at any such conftest
        elif isinstance(node, pytest.Collector):
            self._fail(node.path, error, report.longreprtext)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Iterator[None]:
        made: Any = yield
        if not made.excinfo and made.get_result().skipped:
            reason = skip_reason(made.get_result())
            self._record(collector.path, Result(Cell("", ""), "skipped", reason=reason))

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        first = self._named.setdefault(name_of(item), item)
        one, other = case_of_item(first), case_of_item(item)
        if one and other and one is not other:
            self.mistake = (
                f"two cases are named {name_of(item)!r}, at {self._place(one)} and "
                f"{self._place(other)}; rename one, or give it name=..."
            )
        elif one and (slip := self.axes().misspelling(one)):
            self.mistake = f"{self._place(one)}: {slip}"

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self.items = {name_of(item): item for item in session.items}

    def _shun(self, failure: ConftestImportFailure) -> None:
        self._fail(failure.path, failure, "")
        self.cut_short = failure.path.parent not in self._shunned
        self._shunned.add(failure.path.parent)
        self._named.clear()

    def _fail(self, path: Path, error: BaseException, traceback: str) -> None:
        while isinstance(error, (pytest.Collector.CollectError, ConftestImportFailure)):
            if error.__cause__ is None:
                break
            error = error.__cause__
        finding = error_finding(error)
        finding = placed(replace(finding, file=finding.file or str(path)), self.job.root)
        self._record(
            path, Result(Cell("", ""), "fail", (finding,), output=traceback[-4000:] or None)
        )

    def _record(self, path: Path, result: Result) -> None:
        name = self._name(path)
        self._files[name] = replace(result, cell=Cell(name, self.job.runtime), file=name)

    def _place(self, case: Case) -> str:
        return f"{self._name(Path(case.file or ''))}:{case.line}"

    def _name(self, path: Path) -> str:
        return portable_path(str(path), self.job.root)
