"""Writes the reports of a run into a folder."""

from __future__ import annotations

from pathlib import Path

from gradmatrix.regression.records import Review
from gradmatrix.report.junit import render_junit
from gradmatrix.report.markdown import render_markdown
from gradmatrix.report.overview import Overview
from gradmatrix.report.page import render_page
from gradmatrix.runner import write_atomically


def write_reports(review: Review, out: Path) -> None:
    overview = Overview(review)
    write_atomically(out / "index.html", render_page(overview))
    write_atomically(out / "junit.xml", render_junit(overview))
    write_atomically(out / "summary.md", render_markdown(overview))
