"""The output that `bisect` and `bounds` share."""

from __future__ import annotations

import sys
from collections import defaultdict
from collections.abc import Iterable

from gradmatrix.regression.records import Skipped
from gradmatrix.report.text import visible

_MAX_NAMED = 12


def tell(step: str) -> None:
    print(visible(step), file=sys.stderr, flush=True)


def print_skipped(skipped: Iterable[Skipped]) -> None:
    by_reason = defaultdict(list)
    for one in skipped:
        by_reason[one.reason].append(one.version)
    for reason, versions in by_reason.items():
        span = f"{len(versions)} from {versions[0]} to {versions[-1]}"
        names = ", ".join(versions) if len(versions) <= _MAX_NAMED else span
        print(visible(f"  stepped over {names}: {reason}"))
