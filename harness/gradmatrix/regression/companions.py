"""Finds other packages' versions with which a given release installs and imports."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import timedelta

from packaging.version import Version

from gradmatrix.regression.lab import Lab
from gradmatrix.regression.releases import Release
from gradmatrix.regression.trials import Trial, Wish, is_by_path, pinned_version
from gradmatrix.runner import BuildError

# Long enough for a release's companions to be uploaded, too short for what breaks it.
_GRACE = timedelta(days=5)


def companions(package: str, known: Sequence[Trial]) -> list[str]:
    """Packages that are released in step with this one: named and numbered alike, as is jaxlib."""

    def series(name: str) -> list[tuple[int, ...] | None]:
        versions = [pinned_version(trial.pins.get(name)) for trial in known]
        return [Version(version).release[:2] if version else None for version in versions]

    own = series(package)
    alike = [name for name in known[0].pins if name.startswith(package) and name != package]
    return [name for name in alike if series(name) == own and None not in own]


def ceilings(known: Sequence[Trial]) -> tuple[str, ...]:
    """A package that has to move goes no further than the newest version that we have seen work."""
    seen: dict[str, list[Version]] = {}
    for trial in known:
        for name, pin in trial.pins.items():
            if version := pinned_version(pin):
                seen.setdefault(name, []).append(Version(Version(version).public))
    # A working tree is often ahead of every release.
    by_path = {name for trial in known for name, pin in trial.pins.items() if is_by_path(pin)}
    return tuple(f"{name}<={max(seen[name])}" for name in seen if name not in by_path)


def try_release(
    lab: Lab,
    package: str,
    release: Release,
    known: Sequence[Trial],
    homes: Sequence[str],
    settles: Callable[[Trial], bool],
    limits: tuple[str, ...] = (),
) -> Trial:
    """The first trial of the release that `settles` the question, or else the most telling one.

    `known` are sets of packages that work, and the trials stay as close to them as they can.
    """
    alone = {package: f"{package}=={release.version}"}
    fixed = alone | _in_step(lab, companions(package, known), release.version)
    tried: list[Trial] = []

    def wishes() -> Iterator[Wish]:
        near = known[0].pins
        capped = (*limits, *ceilings(known))
        yield from (Wish(home, fixed, near, capped) for home in homes)
        yield from (Wish(other.home, fixed, other.pins, capped) for other in known[1:])
        yield from (Wish(home, alone, near, limits) for home in homes if tried[0].error)
        for home in homes:
            if of_its_time := _contemporaries(lab, home, fixed, release, limits):
                yield Wish(home, fixed, {**near, **of_its_time}, limits)
        # An index may have no dates, or wrong ones.
        if package != "numpy" and any(map(_blames_numpy, tried)):
            yield from (Wish(home, fixed, near, (*limits, "numpy<2")) for home in homes)

    for wish in wishes():
        tried.append(lab.attempt(wish))
        if settles(tried[-1]):
            return tried[-1]
    return max(tried, key=lambda trial: (not trial.obstacle(), not trial.error))


def _in_step(lab: Lab, names: list[str], version: Version) -> dict[str, str]:
    """For each companion, its newest release that is no newer: jax 0.4.37 has jaxlib 0.4.36."""
    return {
        name: f"{name}=={release.version}"
        for name in names
        for release in lab.releases(name)
        if release.version <= version and not (release.yanked or release.version.is_prerelease)
    }


def _contemporaries(
    lab: Lab, home: str, fixed: Mapping[str, str], release: Release, limits: tuple[str, ...]
) -> dict[str, str]:
    if release.uploaded:
        with suppress(BuildError):
            return lab.resolve(Wish(home, fixed, {}, limits, release.uploaded + _GRACE))
    return {}


def _blames_numpy(trial: Trial) -> bool:
    errors = [found for result in trial.results for found in result.findings]
    return any("numpy" in f"{error.message} {error.source}".lower() for error in errors)
