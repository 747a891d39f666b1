"""The size and speed of the report's page, for made-up runs of 100,000 results.

    python benchmarks/report_size.py [--results N] [--keep DIR]

Needs playwright and chromium. Exits 1 if a page is over 10 MB or is not usable within 2 s.
"""

from __future__ import annotations

import argparse
import itertools
import os
import random
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from playwright.sync_api import Browser, sync_playwright

from gradmatrix.regression.baseline import Baseline
from gradmatrix.regression.comparison import compare
from gradmatrix.regression.records import Review
from gradmatrix.report import write_reports
from gradmatrix.results import Cell, Finding, Result, Run, RuntimeRecord

MAX_MEGABYTES, MAX_SECONDS = 10, 2
RUNTIMES = {
    "old": RuntimeRecord("3.10.13", {"numpy": "1.23.5", "torch": "2.4.1"}),
    "new": RuntimeRecord("3.13.1", {"numpy": "2.3.1", "torch": "2.8.0"}),
}
ELTYPES = ["float16", "float32", "float64", "complex64", "complex128"]
WORDS = [
    *("attention", "batch", "broadcast", "cholesky", "conv", "cumsum", "dot", "einsum", "embed"),
    *("fft", "fused", "gather", "gelu", "layer", "logsumexp", "masked", "matmul", "norm", "pool"),
    *("scan", "scatter", "softmax", "solve", "sort", "strided", "svd", "where"),
]


def matrix_cells(rng: random.Random) -> Iterator[Cell]:
    for number in itertools.count():
        case = f"{'_'.join(rng.sample(WORDS, 2))}[{number}]"
        for place in itertools.product(RUNTIMES, ["dualcast", "torch"], ["cpu", "cuda"], ELTYPES):
            yield Cell(case, *place, "eager")


def suite_cells(rng: random.Random) -> Iterator[Cell]:
    """Ordinary tests, each with a long name and a row of its own."""
    for number in itertools.count():
        file, test = rng.choice(WORDS), "_".join(rng.sample(WORDS, 4))
        yield Cell(
            f"tests/ops/test_{file}.py::test_{test}[shape{number}-{rng.random():.6f}]", "new"
        )


def passing(cell: Cell, rng: random.Random) -> Result:
    return Result(
        cell,
        "pass",
        seconds=rng.expovariate(20),
        file=f"cases/{rng.choice(WORDS)}.py",
        line=rng.randrange(1, 500),
        checked=("value", "reverse", "forward"),
        sensitivity=10 ** rng.uniform(-9, -2),
        detector="CUPTI",
        devices_used=(cell.device or "cpu",),
    )


def failing(result: Result, rng: random.Random) -> Result:
    """With numbers that do not repeat, and about 2 kB of output."""
    points = tuple(
        (value, value * rng.gauss(1, 0.2)) for value in (rng.gauss(0, 3) for _ in range(24))
    )
    expected, actual = map(repr, points[0])
    word, count = rng.choice(WORDS), rng.randrange(10, 10**6)
    wrong = f"d/dx[3] is {actual}, and differences give {expected}"
    mismatch = Finding("gradient-mismatch", wrong, result.file, result.line, points=points)
    loop = Finding("scalar-fallback", f"{count} reads", f"lib/{word}.py", 80, count=count)
    error = Finding("error", f"RuntimeError: {word} got {count} rows", cause="RuntimeError")
    finding = rng.choices([mismatch, loop, error], weights=[6, 1, 3])[0]
    lines = (f"step {n}: {rng.choice(WORDS)} loss={rng.random()} lr=0.001" for n in range(40))
    return replace(result, status="fail", findings=(finding,), output="\n".join(lines))


def review_of(cells: Iterator[Cell], size: int, share: float, rng: random.Random) -> Review:
    before = [passing(cell, rng) for cell in itertools.islice(cells, size)]
    after = [failing(result, rng) if rng.random() < share else result for result in before]
    run = Run(RUNTIMES, tuple(after), "2025-01-01T00:00:00+00:00")
    return Review(run, compare(run, Baseline.of(replace(run, results=tuple(before)))))


def time_page(browser: Browser, path: Path) -> dict[str, float]:
    """Seconds until the grid is drawn, a cell is open, and a search has answered."""
    page = browser.new_page(viewport={"width": 1440, "height": 900})
    devtools = page.context.new_cdp_session(page)
    devtools.send("Performance.enable", {"timeDomain": "threadTicks"})
    start = time.perf_counter()
    page.goto(path.resolve().as_uri())
    page.wait_for_selector("#grid td[tabindex='0']")
    drawn = time.perf_counter()
    metrics = {
        one["name"]: one["value"] for one in devtools.send("Performance.getMetrics")["metrics"]
    }
    page.click("#grid td[tabindex='0']")
    page.wait_for_selector("#detail .command")
    opened = time.perf_counter()
    page.keyboard.press("Escape")
    page.fill("[name=q]", "softmax")
    page.wait_for_selector("#count:has-text('matching')")
    searched = time.perf_counter()
    page.close()
    return {
        "load (CPU s)": metrics["TaskDuration"],
        "usable (s)": drawn - start,
        "open (s)": opened - drawn,
        "search (s)": searched - opened,
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--results", type=int, default=100_000)
    parser.add_argument("--keep", type=Path, help="a folder in which to keep the reports")
    args = parser.parse_args()
    scenarios = {
        "matrix-passes": (matrix_cells, 0.0),
        "matrix-5%-fail": (matrix_cells, 0.05),
        "suite-5%-fail": (suite_cells, 0.05),
        "matrix-all-fail": (matrix_cells, 1.0),
    }
    met = True
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), chromium_sandbox=os.geteuid() != 0
        )
        for name, (cells, share) in scenarios.items():
            rng, out = random.Random(0), (args.keep or Path(scratch)) / name
            review = review_of(cells(rng), args.results, share, rng)
            start = time.process_time()
            write_reports(review, out)
            figures = {
                "write (CPU s)": time.process_time() - start,
                "MB": (out / "index.html").stat().st_size / 1e6,
                **time_page(browser, out / "index.html"),
            }
            print(f"{name:16}", *(f"{label} {value:5.2f} " for label, value in figures.items()))
            met &= figures["MB"] < MAX_MEGABYTES and figures["usable (s)"] < MAX_SECONDS
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
