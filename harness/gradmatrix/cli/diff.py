"""Compare a run with the baseline, or with another run."""

from __future__ import annotations

import argparse
from pathlib import Path

from gradmatrix.cli import options
from gradmatrix.config import UsageError
from gradmatrix.regression import load_baseline, review
from gradmatrix.regression.baseline import FILE_NAME
from gradmatrix.report import print_comparison
from gradmatrix.runner import read_run


def configure(parser: argparse.ArgumentParser) -> None:
    text = "a baseline or a results file (default: the baseline)"
    parser.add_argument("old", nargs="?", type=Path, metavar="OLD", help=text)
    text = "a results file (default: results.json in the output folder)"
    parser.add_argument("new", nargs="?", type=Path, metavar="NEW", help=text)
    parser.epilog = "One file alone is taken as NEW."
    options.add_out(parser)
    options.add_baseline(parser)


def execute(args: argparse.Namespace) -> int:
    if args.new and args.baseline:
        raise UsageError("--baseline and OLD name the same thing; give one of them")
    old, new = (args.old, args.new) if args.new else (args.baseline, args.old)
    run = read_run(new or args.out / "results.json")
    baseline = load_baseline(args.out, old)
    if baseline is None:
        mend = "make one with `gradmatrix accept`, or name two results files"
        raise UsageError(f"{args.out / FILE_NAME}: there is no baseline; {mend}")
    reviewed = review(run, args.out, baseline)
    print_comparison(reviewed)
    return reviewed.exit_status
