"""Tries each requirement at its lower bound, and finds its oldest release that passes."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Literal

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from gradmatrix.config import Matrix, UsageError
from gradmatrix.regression.bounds import declared
from gradmatrix.regression.bounds.judging import mended, shortfall
from gradmatrix.regression.companions import try_release
from gradmatrix.regression.lab import Lab, scratch_folder
from gradmatrix.regression.records import Skipped
from gradmatrix.regression.releases import Release
from gradmatrix.regression.search import find_edge
from gradmatrix.regression.trials import Trial, Wish, pinned_version
from gradmatrix.results import Run, Selection
from gradmatrix.runner import BuildError, run_matrix

_OLDEST_NUMPY = Version("1.23")  # that cases run on


@dataclass(frozen=True)
class Fault:
    kind: Literal["missing-lower-bound", "failing-lower-bound", "missing-upper-bound"]
    message: str


@dataclass(frozen=True)
class Bound:
    package: str
    declared: str
    lowest_tried: str
    oldest_passing: str
    faults: tuple[Fault, ...]
    skipped: tuple[Skipped, ...]


@dataclass(frozen=True)
class Survey:
    runtime: str  # whose outcome the others are held to
    failing: int  # results that fail there already, and so vouch for no release
    bounds: tuple[Bound, ...]
    together: str | None  # how the oldest passing releases fail when installed at once
    builds: int

    @property
    def is_sound(self) -> bool:
        return not self.together and not any(bound.faults for bound in self.bounds)


def survey_bounds(matrix: Matrix, selection: Selection, tell: Callable[[str], None]) -> Survey:
    requirements = declared.declared_requirements(matrix)
    home = _reference_runtime(matrix, selection)

    def execute(with_trial: Matrix, runtime: str) -> Run:
        return run_matrix(with_trial, replace(selection, runtimes=(runtime,)))

    reference = Trial.of(execute(matrix, home), home).built()
    pythons = _pythons(matrix, reference)
    with scratch_folder(matrix) as scratch:
        lab = Lab(matrix, list(pythons), execute, scratch)
        lab.remember(reference)
        # Were the reference itself beyond the lab, every older release would seem to fail.
        lab.resolve(Wish(home, {}, reference.pins))
        reference = _with_all(lab, reference, requirements)
        limits = tuple(map(declared.as_constraint, requirements))
        surveyor = _Surveyor(lab, reference, pythons, limits, tell)
        bounds = tuple(filter(None, map(surveyor.bound, requirements)))
        failing = sum(result.status == "fail" for result in reference.results)
        survey = Survey(home, failing, bounds, surveyor.together(bounds), lab.builds)
    if survey.is_sound and not any(result.status == "pass" for result in reference.results):
        raise BuildError(f"no case passes on {home}, so nothing vouches for the bounds")
    return survey


def _reference_runtime(matrix: Matrix, selection: Selection) -> str:
    """The one that was named, or else the last of those most likely to hold new releases."""
    if len(selection.runtimes) > 1:
        raise UsageError("--runtime: name one, whose outcome older releases are held to")

    def fitness(name: str) -> tuple[bool, ...]:
        spec = matrix.spec(name)
        is_pinned = spec.lock or any(re.search("==|<", line) for line in spec.packages)
        return spec.default, not spec.inherit, spec.resolution == "highest", not is_pinned

    return max(selection.runtimes or list(matrix.runtimes)[::-1], key=fitness)


def _pythons(matrix: Matrix, reference: Trial) -> dict[str, str]:
    """A runtime for each Python of the matrix: an old release may have no wheel for a new one."""
    inherits = matrix.runtimes[reference.home].inherit
    others = {} if inherits else {name: spec.python for name, spec in matrix.runtimes.items()}
    homes: dict[str, str] = {}
    for name, python in [(reference.home, reference.versions["python"]), *others.items()]:
        if minor := re.match(r"3\.\d+", python or ""):
            homes.setdefault(minor[0], name)
    return {name: python for python, name in homes.items()}


def _with_all(lab: Lab, reference: Trial, requirements: Sequence[Requirement]) -> Trial:
    """The reference, with whatever it lacks of the requirements."""
    unmet: dict[str, str] = {
        name: str(one)
        for one in requirements
        if declared.applies(one, reference.versions["python"])
        if (version := reference.versions.get(name := canonicalize_name(one.name))) is None
        or not one.specifier.contains(version, prereleases=True)
    }
    return lab.attempt(Wish(reference.home, unmet, reference.pins)).built() if unmet else reference


@dataclass(frozen=True)
class _Surveyor:
    lab: Lab
    reference: Trial
    pythons: Mapping[str, str]
    limits: tuple[str, ...]
    tell: Callable[[str], None]

    def bound(self, requirement: Requirement) -> Bound | None:
        package = canonicalize_name(requirement.name)
        homes = [
            home for home, python in self.pythons.items() if declared.applies(requirement, python)
        ]
        if not homes or not (current := pinned_version(self.reference.pins.get(package))):
            return None
        releases, skipped = self._older(package, requirement, Version(current), homes)
        versions = [*(str(release.version) for release in releases), current]

        @cache
        def trial(index: int) -> Trial:
            if index == len(releases):
                return self.reference
            found = self._try(package, releases[index], homes)
            self.tell(f"{package} {versions[index]}: {self._failure(found) or 'passes'}")
            if found.error:
                skipped.append(Skipped(versions[index], str(found.obstacle())))
            return found

        def passes(index: int) -> bool | None:
            return None if trial(index).error else not self._failure(trial(index))

        oldest = 0 if passes(0) else find_edge(len(versions), passes)[1]
        faults = self._faults(requirement, package, (versions[0], trial(0)), trial(oldest))
        below = [one for one in skipped if Version(one.version) < Version(versions[oldest])]
        below.sort(key=lambda one: Version(one.version))
        ends = versions[0], versions[oldest]
        return Bound(package, str(requirement), *ends, tuple(faults), tuple(below))

    def together(self, bounds: Sequence[Bound]) -> str | None:
        """Releases that cannot be installed at once are no fault: nobody can have them so."""
        fixed = {one.package: f"{one.package}=={one.oldest_passing}" for one in bounds}
        older = [name for name, pin in fixed.items() if pin != self.reference.pins[name]]
        if len(older) < 2:
            return None
        lead = older[0]
        release = next(r for r in self.lab.releases(lead) if f"{lead}=={r.version}" == fixed[lead])
        found = self._try(lead, release, list(self.pythons), *fixed.values())
        self.tell(f"all at their oldest: {self._failure(found) or 'passes'}")
        return None if found.error else self._failure(found)

    def _older(
        self, package: str, requirement: Requirement, current: Version, homes: list[str]
    ) -> tuple[list[Release], list[Skipped]]:
        """The older releases that the requirement admits and that can be tried, and the rest."""
        releases = self.lab.releases(package)
        is_compiled = any(release.pythons for release in releases)
        pythons = [self.pythons[home] for home in homes]
        usable, skipped = [], []
        for release in releases:
            version = release.version
            if version >= current or version.is_prerelease or version not in requirement.specifier:
                continue
            if release.yanked:
                skipped.append(Skipped(str(version), "yanked"))
            elif package == "numpy" and version < _OLDEST_NUMPY:
                skipped.append(Skipped(str(version), f"cases need NumPy {_OLDEST_NUMPY}"))
            elif is_compiled and not any(map(release.has_wheel_for, pythons)):
                skipped.append(Skipped(str(version), f"no wheel for Python {', '.join(pythons)}"))
            else:
                usable.append(release)
        return usable, skipped

    def _faults(
        self, requirement: Requirement, package: str, lowest: tuple[str, Trial], oldest: Trial
    ) -> Iterator[Fault]:
        version, newest = oldest.versions[package], self.reference.versions[package]
        mend = f"declare {requirement.name}>={version}"
        if not declared.has_lower_bound(requirement):
            yield Fault("missing-lower-bound", f"no lower bound; {mend}")
        elif failure := self._failure(lowest[1]):
            message = f"the lower bound fails with {lowest[0]} ({failure}); {mend}"
            yield Fault("failing-lower-bound", message)
        if not declared.has_upper_bound(requirement) and (case := mended(oldest, self.reference)):
            message = f"no upper bound, and {case} passes with {version} but fails with {newest}"
            yield Fault("missing-upper-bound", message)

    def _try(self, package: str, release: Release, homes: list[str], *pins: str) -> Trial:
        def settles(trial: Trial) -> bool:
            """An error may come from a newer neighbour, so then other neighbours are tried."""
            raised = any(f.kind == "error" for result in trial.results for f in result.findings)
            return not self._failure(trial) or not (trial.error or raised)

        limits = (*self.limits, *pins)
        return try_release(self.lab, package, release, [self.reference], homes, settles, limits)

    def _failure(self, trial: Trial) -> str | None:
        return shortfall(trial, self.reference)
