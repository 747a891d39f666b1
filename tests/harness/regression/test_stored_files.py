import difflib
import itertools
import json
import os
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gradmatrix.config import UsageError
from gradmatrix.regression import conclude, history, load_baseline, review
from gradmatrix.regression.answers import save_answer
from gradmatrix.regression.baseline import Baseline, accept, read_baseline
from gradmatrix.regression.drift import with_drift
from gradmatrix.regression.records import Bisection, PackageChange, Skipped
from gradmatrix.regression.table import fold, unfold
from gradmatrix.results import Cell, Result, Selection
from gradmatrix.runner import read_run, write_run
from support.outcomes import MISMATCH, RAISED, cell, digest, result, run, site

GRID = [
    {"case": f"case{n}", "runtime": runtime, "eltype": eltype, "device": device}
    for n, runtime, eltype, device in itertools.product(
        range(20), ("old", "new"), ("float32", "float64", "complex64"), ("cpu", "cuda")
    )
]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "baseline.json"


def day(number):
    return f"2026-01-{number:02}T00:00:00+00:00"


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    st.dictionaries(
        st.builds(Cell, *[st.sampled_from("ab")] * 2, *[st.sampled_from(["x", "y", None])] * 4),
        st.booleans(),
    )
)
def test_rows_hold_each_cell_once_whatever_the_order(values):
    rows = [{**axes, "value": value} for axes, value in fold(values)]
    pairs = [(one, row["value"]) for cells, row in unfold(rows) for one in cells]
    assert len(pairs) == len(values) and dict(pairs) == values
    assert fold(dict(reversed(values.items()))) == fold(values)


def test_a_baseline_is_small_and_a_change_touches_only_its_case(path):
    accept(run(*(result(**axes) for axes in GRID)), path)
    before = path.read_text()
    assert before.count("\n") < 40
    accept(run(*(result(**axes) for axes in reversed(GRID)), started=day(9)), path)
    assert path.read_text() == before

    failing = run(result(MISMATCH, site("x[i]"), **GRID[0]), *(result(**a) for a in GRID[1:]))
    accept(failing, path)
    lines = difflib.ndiff(before.splitlines(), path.read_text().splitlines())
    changed = [line for line in lines if line[0] in "+-"]
    assert 0 < len(changed) <= 5 and all('"case0"' in line for line in changed)
    assert read_baseline(path) == Baseline.of(failing)


def test_accepting_a_part_keeps_the_rest(path):
    both = run(
        result(digests=digest(1), runtime="old"), result(digests=digest(2)), result(case="g")
    )
    accept(with_drift(both), path)
    accept(run(result(MISMATCH), selection=Selection(runtimes=("new",))), path)
    outcomes = read_baseline(path).outcomes
    assert set(outcomes) == {cell(), cell(runtime="old")}
    assert {mark.kind for mark in outcomes[cell()].marks} == {"gradient-mismatch", "drift"}

    accept(run(result()), path)
    assert read_baseline(path) == Baseline.of(run(result()))


@pytest.mark.parametrize("flaw", [{"complete": False}, {"problems": ("nothing ran",)}])
def test_a_broken_run_is_not_accepted(path, flaw):
    with pytest.raises(UsageError):
        accept(run(result(), **flaw), path)
    assert not path.exists()


def test_a_baseline_as_an_editor_saves_it(path):
    accept(run(result(case="größe")), path)
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert set(read_baseline(path).outcomes) == {cell("größe")}


def test_results_serve_as_a_baseline(tmp_path):
    write_run(run(result(MISMATCH)), tmp_path / "results.json")
    assert load_baseline(tmp_path) is None
    assert load_baseline(tmp_path, tmp_path / "results.json") == Baseline.of(run(result(MISMATCH)))


def with_row(**row):
    row = {"case": "f", "runtime": "new", "status": "pass", **row}
    return json.dumps({"format": 1, "runtimes": {}, "cells": [row]})


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"format": 1, "cel', "truncated"),
        ("<<<<<<< HEAD\n{}", "damaged"),
        ('{"format": 99}', "newer"),
        ('{"format": 1}', "'cells' is missing"),
        (with_row(status="green"), "'green' is not a status"),
        (with_row(stack=3), "'stack' must be a name"),
        (with_row(runtime=None), "'runtime' must be a name"),
        (with_row(findings=[{"knid": "error"}]), "knid"),
        (with_row(**dict.fromkeys(("stack", "device", "eltype"), ["a"] * 200)), "more than"),
    ],
    ids=range(9),
)
def test_a_bad_baseline_is_named_and_left_alone(path, text, cause):
    path.write_text(text)
    with pytest.raises(UsageError, match=cause) as caught:
        accept(run(result()), path)
    assert str(path) in str(caught.value) and path.read_text() == text


def test_a_full_disk_damages_nothing(tmp_path, path, monkeypatch):
    accept(run(result()), path)
    conclude(run(result()), tmp_path, None, None)
    before = {file: file.read_bytes() for file in tmp_path.rglob("*.json*")}

    def fail(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(OSError):
        accept(run(result(MISMATCH)), path)
    with pytest.raises(OSError):
        conclude(run(result(MISMATCH)), tmp_path, None, None)
    assert {file: file.read_bytes() for file in tmp_path.rglob("*.json*")} == before


def test_writers_at_once_lose_nothing(tmp_path, path):
    def write(number):
        part = run(result(case=f"c{number}"), selection=Selection(keyword="c"), started=day(number))
        accept(part, path)
        conclude(part, tmp_path, None, None)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, range(1, 9)))
    assert len(read_baseline(path).outcomes) == len(history.read_history(tmp_path).summaries) == 8


def test_history_knows_since_when_and_what_changed(tmp_path):
    def add(number, *results, **fields):
        return conclude(run(*results, started=day(number), **fields), tmp_path, None, None)

    add(1, result())
    broke = add(2, result(MISMATCH), numpy="2.1.0")
    assert broke.history[-1].packages == {"new": (PackageChange("numpy", "2.0.0", "2.1.0"),)}
    add(3, result(case="g"), selection=Selection(cases=("g",)))
    add(4, result(status="unavailable"))
    latest = add(5, result(MISMATCH))
    assert latest.since == {cell(): day(2)}
    assert [one.whole for one in latest.history] == [True, True, False, True, True]
    assert review(latest.run, tmp_path, None) == latest
    add(6, result())
    assert add(7, result(MISMATCH)).since == {cell(): day(7)}


def test_each_finding_has_its_own_date(tmp_path):
    def dates(number, *findings):
        seen = conclude(run(result(*findings), started=day(number)), tmp_path, None, None)
        return [seen.first_seen(cell(), finding) for finding in findings]

    loop, moved, copy = (site("t += x[i]", function=name) for name in ("f", "g", "h"))
    assert dates(1, MISMATCH) == [day(1)]
    assert dates(2, MISMATCH, loop) == [day(1), day(2)]
    assert dates(3, moved) == [day(2)]
    assert dates(4, MISMATCH, moved, copy) == [day(4), day(2), day(4)]


def test_drift_keeps_its_date_over_a_run_of_one_runtime(tmp_path):
    def add(number, *results, **fields):
        return conclude(run(*results, started=day(number), **fields), tmp_path, baseline, None)

    baseline = Baseline.of(run(result(), result(runtime="old")))
    new, old = result(digests=digest(2)), result(digests=digest(1), runtime="old")
    add(1, new, old)
    add(2, new, selection=Selection(runtimes=("new",)))
    last = add(3, new, old)
    assert last.first_seen(cell(), last.run.results[0].findings[0]) == day(1)


def test_a_skipped_file_is_dated_and_can_be_accepted_under_a_keyword(tmp_path, path):
    accept(run(result()), path)
    skipped = Result(Cell("cases/f.py", "new"), "skipped")
    for number, one in enumerate([result(MISMATCH), skipped, skipped], 1):
        seen = conclude(run(one, started=day(number)), tmp_path, read_baseline(path), None)
    assert (seen.first_seen(cell(), MISMATCH), seen.first_seen(cell(), None)) == (day(1), day(2))
    accept(run(skipped, selection=Selection(keyword="f")), path)
    assert list(read_baseline(path).outcomes) == [skipped.cell]


def test_history_keeps_the_newest(tmp_path, monkeypatch):
    monkeypatch.setattr(history, "SUMMARIES_KEPT", 3)
    monkeypatch.setattr(history, "RESULTS_KEPT", 2)
    for number in range(1, 6):
        last = conclude(run(result(MISMATCH), started=day(number)), tmp_path, None, None)
    assert [one.started for one in last.history] == [day(3), day(4), day(5)]
    assert last.since == {cell(): day(1)}
    kept = sorted((tmp_path / "history").glob("*.gz"))
    assert [read_run(file).started for file in kept] == [day(4), day(5)]


def test_an_answer_is_shown_while_its_finding_stands(tmp_path):
    answer = Bisection(
        *(cell(), "old", "regression", "gradient-mismatch", "release", "lib", "1.1", "1.3", "..."),
        others=(PackageChange("base", "1", "2"),),
        skipped=(Skipped("1.2", "yanked"),),
    )
    save_answer(answer, tmp_path)
    assert review(run(result(MISMATCH)), tmp_path, None).bisections == (answer,)
    assert review(run(result()), tmp_path, None).bisections == ()
    assert review(run(result(MISMATCH, runtime="old")), tmp_path, None).bisections == ()

    def after(*results):
        conclude(run(*results), tmp_path, None, None)
        return review(run(result(MISMATCH)), tmp_path, None).bisections

    assert after(result(RAISED)) == after(result(status="skipped")) == (answer,)
    assert after(result()) == ()
