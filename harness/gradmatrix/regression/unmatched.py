"""`known` entries whose case does not exist, as after a slip or a renaming."""

from __future__ import annotations

from dataclasses import replace

from gradmatrix.config import Known, Matrix
from gradmatrix.results import Run, Selection


def with_unmatched_known(run: Run, matrix: Matrix | None) -> Run:
    if not matrix or not run.complete or run.problems or run.shard or run.selection != Selection():
        return run  # the case may be among those that did not run
    cases = {result.cell.case for result in run.results}
    places = {result.cell._replace(case="") for result in run.results}

    def applies(entry: Known) -> bool:
        anywhere = entry.model_copy(update={"case": ()})
        return any(anywhere.matches(place, run.runtimes[place.runtime]) for place in places)

    unmatched = [one for one in matrix.known if not any(map(one.names, cases)) and applies(one)]
    return replace(run, unmatched_known=tuple(entry.describe() for entry in unmatched))
