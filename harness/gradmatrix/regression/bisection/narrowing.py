"""From two sets of packages to the one package, and its two releases, that make the difference."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache

from packaging.version import Version

from gradmatrix.regression.bisection.line import Stop, follow
from gradmatrix.regression.bisection.symptom import Symptom
from gradmatrix.regression.companions import ceilings, companions, try_release
from gradmatrix.regression.lab import Lab
from gradmatrix.regression.records import Skipped
from gradmatrix.regression.releases import Release
from gradmatrix.regression.search import find_edge
from gradmatrix.regression.trials import Trial, Wish, is_by_path, pinned_version


@dataclass(frozen=True)
class Edge:
    """Two trials with different outcomes, and the package that accounts for it."""

    package: str | None  # "python" for the interpreter; None for the runtimes' settings
    before: Trial
    after: Trial
    skipped: tuple[Skipped, ...] = ()
    note: str = ""

    @property
    def versions(self) -> tuple[str | None, str | None]:
        name = self.package or ""
        return self.before.versions.get(name), self.after.versions.get(name)


@dataclass(frozen=True)
class Narrower:
    lab: Lab
    symptom: Symptom
    suspects: Sequence[str]  # those that others do not depend on come first, and pull those along
    tell: Callable[[str], None]

    def bridge(self, start: Trial, end: Trial) -> tuple[Trial, Trial]:
        """Across two Pythons, two trials that share either the interpreter or the packages."""
        differing = _differing(start, end)
        if "python" not in differing:
            return start, end
        for name in start.pins.keys() & end.pins.keys() & set(differing):
            self._releases(name, start, end)  # tells the lab which of them are compiled
        limits, pins, before = ceilings([start, end]), end.pins, start
        for side in (start, end):
            trial = self.lab.attempt(Wish(side.home, {}, pins, limits))
            changed = self._judge(f"what both can have, on Python {side.versions['python']}", trial)
            if changed is not False:
                return before, trial if changed else end
            before, pins = trial, trial.pins
        return before, end

    def narrow(self, before: Trial, after: Trial, searched: frozenset[str] = frozenset()) -> Edge:
        edge = self._which_package(before, after)
        package = edge.package
        if package is None or package == "python" or None in edge.versions or package in searched:
            return edge
        edge = self._which_release(package, edge.before, edge.after)
        if _differing(edge.before, edge.after) == [package]:
            return edge
        # Others moved with it, so see whether they make the difference without it.
        fixed = {package: edge.before.pins[package]}
        limits = ceilings([edge.before, edge.after])
        rest = self.lab.attempt(Wish(edge.after.home, fixed, edge.after.pins, limits))
        if self._judge(f"moving all but {package}", rest):
            return self.narrow(edge.before, rest, searched | {package})
        return self._with_companions_named(package, edge)

    def partner(self, start: Trial, edge: Edge) -> Edge | None:
        """A second change, if the first alone does not alter the outcome of `start`."""
        if edge.package is None:
            return None
        group = [edge.package, *companions(edge.package, [start, edge.after])]
        alone = self._moved(start, edge.after, group)
        if self._judge(f"moving {edge.package} alone", alone) is not False:
            return None
        second = self.narrow(alone, edge.after, frozenset(group))
        return second if second.package else None

    def _which_package(self, before: Trial, after: Trial) -> Edge:
        """Moves packages over one after another, and finds the step that changes the outcome."""
        groups = self._groups(before, after)

        # The two steps at either end differ in the runtimes' settings alone.
        @cache
        def step(index: int) -> Trial:
            if index in (0, len(groups) + 2):
                return after if index else before
            if index in (1, len(groups) + 1):
                end = before if index == 1 else after
                return self.lab.run(end.home, end.pins)
            return self._moved(before, after, [name for g in groups[: index - 1] for name in g])

        def has_changed(index: int) -> bool | None:
            names = [name for group in groups[: index - 1] for name in group]
            shown = ", ".join(names) if len(names) < 5 else f"{len(names)} packages"
            return self._judge(f"moving {shown or 'nothing'}", step(index))

        low, high = find_edge(len(groups) + 3, has_changed)
        moved = [group[0] for group in groups[max(low - 1, 0) : high - 1]]
        differing = _differing(step(low), step(high))
        return Edge(
            next((name for name in moved if name in differing), None), step(low), step(high)
        )

    def _groups(self, before: Trial, after: Trial) -> list[list[str]]:
        """What differs, each package with its companions, in the order of moving."""
        place = {name: index for index, name in enumerate(self.suspects)}

        def order(name: str) -> tuple[bool, bool, int]:
            in_both = name in before.pins and name in after.pins
            return name == "python", not in_both, place.get(name, len(place))

        names = sorted(_differing(before, after), key=order)
        groups = [[name, *companions(name, [before, after])] for name in names]
        followers = {name for group in groups for name in group[1:]}
        return [group for group in groups if group[0] not in followers]

    def _moved(self, before: Trial, after: Trial, names: Sequence[str]) -> Trial:
        """`before`, with these packages as in `after` and the others moved only if they must be."""
        fixed = {name: after.pins[name] for name in names if name in after.pins}
        kept = {name: pin for name, pin in before.pins.items() if name not in names}
        for home in [after.home] if "python" in names else [before.home, after.home]:
            trial = self.lab.attempt(Wish(home, fixed, kept, ceilings([before, after])))
            if not trial.error:
                break
        return trial

    def _which_release(self, package: str, before: Trial, after: Trial) -> Edge:
        releases = {str(one.version): one for one in self._releases(package, before, after)}
        homes = list(dict.fromkeys([before.home, after.home]))

        def settles(trial: Trial) -> bool:
            return self.symptom.has_changed(trial) is not None

        def attempt(version: str) -> Trial:
            trial = try_release(
                self.lab, package, releases[version], [before, after], homes, settles
            )
            self._judge(f"{package} {version}", trial)
            return trial

        first, last = (Stop(trial.versions[package], trial) for trial in (before, after))
        usable = [version for version, release in releases.items() if not release.yanked]
        crossing = follow(self.symptom, first, usable, last, attempt)
        yanked = [Skipped(version, "yanked") for version, one in releases.items() if one.yanked]
        skipped = sorted((*yanked, *crossing.skipped), key=lambda one: Version(one.version))
        return Edge(
            package, crossing.before.trial, crossing.after.trial, tuple(skipped), crossing.note
        )

    def _releases(self, package: str, before: Trial, after: Trial) -> list[Release]:
        """Those between the two, in that direction."""
        if not any(pinned_version(trial.pins[package]) for trial in (before, after)):
            return []  # an index may hold a stranger's package of the same name
        first, last = (Version(trial.versions[package]) for trial in (before, after))
        low, high = sorted((first, last))
        # A working tree keeps the number of its last release, which then lies before it.
        is_ahead = is_by_path((after if first < last else before).pins[package])
        between = [
            release
            for release in self.lab.releases(package)
            if low < release.version < high or (is_ahead and low < release.version == high)
            if release.version.local in (low.local, high.local)
            if not release.version.is_prerelease or (low.is_prerelease and high.is_prerelease)
        ]
        return between if first < last else between[::-1]

    def _with_companions_named(self, package: str, edge: Edge) -> Edge:
        differing = _differing(edge.before, edge.after)
        names = [n for n in companions(package, [edge.before, edge.after]) if n in differing]
        if not names:
            return edge
        lagging = self._moved(edge.before, edge.after, [package])
        if self._judge(f"moving {package} without {', '.join(names)}", lagging) is not False:
            return edge
        old = ", ".join(f"{name} {lagging.versions[name]}" for name in names)
        note = f"The change comes with {', '.join(names)}: with {old}, nothing changes."
        return replace(edge, note=f"{edge.note} {note}".strip())

    def _judge(self, what: str, trial: Trial) -> bool | None:
        self.tell(f"{what}: {self.symptom.describe(trial)}")
        return self.symptom.has_changed(trial)


def _differing(before: Trial, after: Trial) -> list[str]:
    first, second = ({**one.pins, "python": one.versions["python"]} for one in (before, after))
    return [name for name in sorted({*first, *second}) if first.get(name) != second.get(name)]
