"""Test the bounds of the project's requirements, and find the oldest releases that pass."""

from __future__ import annotations

import argparse
import json
from dataclasses import asdict

from gradmatrix.cli import options
from gradmatrix.cli.searching import print_skipped, tell
from gradmatrix.regression.bounds import Survey, survey_bounds
from gradmatrix.report.text import counted, visible

FORMAT = 1


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the answer as one JSON object")
    options.add_matrix(parser)
    options.add_selectors(parser)


def execute(args: argparse.Namespace) -> int:
    survey = survey_bounds(options.matrix_from(args), options.selection_from(args), tell)
    if args.json:
        print(json.dumps({"format": FORMAT, **asdict(survey)}, indent=2))
    else:
        _print(survey)
    return 0 if survey.is_sound else 1


def _print(survey: Survey) -> None:
    for bound in survey.bounds:
        print(f"{bound.declared}: the oldest release that passes is {bound.oldest_passing}")
        for fault in bound.faults:
            print(f"  {visible(fault.message)}")
        print_skipped(bound.skipped)
    if survey.together:
        print(f"These releases fail together: {visible(survey.together)}")
    if survey.failing:
        failing = counted(survey.failing, "result")
        print(f"Not counted against older releases: {failing} failing on {survey.runtime} too.")
    print("The bounds hold for the releases tried." if survey.is_sound else "The bounds need work.")
