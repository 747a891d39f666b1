"""Real builds with tox and uv, from a folder of small wheels and with no network."""

import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from gradmatrix.config import Matrix, UsageError
from gradmatrix.results import RuntimeRecord
from gradmatrix.runner import BuildError, build_runtime, remove_runtime
from gradmatrix.runner.runtimes import read_recipe
from support.projects import write_wheel


@pytest.fixture
def root(tmp_path):
    root = tmp_path / "a {project}"
    for name, versions in {"numpy": "1.0 2.0", "pytest": "8.0", "part": "1.0 2.0"}.items():
        for version in versions.split():
            write_wheel(root / "wheels", name, version)
    for version in ("1.0", "2.0"):
        write_wheel(root / "wheels", "toy", version, requires=[f"part>={version}", "numpy"])
    return root


def matrix(root, **spec):
    spec = {"index": "wheels", "env": {"UV_OFFLINE": "1"}, **spec}
    return Matrix.model_validate({"path": root / "matrix.yaml", "runtimes": {"one": spec}})


def version_inside(runtime, module):
    code = f"import {module}; print({module}.__version__, end='')"
    return subprocess.check_output([runtime.python, "-c", code], text=True)


def test_two_runs_at_once_share_one_build_and_a_killed_one_is_not_reused(root):
    toy = matrix(root, packages=["toy==1.0"])
    killed = root / ".gradmatrix/runtimes/one" / f"{read_recipe(toy, 'one').key({}, root)}-x"
    (killed / "env").mkdir(parents=True)
    with ThreadPoolExecutor() as threads:
        first, second = threads.map(build_runtime, [toy, toy], ["one", "one"])
    assert first.folder == second.folder
    assert first.packages == {"numpy": "2.0", "part": "2.0", "pytest": "8.0", "toy": "1.0"}
    assert version_inside(first, "toy") == "1.0"
    assert not killed.exists()
    remove_runtime(toy, "one")
    assert not first.folder.exists()


def test_lowest_resolution_of_a_group_leaves_the_workers_own_needs_new(root):
    groups = '[dependency-groups]\na = ["toy"]\nb = [{include-group = "a"}]'
    (root / "pyproject.toml").write_text(groups)
    packages = build_runtime(matrix(root, groups="b", resolution="lowest"), "one").packages
    assert (packages["toy"], packages["numpy"]) == ("1.0", "2.0")


def test_a_misspelt_option_is_bad_input_and_not_a_failed_build(root):
    with pytest.raises(UsageError, match=r"matrix.yaml: runtimes.one.packages: .*'--pree'"):
        build_runtime(matrix(root, packages=["toy", "--pree"]), "one")


def test_a_failed_build_gives_the_resolvers_reason_and_builds_cleanly_next_time(root):
    toy = matrix(root, packages=["toy==3.0"])
    with pytest.raises(BuildError, match=r"no\s+version\s+of\s+toy==3\.0") as failure:
        build_runtime(toy, "one")
    assert "\x1b" not in str(failure.value)
    write_wheel(root / "wheels", "toy", "3.0")
    assert build_runtime(toy, "one").packages["toy"] == "3.0"


def test_an_overlay_adds_only_what_the_current_environment_lacks(root):
    write_wheel(root / "wheels", "autograd", "0.1", requires=["toy<2", "numpy"])
    runtime = build_runtime(matrix(root, inherit=True, packages=["autograd==0.1"]), "one")
    laid = {path.name.partition("-")[0] for path in runtime.folder.rglob("*.dist-info")}
    assert laid == {"autograd", "toy", "part"}
    assert version_inside(runtime, "autograd") == runtime.packages["autograd"] == "0.1"
    assert version_inside(runtime, "pytest") == pytest.__version__


def test_the_current_environment_needs_no_build(root):
    assert build_runtime(matrix(root, inherit=True, packages=["numpy"]), "one").folder is None


def test_versions_that_contradict_a_lock_are_an_error_and_the_runtime_is_built_anew(root):
    (root / "lock.txt").write_text("\ufefftoy==1.0  # a comment\r\nold==1; python_version<'3'\r\n")
    locked = matrix(root, lock="lock.txt")
    runtime = build_runtime(locked, "one")
    runtime.verify(RuntimeRecord("3.12.1", runtime.packages))
    with pytest.raises(BuildError, match=r"toy 2\.0 is installed, but toy==1\.0 is asked for"):
        runtime.verify(RuntimeRecord("3.12.1", {"toy": "2.0"}))
    assert not (runtime.folder / "ready").exists()


def test_each_change_that_needs_a_build_changes_the_key(root):
    def key():
        return read_recipe(matrix(root, packages=["-r a.txt", "./project[fast]"]), "one").key()

    (root / "project").mkdir()
    edits = [
        ("a.txt", "toy", True),
        ("project/pyproject.toml", "", True),
        ("project/pure.py", "", False),  # it is installed in place
        ("project/kernel.cu", "", True),
        ("project/more.py", "", True),
        ("project/notes.md", "", False),
        ("a.txt", "toy<2", True),
    ]
    before = None
    for name, text, rebuilds in edits:
        (root / name).write_text(text)
        assert (key() != before) == rebuilds, name
        before = key()


def test_a_pylock_file_gives_its_pins(root):
    (root / "pylock.toml").write_text('[[packages]]\nname = "toy"\nversion = "1.0"\n')
    assert read_recipe(matrix(root, lock="pylock.toml"), "one").requirements == ["toy==1.0"]


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"packages": "-r none.txt"}, "packages: cannot read .*none.txt"),
        ({"packages": "-r loop.txt"}, "packages: .*includes itself"),
        ({"packages": "./none"}, "packages: .*none does not exist"),
        ({"lock": "bad.txt"}, "lock: 'toy=1' is not a requirement"),
        ({"groups": "tset"}, "groups: .*did you mean 'test'"),
        ({"index": "none"}, "index: .*none does not exist"),
    ],
)
def test_a_bad_source_is_refused_before_any_build(root, spec, message):
    (root / "loop.txt").write_text("-r loop.txt")
    (root / "bad.txt").write_text("toy=1")
    (root / "pyproject.toml").write_text("[dependency-groups]\ntest = []")
    with pytest.raises(UsageError, match=f"matrix.yaml: runtimes.one.{message}"):
        read_recipe(matrix(root, **spec), "one")
