"""Shows a run: as a page, JUnit, Markdown, GitHub annotations and in the terminal."""

from gradmatrix.report.files import write_reports
from gradmatrix.report.progress import Progress
from gradmatrix.report.terminal import print_comparison, print_summary

__all__ = ["Progress", "print_comparison", "print_summary", "write_reports"]
