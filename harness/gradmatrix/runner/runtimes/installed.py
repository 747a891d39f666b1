"""What an environment holds, and how that differs from what was asked of it."""

from __future__ import annotations

import json
import os
import site
from collections.abc import Iterable, Iterator, Mapping
from importlib.metadata import Distribution
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from urllib.request import url2pathname

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from gradmatrix.results import RuntimeRecord
from gradmatrix.runner.credentials import without_credentials
from gradmatrix.runner.runtimes.recipe import Recipe
from gradmatrix.runner.runtimes.requirements import parse_requirement

Installed = Mapping[str, Distribution]


def host_folders() -> list[Path]:
    """Where the current interpreter finds its packages, in order."""
    user = [site.getusersitepackages()] if site.ENABLE_USER_SITE else []
    folders = [*os.environ.get("PYTHONPATH", "").split(os.pathsep), *user, *site.getsitepackages()]
    return [Path(folder).absolute() for folder in folders if os.path.isdir(folder)]


def site_folders(environment: Path) -> list[Path]:
    return sorted(environment.glob("lib/*/site-packages"))


def installed_in(folders: Iterable[Path]) -> dict[str, Distribution]:
    """By canonical name. An earlier folder hides a later one, as on sys.path."""
    found: dict[str, Distribution] = {}
    for folder in folders:
        for path in sorted(folder.glob("*.*-info")):
            name = canonicalize_name(path.stem.partition("-")[0])
            found.setdefault(name, Distribution.at(path))
    return found


def origin(distribution: Distribution) -> dict[str, Any]:
    """Where it came from, in the terms of direct_url.json; empty for an index."""
    return dict(json.loads(distribution.read_text("direct_url.json") or "{}"))


def pin(name: str, distribution: Distribution, root: Path) -> str:
    """The requirement line that installs this again, with local paths relative to `root`."""
    source = origin(distribution)
    url = without_credentials(source.get("url", ""))
    within = f"#subdirectory={source['subdirectory']}" if "subdirectory" in source else ""
    if vcs := source.get("vcs_info"):
        return f"{name} @ {vcs['vcs']}+{url}@{vcs['commit_id']}{within}"
    if url and not url.startswith("file:"):
        return f"{name} @ {url}{within}"
    # Conda's packages name the folder that they were built in, which is long gone.
    if url and os.path.exists(path := url2pathname(urlsplit(url).path)):
        editable = "-e " if source.get("dir_info", {}).get("editable") else ""
        return editable + f"./{os.path.relpath(path, root)}".removesuffix("/.")
    return f"{name}=={distribution.version}"


def is_met(wanted: Requirement, installed: Installed) -> bool:
    found = installed.get(canonicalize_name(wanted.name))
    return found is not None and wanted.specifier.contains(found.version, prereleases=True)


def dependencies(
    extras: Mapping[str, Iterable[str]], installed: Installed
) -> Iterator[Requirement]:
    """What these packages, with these extras, need under the current interpreter."""
    waiting = [(name, extra) for name in extras for extra in ("", *extras[name])]
    for name, extra in waiting:  # it grows as dependencies ask for extras of their own
        lines = installed[name].requires if name in installed else None
        for wanted in filter(None, map(parse_requirement, lines or [])):
            marker, wanted.marker = wanted.marker, None
            if not marker or marker.evaluate({"extra": extra}):
                yield wanted
                more = [(canonicalize_name(wanted.name), one) for one in wanted.extras]
                waiting += [pair for pair in more if pair not in waiting]


def contradictions(recipe: Recipe, record: RuntimeRecord) -> Iterator[str]:
    """Each way in which the versions read inside a runtime break its pins or its lock."""
    python, asked = str(record.python), recipe.python.rstrip("t")
    if asked.startswith("3.") and not f"{python}.".startswith(f"{asked}."):
        yield f"Python {python} is installed, but {asked} is pinned"
    markers = {"python_full_version": python, "python_version": ".".join(python.split(".")[:2])}
    overridden = {
        canonicalize_name(wanted.name)
        for wanted in filter(None, map(parse_requirement, recipe.overrides))
    }
    if recipe.overrides:  # one that is a path does not say its package's name
        overridden.update(map(canonicalize_name, record.origins))
    for line in (*recipe.requirements, *recipe.constraints):
        wanted = parse_requirement(line)
        if wanted is None or (wanted.marker and not wanted.marker.evaluate(markers)):
            continue
        name = canonicalize_name(wanted.name)
        version = record.packages.get(name)
        if name in overridden or (version is None and line not in recipe.requirements):
            continue
        if version is None or not wanted.specifier.contains(version, prereleases=True):
            found = f"{name} {version} is" if version else f"{name} is not"
            yield f"{found} installed, but {name}{wanted.specifier} is asked for"
