"""One bisection, from running its two ends to wording its answer."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from packaging.utils import canonicalize_name

from gradmatrix.config import Matrix, UsageError
from gradmatrix.regression.bisection.commits import Repository, find_commit
from gradmatrix.regression.bisection.narrowing import Narrower
from gradmatrix.regression.bisection.symptom import Symptom, find_symptoms
from gradmatrix.regression.bisection.wording import answer_from
from gradmatrix.regression.lab import Lab, scratch_folder
from gradmatrix.regression.records import Bisection
from gradmatrix.regression.trials import Trial
from gradmatrix.results import Run, Selection
from gradmatrix.runner import BuildError, build_runtime, rerun, run_matrix
from gradmatrix.runner.runtimes import read_recipe
from gradmatrix.runner.runtimes.installed import installed_in, site_folders
from gradmatrix.runner.runtimes.requirements import parse_requirement


def bisect(
    matrix: Matrix, selection: Selection, git: Path | None, tell: Callable[[str], None]
) -> Bisection:
    """`selection` names the case, and the two runtimes in order. `tell` is given each step."""
    clock = time.monotonic()
    repository = Repository(git, matrix.root) if git else None
    start, end = _ends(matrix, selection)
    symptom = _choose(start, end, selection, tell)
    matrix = _with_one_file(matrix, symptom).model_copy(update={"exclude": ()})
    _check_repeats(matrix, symptom)

    def execute(with_trial: Matrix, runtime: str) -> Run:
        return rerun(with_trial, [symptom.cell._replace(runtime=runtime)])

    with scratch_folder(matrix) as scratch:
        # Trials are built from nothing where they can be: an overlay cannot remove a package.
        homes = sorted(selection.runtimes, key=lambda name: matrix.spec(name).inherit)
        lab = Lab(matrix, homes, execute, scratch)
        start, end = _comparable(matrix, start, end), _comparable(matrix, end, start)
        lab.remember(start)
        lab.remember(end)
        narrower = Narrower(lab, symptom, _suspects(matrix, symptom, homes), tell)
        edge = narrower.narrow(*narrower.bridge(start, end))
        answer = answer_from(symptom, start.home, edge, narrower.partner(start, edge))
        if repository and answer.cause in ("release", "together") and edge.package != "python":
            found = find_commit(repository, narrower, edge)
            answer = replace(
                answer,
                cause="commit" if found.commit and answer.cause == "release" else answer.cause,
                commit=found.commit,
                message=f"{answer.message} {found.message}",
                skipped=(*answer.skipped, *found.skipped),
            )
    return replace(answer, builds=lab.builds, seconds=round(time.monotonic() - clock, 1))


def _ends(matrix: Matrix, selection: Selection) -> tuple[Trial, Trial]:
    run = run_matrix(matrix, selection)
    if absent := [name for name in selection.runtimes if run.complete and name not in run.runtimes]:
        raise UsageError(f"{matrix.path}: runtime {absent[0]} has no selected stack or device")
    start, end = (Trial.of(run, name).built() for name in selection.runtimes)
    return start, end


def _choose(start: Trial, end: Trial, selection: Selection, tell: Callable[[str], None]) -> Symptom:
    case, both = selection.cases[0], f"{start.home} and {end.home}"
    symptoms = find_symptoms(start, end)
    if not symptoms:
        for trial in (start, end):
            if obstacle := trial.obstacle():
                raise BuildError(f"{case} did not run on {trial.home}: {obstacle}")
            if unsure := [one for one in trial.results if one.status == "inconclusive"]:
                said = f"{case} is inconclusive on {trial.home} ({unsure[0].reason})"
                raise UsageError(f"{said}, so there is no difference to follow")
        raise UsageError(f"{case} has the same outcome on {both}, so there is nothing to bisect")
    symptom = symptoms[0]
    cell = " ".join(filter(None, (symptom.cell.case, *symptom.cell[2:])))
    tell(f"following the {symptom.finding.kind} of {cell}, on {symptom.shown.cell.runtime}")
    if len(symptoms) > 1:
        tell(f"{len(symptoms)} cells differ; --stack, --device and --eltype choose among them")
    return symptom


def _check_repeats(matrix: Matrix, symptom: Symptom) -> None:
    """A search on a flaky case would end, with confidence, at an innocent release."""
    shown, clear = symptom.shown.cell.runtime, symptom.clear.cell.runtime
    again = rerun(matrix, [symptom.cell._replace(runtime=name) for name in (shown, clear)])
    for name, usual in ((shown, ("same", "alike")), (clear, ("clear",))):
        if symptom.see(trial := Trial.of(again, name)) not in usual:
            second = f"run again on {name}, it {symptom.describe(trial)}"
            raise UsageError(f"{symptom.cell.case} is flaky, so it cannot be bisected: {second}")


def _with_one_file(matrix: Matrix, symptom: Symptom) -> Matrix:
    """Trials collect the case's own file alone, so that no other file need import in them."""
    file = symptom.shown.file or ""
    for name in (symptom.shown.cell.runtime, symptom.clear.cell.runtime):
        spec = matrix.spec(name)
        folders = [(matrix.root / path).resolve() for path in spec.cases]
        is_inside = any((matrix.root / file).resolve().is_relative_to(one) for one in folders)
        # A test may be defined in one file, as a base class, and collected in another.
        if file and is_inside and "::" not in symptom.cell.case:
            matrix = matrix.with_runtime(name, spec, cases=(file,))
    return matrix


def _comparable(matrix: Matrix, trial: Trial, other: Trial) -> Trial:
    """Of all that the current environment holds, only what bears on the other runtime is moved."""
    if not matrix.spec(trial.home).inherit:
        return trial
    if matrix.spec(other.home).inherit:
        folder = build_runtime(matrix, trial.home).folder
        laid_over = installed_in(site_folders(folder / "env")) if folder else {}
        pins = {
            n: pin for n, pin in trial.pins.items() if n in laid_over or pin != other.pins.get(n)
        }
    else:
        pins = {name: pin for name, pin in trial.pins.items() if name in other.pins}
    return replace(trial, pins=pins)


def _suspects(matrix: Matrix, symptom: Symptom, homes: list[str]) -> list[str]:
    """NumPy comes after the packages that were asked for, since it is they that depend on it."""
    lines = [line for home in homes for line in read_recipe(matrix, home).requirements]
    asked = [canonicalize_name(one.name) for one in filter(None, map(parse_requirement, lines))]
    named = dict.fromkeys([symptom.cell.stack, *asked])
    return [*(name for name in named if name and name != "numpy"), "numpy"]
