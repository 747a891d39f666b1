"""Where runtimes give different values or dtypes for the same cell."""

from __future__ import annotations

import cmath
import itertools
from collections import defaultdict
from dataclasses import replace

from gradmatrix.config import Matrix
from gradmatrix.results import Cell, Digest, Finding, Result, Run, Selection


def with_drift(run: Run) -> Run:
    """Each side of a disagreement gets a finding that names the other."""
    peers = defaultdict(list)
    for result in run.results:
        if result.digests:
            peers[result.cell._replace(runtime="")].append(result)
    results = [_noted(r, peers.get(r.cell._replace(runtime=""), [])) for r in run.results]
    return replace(run, results=tuple(results))


def _noted(result: Result, peers: list[Result]) -> Result:
    # Shards arrive at a merge with the drift that each could see.
    noted = {finding.runtime for finding in result.findings if finding.kind == "drift"}
    others = [peer for peer in peers if peer is not result and peer.cell.runtime not in noted]
    found = [finding for other in others if (finding := drift(result, other))]
    return replace(result, findings=(*result.findings, *found)) if found else result


def with_known_drift(run: Run, matrix: Matrix | None) -> Run:
    """Applies the `known` entries of kind drift. One that names either side covers both."""
    entries = [entry for entry in matrix.known if "drift" in entry.kind] if matrix else []
    if not entries:
        return run
    in_use = dict(run.known)
    # Only a run that compared everything can tell that an entry is no longer needed.
    is_whole = run.complete and len(run.runtimes) > 1 and run.selection == Selection()
    reasons = {}
    for entry, result in itertools.product(entries, run.results):
        if result.digests and entry.matches(result.cell, run.runtimes[result.cell.runtime]):
            reasons[result.cell] = entry.reason
            drifts = any(finding.kind == "drift" for finding in result.findings)
            name = f"{entry.describe()}, on {result.cell.runtime}"
            if drifts or is_whole:
                in_use[name] = drifts or in_use.get(name, False)

    def excused(cell: Cell, finding: Finding) -> Finding:
        if finding.kind != "drift":
            return finding
        other = cell._replace(runtime=finding.runtime or "")
        return replace(finding, excuse=reasons.get(cell) or reasons.get(other))

    results = [
        replace(result, findings=tuple(excused(result.cell, found) for found in result.findings))
        for result in run.results
    ]
    return replace(run, results=tuple(results), known=in_use)


def drift(result: Result, other: Result) -> Finding | None:
    """How the outputs of `result` differ from those of `other`, if both are known and they do."""
    here, there = result.digests, other.digests
    if not here or not there or here == there:
        return None
    if not (found := _difference(here, there)):
        return None
    cause, what, actual, expected = found
    return Finding(
        "drift",
        f"{what} is {actual} on {result.cell.runtime} and {expected} on {other.cell.runtime}",
        result.file,
        result.line,
        check="value",
        expected=expected,
        actual=actual,
        cause=cause,
        runtime=other.cell.runtime,
    )


def _difference(
    here: tuple[Digest, ...], there: tuple[Digest, ...]
) -> tuple[str, str, str, str] | None:
    if len(here) != len(there):
        return "shape", "the number of outputs", str(len(here)), str(len(there))
    for number, (ours, theirs) in enumerate(zip(here, there, strict=True)):
        output = f"output {number}" if len(here) > 1 else "the output"
        if ours.shape != theirs.shape:
            return "shape", f"the shape of {output}", str(ours.shape), str(theirs.shape)
        if ours.eltype != theirs.eltype:
            return "dtype", f"the dtype of {output}", ours.eltype, theirs.eltype
        # Each side may be off by its own rounding.
        tolerance = ours.tolerance + theirs.tolerance
        for mine, other in zip(ours.values, theirs.values, strict=False):
            if not _agree(complex(mine), complex(other), tolerance):
                return "value", f"a sample of {output}", mine, other
    return None


def _agree(first: complex, second: complex, tolerance: float) -> bool:
    if cmath.isnan(first) or cmath.isnan(second):
        return cmath.isnan(first) and cmath.isnan(second)
    return cmath.isclose(first, second, rel_tol=0, abs_tol=tolerance)
