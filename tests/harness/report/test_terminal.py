"""The summary, the comparison, progress and GitHub's annotations."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from gradmatrix.report import Progress, print_comparison, print_summary
from gradmatrix.results import RuntimeRecord
from support.reviews import AWKWARD, LOOP, awkward_review, eventful_review, result, review_of


@pytest.fixture(autouse=True)
def plain_log(monkeypatch):
    for name in ("GITHUB_ACTIONS", "FORCE_COLOR", "TTY_COMPATIBLE", "TTY_INTERACTIVE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("COLUMNS", "80")


def test_summary_has_the_grid_the_causes_and_the_verdict(capsys):
    print_summary(eventful_review())
    lines = capsys.readouterr().out.splitlines()
    assert lines[1].split()[:5] == ["old", "autograd", "cpu", "6", "2"]
    assert "[3] no CUDA driver" in lines
    assert "regressed gradient-mismatch (conjugate) in norm" in lines
    assert "  Bisected: It broke between autograd 1.5 and 1.6.1." in lines
    command = "--case norm --runtime old --stack autograd --device cpu --eltype complex128"
    assert f"  $ gradmatrix run {command}" in lines
    assert lines[-1].startswith("2 new failures, 1 result no longer checked. 22 results")


def test_a_failure_as_old_as_the_history_may_be_older(capsys):
    review = eventful_review()
    print_summary(replace(review, history=review.history[1:]))
    assert "2025-03-02 02:00 UTC, commit abc1234 (the first recorded)" in capsys.readouterr().out


def test_an_incomplete_run_says_so_first(capsys):
    print_summary(review_of([result("a")], complete=False))
    assert capsys.readouterr().out.startswith("Incomplete: The run was interrupted")


def test_an_unbuilt_runtime_and_a_stale_entry_are_named(capsys):
    runtimes = {"old": RuntimeRecord(error="no such Python")}
    print_summary(review_of([], runtimes=runtimes, known={"norm, on new": False, "erf": True}))
    text = capsys.readouterr().out
    assert "not built: no such Python" in text
    assert "no longer fails: norm, on new" in text
    assert "erf" not in text


def test_comparison_lists_every_category(capsys):
    print_comparison(eventful_review())
    text = capsys.readouterr().out
    for heading in ("Regressed (2)", "No longer run (1)", "Still failing (2)", "Removed (1)"):
        assert heading in text
    assert "Fixed (1)\n  exp  fail → pass" in text


@pytest.mark.parametrize("show", [print_summary, print_comparison])
def test_text_stays_text(capsys, show):
    show(awkward_review())
    text = capsys.readouterr().out
    assert "[/bold]" in text
    assert text.replace("\n", "").isprintable()


def test_annotations_point_into_the_repository(capsys, monkeypatch, tmp_path):
    (tmp_path / "ci").mkdir()
    (tmp_path / "ci" / "a,b.py").touch()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    monkeypatch.setenv("GITHUB_WORKSPACE", str(tmp_path))
    in_site_packages = replace(LOOP, message="100% slow")
    failure = result("dot", "fail", in_site_packages, file="a,b.py", line=3)
    print_summary(review_of([failure], matrix="ci/matrix.yaml"))
    annotation = capsys.readouterr().out.splitlines()[-1]
    assert annotation.startswith(
        "::error file=ci/a%2Cb.py,line=3,title=failing scalar-fallback in dot::100%25 slow%0A"
    )


def test_a_message_cannot_become_a_workflow_command(capsys, monkeypatch):
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    print_summary(awkward_review())
    stop, *lines = capsys.readouterr().out.splitlines()
    resume = lines.index(f"::{stop.removeprefix('::stop-commands::')}::")
    titles = [line.split("::")[1][:20] for line in lines[resume + 1 :]]
    assert titles == ["error title=Incomple", "error title=new scal"]


def test_progress_in_a_log_is_a_few_plain_lines(capsys):
    with Progress() as progress, ThreadPoolExecutor(4) as pool:
        progress.stage("new", "building")
        progress.plan("new", 400)
        list(pool.map(progress.advance, [result("a")] * 400))
    assert tuple(capsys.readouterr()) == ("", "new: building\nnew: 400/400 (400 pass)\n")


def test_progress_on_a_terminal_draws_bars(capsys, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "400")
    with Progress() as progress:
        progress.stage(AWKWARD, AWKWARD)
        progress.plan("new", 2)
        progress.advance(result("a", "fail"))
    drawn = capsys.readouterr().err
    assert "━" in drawn and "1/2 (1 fail)" in drawn and "[/bold]" in drawn
    assert "\x1b[2J" not in drawn
