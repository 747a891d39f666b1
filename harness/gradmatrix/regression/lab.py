"""Throwaway runtimes that lie between, or below, the configured ones."""

from __future__ import annotations

import os
import re
import shlex
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from gradmatrix.config import Matrix
from gradmatrix.regression.releases import Release, list_releases
from gradmatrix.regression.storage import locked
from gradmatrix.regression.trials import Trial, Wish, is_by_path, pinned_version
from gradmatrix.results import Run
from gradmatrix.runner import BuildError, find_uv, redact, remove_runtime, run_command, uv_variables
from gradmatrix.runner.credentials import without_credentials
from gradmatrix.runner.runtimes import read_recipe


@contextmanager
def scratch_folder(matrix: Matrix) -> Iterator[Path]:
    """A folder that is gone afterwards or, after a kill, once the next one is made."""
    home = matrix.work_folder / "trials"
    with ExitStack() as stack:
        with locked(home):
            for abandoned in home.glob("trial-*"):
                with suppress(OSError), locked(abandoned, wait=False):
                    shutil.rmtree(abandoned)
            folder = Path(tempfile.mkdtemp(prefix="trial-", dir=home))
            stack.enter_context(locked(folder))
        stack.callback(shutil.rmtree, folder, ignore_errors=True)
        yield folder


class Lab:
    """Builds each set of packages once, runs the cases in it and removes it."""

    def __init__(
        self,
        matrix: Matrix,
        homes: Sequence[str],
        execute: Callable[[Matrix, str], Run],
        scratch: Path,
    ) -> None:
        """The first home lends every trial its settings. `execute` runs one runtime's cases."""
        self.builds = 0
        self._matrix = matrix.model_copy(update={"scratch": scratch})
        self._execute = execute
        self._scratch = scratch
        self._recipes = {name: read_recipe(matrix, name) for name in homes}
        self._template = matrix.spec(homes[0])
        self._trials: dict[tuple[str, frozenset[str]], Trial] = {}
        self._releases: dict[str, list[Release]] = {}
        self._places: set[tuple[tuple[str, ...], tuple[str, ...]]] = set()

    def remember(self, trial: Trial) -> None:
        """Spares the build of a configured runtime, if a trial of its pins would be the same."""
        ours, theirs = self._template, self._matrix.spec(trial.home)
        same_env = _without_cut_off(ours.env) == _without_cut_off(theirs.env)
        if same_env and (ours.pytest_args, ours.inherit) == (theirs.pytest_args, theirs.inherit):
            self._trials[self._key(trial.home, trial.pins)] = trial

    def releases(self, package: str) -> list[Release]:
        """Oldest first, from wherever any of the homes gets its packages."""
        if package not in self._releases:
            self._places = self._places or set(map(self._places_of, self._recipes))
            found = {r.version: r for at in self._places for r in list_releases(package, *at)}
            self._releases[package] = [found[version] for version in sorted(found)]
        return self._releases[package]

    def resolve(self, wish: Wish) -> dict[str, str]:
        """The pins that meet the wish. Raises BuildError if there are none."""
        wanted = {**wish.preferred, **wish.fixed}
        if self._template.inherit:
            return wanted  # the builder adds what these need, around the host's packages
        by_path = {name: pin for name, pin in wanted.items() if is_by_path(pin)}
        lines = [wish.fixed.get(name) or by_path.get(name) or name for name in wanted]
        # uv keeps the versions that it finds in its output file, unless they must move.
        output = self._write("pins", filter(pinned_version, wish.preferred.values()))
        options = ["-o", output, "--constraint", self._write("limits", wish.limits)]
        # Compiling an old NumPy for a newer Python takes minutes, and seldom works.
        if wish.as_of:
            options += [f"--exclude-newer={wish.as_of}", "--only-binary=:all:"]
        for name, releases in self._releases.items():
            if name not in by_path and any(release.pythons for release in releases):
                options.append(f"--only-binary={name}")
        resolved = self._compile(wish.home, lines, options).split()
        return {pin.partition("==")[0]: pin for pin in resolved if pinned_version(pin)} | by_path

    def attempt(self, wish: Wish) -> Trial:
        try:
            return self.run(wish.home, self.resolve(wish))
        except BuildError as error:
            return Trial(wish.home, wish.fixed, error=str(error))

    def run(self, home: str, pins: Mapping[str, str], overrides: tuple[str, ...] = ()) -> Trial:
        key, name = self._key(home, pins), self._scratch.name
        if key not in self._trials:
            self.builds += 1
            overrides += self._template.overrides
            matrix = self._with_trial(home, pins.values(), overrides=overrides)
            try:
                trial = Trial.of(self._execute(matrix, name), name)
            finally:
                remove_runtime(matrix, name)
            results = tuple(replace(r, cell=r.cell._replace(runtime=home)) for r in trial.results)
            self._trials[key] = replace(trial, home=home, pins=pins, results=results)
        return self._trials[key]

    def _key(self, home: str, pins: Mapping[str, str]) -> tuple[str, frozenset[str]]:
        return self._recipes[home].python, frozenset(pins.values())

    def _places_of(self, home: str) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """Indexes in order, and links. Only uv knows which of its configuration files apply."""
        said = self._compile(home, [], ["--emit-index-url", "--emit-find-links"])
        extra, default, links = (
            tuple(re.findall(rf"^--{flag} (.+)$", said, re.MULTILINE))
            for flag in ("extra-index-url", "index-url", "find-links")
        )
        return extra + default, links

    def _compile(self, home: str, lines: Iterable[str], options: list[str]) -> str:
        matrix, name = self._with_trial(home, lines), self._scratch.name
        recipe = read_recipe(matrix, name)
        command = [find_uv(), "pip", "compile", "--no-header", "--no-annotate", "--python"]
        command += [recipe.python, self._write("requirements", recipe.requirements), *options]
        command += [*recipe.options, "--override", self._write("overrides", recipe.overrides)]
        done = run_command(command, matrix.root, uv_variables(matrix, name, self._scratch / home))
        if done.returncode:
            raise BuildError(redact(re.sub(r"(?m)^warning: .*\n", "", done.stderr)))
        return done.stdout

    def _with_trial(self, home: str, lines: Iterable[str], **changes: Any) -> Matrix:
        spec = self._recipes[home].spec
        env = _without_cut_off(self._template.env)
        if "UV_CACHE_DIR" not in os.environ:
            # uv's own cache would keep every release that was tried: 400 MB for each of JAX's.
            env.setdefault("UV_CACHE_DIR", str(self._scratch / ".cache"))
        return self._matrix.with_runtime(
            self._scratch.name,
            self._template,
            python=spec.python,
            index=spec.index,
            packages=(*self._source_options(home), *map(self._with_login, lines)),
            resolution="highest",
            lock=None,
            groups=(),
            env=env,
            **changes,
        )

    def _source_options(self, home: str) -> Iterator[str]:
        """What the home's requirements said about where packages come from, and all links."""
        sources = self._recipes[home].sources
        links = {link: None for one in self._recipes.values() for link in one.sources.find_links}
        yield from (f"-f {link}" for link in links if link != str(sources.wheel_folder))
        yield from (f"--extra-index-url {index}" for index in sources.indexes)
        if sources.default_index:
            yield f"--index-url {sources.default_index}"
        if not sources.use_default_index:
            yield "--no-index"
        flags = self._recipes[home].options
        if options := [flag for flag in flags if flag not in ("--no-index", "--require-hashes")]:
            yield shlex.join(options)

    def _with_login(self, pin: str) -> str:
        """Pins are recorded without the credentials that their URLs were given with."""
        asked = " ".join(line for one in self._recipes.values() for line in one.requirements)
        for host in re.findall(r"\w+://[^/\s]+@[^/\s]+/", asked):
            pin = pin.replace(without_credentials(host), host)
        return pin

    def _write(self, name: str, lines: Iterable[str]) -> str:
        path = self._scratch / f".{name}.txt"
        path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
        return str(path)


def _without_cut_off(env: Mapping[str, str]) -> dict[str, str]:
    """A runtime's cut-off date would hide the releases that are to be tried."""
    return {name: value for name, value in env.items() if name != "UV_EXCLUDE_NEWER"}
