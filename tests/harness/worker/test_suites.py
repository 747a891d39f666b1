"""A project's ordinary pytest suite runs unchanged."""

import platform
import sys
import sysconfig
import venv
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest

from gradmatrix.runner.workers import Worker
from support.workers import by_name, job, kinds, run

SUITE = {
    "pytest.ini": """
        [pytest]
        addopts = -x -n 2 --strict-markers -m "not slow"
        markers = slow
        filterwarnings = error
    """,
    "project.py": """
        def divide(a, b):
            return a / b
    """,
    "tests/conftest.py": """
        import pathlib, pytest

        def log(text):
            with open("log", "a") as file:
                print(text, file=file)

        @pytest.fixture(scope="session")
        def shared():
            log("up")
            yield
            log("down")

        @pytest.fixture
        def fresh():
            return []

        @pytest.fixture
        def bad_teardown():
            yield
            raise OSError("in teardown")
    """,
    "tests/test_plain.py": """
        import unittest, warnings
        import pytest
        from project import divide

        def test_error(shared):
            print("said aloud")
            divide(1, 0)

        def test_assertion(shared):
            assert [1, 2] == [1, 3]

        @pytest.mark.parametrize("n", [1, 2])
        def test_parameters(n, shared, capsys):
            print(n)
            assert capsys.readouterr().out == f"{n}\\n"

        @pytest.mark.skip(reason="not today")
        def test_skip(): pass

        @pytest.mark.xfail(reason="a known bug")
        def test_xfail(): assert False

        @pytest.mark.xfail(run=False)
        def test_not_run(): pass

        def test_given_up(): pytest.xfail("no backend")

        @pytest.mark.parametrize("n", [])
        def test_no_parameters(n): pass

        @pytest.mark.xfail(strict=True)
        def test_strict_xpass(): pass

        @pytest.mark.slow
        def test_deselected(): pass

        def test_warning():
            warnings.warn("now an error")

        def test_teardown(bad_teardown): pass

        class TestOldStyle(unittest.TestCase):
            def test_method(self):
                self.assertEqual(1, 1)

            @unittest.expectedFailure
            def test_expected(self):
                self.assertEqual(1, 2)

            def test_subtests(self):
                for n in range(3):
                    with self.subTest(n=n):
                        self.assertNotEqual(n, 1)
    """,
    "tests/test_axes.py": """
        import pytest

        def test_all(xp, eltype, device, fresh):
            fresh.append(xp.ones(2, dtype=eltype))
            assert len(fresh) == 1 and device == "cpu"

        def test_eltype(eltype): pass

        def test_device(device): pass

        @pytest.mark.parametrize("device", ["mine"])
        def test_own_parameter(device):
            assert device == "mine"

        class TestOwnFixture:
            @pytest.fixture
            def xp(self):
                return "mine"

            def test_own_fixture(self, xp):
                assert xp == "mine"
    """,
}


@pytest.fixture(scope="module")
def suite(tmp_path_factory):
    root = tmp_path_factory.mktemp("a suite")
    axes = {"stacks": ("numpy", "autograd"), "eltypes": ("float32", "bfloat16")}
    made = job(root, SUITE, cases=("tests",), devices=("cpu", "cuda"), env={}, **axes)
    with Worker(made) as worker:
        results = [next(worker.execute([cell])) for cell in worker.collect()[6:]]
        results += worker.execute(worker.collect()[:6])
    return root, results


def test_outcomes_become_statuses(suite):
    results = by_name([one for one in suite[1] if "test_plain" in one.cell.case])
    [empty] = [results.pop(name) for name in list(results) if "test_no_parameters" in name]

    assert empty.status == "skipped" and "got empty parameter set" in empty.reason
    assert {name: result.status for name, result in results.items()} == {
        "test_error": "fail",
        "test_assertion": "fail",
        "test_parameters[1]": "pass",
        "test_parameters[2]": "pass",
        "test_skip": "skipped",
        "test_xfail": "known",
        "test_expected": "known",
        "test_not_run": "skipped",
        "test_given_up": "skipped",
        "test_strict_xpass": "fail",
        "test_warning": "fail",
        "test_teardown": "fail",
        "test_method": "pass",
        "test_subtests": "fail",
    }
    assert results["test_skip"].reason == "not today"
    assert results["test_xfail"].reason == "a known bug"
    assert "[1, 2] == [1, 3]" in results["test_assertion"].findings[0].message


def test_an_error_has_its_line_and_output(suite):
    (result,) = [one for one in suite[1] if one.cell.case == "tests/test_plain.py::test_error"]
    (finding,) = result.findings

    assert result.cell[2:] == (None, None, None, None)
    assert (result.file, result.line) == ("tests/test_plain.py", 5)
    assert (finding.file, finding.line, finding.source) == ("project.py", 2, "return a / b")
    assert finding.cause == "ZeroDivisionError"
    assert "said aloud" in result.output


def test_a_test_is_multiplied_only_by_the_fixtures_that_it_asks_for(suite):
    results = [one for one in suite[1] if "test_axes" in one.cell.case]

    assert {(r.cell.case.split("::")[-1], *r.cell[2:5], r.status) for r in results} == {
        ("test_all", "numpy", "cpu", "float32", "pass"),
        ("test_all", "numpy", "cpu", "bfloat16", "skipped"),
        ("test_all", "autograd", "cpu", "float32", "pass"),
        ("test_all", "autograd", "cpu", "bfloat16", "skipped"),
        ("test_eltype", None, None, "float32", "pass"),
        ("test_eltype", None, None, "bfloat16", "pass"),
        ("test_device", None, "cpu", None, "pass"),
        ("test_own_parameter[mine]", None, None, None, "pass"),
        ("test_own_fixture", None, None, None, "pass"),
    }


def test_a_session_fixture_lasts_across_batches_and_is_torn_down(suite):
    assert (suite[0] / "log").read_text().split() == ["up", "down"]


SHARED = """
    import os, time, warnings
    import pytest

    @pytest.fixture(scope="{scope}", params=[1, 2])
    def shared(request):
        yield
        if request.param == {last}:
            {fault}

    class TestGroup:
        def test_user(self, shared): pass

    def test_other(): pass
"""


@pytest.mark.parametrize(
    ("scope", "last", "fault", "name", "kind"),
    [
        ("session", 2, "raise OSError", "session", "error"),
        ("session", 1, "pytest.fail('leak')", "session", "error"),
        ("module", 2, "warnings.warn('leak')", "cases/test_a.py", "error"),
        ("class", 2, "raise SystemExit", "cases/test_a.py::TestGroup", "error"),
        ("module", 2, "os.abort()", "cases/test_a.py", "crash"),
        ("session", 2, "time.sleep(600)", "session", "timeout"),
    ],
)
def test_a_shared_teardown_fails_under_its_own_name(tmp_path, scope, last, fault, name, kind):
    files = {
        "cases/test_a.py": SHARED.format(scope=scope, last=last, fault=fault),
        "cases/test_b.py": "def test_later(): pass",
    }
    results = run(tmp_path, files, pytest_args=("-Werror::UserWarning",), timeout=3)
    (failed,) = [result for result in results if result.status != "pass"]

    assert len(results) == 5
    assert (failed.cell.case, kinds(failed)) == (f"{name}::(teardown)", [kind])
    assert failed.findings[0].source == fault


def test_the_files_of_a_projects_own_runs_are_left_alone(tmp_path):
    theirs = dict.fromkeys(["junit.xml", "log", "temp/kept"], "theirs")
    files = {
        "pytest.ini": "[pytest]\naddopts = --junitxml=junit.xml --basetemp=temp\nlog_file = log",
        "cases/test_a.py": "def test_a(tmp_path): pass",
    }
    (result,) = run(tmp_path, files | theirs)

    assert result.status == "pass"
    assert {name: (tmp_path / name).read_text() for name in theirs} == theirs


def test_where_nothing_watched_the_result_says_so(suite):
    assert {(one.detector, one.devices_used) for one in suite[1]} == {(None, None)}


def test_a_test_that_stayed_on_the_cpu_never_passes_for_another_device(tmp_path):
    files = {
        "site/toy-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: Toy_Stack\nVersion: 1.0",
        "site/toy-1.0.dist-info/entry_points.txt": "[gradmatrix.stacks]\ntoy = toy:Toy",
        "site/toy.py": """
            import contextlib, gradmatrix as gm, numpy

            class Toy(gm.Stack):
                name, xp, devices, detector = "toy", numpy, ("cpu", "chip", "absent"), "toy"

                def why_unavailable(self, device):
                    return "not plugged in" if device == "absent" else None

                @contextlib.contextmanager
                def watch(self, tally):
                    Toy.run_on = tally.used
                    yield
        """,
        "cases/test_toy.py": """
            from toy import Toy

            def test_honest(device):
                Toy.run_on(device)

            def test_lazy(device):
                Toy.run_on("cpu")
        """,
    }
    options = {"stacks": ("toy",), "devices": ("chip", "absent"), "env": {"PYTHONPATH": "site"}}
    with Worker(job(tmp_path, files, **options)) as worker:
        record, results = worker.probe(), list(worker.execute(worker.collect()))

    assert [(one.status, one.devices_used, one.reason) for one in results] == [
        ("pass", ("chip",), None),
        ("unavailable", None, "not plugged in"),
        ("inconclusive", ("cpu",), "no use of chip was seen"),
        ("unavailable", None, "not plugged in"),
    ]
    assert record.unavailable == {"absent": "not plugged in"}
    assert record.python == platform.python_version()
    assert record.packages["toy-stack"] == "1.0"
    assert record.packages["numpy"] == np.__version__


def test_a_runtime_gets_our_packages_and_nothing_else_of_the_runners(tmp_path):
    venv.create(tmp_path / "env", symlinks=True)
    site = Path(sysconfig.get_path("purelib", vars={"base": tmp_path / "env"}))
    needed = ["pytest", "_pytest", "pluggy", "iniconfig", "packaging", "pygments", "py"]
    needed += ["exceptiongroup", "tomli", "typing_extensions"] if sys.version_info < (3, 11) else []
    for name in needed:
        file = Path(import_module(name).__file__)
        source = file.parent if file.name == "__init__.py" else file
        (site / source.name).symlink_to(source)
        for metadata in source.parent.glob(f"{name}-*.dist-info"):
            (site / metadata.name).symlink_to(metadata)
    source = """
        from importlib.util import find_spec

        def test_paths():
            assert find_spec("gradmatrix") and find_spec("dualcast")
            assert not (find_spec("pydantic") or find_spec("numpy") or find_spec("server"))
    """
    python = str(tmp_path / "env/bin/python")
    (result,) = run(tmp_path, {"cases/a.py": source}, python=python, stacks=())

    assert (result.status, kinds(result)) == ("pass", [])


def test_an_assertion_is_explained_whatever_its_file_is_called(tmp_path):
    source = """
        def test_sum():
            total = 1 + 1
            assert total == 3
    """
    (result,) = run(tmp_path, {"cases/[odd] sums.py": source}, stacks=())

    assert "assert 2 == 3" in result.findings[0].message


@pytest.mark.parametrize(
    ("skipped", "status"), [("[0]", "pass"), ("[1]", "pass"), ("[0, 1]", "skipped")]
)
def test_a_test_is_skipped_when_all_its_subtests_are(tmp_path, skipped, status):
    source = f"""
        import unittest

        class Test(unittest.TestCase):
            def test_backends(self):
                for n in range(2):
                    with self.subTest(n=n):
                        if n in {skipped}:
                            self.skipTest("no backend")
    """
    (result,) = run(tmp_path, {"cases/a.py": source}, stacks=())

    assert result.status == status


def test_a_warning_of_pytest_s_that_was_made_an_error_is_named(tmp_path):
    files = {"pytest.ini": "[pytest]\nfilterwarnings = error", "cases/a.py": "def test(): return 1"}
    (result,) = run(tmp_path, files, stacks=())

    assert result.findings[0].message.startswith("PytestReturnNotNoneWarning: ")
