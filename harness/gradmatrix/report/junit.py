"""junit.xml: a suite for each runtime, which fails exactly where the run does."""

from __future__ import annotations

from collections import defaultdict
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from gradmatrix.report.causes import FAILS_THE_RUN, Symptom, absent, symptoms_of
from gradmatrix.report.overview import Overview
from gradmatrix.report.text import brief, visible
from gradmatrix.results import Cell, Result

_ERRORS = frozenset({"error", "crash", "timeout"})


def render_junit(overview: Overview) -> str:
    suites: defaultdict[str, list[Element]] = defaultdict(list)
    for number, problem in enumerate(overview.problems, 1):
        test = Element("testcase", classname="gradmatrix", name=f"incomplete run ({number})")
        SubElement(test, "error", type="incomplete", message=brief(problem)).text = visible(problem)
        suites["gradmatrix"].append(test)
    for result in overview.run.results:
        suites[result.cell.runtime].append(_result(overview, result))
    for change in overview.absences:
        if change.fails:
            test = _test(change.cell)
            _fail(test, [absent(change)], overview.run.matrix)
            suites[change.cell.runtime].append(test)

    root = Element("testsuites", name="gradmatrix", time=f"{overview.run.seconds:.3f}")
    for name, tests in suites.items():
        suite = SubElement(root, "testsuite", name=visible(name))
        suite.extend(tests)
        suite.set("time", f"{sum(float(test.get('time', 0)) for test in tests):.3f}")
        _count(suite)
    _count(root)
    indent(root, space="")
    return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, encoding="unicode")}\n'


def _test(cell: Cell) -> Element:
    rest = "-".join(filter(None, cell[2:]))
    name = f"{cell.case}[{rest}]" if rest else cell.case
    return Element("testcase", classname=visible(cell.runtime), name=visible(name))


def _result(overview: Overview, result: Result) -> Element:
    test = _test(result.cell)
    if result.seconds is not None:
        test.set("time", f"{result.seconds:.3f}")
    if result.file:
        test.set("file", visible(result.file))
    change = overview.changes.get(result.cell)
    symptoms = symptoms_of(result, change, overview.comparison.has_baseline)
    if symptoms and symptoms[0].standing in FAILS_THE_RUN:
        _fail(test, symptoms, overview.run.matrix)
        if result.output:
            SubElement(test, "system-out").text = visible(result.output)
    elif result.status != "pass":
        # JUnit has no other way to say that a test neither passed nor fails the build.
        label = "still failing" if result.status == "fail" else result.status
        reason = result.reason or (symptoms[0].message if symptoms else "no reason given")
        SubElement(test, "skipped", type=label, message=brief(f"{label}: {reason}"))
    elif result.flaky:
        SubElement(test, "system-out").text = visible(f"flaky: {result.reason}")
    return test


def _fail(test: Element, symptoms: list[Symptom], matrix: str) -> None:
    first = symptoms[0]
    tag = "error" if first.kind in _ERRORS else "failure"
    message = brief(f"{first.standing}: {first.kind}: {first.message}")
    lines = [": ".join(filter(None, (one.site, one.kind, one.message))) for one in symptoms]
    text = visible("\n".join([*lines, "", first.command(matrix)]))
    SubElement(test, tag, type=first.kind, message=message).text = text


def _count(parent: Element) -> None:
    totals = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}
    for attribute, tag in totals.items():
        parent.set(attribute, str(sum(1 for _ in parent.iter(tag))))
