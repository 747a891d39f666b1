"""Make the last run the baseline, so that only what is new after it fails."""

from __future__ import annotations

import argparse
from collections import Counter
from pathlib import Path
from typing import Any

from gradmatrix.cli import options
from gradmatrix.regression.baseline import FILE_NAME, accept
from gradmatrix.regression.comparison import compare
from gradmatrix.report.text import counted
from gradmatrix.runner import read_run


def configure(parser: argparse.ArgumentParser) -> None:
    text = "a results file (default: results.json in the output folder)"
    parser.add_argument("results", nargs="?", type=Path, metavar="RESULTS", help=text)
    options.add_out(parser)
    text = f"write this, not {FILE_NAME} in the output folder"
    parser.add_argument("--baseline", type=Path, metavar="FILE", help=text)


def execute(args: argparse.Namespace) -> int:
    run = read_run(args.results or args.out / "results.json")
    path = args.baseline or args.out / FILE_NAME
    old = accept(run, path)
    statuses = Counter(result.status for result in run.results)
    print(f"Accepted {counted(len(run.results), 'result')} into {path}: {_tally(statuses)}")
    if old and (changes := Counter(change.category for change in compare(run, old).changes)):
        print(f"Against the baseline as it was: {_tally(changes)}")
    return 0


def _tally(counts: Counter[Any]) -> str:
    return ", ".join(f"{n:,} {name.replace('-', ' ')}" for name, n in counts.most_common())
