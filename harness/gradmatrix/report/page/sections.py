"""The lists that the page alone shows, and the links from them into its grid."""

from __future__ import annotations

import hashlib
import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple
from urllib.parse import urlencode

from gradmatrix.report.causes import FALLBACK_KINDS, JUDGED, wording
from gradmatrix.report.text import brief, site, visible
from gradmatrix.results import Cell, Finding, Result, Run


class Group(NamedTuple):
    label: str
    cells: Sequence[Cell]


class Links:
    """Makes the URL fragments that the page's script reads."""

    def __init__(self) -> None:
        self.groups: dict[str, Group] = {}

    def filter(self, **values: str) -> str:
        return "#" + urlencode({name: visible(value) for name, value in values.items() if value})

    def cell(self, cell: Cell) -> str:
        return self.filter(cell=json.dumps([visible(part or "") for part in cell]))

    def group(self, label: str, cells: Sequence[Cell]) -> str:
        # Named by content, so that a link kept from another run cannot show some other group.
        name = hashlib.sha256(ascii((label, cells[0], len(cells))).encode()).hexdigest()[:8]
        self.groups[name] = Group(brief(label), cells)
        return self.filter(group=name)


@dataclass
class HotSpot:
    """One source line's fallbacks or transfers, over the whole run."""

    findings: list[Finding] = field(default_factory=list)
    cells: list[Cell] = field(default_factory=list)

    @property
    def site(self) -> str:
        return site(self.findings[0].file, self.findings[0].line) or "line not seen"

    @property
    def phases(self) -> list[str]:
        return sorted({one.phase for one in self.findings if one.phase}, reverse=True)

    def total(self, measure: str) -> str:
        values = [getattr(finding, measure) for finding in self.findings]
        seen = [value for value in values if value is not None]
        if not seen:
            return "not seen"
        return f"{'' if len(seen) == len(values) else '≥ '}{sum(seen):,}"


def hot_spots(run: Run) -> list[HotSpot]:
    """Fallbacks before transfers, and the busiest line first."""
    spots: defaultdict[tuple[object, ...], HotSpot] = defaultdict(HotSpot)
    for result in run.results:
        for finding in result.findings:
            if finding.kind in FALLBACK_KINDS:
                spot = spots[finding.kind, finding.file, finding.line, finding.excuse]
                spot.findings.append(finding)
                if result.cell not in spot.cells[-1:]:
                    spot.cells.append(result.cell)

    def heat(spot: HotSpot) -> tuple[bool, int]:
        return spot.findings[0].failing, sum(finding.count or 0 for finding in spot.findings)

    return sorted(spots.values(), key=heat, reverse=True)


def gaps(run: Run) -> list[list[Result]]:
    """The results with no verdict, by status and reason, the largest group first."""
    groups: defaultdict[tuple[str, str], list[Result]] = defaultdict(list)
    for result in run.results:
        if result.status not in JUDGED:
            groups[result.status, wording(result.reason or "")].append(result)
    return sorted(groups.values(), key=len, reverse=True)


def versions(run: Run) -> dict[str, list[str]]:
    """Each package's version in every runtime, those that differ first."""
    installed = [{"python": one.python, **one.packages} for one in run.runtimes.values()]
    names = ["python", *sorted({name for one in installed for name in one} - {"python"})]
    table = {
        name: [one.get(name) or ("absent" if one["python"] else "not read") for one in installed]
        for name in names
    }

    def differs(name: str) -> bool:
        return name == "python" or len(set(table[name]) - {"absent", "not read"}) > 1

    return {name: table[name] for name in sorted(names, key=differs, reverse=True)}
