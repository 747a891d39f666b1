"""List the cells that `run` would run, one a line. This builds the runtimes."""

from __future__ import annotations

import argparse
import sys

from gradmatrix.cli import options
from gradmatrix.regression import with_downstream
from gradmatrix.report import Progress
from gradmatrix.runner import plan_matrix
from gradmatrix.runner.credentials import redact_names


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_matrix(parser)
    options.add_selectors(parser)


def execute(args: argparse.Namespace) -> int:
    selection = options.selection_from(args)
    matrix = with_downstream(options.matrix_from(args), selection.runtimes)
    with Progress() as progress:
        plans = plan_matrix(matrix, selection, progress)
    renamed = redact_names(cell.case for plan in plans for cell in plan.cells)
    for plan in plans:
        for cell in plan.cells:
            cell = cell._replace(case=renamed.get(cell.case, cell.case))
            print(*(_printable(axis or "-") for axis in cell), sep="\t")
        if plan.record.error:
            print(
                f"runtime {plan.runtime} could not be built: {plan.record.error}", file=sys.stderr
            )
    return 3 if any(plan.record.error for plan in plans) else 0


def _printable(name: str) -> str:
    return name if name.isprintable() else ascii(name)
