"""Cases as pytest items."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable, Iterator
from types import FunctionType
from typing import TYPE_CHECKING, Any

import pytest

from gradmatrix.worker.watch.patches import replaced

if TYPE_CHECKING:
    from gradmatrix.cases import Case

CELL_FIXTURE = "_gradmatrix_cell"
REGISTRY = "__gradmatrix_cases__"  # where `gm.case` lists all that a module defines


def case_in(candidate: object) -> Case | None:
    # A project that defines no case is spared the import of NumPy.
    cases = sys.modules.get("gradmatrix.cases")
    return cases.case_of(candidate) if cases else None


def case_of_item(item: pytest.Item) -> Case | None:
    return case_in(item.obj) if isinstance(item, pytest.Function) else None


def name_of(item: pytest.Item) -> str:
    return item.name if case_of_item(item) else item.nodeid


def asked_axes(item: pytest.Item) -> list[str]:
    """Which of our fixtures a test asks for. A project's own of the same name is not an axis."""
    info = getattr(item, "_fixtureinfo", None)
    asked = []
    for name in ("xp", "eltype", "device"):
        definitions = info.name2fixturedefs.get(name, ()) if info else ()
        for definition in reversed(definitions):
            if CELL_FIXTURE in definition.argnames:
                asked.append(name)
            if name not in definition.argnames:  # it replaces those below, not builds on them
                break
    return asked


def items_of(module: pytest.Module, case: Case, run: Callable[..., None]) -> Iterator[pytest.Item]:
    """pytest's items for a test that has the case's name, marks and fixtures, and calls `run`."""

    def call(**fixtures: Any) -> None:
        __tracebackhide__ = True
        run(case.bind(**{name: fixtures[name] for name in case.fixtures}), fixtures["request"])

    names = dict.fromkeys(["request", CELL_FIXTURE, *case.fixtures])
    parameters = [inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY) for name in names]
    # A decorator above `gm.case` leaves the marks on its wrapper.
    bound = vars(module.obj).get(getattr(case.function, "__name__", ""))
    function = bound if case_in(bound) is case else case.function
    # A `skipif` written as text is evaluated in the function's globals.
    test = FunctionType(call.__code__, vars(module.obj), closure=call.__closure__)
    vars(test).update(
        __signature__=inspect.Signature(parameters),
        gradmatrix_case=case,
        pytestmark=getattr(function, "pytestmark", []),
        place_as=case.function,
    )
    with replaced(module.obj, case.name, test):  # pytest looks the function up by name
        yield from module._genfunctions(case.name, test)
