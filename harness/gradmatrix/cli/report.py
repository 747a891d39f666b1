"""Write the reports again from a results file, without running anything."""

from __future__ import annotations

import argparse
from pathlib import Path

from gradmatrix.cli import options
from gradmatrix.regression import load_baseline, review
from gradmatrix.report import print_summary, write_reports
from gradmatrix.runner import read_run


def configure(parser: argparse.ArgumentParser) -> None:
    text = "default: results.json in the output folder"
    parser.add_argument("results", nargs="?", type=Path, metavar="RESULTS", help=text)
    options.add_out(parser)
    options.add_baseline(parser)


def execute(args: argparse.Namespace) -> int:
    run = read_run(args.results or args.out / "results.json")
    reviewed = review(run, args.out, load_baseline(args.out, args.baseline))
    write_reports(reviewed, args.out)
    print_summary(reviewed, args.out)
    return 0
