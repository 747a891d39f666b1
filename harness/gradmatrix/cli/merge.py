"""Join the results of shards or machines, compare them with the baseline and write the reports."""

from __future__ import annotations

import argparse
from pathlib import Path

from gradmatrix.cli import options
from gradmatrix.cli.run import publish
from gradmatrix.config import load_matrix
from gradmatrix.regression import check_stored, conclude, load_baseline
from gradmatrix.runner import merge_runs


def configure(parser: argparse.ArgumentParser) -> None:
    text = "a results.json, or the folder that holds one"
    parser.add_argument("results", nargs="+", type=Path, metavar="RESULTS", help=text)
    options.add_out(parser)
    options.add_baseline(parser)


def execute(args: argparse.Namespace) -> int:
    baseline = load_baseline(args.out, args.baseline)
    check_stored(args.out)
    run = merge_runs(args.results)
    matrix = load_matrix(run.matrix) if Path(run.matrix).is_file() else None  # for known drift
    return publish(conclude(run, args.out, baseline, matrix), args.out)
