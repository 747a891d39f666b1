"""Goes on from two releases to the commit between them. The repository is only read."""

from __future__ import annotations

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from packaging.version import InvalidVersion, Version

from gradmatrix.config import UsageError
from gradmatrix.regression.bisection.line import Stop, follow
from gradmatrix.regression.bisection.narrowing import Edge, Narrower
from gradmatrix.regression.records import Skipped
from gradmatrix.regression.trials import Trial, is_by_path
from gradmatrix.runner import run_command


class Repository:
    def __init__(self, path: Path, root: Path) -> None:
        """`root` is where the paths in pins start."""
        self._path, self._root = path, root
        folder = self._git("rev-parse", "--path-format=absolute", "--git-common-dir")
        if not folder:
            raise UsageError(
                f"--git: {path} is not in a git repository; name a clone of the package"
            )
        self._folder = Path(folder[0])
        self._within = "".join(self._git("rev-parse", "--show-prefix")).rstrip("/")

    def requirement(self, package: str, commit: str) -> str:
        """uv fetches the commit into its own cache and builds it there."""
        within = f"#subdirectory={self._within}" if self._within else ""
        return f"{package} @ git+{self._folder.as_uri()}@{commit}{within}"

    def commit_of(self, package: str, trial: Trial) -> str | None:
        """The commit that was installed, or the release's tag, or the one that set its version."""
        version = trial.versions[package]
        for name in [*self._installed(trial.pins[package]), *self._tags(package, Version(version))]:
            if found := self._git("rev-parse", "--verify", "--quiet", f"{name}^{{commit}}"):
                return found[0]
        pattern = f"version_* *= *[\"']?{version.replace('.', '[.]')}[\"']? *$"
        search = ["-G", pattern, "--", "*.toml", "*.cfg", "*.py"]
        return next(iter(self._git("log", "--reverse", "--format=%H", *search)), None)

    def line(self, old: str, new: str) -> list[str]:
        """The commits that lead to `new` and that `old` lacks, oldest first."""
        return self._git("rev-list", "--reverse", "--first-parent", new, f"^{old}", "--")

    def parents(self, commit: str) -> list[str]:
        return self._git("rev-parse", f"{commit}^@")

    def describe(self, commit: str) -> str:
        return "".join(self._git("log", "-1", "--format=%h (%s)", commit))

    def _installed(self, pin: str) -> list[str]:
        """The commit of a git URL, or the one that a working tree has checked out."""
        folder = self._root / pin.removeprefix("-e ")
        if is_by_path(pin) and folder.is_dir():
            head = ["rev-parse", "--verify", "--quiet", "HEAD"]
            return run_command(["git", "-C", folder, *head]).stdout.split()
        return re.findall(r"git\+.*@([0-9a-f]{40})", pin)

    def _tags(self, package: str, version: Version) -> list[str]:
        prefix = rf"(?:{package.replace('-', '[-_.]')}|release|rel|version)?[-_/@]?v?"
        found = []
        for tag in self._git("tag"):
            with suppress(InvalidVersion):
                if Version(re.sub(f"^{prefix}", "", tag, flags=re.IGNORECASE)) == version:
                    found.append(f"refs/tags/{tag}")
        return found

    def _git(self, *arguments: str) -> list[str]:
        done = run_command(["git", "-C", self._path, *arguments])
        return [] if done.returncode else done.stdout.splitlines()


@dataclass(frozen=True)
class CommitAnswer:
    commit: str | None
    message: str
    skipped: tuple[Skipped, ...] = ()


def find_commit(repository: Repository, narrower: Narrower, edge: Edge) -> CommitAnswer:
    package, symptom = str(edge.package), narrower.symptom
    attempt = _attempter(repository, narrower, edge)
    ends = []
    for trial in (edge.before, edge.after):
        release = f"{package} {trial.versions[package]}"
        if not (commit := repository.commit_of(package, trial)):
            return CommitAnswer(None, f"The repository has no tag or commit for {release}.")
        built = attempt(commit)
        if symptom.see(built) != symptom.see(trial):
            outcome = f"built from {repository.describe(commit)}, it {symptom.describe(built)}"
            return CommitAnswer(None, f"No commit was found, since unlike {release}, {outcome}.")
        ends.append((Version(trial.versions[package]), Stop(commit, built)))
    (_, old), (_, new) = sorted(ends, key=lambda end: end[0])
    if not repository.line(old.label, new.label):
        old, new = new, old
    return _search(repository, narrower, attempt, old, new)


def _attempter(repository: Repository, narrower: Narrower, edge: Edge) -> Callable[[str], Trial]:
    package, symptom = str(edge.package), narrower.symptom

    def attempt(commit: str) -> Trial:
        # An override, since a commit's version may be one that other packages refuse.
        pin = repository.requirement(package, commit)
        for near in (edge.after, edge.before):
            trial = narrower.lab.run(near.home, {**near.pins, package: pin}, (pin,))
            if symptom.has_changed(trial) is not None:
                break
        narrower.tell(f"{repository.describe(commit)}: {symptom.describe(trial)}")
        return trial

    return attempt


def _search(
    repository: Repository,
    narrower: Narrower,
    attempt: Callable[[str], Trial],
    old: Stop,
    new: Stop,
) -> CommitAnswer:
    symptom, skipped = narrower.symptom, list[Skipped]()
    between = repository.line(old.label, new.label)[:-1]
    while True:
        crossing = follow(symptom, old, between, new, attempt)
        old, new = crossing.before, crossing.after
        skipped += crossing.skipped
        parents = repository.parents(new.label)
        # A merge may have brought the change along: go on in the branch that it merged.
        if len(parents) < 2 or old.label != parents[0]:
            break
        if not (between := repository.line(old.label, parents[1])):
            break
    unjudged = [
        one for one in repository.line(old.label, new.label) if one in {s.version for s in skipped}
    ]
    message = f"The change comes with commit {repository.describe(new.label)}"
    if unjudged:
        message += f", or with one that could not be tried: {', '.join(c[:10] for c in unjudged)}"
    return CommitAnswer(new.label, f"{message}. {crossing.note}".strip(), tuple(skipped))
