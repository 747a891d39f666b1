"""Holds a trial of older releases to the outcome of the reference runtime."""

from __future__ import annotations

from gradmatrix.regression.comparison import UNJUDGED
from gradmatrix.regression.marks import counted, mark_of, unseen
from gradmatrix.regression.trials import Trial, import_failure, one_line
from gradmatrix.results import Cell, Result
from gradmatrix.runner.request import is_whole_file


def shortfall(trial: Trial, reference: Trial) -> str | None:
    """The first thing that the trial does worse than the reference."""
    if trial.error:
        return trial.obstacle()
    usual = _by_cell(reference)
    worse = (_worse(result, usual.get(cell)) for cell, result in _by_cell(trial).items())
    return next(filter(None, worse), None)


def mended(trial: Trial, reference: Trial) -> str | None:
    """A case, or a whole file, that fails on the reference and passes in the trial."""
    results = _by_cell(trial)
    passing = {cell for cell, result in results.items() if result.status == "pass"}
    passing |= {Cell(results[cell].file or "", "") for cell in passing}
    failing = (cell for cell, result in _by_cell(reference).items() if result.status == "fail")
    return next((cell.case for cell in failing if cell in passing), None)


def _by_cell(trial: Trial) -> dict[Cell, Result]:
    return {result.cell._replace(runtime=""): result for result in trial.results}


def _worse(result: Result, usual: Result | None) -> str | None:
    if usual is None and is_whole_file(result.cell):
        return import_failure(result)
    failing = {mark_of(finding): finding for finding in counted(result) if finding.failing}
    new = unseen(failing, map(mark_of, usual.findings if usual else ()))
    if found := next((finding for mark, finding in failing.items() if mark in new), None):
        return f"{found.kind} in {result.cell.case}: {one_line(found.message)}"
    if usual and usual.status == "pass" and result.status in UNJUDGED:
        return f"{result.cell.case} is {result.status}: {one_line(result.reason or '')}"
    return None
