"""The matrix that `init` writes for each way of declaring a project."""

import sys

import pytest

from gradmatrix.cli import main
from gradmatrix.config import load_matrix
from gradmatrix.runner.runtimes import read_recipe

APP = '[project]\nname = "mine"\n'
HEAD = '[build-system]\nrequires = ["setuptools"]\n' + APP
POETRY = '[tool.poetry.dependencies]\npython = "^3.11"\ntorch = {version = "^2.2"}\ntqdm = "*"'
DYNAMIC = 'dynamic = ["dependencies"]\n[tool.setuptools.dynamic.dependencies]\nfile = ["needs.in"]'


@pytest.fixture
def init(tmp_path):
    def init(settings, files=(), status=0):
        for name, text in {"pyproject.toml": settings, **dict(files)}.items():
            (tmp_path / name).write_text(text)
        assert main(["init", "-m", str(tmp_path / "matrix.yaml")]) == status
        return None if status else load_matrix(tmp_path / "matrix.yaml")

    return init


@pytest.mark.parametrize(
    ("settings", "files", "stack", "lowest"),
    [
        (POETRY, {}, "torch", (".", "numpy>=1.23", "torch>=2.1")),
        (HEAD + DYNAMIC, {"needs.in": "jax  # why"}, "jax", (".", "jax>=0.4.30", "numpy>=1.23")),
        ("", {"setup.py": "", "requirements.txt": "numpy==2.0"}, "numpy", (".", "numpy>=1.23")),
        (HEAD + 'dependencies = ["flax>=0.8"]', {}, "jax", (".", "jax>=0.4.30", "numpy>=1.23")),
        (
            HEAD + 'optional-dependencies = {test = ["gradmatrix"], gpu = ["cupy-cuda12x"]}',
            {},
            "cupy",
            (".[gpu]", "cupy-cuda12x>=13", "numpy>=1.23"),
        ),
        (HEAD + 'dependencies = ["numpy<1.23", "torch; os_name == \'nt\'"]', {}, "numpy", (".",)),
    ],
    ids=["poetry", "dynamic", "setup.py", "framework", "extra", "capped"],
)
def test_the_stack_and_its_floors_are_found(init, settings, files, stack, lowest):
    matrix = init(settings, files)
    assert (matrix.stacks, matrix.runtimes["lowest"].packages[:-1]) == ((stack,), lowest)
    assert matrix.runtimes["newest"].packages == lowest[:1]


SCRIPT = "raise SystemExit\nNEEDS = ['torch>=2']\nsetuptools.setup(install_requires={}, x=f())"
CONFIG = "[options]\ninstall_requires =\n  tqdm\n  jax>=0.5  # why"
EXTRAS = "[options.extras_require]\ngpu = torch"
GROUPS = '[dependency-groups]\ndev = ["torch>=2.2", "pytest", {include-group = "a"}]\na = []'
UNBUILT = POETRY + "\n[tool.poetry]\npackage-mode = false"


@pytest.mark.parametrize(
    ("settings", "files", "stack", "packages"),
    [
        ("", {"setup.py": SCRIPT.format("['torch>=2']")}, "torch", ["."]),
        ("", {"setup.py": SCRIPT.format("NEEDS")}, "torch", ["."]),
        ("", {"setup.py": SCRIPT.format("read()"), "a.py": "import jax"}, "jax", [".", "jax"]),
        ("", {"setup.py": "print 'old'", "setup.cfg": CONFIG}, "jax", ["."]),
        ("", {"setup.py": "", "setup.cfg": EXTRAS}, "torch", [".[gpu]"]),
        (HEAD + GROUPS, {}, "torch", [".", "torch>=2.2"]),
        ("", {"requirements.txt": "torch>=2"}, "torch", ["-r requirements.txt"]),
        ("", {"model.py": "from torch import nn"}, "torch", ["torch"]),
        ("", {"model.py": "import numpy as np"}, "numpy", []),
        (APP + 'dependencies = ["autograd"]', {}, "autograd", ["-r pyproject.toml"]),
        (APP + 'optional-dependencies = {gpu = ["jax>=0.5"]}', {}, "jax", ["jax>=0.5"]),
        (UNBUILT, {}, "torch", ["torch>=2.2", "tqdm"]),
    ],
)
def test_the_runtimes_bring_the_stack_wherever_it_is_named(init, settings, files, stack, packages):
    matrix = init(settings, files)
    assert (matrix.stacks, list(matrix.runtimes["newest"].packages)) == ((stack,), packages)
    assert set(packages) < set(matrix.runtimes["lowest"].packages)


def test_an_applications_runtime_reads_its_dependencies_afresh(init, tmp_path):
    matrix = init(APP + 'dependencies = ["autograd"]')
    (tmp_path / "pyproject.toml").write_text(APP + 'dependencies = ["autograd>=1.7"]')
    assert read_recipe(matrix, "newest").requirements == ["autograd>=1.7"]


def test_a_guess_says_what_to_edit(init, capsys):
    matrix = init("", {"setup.py": "setup(python_requires='>=3.11', install_requires=read())"})
    assert matrix.runtimes["lowest"].python == "3.11"
    assert "name it in `stacks` and `packages`" in capsys.readouterr().out


def test_each_end_gets_a_python_that_the_project_admits(init):
    later = f"3.{sys.version_info.minor + 1}"
    matrix = init(HEAD + f'requires-python = ">={later}"')
    assert [spec.python for spec in matrix.runtimes.values()] == [later, later]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("project = 3", "project: give a table"),
        (HEAD + 'dependencies = "jax"', "project.dependencies: give a list of strings"),
        (HEAD + 'dependencies = ["jax=1"]', "project.dependencies: 'jax=1' is not a requirement"),
        (HEAD + "requires-python = 3.10", "project.requires-python: give a string"),
        (HEAD + 'requires-python = "3.10"', "project.requires-python: '3.10' is not a range"),
        (HEAD + 'requires-python = "<3.10"', "project.requires-python: '<3.10' must admit"),
    ],
)
def test_a_bad_pyproject_is_refused_with_its_key(init, capsys, settings, message):
    init(settings, status=2)
    assert f"pyproject.toml: {message}" in capsys.readouterr().err
