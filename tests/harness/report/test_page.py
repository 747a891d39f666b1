"""The page, opened from disk in headless Chromium."""

import os
import random
import shutil
from dataclasses import replace

import pytest

from gradmatrix.report import write_reports
from gradmatrix.report.page import payload
from gradmatrix.results import Cell, Result
from support.reviews import CONJUGATE, awkward_review, eventful_review, result, review_of

sync_api = pytest.importorskip("playwright.sync_api")
expect = sync_api.expect
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        pytest.skip("needs chromium on PATH")
    with sync_api.sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=chromium, chromium_sandbox=os.geteuid() != 0
        )


@pytest.fixture
def show(browser, tmp_path):
    """Opens a review's page, and fails the test on a script error or any other request."""
    page = browser.new_page(viewport={"width": 1280, "height": 720}, offline=True)
    url, trouble = (tmp_path / "index.html").as_uri(), []
    page.on("pageerror", lambda error: trouble.append(error))
    page.on("request", lambda one: one.url.startswith((url, "data:")) or trouble.append(one.url))

    def open_page(review, fragment=""):
        write_reports(review, tmp_path)
        page.goto(url + fragment)
        expect(page.locator("#grid")).to_have_attribute("aria-busy", "false")
        return page

    yield open_page
    page.close()
    assert trouble == []


def rows(page):
    return page.locator("#grid tbody th")


def test_the_first_screen_says_what_where_since_when_and_which_packages(show):
    page = show(eventful_review())
    for fact in ("(conjugate) in norm", "complex eltypes only", "2025-03-02", "1.5 → 1.6.2"):
        expect(page.get_by_text(fact).first).to_be_in_viewport()
    expect(page.locator("#trend .bars.fail i")).to_have_count(3)
    expect(page.locator("#hot-spots tbody tr").first).to_contain_text("1,200")
    expect(page.locator("#hot-spots")).to_contain_text("Not watched for fallbacks: 19 results")


def test_a_cell_opens_its_findings(show):
    page = show(eventful_review())
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.locator("#causes h3 a").first.click()
    panel = page.locator("#detail")
    for fact in ("(1+2j)", "(1-2j)", "cases/norms.py:12", "It broke between", "1.6: yanked"):
        expect(panel).to_contain_text(fact)
    expect(panel.locator("circle")).to_have_count(3)
    panel.get_by_text("Copy").click()
    expect(panel.get_by_text("Copied")).to_be_visible()
    assert page.evaluate("navigator.clipboard.readText()").startswith("gradmatrix run --case norm")

    page.keyboard.press("Escape")
    page.locator("#hot-spots a").first.click()
    for fact in ("total += x[i] * y[i]", "1,200", "backward", "walking the array", "not observed"):
        expect(panel).to_contain_text(fact)


def test_search_filters_and_the_open_cell_live_in_the_url(show):
    page = show(eventful_review())
    page.fill("[name=q]", "CONJUGATE")
    expect(rows(page)).to_have_text(["norm", "erf"])
    page.select_option("[name=runtime]", "old")
    page.locator("#grid td[tabindex='0']").click()
    expect(page.locator("#detail")).to_be_visible()

    page.reload()
    expect(page.locator("#detail")).to_contain_text("old · autograd · cpu · complex64")
    expect(page.locator("[name=q]")).to_have_value("CONJUGATE")
    expect(rows(page)).to_have_text(["norm"])
    page.go_back()
    expect(page.locator("#detail")).to_be_hidden()
    page.get_by_text("Clear filters").click()
    expect(rows(page)).to_have_count(8)


def test_counts_link_to_their_results(show):
    page = show(eventful_review())
    page.locator("#causes .extent").first.click()
    expect(page.locator("#count")).to_have_text("2 matching")
    page.locator("#changes").get_by_text("removed").click()
    expect(rows(page)).to_have_text(["gone"])


def test_a_stale_or_cut_link_says_so(show):
    page = show(eventful_review(), "#runtime=lost&page=-3&cell=%5B%22nor")
    expect(page.locator("#detail")).to_contain_text("no such result")
    expect(page.locator("[name=runtime]")).to_have_value("lost")
    expect(page.locator("#count")).to_have_text("0 matching")


def test_the_keyboard_alone_finds_and_opens_a_cell(show):
    page = show(eventful_review())
    page.keyboard.press("/")
    page.keyboard.type("autograd cpu")
    for _ in range(12):
        if not page.locator("#grid td:focus").count():
            page.keyboard.press("Tab")
    for key in ("ArrowDown", "ArrowUp", "Home", "ArrowRight", "ArrowRight", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#detail")).to_contain_text("old · autograd · cpu · complex64")
    page.keyboard.press("Escape")
    assert "complex64" in page.locator("#grid td:focus").get_attribute("aria-label")


CONTRAST = """node => {
  const light = (colour) => colour.match(/[\\d.]+/g).slice(0, 3).map((part) => part / 255)
    .map((v) => (v <= 0.04045 ? v / 12.92 : ((v + 0.055) / 1.055) ** 2.4))
    .reduce((sum, v, at) => sum + v * [0.2126, 0.7152, 0.0722][at], 0.05);
  const ground = (one) => getComputedStyle(one).backgroundColor;
  let behind = node;
  while (ground(behind) === "rgba(0, 0, 0, 0)") behind = behind.parentNode;
  const ratio = light(getComputedStyle(node).color) / light(ground(behind));
  return Math.max(ratio, 1 / ratio);
}"""


def test_it_reads_in_light_and_dark_narrow_and_without_colour(show):
    page = show(eventful_review())
    backgrounds = set()
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        texts = page.locator(".mark, a, .quiet, .tag, h1")
        assert min(texts.evaluate_all(f"nodes => nodes.map({CONTRAST})")) >= 4.5
        backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert len(backgrounds) == 2

    marks = page.locator(".legend .mark:not(.noted):not(.fail.urgent)")
    glyphs = marks.evaluate_all(
        "all => all.map((one) => getComputedStyle(one, '::before').content)"
    )
    assert len(set(glyphs)) == len(glyphs) == 8

    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_users_text_stays_text(show):
    page = show(awkward_review())
    expect(page.locator("h1")).to_contain_text("Incomplete run")
    page.locator("#causes h3 a").first.click()
    expect(page.locator("#detail-title")).to_contain_text("</script><img src=x onerror=alert(1)>")
    expect(page.locator("#detail")).to_contain_text("{{ 7*7 }}")
    expect(page.locator("img")).to_have_count(0)
    assert not set("\x1b\0\u202e\ufffd") & set(page.locator("body").inner_text())


def test_every_result_has_a_cell_of_its_own(show):
    pairs = [result("dot", eltype=f"float32+{other}") for other in ("float32", "complex64")]
    jit = Result(pairs[0].cell._replace(variant="jit"), "pass")
    test = Cell("t.py::test", "new")
    ordinary = [Result(test, "pass"), Result(test._replace(device="cpu"), "pass")]
    page = show(review_of([*pairs, jit, result("dot"), *ordinary]))
    expect(page.locator("#grid td[tabindex]")).to_have_count(6)


def test_an_empty_run_is_not_a_pass(show):
    page = show(review_of([]))
    expect(page.locator("h1")).to_have_text("Nothing was checked")
    expect(page.locator("h1 .pass")).to_have_count(0)


def test_a_plot_takes_extreme_and_equal_values(show):
    extreme = replace(CONJUGATE, points=((1.7e308, -1.7e308), (float("nan"), 1.0)))
    page = show(review_of([result("a", "fail", extreme, replace(CONJUGATE, points=((0.0, 0.0),)))]))
    page.locator("#grid td[tabindex]").click()
    expect(page.locator("#detail circle")).to_have_count(2)
    assert "NaN" not in page.locator("#detail").inner_html()


def test_a_vast_run_keeps_every_cell_and_says_what_it_left_out(show, monkeypatch, tmp_path):
    monkeypatch.setattr(payload, "BUDGET", 100_000)
    rng = random.Random(0)
    failures = [
        result(f"a[{number}]", "fail", replace(CONJUGATE, actual=rng.randbytes(100).hex()))
        for number in range(2000)
    ]
    rare = result("z", "fail", replace(CONJUGATE, cause="sign", actual="rare"))
    page = show(review_of([*failures, rare]))
    assert (tmp_path / "index.html").stat().st_size < 160_000

    page.get_by_text("Next").click()
    expect(page.locator("#pager span")).to_have_text("Page 2 of 21")
    for search, case, shown in (("sign", "z", "rare"), ("a[999]", "'a[999]'", "See results.json")):
        page.fill("[name=q]", search)
        page.locator("#grid td[tabindex]").click()
        expect(page.locator("#detail")).to_contain_text(shown)
        expect(page.locator("#detail .command")).to_contain_text(f"--case {case} --runtime new")
        page.keyboard.press("Escape")
