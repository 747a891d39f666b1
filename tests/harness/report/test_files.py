"""junit.xml and summary.md."""

from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from gradmatrix.report import write_reports
from gradmatrix.results import Finding, RuntimeRecord
from support.reviews import LOOP, TRANSFER, awkward_review, eventful_review, result, review_of


@pytest.fixture
def junit(tmp_path):
    def read(review):
        write_reports(review, tmp_path)
        return ElementTree.parse(tmp_path / "junit.xml").getroot()

    return read


@pytest.fixture
def summary(tmp_path):
    def read(review):
        write_reports(review, tmp_path)
        return (tmp_path / "summary.md").read_text(encoding="utf-8")

    return read


def outcomes(root):
    tests = root.iter("testcase")
    return {test.get("name").split("[")[0]: [child.tag for child in test] for test in tests}


def test_junit_fails_exactly_where_the_run_does(junit):
    before = [result("old", "fail", LOOP), *map(result, ["lost", "copy", "crash", "pass"])]
    now = [
        result("old", "fail", LOOP),
        result("lost", "inconclusive", reason="noisy"),
        result("copy", "pass", TRANSFER),
        result("crash", "fail", Finding("crash", "SIGSEGV"), output="last words"),
        result("pass"),
    ]
    root = junit(review_of(now, before))
    assert outcomes(root) == {
        "old": ["skipped"],
        "lost": ["failure"],
        "copy": ["failure"],
        "crash": ["error", "system-out"],
        "pass": [],
    }
    totals = [root.get(name) for name in ("tests", "failures", "errors", "skipped")]
    assert totals == ["5", "2", "1", "1"]


@pytest.mark.parametrize("status", ["known", "inconclusive", "skipped", "unavailable"])
def test_junit_shows_no_other_status_as_a_pass(junit, status):
    skipped = junit(review_of([result("a", status, reason="why")])).find(".//skipped")
    assert skipped.get("message") == f"{status}: why"


def test_junit_has_what_an_unbuilt_runtime_lost(junit):
    runtimes = {"new": RuntimeRecord(error="no solution")}
    root = junit(review_of([], [result("a")], runtimes=runtimes, problems=("new: no solution",)))
    assert outcomes(root) == {"incomplete run (1)": ["error"], "a": ["failure"]}


def test_junit_of_an_interrupted_run_is_not_green(junit):
    root = junit(review_of([result("a")], complete=False))
    assert "interrupted" in root.find("testsuite/testcase/error").text


def test_junit_keeps_text_as_text(junit):
    root = junit(awkward_review())
    assert "</script><img src=x" in root.find(".//failure").text
    assert "\\x1b[2J \\x00 \\u202e \\udcff" in root.find(".//system-out").text


def test_summary_says_what_where_since_when_and_which_packages(summary):
    text = summary(eventful_review())
    assert text.startswith("## 2 new failures, 1 result no longer checked\n")
    for fact in ("complex eltypes only", "2025-03-02 02:00", "autograd 1.5 → 1.6.2", "--case norm"):
        assert fact in text


def test_summary_explains_a_pass_that_fails_the_run(summary):
    text = summary(review_of([result("a", "pass", TRANSFER)], before=[result("a")]))
    assert "1 pass (1 of them with a new transfer or drift)" in text


def test_summary_keeps_users_text_inside_code(summary):
    tokens = MarkdownIt("commonmark").enable("table").parse(summary(awkward_review()))
    tokens += [child for token in tokens for child in token.children or ()]
    holders = {token.type for token in tokens if "onerror" in token.content or "@" in token.content}
    assert holders == {"inline", "code_inline", "fence"}
    types = [token.type for token in tokens]
    assert types.count("td_open") == types.count("th_open")


def test_summary_of_thousands_of_causes_stays_small_and_counts_the_rest(summary):
    crash = Finding("crash", "x" * 5000)
    text = summary(review_of([result(f"case{number}", "fail", crash) for number in range(2000)]))
    assert len(text) < 100_000
    assert "And 1,975 more causes (failing)" in text


@pytest.mark.parametrize(
    ("review", "headline"),
    [
        (review_of([result("a")]), "No failures"),
        (review_of([result("a", "known")]), "Nothing new failed"),
        (review_of([result("a", "fail", LOOP)]), "1 failure"),
        (review_of([result("a", "fail", LOOP)], [result("a", "fail", LOOP)]), "Nothing new failed"),
        (review_of([result("a", "unavailable")]), "Nothing was checked"),
        (review_of([]), "Nothing was checked"),
        (review_of([result("a", "fail", LOOP)], complete=False), "Incomplete run: 1 failure"),
        (
            review_of([result("a")], problems=("old could not be built",)),
            "Incomplete run: nothing new failed in the part that ran",
        ),
    ],
)
def test_headline(summary, review, headline):
    assert summary(review).splitlines()[0] == f"## {headline}"
