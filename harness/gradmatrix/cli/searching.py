"""The output that `bisect` and `bounds` share."""

from __future__ import annotations

import sys
from collections import defaultdict
from collections.abc import Iterable

from gradmatrix.regression.records import Skipped
from gradmatrix.report.text import visible


def tell(step: str) -> None:
    print(visible(step), file=sys.stderr, flush=True)


def print_skipped(skipped: Iterable[Skipped]) -> None:
    by_reason = defaultdict(list)
    for one in skipped:
        by_reason[one.reason].append(one.version)
    for reason, versions in by_reason.items():
        print(visible(f"  stepped over {', '.join(versions)}: {reason}"))
