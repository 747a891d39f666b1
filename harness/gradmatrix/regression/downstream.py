"""Other projects' suites, each as one more runtime with our project laid over its pins."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from gradmatrix.config import Downstream, Matrix, RuntimeSpec, UsageError
from gradmatrix.regression.projects import is_project, own_projects
from gradmatrix.regression.storage import locked
from gradmatrix.runner import BuildError, redact, run_command
from gradmatrix.runner.credentials import remember_secrets
from gradmatrix.runner.runtimes.requirements import read_group

_PYTEST_FILES = ("pytest.ini", "pytest.toml", "pyproject.toml", "tox.ini", "setup.cfg")


def with_downstream(matrix: Matrix, selected: Collection[str] = ()) -> Matrix:
    """The matrix with a runtime for each entry. Only those that will run are fetched."""
    ours = own_projects(matrix)
    for entry in matrix.downstream:
        name = _runtime_name(entry)
        if name in matrix.runtimes:
            raise UsageError(f"{matrix.path}: downstream: {name} is taken; give it another `name`")
        settings: dict[str, Any] = {}
        try:
            if name in selected or (entry.default and not selected):
                folder, commit = _fetched(matrix, entry, name)
                settings = _settings(matrix, entry, folder, ours) | {"commit": commit}
        except UsageError as error:
            raise UsageError(f"{matrix.path}: downstream: {name}: {error}") from None
        except BuildError as error:
            settings = {"error": str(error)}
        blank = RuntimeSpec.model_validate({"default": entry.default})
        matrix = matrix.with_runtime(name, blank, **settings)
    return matrix


def _runtime_name(entry: Downstream) -> str:
    last = re.split(r"[/:]", (entry.path or _url_and_ref(entry)[0]).rstrip("/"))[-1]
    return entry.name or "downstream-" + re.sub(r"[^\w.+-]+", "-", last.removesuffix(".git"))


def _settings(matrix: Matrix, entry: Downstream, folder: Path, ours: list[Path]) -> dict[str, Any]:
    if not ours:
        mend = "put a pyproject.toml beside the matrix file, or its path in a runtime's `packages`"
        raise UsageError(f"there is no project of ours to lay over it; {mend}")
    if missing := [path for path in entry.tests if not (folder / path.partition("::")[0]).exists()]:
        raise UsageError(f"tests: {missing[0]} is not in that project; give its path from there")
    laid_over = tuple(str(project) for project in ours)
    indexes = [entry.index, *(spec.index for spec in matrix.runtimes.values())]
    return {
        "python": entry.python,
        "packages": (*_requirements(entry, folder), *entry.packages, *laid_over),
        "overrides": laid_over,
        "lock": entry.lock and str(_saved_lock(matrix, entry) or folder / entry.lock),
        "index": next(filter(None, indexes), None),
        "env": entry.env,
        "folder": folder,
        "cases": tuple(str(folder / path) for path in entry.tests),
        "pytest_args": (*_own_configuration(folder), *entry.pytest_args),
    }


def _requirements(entry: Downstream, folder: Path) -> Iterator[str]:
    if is_project(folder):
        yield f"{folder}[{','.join(entry.extras)}]" if entry.extras else str(folder)
    if not entry.lock and (folder / "requirements.txt").is_file():
        yield f"-r {folder / 'requirements.txt'}"
    for group in entry.groups:
        yield from read_group(folder / "pyproject.toml", group)


def _own_configuration(folder: Path) -> list[str]:
    """Keeps pytest from looking further up, where it would find our project's settings."""
    files = [folder / name for name in _PYTEST_FILES if (folder / name).is_file()]
    own = (file for file in files if re.search(rb"(?m)^\[(tool[.:])?pytest", file.read_bytes()))
    return ["-c", str(next(own, os.devnull)), f"--rootdir={folder}", f"--confcutdir={folder}"]


def _saved_lock(matrix: Matrix, entry: Downstream) -> Path | None:
    """One that a run wrote. It lies in our project, where any other lies in theirs."""
    path = matrix.root / (entry.lock or "")
    return path if path.is_file() and path.read_bytes().startswith(b"# gradmatrix lock") else None


def _fetched(matrix: Matrix, entry: Downstream, name: str) -> tuple[Path, str | None]:
    """The project's folder and, for a repository, the commit that it is at."""
    if entry.path:
        folder = (matrix.root / os.path.expanduser(entry.path)).resolve()
        if not folder.is_dir():
            raise UsageError(f"path: {folder} is no folder; a path starts from the matrix file's")
        if entry.ref:
            raise UsageError("`ref` goes with `git`, which takes a local repository's path too")
        return folder, None
    url, ref = _url_and_ref(entry)
    lock = _saved_lock(matrix, entry)
    pinned = lock and re.search(r"(?m)^# downstream commit: (\w+)$", lock.read_text("utf-8"))
    folder = matrix.work_folder / "downstream" / name
    with locked(folder):
        return folder, _check_out(url, pinned[1] if pinned else ref, folder, matrix.root)


def _url_and_ref(entry: Downstream) -> tuple[str, str]:
    """pip's spelling, git+URL@REF, is taken too."""
    url = os.path.expandvars(str(entry.git)).removeprefix("git+")
    found = re.fullmatch(r"(\w+://[^/]*/[^@]*)@(.+)", url)
    return found[1] if found else url, entry.ref or (found[2] if found else "HEAD")


def _check_out(url: str, ref: str, folder: Path, root: Path) -> str:
    remember_secrets({"": url}, from_matrix=False)

    def git(*arguments: str) -> str:
        place = [f"--git-dir={folder / '.git'}", f"--work-tree={folder}"]
        env = {**os.environ, "GIT_TERMINAL_PROMPT": "0", "GIT_INDEX_FILE": f"{folder}/.git/index"}
        done = run_command(["git", *place, *arguments], root, env)
        if done.returncode:
            raise BuildError(redact(f"cannot get {ref} of {url}: {done.stderr.strip()}"))
        return done.stdout.strip()

    git("init")
    # Into the local names, so that a branch, a tag and a commit are all looked up alike.
    refs = ("+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*", "+HEAD:refs/default")
    git("fetch", "--prune", "--update-head-ok", "--no-write-fetch-head", "--", url, *refs)
    wanted = "refs/default" if ref == "HEAD" else ref
    commit = git("rev-parse", "--verify", "--end-of-options", f"{wanted}^{{commit}}")
    git("checkout", "--force", "--detach", commit)
    return commit
