"""What a run found, as plain frozen data, and its form in JSON.

Workers import this inside old environments, so it needs the standard library alone.
"""

from __future__ import annotations

import sys
from collections.abc import Mapping
from dataclasses import MISSING, dataclass, field, fields
from functools import cache
from typing import Any, Literal, NamedTuple

FORMAT = 1

ELTYPES = ("float16", "bfloat16", "float32", "float64", "complex64", "complex128")

Status = Literal["pass", "fail", "known", "inconclusive", "skipped", "unavailable"]
Kind = Literal[
    "gradient-mismatch",
    "value-mismatch",
    "dtype-mismatch",
    "scalar-fallback",
    "error",
    "crash",
    "timeout",
    "kink",
    "host-transfer",
    "drift",
]
NOTED_KINDS = frozenset({"kink", "host-transfer", "drift"})
ASSERTIONS = ("AssertionError", "Failed")
ANYWHERE = "any"  # the position of a mismatch that stands for all that its check did not tell apart
TEARDOWN = "::(teardown)"  # ends the name of a result that stands for a teardown that tests share


class Cell(NamedTuple):
    """Identifies a result. An ordinary test has None on the axes that it does not ask for."""

    case: str
    runtime: str
    stack: str | None = None
    device: str | None = None
    eltype: str | None = None
    variant: str | None = None

    def sort_key(self) -> tuple[str, ...]:
        return tuple(part or "" for part in self)


@dataclass(frozen=True, slots=True)
class Finding:
    kind: Kind
    message: str
    file: str | None = None  # relative to the matrix file or to site-packages, with forward slashes
    line: int | None = None
    function: str | None = None
    source: str | None = None  # the line's text: with file and function, a site that survives edits
    statements: str | None = None  # a failed assertion's, then those that called it: one to a line
    check: str | None = None  # "value", "reverse", "forward" or "second-order"
    # Mismatches. Numbers are text here, since JSON has no NaN and no complex numbers.
    input: str | None = None
    position: str | None = None  # of the input at fault, in terms that survive renaming it
    index: tuple[int, ...] | None = None
    expected: str | None = None
    actual: str | None = None
    cause: str | None = None  # the pattern, such as "conjugate"; for an error, the exception's type
    points: tuple[tuple[float, float], ...] = ()  # a few finite (expected, actual) pairs to plot
    runtime: str | None = None  # for drift, the runtime that disagrees
    # Fallbacks and transfers.
    count: int | None = None
    bytes: int | None = None
    phase: Literal["forward", "backward"] | None = None
    excuse: str | None = None  # the reason of the `known` or `allow` entry that covers it

    @property
    def failing(self) -> bool:
        return self.kind not in NOTED_KINDS


@dataclass(frozen=True, slots=True)
class Digest:
    """One output in brief, so that runtimes can be compared without storing whole arrays."""

    eltype: str
    shape: tuple[int, ...]
    values: tuple[str, ...]  # a few elements and sums or a checksum of all, as `complex` reads them
    tolerance: float  # the absolute difference in `values` that rounding could explain


@dataclass(frozen=True, slots=True)
class Result:
    cell: Cell
    status: Status
    findings: tuple[Finding, ...] = ()
    reason: str | None = None  # why it is known, inconclusive, skipped or unavailable
    seconds: float | None = None
    file: str | None = None  # where the case is defined
    line: int | None = None
    checked: tuple[str, ...] = ()  # in the terms of `Finding.check`
    not_checked: Mapping[str, str] = field(default_factory=dict)  # a check, and why not
    sensitivity: float | None = None  # the smallest relative gradient error that would have failed
    precision: str | None = None
    detector: str | None = None  # what watched for fallbacks; None when nothing could
    devices_used: tuple[str, ...] | None = None  # None when that could not be observed
    kernels_compiled: int | None = None
    digests: tuple[Digest, ...] = ()
    output: str | None = None  # the tail of what it printed, kept when it did not pass
    flaky: bool = False  # it failed, and did not fail the same way in a fresh worker
    follows: Cell | None = field(default=None, compare=False)  # what its process ran just before


@dataclass(frozen=True)
class RuntimeRecord:
    """A runtime as read from inside it."""

    python: str | None = None
    packages: Mapping[str, str] = field(default_factory=dict)
    origins: Mapping[str, str] = field(default_factory=dict)  # paths and URLs, as requirements
    commit: str | None = None  # of a downstream project that was fetched
    unavailable: Mapping[str, str] = field(default_factory=dict)  # a device, and the cause
    error: str | None = None  # why it could not be built


@dataclass(frozen=True)
class Selection:
    """The part of the matrix that was asked for. An empty axis means all of it."""

    runtimes: tuple[str, ...] = ()
    stacks: tuple[str, ...] = ()
    devices: tuple[str, ...] = ()
    eltypes: tuple[str, ...] = ()
    keyword: str | None = None
    cases: tuple[str, ...] = ()  # exact names; `case` also selects every `case[id]`

    def includes(self, cell: Cell) -> bool:
        """Whether `cell` lies on the selected axes. Only a worker can apply `keyword`."""
        own_eltype = cell.eltype and cell.eltype.partition("+")[0]
        axes = [
            (self.cases, (cell.case, cell.case.partition("[")[0])),
            (self.runtimes, (cell.runtime,)),
            (self.stacks, (cell.stack,)),
            (self.devices, (cell.device,)),
            (self.eltypes, (cell.eltype, own_eltype)),
        ]
        return all(
            not chosen or any(name is None or name in chosen for name in names)
            for chosen, names in axes
        )


@dataclass(frozen=True)
class Run:
    runtimes: Mapping[str, RuntimeRecord]
    results: tuple[Result, ...]
    started: str  # ISO 8601, UTC
    seconds: float = 0.0
    complete: bool = True  # False when it was interrupted
    matrix: str = "matrix.yaml"  # as the user named it, for commands that reproduce a result
    selection: Selection = Selection()
    left_out: tuple[str, ...] = ()  # runtimes of the matrix that were not asked for
    shard: tuple[int, int] | None = None
    commit: str | None = None
    problems: tuple[str, ...] = ()  # each is a cause of exit status 3
    required: tuple[str, ...] = ()  # devices that some result must really have used
    known: Mapping[str, bool] = field(default_factory=dict)  # an entry that applied: did it fail?
    unmatched_known: tuple[str, ...] = ()  # entries that name no case of a whole run

    @property
    def stale_known(self) -> tuple[str, ...]:
        """The `known` entries whose cells ran and no longer fail."""
        return tuple(entry for entry, needed in self.known.items() if not needed)


def to_json(record: Any) -> Any:
    """A record as JSON data. Defaults are left out, which keeps large runs small."""
    if record is None or isinstance(record, (str, int, float)):
        return record
    if isinstance(record, (tuple, list)):
        return [to_json(item) for item in record]
    if isinstance(record, Mapping):
        return {key: to_json(value) for key, value in record.items()}
    data: dict[str, Any] = {"format": FORMAT} if isinstance(record, Run) else {}
    for name, left_out in _left_out_when(record.__class__).items():
        value = getattr(record, name)
        if isinstance(value, Cell):
            data.update(value._asdict())
        elif value != left_out:
            data[name] = to_json(value)
    return data


@cache
def _left_out_when(record_type: type) -> dict[str, Any]:
    defaults = {
        spec.name: spec.default if spec.default_factory is MISSING else spec.default_factory()
        for spec in fields(record_type)
        if spec.compare  # the others tell how the work fell to workers, and are not stored
    }
    return defaults | dict.fromkeys(_ALWAYS_WRITTEN.get(record_type, ()), MISSING)


_ALWAYS_WRITTEN: dict[type, tuple[str, ...]] = {
    Finding: ("file", "line"),
    Result: ("findings",),
    RuntimeRecord: ("python", "packages"),
    Run: ("complete",),
}


def result_from_json(data: Mapping[str, Any]) -> Result:
    return _rebuild(
        Result,
        data,
        cell=Cell(*(_frozen(data[axis]) for axis in Cell._fields)),
        findings=tuple(_rebuild(Finding, finding) for finding in data["findings"]),
        digests=tuple(_rebuild(Digest, digest) for digest in data.get("digests", ())),
    )


def run_from_json(data: Mapping[str, Any]) -> Run:
    return _rebuild(
        Run,
        data,
        runtimes={name: _rebuild(RuntimeRecord, one) for name, one in data["runtimes"].items()},
        results=tuple(result_from_json(result) for result in data["results"]),
        started=data.get("started", ""),
        selection=_rebuild(Selection, data.get("selection", {})),
    )


def _rebuild(record_type: Any, data: Mapping[str, Any], **built: Any) -> Any:
    names = record_type.__dataclass_fields__.keys() - built.keys()
    return record_type(**{name: _frozen(data[name]) for name in names & data.keys()}, **built)


def _frozen(value: Any) -> Any:
    if isinstance(value, str):
        return sys.intern(value)  # a large run says the same few things over and over
    if isinstance(value, dict):
        return {sys.intern(key): _frozen(item) for key, item in value.items()}
    return tuple(map(_frozen, value)) if isinstance(value, list) else value
