"""Find the package and the two releases between which a case's outcome changes."""

from __future__ import annotations

import argparse
import json
from dataclasses import replace
from pathlib import Path

from gradmatrix.cli import options
from gradmatrix.cli.searching import print_skipped, tell
from gradmatrix.config import UsageError
from gradmatrix.regression.answers import answer_to_json, save_answer
from gradmatrix.regression.bisection import bisect
from gradmatrix.report.text import counted, visible


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("case", metavar="CASE", help="a case's name, or a test's node id")
    add("--from", dest="start", required=True, metavar="RUNTIME", help="where the search starts")
    add("--to", dest="end", required=True, metavar="RUNTIME", help="where the outcome is another")
    add("--git", type=Path, metavar="PATH", help="go on over the commits of the package's clone")
    add("--json", action="store_true", help="print the answer as one JSON object")
    options.add_matrix(parser)
    options.add_out(parser)
    options.add_selectors(parser)


def execute(args: argparse.Namespace) -> int:
    selection, ends = options.selection_from(args), (args.start, args.end)
    if args.start == args.end:
        raise UsageError(f"--from and --to are both {args.start}; name two runtimes")
    if not set(selection.runtimes) <= set(ends) or not set(selection.cases) <= {args.case}:
        raise UsageError("--runtime and --case cannot add to CASE, --from and --to; leave them out")
    selection = replace(selection, runtimes=ends, cases=(args.case,))
    answer = bisect(options.matrix_from(args), selection, args.git, tell)
    if args.json:
        print(json.dumps(answer_to_json(answer), indent=2))
    else:
        print(visible(answer.message))
        print_skipped(answer.skipped)
        print(f"{counted(answer.builds, 'build')} in {answer.seconds:.0f} s.")
    save_answer(answer, args.out)
    return 0
