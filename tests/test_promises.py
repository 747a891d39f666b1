"""What a release offered and stored keeps working. docs/architecture.md gives the rules."""

import gzip
import json
import shutil
from pathlib import Path

import pytest

from gradmatrix.regression.answers import answer_to_json, read_answers
from gradmatrix.regression.baseline import read_baseline
from gradmatrix.regression.history import read_history
from gradmatrix.results import to_json
from gradmatrix.runner import read_run
from support.projects import Project
from support.surface import surface

RELEASED = Path(__file__).with_name("released")
FIRST = RELEASED / "format-1"


def stored(path):
    content = path.read_bytes()
    return json.loads(gzip.decompress(content) if path.suffix == ".gz" else content)


def test_the_public_surface_is_the_recorded_one():
    assert surface() == (RELEASED / "surface.txt").read_text(encoding="utf-8").splitlines()


def test_results_of_format_1_open_whole():
    paths = [FIRST / "results.json", *FIRST.glob("history/*.json.gz")]
    assert len(paths) == 3
    assert [to_json(read_run(path)) for path in paths] == [stored(path) for path in paths]


def test_a_baseline_of_format_1_opens_whole():
    baseline = read_baseline(FIRST / "baseline.json")
    assert len(baseline.outcomes) == 14
    assert baseline.outcomes == read_baseline(FIRST / "results.json").outcomes
    assert baseline.versions == stored(FIRST / "baseline.json")["runtimes"]


def test_a_history_of_format_1_opens_whole():
    history, index = read_history(FIRST), stored(FIRST / "history" / "index.json")
    assert (to_json(history.summaries), history.versions) == (index["runs"], index["runtimes"])
    assert {cell.case for cell in history.onsets} == {row["case"] for row in index["failing"]}
    assert {onset.since for onset in history.onsets.values()} == {index["runs"][0]["started"]}


def test_a_bisection_of_format_1_opens_whole():
    [answer], [path] = read_answers(FIRST), FIRST.glob("bisections/*.json")
    assert to_json(answer_to_json(answer)) == stored(path)


@pytest.mark.parametrize("folder", sorted(RELEASED.glob("format-*")), ids=lambda path: path.name)
def test_a_stored_output_folder_gives_a_report(folder, tmp_path):
    shutil.copytree(folder, tmp_path / "reports")
    Project(tmp_path, matrix=None).run("report")
    summary = (tmp_path / "reports" / "summary.md").read_text(encoding="utf-8")
    assert "3 fail" in summary
    page = (tmp_path / "reports" / "index.html").read_text(encoding="utf-8")
    assert "appears between autograd 1.9.0 and 1.8.0" in page
