"""Small projects on disk, run by real workers."""

import sys
import textwrap

from gradmatrix.runner.workers import Job, Worker


def write(root, files):
    for name, text in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"))


def job(root, files, **options):
    write(root, files)
    defaults = {"cases": ("cases",), "stacks": ("numpy",), "devices": ("cpu",)}
    defaults |= {"eltypes": ("float64",), "env": {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}}
    return Job(**{"runtime": "here", "python": sys.executable, "root": root, **defaults, **options})


def run(root, files, **options):
    with Worker(job(root, files, **options)) as worker:
        return [*worker.execute(worker.collect()), *worker.finish()]


def by_name(results):
    """Results by the last part of their case's name, for matrices with one cell a case."""
    named = {result.cell.case.rpartition("::")[2]: result for result in results}
    assert len(named) == len(results)
    return named


def kinds(result):
    return [finding.kind for finding in result.findings]
