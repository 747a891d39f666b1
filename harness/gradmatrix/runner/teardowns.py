"""Any number of workers and shards may report one teardown, which has a single result."""

from __future__ import annotations

from dataclasses import replace

from gradmatrix.results import Result


def join_teardowns(one: Result, other: Result) -> Result:
    """All their findings, with the same outcome in whichever order they come."""
    first = min(one, other, key=lambda its: (its.status != "fail", its.output or ""))
    findings = sorted({*one.findings, *other.findings}, key=repr)
    return replace(first, findings=tuple(findings))
