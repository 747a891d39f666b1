"""Puts what a search found into an answer."""

from __future__ import annotations

from typing import Literal

from packaging.version import Version

from gradmatrix.regression.bisection.narrowing import Edge
from gradmatrix.regression.bisection.symptom import Symptom
from gradmatrix.regression.comparison import differences
from gradmatrix.regression.records import Bisection, PackageChange
from gradmatrix.regression.trials import Trial, pinned_version


def answer_from(symptom: Symptom, from_runtime: str, edge: Edge, partner: Edge | None) -> Bisection:
    before, after = edge.versions
    others = [change for change in _changes(edge) if change.name != edge.package]
    sentences = [_headline(symptom, edge, partner), edge.note, _gap(edge)]
    if partner:
        others.insert(0, PackageChange(str(partner.package), *partner.versions))
        sentences += [partner.note, _gap(partner)]
    elif others and edge.package:
        moved = (
            f"{one.name} {one.before or 'absent'} to {one.after or 'absent'}" for one in others
        )
        sentences.append(f"Moving with it: {', '.join(moved)}.")
    return Bisection(
        cell=symptom.cell,
        from_runtime=from_runtime,
        change=symptom.change,
        kind=symptom.finding.kind,
        cause="together" if partner else _cause(edge),
        package=edge.package,
        before=before,
        after=after,
        message=" ".join(filter(None, sentences)),
        others=tuple(others),
        skipped=edge.skipped,
    )


def _cause(edge: Edge) -> Literal["release", "interpreter", "presence", "settings"]:
    if edge.package is None:
        return "settings"
    if edge.package == "python":
        return "interpreter"
    return "presence" if None in edge.versions else "release"


def _changes(edge: Edge) -> tuple[PackageChange, ...]:
    def pinned(trial: Trial) -> dict[str, str]:
        return {n: v for n, v in trial.versions.items() if n in trial.pins or n == "python"}

    return differences(pinned(edge.before), pinned(edge.after))


def _headline(symptom: Symptom, edge: Edge, partner: Edge | None) -> str:
    kind, case = symptom.finding.kind, symptom.cell.case
    what = {
        "regression": f"The {kind} of {case} appears",
        "fix": f"The {kind} of {case} goes away",
        "drift": f"The {symptom.finding.cause} of {case} drifts",
    }[symptom.change]
    if partner:
        return (
            f"{what} only with two changes together: {_step(edge)}, and {_step(partner)}. "
            "Neither does it alone."
        )
    if edge.package is None:
        return (
            f"{what} with no change of version. Look at the runtimes' `env`, `pytest_args` and "
            "`inherit`, or at whether the case is flaky."
        )
    blame = " The cause is the interpreter, not a package." if edge.package == "python" else ""
    return f"{what} {_step(edge)}.{blame}"


def _step(edge: Edge) -> str:
    package, (before, after) = str(edge.package), edge.versions
    if before is None or after is None:
        return f"when {package} is {'installed' if after else 'removed'}"
    if package == "python":
        return f"between Python {before} and {after}"
    first, second = (
        version if pinned_version(trial.pins[package]) else f"{version} ({trial.pins[package]})"
        for version, trial in ((before, edge.before), (after, edge.after))
    )
    return f"between {package} {first} and {second}"


def _gap(edge: Edge) -> str:
    if not edge.skipped:
        return ""
    low, high = sorted(Version(str(version)) for version in edge.versions)
    between = [one.version for one in edge.skipped if low < Version(one.version) < high]
    return f"Between them, {', '.join(between)} could not be tried." if between else ""
