"""A folder of small wheels, and a stand-in for running cases with them.

uv really resolves against the wheels. What a case then does is a function of the versions, so
that a search of many steps needs no builds.
"""

import sys
from dataclasses import replace

import yaml
from packaging.version import Version

from gradmatrix.config import load_matrix
from gradmatrix.results import Cell, Finding, Result, Run, RuntimeRecord
from support.outcomes import result
from support.projects import write_wheel

NO_IMPORT, NO_INSTALL = "no import", "no install"


class Shelf:
    def __init__(self, root):
        self.root = root
        self.outcome = lambda versions: result()

    def add(self, name, versions, requires=lambda version: ()):
        for version in versions:
            write_wheel(self.root / "wheels", name, version, requires=requires(version))

    def matrix(self, sources=("--no-index", "-f wheels"), **runtimes):
        specs = {
            name: spec if isinstance(spec, dict) else {"packages": spec.split()}
            for name, spec in runtimes.items()
        }
        for spec in specs.values():
            spec["packages"] = [*sources, *spec["packages"]]
        (self.root / "matrix.yaml").write_text(yaml.safe_dump({"runtimes": specs}, sort_keys=False))
        return load_matrix(self.root / "matrix.yaml")

    def run_matrix(self, matrix, selection):
        return self._run(matrix, selection.runtimes)

    def rerun(self, matrix, cells):
        return self._run(matrix, [cell.runtime for cell in cells])

    def _run(self, matrix, names):
        records, results = {}, []
        for name in names:
            spec = matrix.spec(name)
            packages = dict(line.split("==") for line in spec.packages if "==" in line)
            python = "3.99" if spec.python else "{}.{}".format(*sys.version_info)
            versions = {key: Version(one) for key, one in {**packages, "python": python}.items()}
            found = self.outcome({**versions, **spec.env})
            if found == NO_INSTALL:
                records[name] = RuntimeRecord(error="its build fails")
                continue
            if found == NO_IMPORT:
                failure = Finding("error", "AttributeError: numpy has no float_")
                found = Result(Cell("cases/f.py", name), "fail", (failure,))
            records[name] = RuntimeRecord(python, packages)
            results.append(replace(found, cell=found.cell._replace(runtime=name)))
        return Run(records, tuple(results), "")


def series(count, major=1):
    return [f"{major}.{minor}" for minor in range(count)]
