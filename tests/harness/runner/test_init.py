"""The matrix that `init` writes for each way of declaring a project."""

import sys

import pytest

from gradmatrix.cli import main
from gradmatrix.config import load_matrix

HEAD = '[project]\nname = "mine"\n'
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
