"""The flags that several commands share."""

from __future__ import annotations

import argparse
from collections.abc import Callable
from pathlib import Path

from gradmatrix.config import Matrix, UsageError, load_matrix, values
from gradmatrix.results import Selection


def add_matrix(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-m", "--matrix", default="matrix.yaml", metavar="FILE", help="default: %(default)s"
    )


def add_out(parser: argparse.ArgumentParser) -> None:
    text = "the folder of reports, baseline and history (default: %(default)s)"
    parser.add_argument("--out", type=_folder, default=Path("reports"), metavar="DIR", help=text)


def add_baseline(parser: argparse.ArgumentParser) -> None:
    text = "compare with this, not with baseline.json in the output folder"
    parser.add_argument("--baseline", type=Path, metavar="FILE", help=text)


def add_selectors(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("selectors", "Repeat one, or use commas, to name several.")
    for axis in ("runtime", "stack", "device", "eltype"):
        group.add_argument(f"--{axis}", action="append", default=[], metavar=axis[0].upper())
    text = "a case's exact name; commas are part of it"
    group.add_argument(
        "--case", dest="cases", action="append", default=[], metavar="NAME", help=text
    )
    group.add_argument(
        "-k", dest="keyword", metavar="EXPR", help="the cases that match, as in pytest"
    )


def matrix_from(args: argparse.Namespace) -> Matrix:
    return load_matrix(args.matrix)


def selection_from(args: argparse.Namespace) -> Selection:
    return Selection(
        runtimes=names("--runtime", args.runtime, str),
        stacks=names("--stack", args.stack, values.stack),
        devices=names("--device", args.device, values.device),
        eltypes=names("--eltype", args.eltype, values.eltype_label),
        keyword=args.keyword or None,
        cases=tuple(args.cases),
    )


def names(flag: str, given: list[str], check: Callable[[str], str]) -> tuple[str, ...]:
    try:
        return tuple(dict.fromkeys(check(one.strip()) for text in given for one in text.split(",")))
    except ValueError as error:
        raise UsageError(f"{flag}: {error}") from None


def _folder(text: str) -> Path:
    path = Path(text)
    if file := next((part for part in (path, *path.parents) if part.is_file()), None):
        raise argparse.ArgumentTypeError(f"{file} is a file; name a folder")
    return path
