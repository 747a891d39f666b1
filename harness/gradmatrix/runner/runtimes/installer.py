"""Makes one environment: tox creates and fills it, and uv adds what is then still missing."""

from __future__ import annotations

import json
import re
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from gradmatrix.config import UsageError
from gradmatrix.runner.commands import find_uv, run_command
from gradmatrix.runner.credentials import redact
from gradmatrix.runner.runtimes.installed import (
    Installed,
    dependencies,
    host_folders,
    installed_in,
    is_met,
    origin,
    site_folders,
)
from gradmatrix.runner.runtimes.recipe import BuildError, Recipe
from gradmatrix.runner.runtimes.requirements import parse_requirement
from gradmatrix.runner.runtimes.tools import tool_variables

WORKER_NEEDS = ("numpy", "pytest")
# Options go to uv unchecked, so only it can tell a misspelt one.
_MISREAD = re.compile(r"error: ((unexpected argument|invalid value|a value is required) .*)")

# Values go through the environment, since tox reads braces and backslashes in its own file.
_TOX_FILE = """
work_dir = "{{env:GRADMATRIX_SCRATCH}}"
skip_missing_interpreters = false

[env.runtime]
runner = "uv-venv-runner"
package = "skip"
base_python = ["{{env:GRADMATRIX_PYTHON}}"]
env_dir = "{{env:GRADMATRIX_ENVIRONMENT}}"
env_log_dir = "{{env:GRADMATRIX_SCRATCH}}/log"
pass_env = ["*"]
deps = {deps}
install_command = {install}
"""


def unmet(lines: Iterable[str], installed: Installed) -> list[str]:
    """The lines that `installed` does not already satisfy, under the current interpreter."""

    def is_settled(wanted: Requirement | None) -> bool:
        if wanted is None or wanted.url:
            return False
        if wanted.marker and not wanted.marker.evaluate():
            return True
        return is_met(wanted, installed) and not wanted.extras

    return [line for line in lines if not is_settled(parse_requirement(line))]


class Installer:
    def __init__(self, recipe: Recipe, environment: Path, scratch: Path) -> None:
        """`scratch` takes every file that could hold a credential, and is deleted afterwards."""
        self._recipe = recipe
        self._environment = environment
        self._scratch = scratch
        self._install = [find_uv(), "pip", "install", *recipe.options]
        for flag, lines in [("--constraint", recipe.constraints), ("--override", recipe.overrides)]:
            if lines:
                self._install += [flag, self._write(flag[2:], lines)]
        self._variables = tool_variables(recipe, environment.parent / "index")

    def build(self) -> None:
        recipe = self._recipe
        lowest = ["--resolution=lowest-direct"] if recipe.spec.resolution == "lowest" else []
        self._tox(recipe.requirements, lowest)
        # Afterwards, and around what is there, so that our needs never move the user's versions.
        installed = installed_in(site_folders(self._environment))
        if missing := [name for name in (*WORKER_NEEDS, *recipe.helpers) if name not in installed]:
            kept = [f"{name}=={found.version}" for name, found in installed.items()]
            self._uv(missing, ["--constraint", self._write("installed", kept)])

    def lay_over_host(self) -> None:
        """uv cannot see inherited packages, so each missing one is asked for by name."""
        host = installed_in(host_folders())
        wanted = unmet([*self._recipe.requirements, *WORKER_NEEDS], host)
        self._tox(wanted, ["--no-deps"])
        [folder] = site_folders(self._environment)
        lines = [f"import site; site.addsitedir({str(path)!a})\n" for path in host_folders()]
        (folder / "~inherited.pth").write_text("".join(lines))  # named to be read last
        self._add_dependencies(host)
        for helper in unmet(self._recipe.helpers, host):
            # With no network this fails, and only the cells that need the helper should say so.
            with suppress(BuildError):
                self._uv([helper], ["--no-deps"])

    def _add_dependencies(self, host: Installed) -> None:
        lines = self._recipe.requirements
        asked = [wanted for wanted in map(parse_requirement, lines) if wanted and not wanted.url]
        while True:
            laid = installed_in(site_folders(self._environment))
            installed = {**host, **laid}
            needs = dependencies(dict.fromkeys(laid, ()) | _extras(lines, laid), installed)
            if not (
                new := [one for one in needs if not is_met(one, installed) and one not in asked]
            ):
                return
            asked += new
            bounds = [f"{one.name}{one.specifier}" for one in asked if not one.marker]
            self._uv([*map(str, new)], ["--no-deps", "--constraint", self._write("asked", bounds)])

    def _tox(self, requirements: Sequence[str], options: list[str]) -> None:
        install = [*self._install, *options]
        variables = {f"GRADMATRIX_ARGUMENT_{i}": argument for i, argument in enumerate(install)}
        self._write("requirements", requirements)
        file = self._scratch / "tox.toml"
        file.write_text(
            _TOX_FILE.format(
                deps=json.dumps(
                    ["-r {env:GRADMATRIX_SCRATCH}/requirements.txt"] * bool(requirements)
                ),
                install=json.dumps([*(f"{{env:{name}}}" for name in variables), "{packages}"]),
            )
        )
        variables |= {
            "GRADMATRIX_SCRATCH": str(self._scratch),
            "GRADMATRIX_PYTHON": self._recipe.python,
            "GRADMATRIX_ENVIRONMENT": str(self._environment),
        }
        place = ["-c", str(file), "--root", str(self._recipe.root)]
        self._run(
            [sys.executable, "-m", "tox", "run", *place, "-e", "runtime", "--colored=no"], variables
        )
        (self._environment / ".tox-info.json").unlink(missing_ok=True)  # it repeats the URLs

    def _uv(self, requirements: Sequence[str], options: list[str]) -> None:
        target = ["--python", str(self._environment / "bin" / "python")]
        self._run([*self._install, *target, *options, "-r", self._write("more", requirements)], {})

    def _run(self, argv: list[str], variables: dict[str, str]) -> None:
        try:
            done = run_command(argv, self._recipe.root, self._variables | variables)
        except OSError as error:
            raise BuildError(f"cannot run {argv[0]}: {error.strerror}") from None
        if done.returncode:
            output = done.stderr.strip() or done.stdout
            lines = re.sub(r"\x1b\[\d+m", "", output).splitlines()  # tox always colours an error
            first = next((i for i, line in enumerate(lines) if re.match(r"\s*(error|×)", line)), 0)
            reason = redact("\n".join(lines[first:][-40:]).strip())
            if misread := _MISREAD.match(reason):
                raise UsageError(f"uv cannot read this: {misread[1]}; write it as pip takes it")
            raise BuildError(reason)

    def _write(self, name: str, lines: Iterable[str]) -> str:
        path = self._scratch / f"{name}.txt"
        path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
        return str(path)


def _extras(lines: Iterable[str], laid: Installed) -> dict[str, set[str]]:
    """The extras asked of each package, whether by its name or by its path."""
    extras: dict[str, set[str]] = {}
    for line in lines:
        if (wanted := parse_requirement(line)) and wanted.extras:
            extras.setdefault(canonicalize_name(wanted.name), set()).update(wanted.extras)
        elif path := re.fullmatch(r"(?:-e )?(file:.*)\[(.*)\]", line):
            for name in (name for name in laid if origin(laid[name]).get("url") == path[1]):
                extras.setdefault(name, set()).update(map(str.strip, path[2].split(",")))
    return extras
