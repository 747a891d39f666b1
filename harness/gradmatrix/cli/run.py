"""Run the cases over the matrix, compare with the baseline and write the reports."""

from __future__ import annotations

import argparse
import re
from contextlib import suppress
from functools import partial
from pathlib import Path

from gradmatrix.cli import options
from gradmatrix.cli.interrupts import INTERRUPTED, ignore_interrupts
from gradmatrix.config import values
from gradmatrix.regression import check_stored, conclude, load_baseline, retry, with_downstream
from gradmatrix.regression.records import Review
from gradmatrix.report import Progress, print_summary, write_reports
from gradmatrix.runner import rerun, run_matrix, write_locks, write_run


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_matrix(parser)
    options.add_out(parser)
    options.add_baseline(parser)
    options.add_selectors(parser)
    add = parser.add_argument
    add("--require", action="append", default=[], metavar="DEVICE", help="exit 3 unless it is used")
    add("--shard", type=_shard, metavar="I/N", help="run the Ith of N parts, counted from 1")
    add(
        "--scheduler",
        type=_address,
        metavar="ADDRESS",
        help="run on the Dask cluster of this scheduler",
    )
    add("--jobs", type=_count, metavar="N", help="local workers (default: one for each core)")
    add("--recreate", action="store_true", help="build the runtimes anew, to get newer releases")


def execute(args: argparse.Namespace) -> int:
    selection = options.selection_from(args)
    require = options.names("--require", args.require, values.device)
    matrix = with_downstream(options.matrix_from(args), selection.runtimes)
    baseline = load_baseline(args.out, args.baseline)
    check_stored(args.out)
    where = {"scheduler": args.scheduler, "jobs": args.jobs}
    with Progress() as progress:
        run = run_matrix(
            matrix,
            selection,
            progress=progress,
            shard=args.shard,
            require=require,
            recreate=args.recreate,
            **where,
        )
    with suppress(KeyboardInterrupt):  # every cell has run, so the first attempts stand
        run = retry(run, baseline, partial(rerun, matrix, **where))
        ignore_interrupts()
    status = publish(conclude(run, args.out, baseline, matrix), args.out)
    return status if run.complete else INTERRUPTED


def publish(review: Review, out: Path) -> int:
    write_run(review.run, out / "results.json")
    write_locks(review.run, out / "locks")
    write_reports(review, out)
    print_summary(review, out)
    return review.exit_status


def _shard(text: str) -> tuple[int, int]:
    found = re.fullmatch(r"(\d+)/(\d+)", text.strip())
    if not found or not 1 <= int(found[1]) <= int(found[2]) <= 10_000:
        raise argparse.ArgumentTypeError(
            f"{text!r} is not I/N with 1 <= I <= N <= 10000, as in 2/4"
        )
    return int(found[1]), int(found[2])


def _address(text: str) -> str:
    if not re.fullmatch(r"(\w+://)?[\w.:\[\]-]+:\d{1,5}", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not an address, as in tcp://host:8786")
    return text


def _count(text: str) -> int:
    if not text.isdecimal() or not 1 <= int(text) <= 1024:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number from 1 to 1024")
    return int(text)
