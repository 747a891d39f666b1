"""Keeps built runtimes for reuse.

Each build gets a folder of its own and is marked ready last. So a killed build is never taken for
a runtime, and a new build never disturbs a run that is using the one before.
"""

from __future__ import annotations

import os
import shutil
import sys
import tempfile
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from gradmatrix.config import Matrix, UsageError
from gradmatrix.config.values import PLUGINS
from gradmatrix.results import RuntimeRecord
from gradmatrix.runner.files import write_atomically
from gradmatrix.runner.runtimes import installed
from gradmatrix.runner.runtimes.installer import WORKER_NEEDS, Installer, unmet
from gradmatrix.runner.runtimes.recipe import BuildError, Recipe, read_recipe

KEEP_SECONDS = 24 * 3600  # since its last use, for a build that another has replaced


@dataclass(frozen=True)
class Runtime:
    name: str
    recipe: Recipe
    folder: Path | None  # None for the current environment with nothing laid over it

    @property
    def python(self) -> Path:
        return self.folder / "env" / "bin" / "python" if self.folder else Path(sys.executable)

    @property
    def env(self) -> dict[str, str]:
        """The variables to lay over ours for a process that runs in it."""
        if not self.folder:
            return self.recipe.variables
        variables = {
            "PYTHONPATH": "",
            "VIRTUAL_ENV": str(self.folder / "env"),
            "PATH": os.pathsep.join([str(self.python.parent), *os.get_exec_path()]),
        }
        if sys.dont_write_bytecode and not self.recipe.spec.inherit:
            # uv compiles nothing, so every worker would. Keep the bytecode, but in our own folder.
            variables["PYTHONDONTWRITEBYTECODE"] = ""
            variables["PYTHONPYCACHEPREFIX"] = str(self.folder / "bytecode")
        return variables | self.recipe.variables

    @property
    def packages(self) -> dict[str, str]:
        return {name: found.version for name, found in self._installed().items()}

    @property
    def pins(self) -> dict[str, str]:
        """For each package, the requirement line that installs it again."""
        found = sorted(self._installed().items())
        return {name: installed.pin(name, one, self.recipe.root) for name, one in found}

    @property
    def origins(self) -> dict[str, str]:
        """The pins of the packages that came from a path or a URL."""
        return {name: pin for name, pin in self.pins.items() if not pin.startswith(f"{name}==")}

    @property
    def plugin_stacks(self) -> list[str]:
        more = self.recipe.variables.get("PYTHONPATH", "").split(os.pathsep)
        on_path = installed.installed_in(self.recipe.root / folder for folder in more if folder)
        found = [*self._installed().values(), *on_path.values()]
        return [name for one in found for name in one.entry_points.select(group=PLUGINS).names]

    def verify(self, record: RuntimeRecord) -> None:
        """Holds what was read inside the runtime to its pins. One that fails is built anew."""
        if faults := list(installed.contradictions(self.recipe, record)):
            if self.folder:
                (self.folder / "ready").unlink(missing_ok=True)
            raise BuildError("; ".join(faults))

    def _installed(self) -> installed.Installed:
        own = installed.site_folders(self.folder / "env") if self.folder else []
        inherited = installed.host_folders() if self.recipe.spec.inherit else []
        return installed.installed_in([*own, *inherited])


def build_runtime(matrix: Matrix, name: str, newer_than: float = 0.0) -> Runtime:
    """The runtime, built unless a build of the same recipe was finished after `newer_than`."""
    recipe = read_recipe(matrix, name)
    host: Mapping[str, object] = {}
    if recipe.spec.inherit:
        found = installed.installed_in(installed.host_folders())
        if not unmet([*recipe.requirements, *WORKER_NEEDS, *recipe.helpers], found):
            return Runtime(name, recipe, None)
        host = {str(path): sorted(path.glob("*.*-info")) for path in installed.host_folders()}
    key = recipe.key(host, matrix.root)
    home = _home(matrix, name)
    try:
        home.mkdir(parents=True, exist_ok=True)
        if not (ignore := matrix.work_folder / ".gitignore").exists():
            write_atomically(ignore, "*\n")
        with FileLock(home / ".lock"):
            folder = _find(home, key, newer_than) or _build(recipe, home, key)
            os.utime(folder)
            _prune(home)
    except UsageError as error:
        raise UsageError(f"{matrix.path}: runtimes.{name}.packages: {error}") from None
    except OSError as error:
        raise BuildError(str(error)) from None
    return Runtime(name, recipe, folder)


def remove_runtime(matrix: Matrix, name: str) -> None:
    shutil.rmtree(_home(matrix, name), ignore_errors=True)


def _home(matrix: Matrix, name: str) -> Path:
    return matrix.work_folder / "runtimes" / name


def _find(home: Path, key: str, newer_than: float) -> Path | None:
    builds = [(ready.stat().st_mtime, ready.parent) for ready in home.glob(f"{key}-*/ready")]
    finished, folder = max(builds, default=(0.0, home))
    return folder if finished > newer_than and (folder / "env/bin/python").exists() else None


def _build(recipe: Recipe, home: Path, key: str) -> Path:
    folder = Path(tempfile.mkdtemp(prefix=f"{key}-", dir=home))
    try:
        with tempfile.TemporaryDirectory(prefix="gradmatrix-") as scratch:
            installer = Installer(recipe, folder / "env", Path(scratch))
            installer.lay_over_host() if recipe.spec.inherit else installer.build()
        write_atomically(folder / "ready", "")
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise
    return folder


def _prune(home: Path) -> None:
    for folder in home.glob("*-*"):
        if not (folder / "ready").exists() or time.time() - folder.stat().st_mtime > KEEP_SECONDS:
            shutil.rmtree(folder, ignore_errors=True)
