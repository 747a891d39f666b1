"""The data inside the page, as gzipped JSON in base64, which no name or message can break out of.

The index has one entry for each result, and is all that the grid needs. Details and outputs follow
in the same order, in chunks that are unpacked when a cell is opened. The order is by urgency, so
that when a vast run fills the budget, what is left out is what matters least.
"""

from __future__ import annotations

import base64
import gzip
import json
import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import zip_longest
from typing import Any, NamedTuple

from gradmatrix.regression.records import Change
from gradmatrix.report.causes import absent
from gradmatrix.report.command import reproduce
from gradmatrix.report.overview import Overview, moment
from gradmatrix.report.page.sections import Group
from gradmatrix.report.text import brief, site, visible
from gradmatrix.results import Cell, Finding, Result, Run, to_json

BUDGET = 8_000_000  # bytes, which leaves the rest of the page well within 10 MB
CHUNK = 200  # results
MAX_TEXT = 6_000  # characters of one message or output
MAX_POINTS = 200


class Entry(NamedTuple):
    cell: Cell
    result: Result | None  # None for a cell that the baseline alone has
    change: Change | None


class Payload(NamedTuple):
    entries: str
    details: list[str]
    outputs: list[str]


def pack(overview: Overview, groups: Mapping[str, Group]) -> Payload:
    entries = _by_urgency(overview)
    index = _packed(_index(overview.run, entries, groups))
    room = BUDGET - len(index)
    # A quarter is kept for outputs, which would otherwise give way to the details of passes.
    details = _chunks(entries, lambda entry: _detail(overview, entry), room * 3 // 4)
    with_output = max((n for n, entry in enumerate(entries, 1) if _output(entry)), default=0)
    outputs = _chunks(entries[:with_output], _output, room - sum(map(len, details)))
    return Payload(index, details, outputs)


def _by_urgency(overview: Overview) -> list[Entry]:
    """One result of each cause, then a second of each, and so on; passes come last."""
    changes = overview.changes
    entries = {
        one.cell: Entry(one.cell, one, changes.get(one.cell)) for one in overview.run.results
    }
    entries.update({one.cell: Entry(one.cell, None, one) for one in overview.absences})
    ordered = []
    queues = [iter(cause.cells) for cause in overview.causes]
    while queues:
        heads = [(next(queue, None), queue) for queue in queues]
        ordered += [entries.pop(cell) for cell, _ in heads if cell in entries]
        queues = [queue for cell, queue in heads if cell]

    def is_plain(entry: Entry) -> bool:
        result = entry.result
        return result is not None and result.status == "pass" and not result.findings

    return ordered + sorted(entries.values(), key=is_plain)


def _index(run: Run, entries: Sequence[Entry], groups: Mapping[str, Group]) -> dict[str, Any]:
    """Each field as its distinct values, and for every result the position of its own."""
    names = (*Cell._fields, "status", "change", "fails", "kinds", "words", "command")
    columns = zip(*(_fields(entry, run.matrix) for entry in entries), strict=True)
    fields = {}
    for name, column in zip_longest(names, columns, fillvalue=()):
        # Cases are sorted here, since a browser takes a second over 100,000 names.
        values = sorted(set(column), key=_natural) if name == "case" else dict.fromkeys(column)
        positions = {value: position for position, value in enumerate(values)}
        fields[name] = {"values": _shown(list(values)), "codes": [positions[one] for one in column]}
    numbers = {entry.cell: number for number, entry in enumerate(entries)}
    members = {
        name: {"label": group.label, "members": sorted(numbers[cell] for cell in group.cells)}
        for name, group in groups.items()
    }
    runtimes = _shown(list(run.runtimes))
    return {"chunk": CHUNK, "fields": fields, "groups": members, "runtimes": runtimes}


def _natural(name: str) -> tuple[str, str]:
    """Puts case[9] before case[10]."""
    return re.sub("[0-9]+", lambda digits: digits[0].zfill(12), name.lower()), name


def _fields(entry: Entry, matrix: str) -> tuple[Any, ...]:
    cell, result, change = entry
    command = reproduce(cell, matrix, result.findings if result else ())
    kinds, words = [], []
    if result:
        kinds = [*sorted({one.kind for one in result.findings}), *["flaky"] * result.flaky]
        for finding in result.findings[:3]:
            words += [finding.cause, finding.file, brief(finding.message, 100)]
        words.append(result.reason and brief(result.reason, 100))
    return (
        *(part or "" for part in cell),
        result.status if result else "missing",
        change.category.replace("-", " ") if change else "",
        bool(change and change.fails),
        tuple(kinds),
        " ".join(dict.fromkeys(filter(None, words))),
        # Without the case's name, which the script puts back, few commands differ.
        tuple(command.split(visible(cell.case), 1)),
    )


def _detail(overview: Overview, entry: Entry) -> dict[str, Any]:
    cell, result, change = entry
    since = overview.review.since.get(cell)
    detail: dict[str, Any] = {
        "before": change and change.before,
        "since": since and moment(since),
        "bisections": [to_json(answer) for answer in overview.bisections([cell])],
    }
    if result:
        new = change.findings if change and overview.comparison.has_baseline else ()
        reason = (change and change.reason) or result.reason
        detail |= {
            "reason": reason and _middle_cut(reason),
            "findings": [
                _finding(finding, finding in new, overview.review.first_seen(cell, finding), since)
                for finding in result.findings
            ],
            "facts": _facts(result),
            "printed": bool(result.output),
        }
    elif change:
        detail["reason"] = absent(change).message
    return _shown({name: value for name, value in detail.items() if value})


def _finding(finding: Finding, new: bool, since: str | None, usual: str | None) -> dict[str, Any]:
    return {
        **({"since": moment(since)} if since and since != usual else {}),
        **to_json(replace(finding, position=None, statements=None)),  # those are for baselines
        "message": _middle_cut(finding.message),
        "points": [pair for pair in finding.points[:MAX_POINTS] if all(map(math.isfinite, pair))],
        "new": new,
    }


def _facts(result: Result) -> list[tuple[str, str]]:
    facts = [
        ("Defined at", site(result.file, result.line)),
        ("Checked", ", ".join(result.checked)),
        *(("Not checked", f"{check}: {why}") for check, why in result.not_checked.items()),
        ("Precision", result.precision or ""),
    ]
    if result.sensitivity is not None:
        facts.append(("Would catch", f"a relative gradient error of {result.sensitivity:.1e}"))
    if result.status not in ("skipped", "unavailable"):
        used = result.devices_used
        facts += [
            ("Fallbacks", f"watched by {result.detector}" if result.detector else "not watched"),
            ("Devices used", "not observed" if used is None else ", ".join(used) or "none"),
        ]
    if result.kernels_compiled is not None:
        facts.append(("Kernels compiled", f"{result.kernels_compiled:,}"))
    if result.seconds is not None:
        facts.append(("Time", f"{result.seconds:.3f} s"))
    return [(label, text) for label, text in facts if text]


def _output(entry: Entry) -> str:
    return visible(_middle_cut(entry.result.output or "")) if entry.result else ""


def _middle_cut(text: str) -> str:
    if len(text) <= MAX_TEXT:
        return text
    half = MAX_TEXT // 2
    return f"{text[:half]}\n[… the middle is in results.json …]\n{text[-half:]}"


def _chunks(entries: Sequence[Entry], describe: Callable[[Entry], Any], room: int) -> list[str]:
    chunks = []
    for start in range(0, len(entries), CHUNK):
        chunk = _packed([describe(entry) for entry in entries[start : start + CHUNK]])
        room -= len(chunk)
        if room < 0:
            break
        chunks.append(chunk)
    return chunks


def _shown(data: Any) -> Any:
    if isinstance(data, str):
        return visible(data)
    if isinstance(data, dict):
        return {name: _shown(value) for name, value in data.items()}
    return [_shown(item) for item in data] if isinstance(data, (list, tuple)) else data


def _packed(data: Any) -> str:
    text = json.dumps(data, separators=(",", ":"))
    return base64.b64encode(gzip.compress(text.encode(), compresslevel=6, mtime=0)).decode()
