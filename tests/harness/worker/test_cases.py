"""Cases are collected and judged, in a worker and in plain pytest."""

import os
import subprocess
import sys

import pytest

from gradmatrix.runner.workers import UsageProblem, Worker
from support.workers import by_name, job, kinds, run, write

CASES = {
    "cases/shared.py": """
        import gradmatrix as gm

        @gm.case(gm.array(3), order=0)
        def imported(xp, x):
            return x
    """,
    "cases/many.py": """
        import gradmatrix as gm
        import pytest
        from shared import imported

        @pytest.fixture
        def scale():
            return 2

        @pytest.mark.parametrize("power", [2, 3], ids=["square", "cube"])
        @gm.case(gm.array(3), eltypes=["float64"], stacks=["autograd"])
        def powers(xp, x, power, scale, eltype):
            assert eltype == "float64"
            return scale * x**power

        for op in ["sin", "cos"]:
            @gm.case(gm.array(3), name=f"the {op}", stacks=["autograd"], eltypes=["float32"])
            def test_loop(xp, x, op=op):
                return getattr(xp, op)(x)

        @gm.case(gm.array(3), gm.array(3, eltype="other"), stacks=["numpy"], order=0)
        def mixed(xp, x, y):
            return x * y

        @gm.case(gm.array(3), stacks=["numpy"], eltypes=["float64"], vjp=lambda g, x: 3 * g)
        def wrong(x):
            return 2 * x

        @gm.case(gm.array(3), stacks=["numpy"], eltypes=["float64"], vjp=lambda g, x: 3 * g)
        @pytest.mark.xfail("gm.case", reason="not mended yet")
        def excused(x):
            return 2 * x
    """,
}
AXES = {"stacks": ("numpy", "autograd"), "eltypes": ("float32", "float64")}


def test_cases_spread_over_the_cells_where_they_apply(tmp_path):
    results = run(tmp_path, CASES, devices=("cpu", "cuda"), **AXES)
    pairs = [f"{one}+{other}" for one in AXES["eltypes"] for other in AXES["eltypes"]]

    assert [(one.cell.case, one.cell.stack, one.cell.eltype, one.status) for one in results] == [
        ("powers[square]", "autograd", "float64", "pass"),
        ("powers[cube]", "autograd", "float64", "pass"),
        ("the sin", "autograd", "float32", "pass"),
        ("the cos", "autograd", "float32", "pass"),
        *[("mixed", "numpy", pair, "pass") for pair in pairs],
        ("wrong", "numpy", "float64", "fail"),
        ("excused", "numpy", "float64", "known"),
        *[("imported", s, e, "pass") for s in AXES["stacks"] for e in AXES["eltypes"]],
    ]
    wrong = results[8]
    assert kinds(wrong) == ["gradient-mismatch"]
    assert (wrong.file, wrong.line, wrong.findings[0].file) == ("cases/many.py", 24, wrong.file)
    assert (wrong.cell.device, wrong.cell.variant, wrong.detector) == ("cpu", "eager", None)


def test_a_keyword_selects_by_the_cases_name(tmp_path):
    with Worker(job(tmp_path, CASES, keyword="cube or sin", **AXES)) as worker:
        assert [cell.case for cell in worker.collect()] == ["powers[cube]", "the sin"]


@pytest.mark.parametrize("second", ["cases/a.py", "cases/b.py"])
def test_two_cases_with_one_name_are_refused(tmp_path, second):
    text = "import gradmatrix as gm\n@gm.case(1)\ndef twin(xp, x): pass\n"
    files = {"cases/a.py": text, second: text * 2 if second == "cases/a.py" else text}

    with pytest.raises(UsageProblem, match=f"'twin', at cases/a.py:2 and {second}:"):
        run(tmp_path, files)


@pytest.mark.parametrize(
    ("option", "meant"), [("stacks=['PyTorch']", "torch"), ("devices=['gpu']", "cuda")]
)
def test_a_misspelt_stack_or_device_is_refused(tmp_path, option, meant):
    text = f"import gradmatrix as gm\n@gm.case(1, {option})\ndef f(xp, x): pass\n"

    with pytest.raises(UsageProblem, match=f"cases/a.py:2: .* did you mean '{meant}'"):
        run(tmp_path, {"cases/a.py": text})


def test_a_stack_that_is_absent_is_unavailable_and_one_that_is_broken_fails(tmp_path):
    files = {
        "cases/a.py": CASES["cases/shared.py"],
        "site/jax.py": "raise ModuleNotFoundError(name='jax')",
        "site/autograd.py": "import numpy.no_such_module",
    }
    options = {"stacks": ("jax", "autograd"), "env": {"PYTHONPATH": "site"}}
    absent, broken = run(tmp_path, files, **options)

    assert (absent.status, absent.reason) == ("unavailable", "jax is not installed")
    assert kinds(broken) == ["error"]
    assert "numpy.no_such_module" in broken.findings[0].message


def test_fallbacks_reach_results_from_cases_and_from_ordinary_tests(tmp_path):
    files = {
        "project.py": """
            def total(x):
                return sum(x[i] for i in range(len(x)))

            def log(loss):
                return float(loss)
        """,
        "cases/subject.py": """
            import gradmatrix as gm, project

            @gm.case(gm.array(5))
            def walks(xp, x):
                return project.total(x)

            @gm.case(gm.array(5))
            def clean(xp, x):
                return xp.sum(x * x)
        """,
        "cases/test_suite.py": """
            import dualcast as dc, gradmatrix as gm, project, pytest

            def test_reads_its_own_answer():
                assert [float(v) for v in dc.ones(4)] == [1, 1, 1, 1]

            def test_logs():
                assert project.log(dc.sum(dc.ones(4))) == 4

            def test_checks_a_walk():
                gm.check_gradient(project.total, dc.ones(4))

            def test_checks_a_wrong_gradient():
                gm.check_gradient(lambda x: x * dc.stop_gradient(x), dc.ones(4))

            def test_expects_a_wrong_gradient():
                with pytest.raises(AssertionError):
                    test_checks_a_wrong_gradient()
        """,
    }
    results = by_name(run(tmp_path, files, stacks=("dualcast",)))

    assert {name: (one.status, *dict.fromkeys(kinds(one))) for name, one in results.items()} == {
        "walks": ("fail", "scalar-fallback"),
        "clean": ("pass",),
        "test_reads_its_own_answer": ("pass",),
        "test_logs": ("pass", "host-transfer"),
        "test_checks_a_walk": ("fail", "scalar-fallback"),
        "test_checks_a_wrong_gradient": ("fail", "gradient-mismatch"),
        "test_expects_a_wrong_gradient": ("pass",),
    }
    for name, count in [("walks", 5), ("test_checks_a_walk", 4)]:
        (finding,) = results[name].findings
        assert (finding.file, finding.line, finding.count) == ("project.py", 2, count)
    assert {one.detector for one in results.values()} == {"dualcast-events"}
    assert results["test_logs"].devices_used == ("cpu",)
    assert "reverse" in results["test_checks_a_walk"].checked


def plain_pytest(root, files, *flags):
    write(root, CASES | files)
    command = [sys.executable, "-m", "pytest", "-p", "gradmatrix.pytest_plugin", "cases", *flags]
    env = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    return subprocess.run(command, cwd=root, env=env, capture_output=True, text=True).stdout


def test_plain_pytest_has_an_item_for_each_cell_and_imports_only_case_files(tmp_path):
    flags = ["--gm-stack=numpy", "--gm-stack=autograd", "--gm-eltype=float64"]
    output = plain_pytest(tmp_path, {"cases/script.py": "raise SystemExit"}, *flags)

    assert "FAILED cases/many.py::wrong[numpy-cpu-float64-eager]" in output
    assert "gradient-mismatch" in output
    assert "1 failed, 5 passed, 2 skipped, 1 xfailed" in output


def test_plain_pytest_follows_the_matrix_file(tmp_path):
    matrix = """
        stacks: [numpy]
        eltypes: [float64]
        runtimes: {here: {inherit: true}}
        known: [{case: wrong, when: numpy>1, reason: a planted fault}]
    """

    assert "2 passed, 4 skipped, 2 xfailed" in plain_pytest(tmp_path, {"matrix.yaml": matrix})


def test_the_jit_variant_is_skipped_only_where_jit_is_absent_or_cannot_record(tmp_path):
    source = """
        import gradmatrix as gm

        @gm.case(gm.array(3, 1, 2))
        def branches(xp, x):
            return x if xp.sum(x) > 0 else -x

        @gm.case(gm.array(3), stacks=["dualcast"])
        def broken(xp, x):
            return xp.no_such_function(x)
    """
    options = {"stacks": ("dualcast", "autograd"), "variants": ("eager", "jit")}
    results = run(tmp_path, {"cases/a.py": source}, **options)

    assert [one.status for one in results] == ["pass", "skipped"] * 2 + ["fail"] * 2
    assert kinds(results[0]) == ["host-transfer"]
    assert results[3].reason == "autograd has no jit"


def test_cpu_nvrtc_counts_its_kernels_and_is_no_gpu(tmp_path):
    source = "import gradmatrix as gm\n@gm.case(gm.array(3), order=0)\ndef f(xp, x): return -x"
    options = {"stacks": ("dualcast",), "devices": ("cpu", "cpu-nvrtc")}
    plain, checked = run(tmp_path, {"cases/a.py": source}, **options)
    if checked.status == "unavailable":
        pytest.skip(checked.reason)

    assert (plain.kernels_compiled, plain.devices_used) == (None, ("cpu",))
    assert (checked.kernels_compiled, checked.devices_used) == (1, ("cpu-nvrtc",))


def test_a_case_that_is_a_method_is_refused_at_its_line(tmp_path):
    source = """
        import gradmatrix as gm

        class TestGroup:
            @gm.case(gm.array(3), stacks="numpy")
            def double(self, x):
                return 2 * x
    """
    (result,) = run(tmp_path, {"cases/a.py": source})

    assert "double is a method" in result.findings[0].message
    assert result.findings[0].line in (4, 5)  # the decorator's, but the def's on Python 3.10
