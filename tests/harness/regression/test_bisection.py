import math
import sys
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from packaging.version import Version

from gradmatrix.config import UsageError
from gradmatrix.regression.bisection import bisect, inquiry
from gradmatrix.regression.records import PackageChange
from gradmatrix.regression.search import find_edge
from gradmatrix.results import Selection
from gradmatrix.runner import BuildError
from support.outcomes import MISMATCH, RAISED, digest, result, site
from support.shelf import NO_IMPORT, NO_INSTALL, Shelf, series

GOOD, BAD = result(), result(MISMATCH)
OTHER_ANSWER = result(replace(MISMATCH, actual="-1"))


@pytest.fixture
def shelf(tmp_path, monkeypatch):
    shelf = Shelf(tmp_path)
    monkeypatch.setattr(inquiry, "run_matrix", shelf.run_matrix)
    monkeypatch.setattr(inquiry, "rerun", shelf.rerun)
    return shelf


def search(shelf, old, new, **options):
    matrix = shelf.matrix(old=old, new=new, **options)
    answer = bisect(matrix, Selection(("old", "new"), cases=("f",)), None, lambda step: None)
    assert not list(matrix.work_folder.glob("trials/trial-*"))
    return answer


def verdict(answer):
    return answer.package, answer.before, answer.after


def along(shelf, outcomes):
    """Searches the releases of one package, whose outcomes are given in order."""
    shelf.add("lib", series(len(outcomes)))
    shelf.outcome = lambda versions: outcomes[versions["lib"].minor]
    return search(shelf, "lib==1.0", f"lib==1.{len(outcomes) - 1}")


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.integers(2, 300), st.data())
def test_an_edge_is_tight_and_costs_a_logarithm(count, data):
    first_changed = data.draw(st.integers(1, count - 1))
    broken = data.draw(st.sets(st.integers(1, count - 1), max_size=9)) - {count - 1}
    tried = []

    def has_changed(index):
        tried.append(index)
        return None if index in broken else index >= first_changed

    low, high = find_edge(count, has_changed)
    assert low < first_changed <= high and set(range(low + 1, high)) <= broken
    assert len(set(tried)) == len(tried) <= math.ceil(math.log2(count)) + 2 * len(broken)


def test_one_package_of_many_in_a_logarithmic_number_of_builds(shelf):
    names = [f"p{number:02}" for number in range(16)]
    for name in names:
        shelf.add(name, series(65) if name == "p11" else ["1.0", "1.64"])
    shelf.outcome = lambda versions: BAD if versions["p11"].minor >= 41 else GOOD
    answer = search(shelf, *(" ".join(f"{n}=={v}" for n in names) for v in ("1.0", "1.64")))
    assert verdict(answer) == ("p11", "1.40", "1.41")
    assert (answer.cause, answer.change, answer.others) == ("release", "regression", ())
    assert answer.builds <= 5 + 6 + 1


def test_a_fix_and_a_search_backwards(shelf):
    answer = along(shelf, [BAD] * 3 + [GOOD] * 5)
    assert (answer.change, *verdict(answer)) == ("fix", "lib", "1.2", "1.3")
    answer = search(shelf, "lib==1.7", "lib==1.0")
    assert (answer.change, *verdict(answer)) == ("regression", "lib", "1.3", "1.2")


@pytest.mark.parametrize("new", [digest(2.0), digest(1.0, eltype="float32")])
def test_drift(shelf, new):
    answer = along(shelf, [result(digests=digest(1.0))] * 5 + [result(digests=new)] * 3)
    assert (answer.change, *verdict(answer)) == ("drift", "lib", "1.4", "1.5")


def test_a_fallback_is_followed_in_a_case_that_fails_throughout(shelf):
    answer = along(shelf, [BAD] * 2 + [result(MISMATCH, site("x[i]"))] * 6)
    assert (answer.kind, *verdict(answer)) == ("scalar-fallback", "lib", "1.1", "1.2")


@pytest.mark.parametrize(
    ("history", "before", "after", "note"),
    [
        ("..EEE..BB", 6, 7, ""),
        (".BBEEEBBB", 0, 1, ""),
        ("..EEEEEBB", 6, 7, "1.6 fails another way"),
        (".OOOO..BB", 6, 7, ""),
        ("BBOOOOO..", 6, 7, "itself changes between 1.1 and 1.2"),
        ("BB..OOO..", 1, 2, ""),
        ("EEEEEEBBB", 5, 6, ""),
    ],
)
def test_the_same_finding_is_followed(shelf, history, before, after, note):
    """A dot passes, B is the fault, O is another wrong answer and E is an exception."""
    kinds = {".": GOOD, "B": BAD, "O": OTHER_ANSWER, "E": result(RAISED)}
    answer = along(shelf, [kinds[letter] for letter in history])
    assert verdict(answer) == ("lib", f"1.{before}", f"1.{after}")
    assert note in answer.message


@pytest.mark.parametrize(
    ("history", "before"), [("..UUUUEE", 5), ("UUUEEEEE", 2), ("..RRRREE", 1), (".aaa..bb", 5)]
)
def test_errors_of_one_type_are_told_apart(shelf, history, before):
    """E is the error, R the same reworded, U an unrelated one; a and b are two assertions."""
    failed = replace(RAISED, message="AssertionError", cause="AssertionError")
    errors = {
        "E": RAISED,
        "R": replace(RAISED, message="TypeError: there is no such keyword"),
        "U": replace(RAISED, message="TypeError: cannot cast the input"),
        **{name: replace(failed, source=f"assert {name}") for name in "ab"},
    }
    answer = along(shelf, [result(errors[one]) if one in errors else GOOD for one in history])
    assert verdict(answer) == ("lib", f"1.{before}", f"1.{before + 1}")


def test_an_xfail_is_followed_like_an_error(shelf):
    answer = along(shelf, [result(status="known")] * 3 + [GOOD] * 2)
    assert (answer.change, *verdict(answer)) == ("fix", "lib", "1.2", "1.3")


def test_a_long_run_of_other_failures_is_not_walked(shelf):
    answer = along(shelf, [GOOD] * 4 + [result(RAISED)] * 50 + [BAD] * 10)
    assert verdict(answer) == ("lib", "1.53", "1.54") and answer.builds <= 13


def test_an_import_that_breaks_is_a_finding_too(shelf):
    assert verdict(along(shelf, [GOOD] * 3 + [NO_IMPORT] * 4)) == ("lib", "1.2", "1.3")


def test_releases_that_cannot_be_tried_are_stepped_over_and_listed(shelf):
    shelf.add("lib", [*series(8), "1.3rc1"], lambda version: ["absent"] * (version == "1.5"))
    page = shelf.root / "simple" / "lib" / "index.html"
    page.parent.mkdir(parents=True)
    links = [
        f'<a href="{wheel.as_uri()}" {"data-yanked" * ("1.4" in wheel.name)}>{wheel.name}</a>'
        for wheel in (shelf.root / "wheels").iterdir()
    ]
    page.write_text("\n".join(links))
    outcomes = [GOOD, GOOD, NO_IMPORT, NO_INSTALL, BAD, BAD, BAD, BAD]
    shelf.outcome = lambda versions: outcomes[versions["lib"].minor]
    answer = search(shelf, "lib==1.0", "lib==1.7", sources=[f"-i {page.parent.parent.as_uri()}"])
    assert verdict(answer) == ("lib", "1.1", "1.6")
    assert [(one.version, one.reason.partition(":")[0]) for one in answer.skipped] == [
        ("1.2", "does not import"),
        ("1.3", "does not install"),
        ("1.4", "yanked"),
        ("1.5", "does not install"),
    ]
    assert "1.2, 1.3, 1.4, 1.5 could not be tried" in answer.message


def test_a_companion_moves_in_step_and_is_named(shelf):
    def either_core(version):
        return [f"axcore>=1.0.{max(Version(version).micro - 1, 0)},<={version}"]

    versions = [f"1.0.{micro}" for micro in range(9)]
    shelf.add("ax", versions, either_core)
    shelf.add("axcore", [version for version in versions if version != "1.0.4"])
    shelf.outcome = lambda versions: BAD if versions["axcore"].micro >= 6 else GOOD
    answer = search(shelf, "ax==1.0.0 axcore==1.0.0", "ax==1.0.8 axcore==1.0.8")
    assert verdict(answer) == ("ax", "1.0.5", "1.0.6")
    assert "comes with axcore" in answer.message and answer.skipped == ()


def test_a_namesake_that_is_independent_gets_the_blame_itself(shelf):
    shelf.add("lib", ["1.0", "1.4", "1.8"])
    shelf.add("libtools", series(9))
    shelf.outcome = lambda versions: BAD if versions["libtools"].minor >= 6 else GOOD
    answer = search(shelf, "lib==1.0 libtools==1.0", "lib==1.8 libtools==1.8")
    assert (answer.cause, *verdict(answer)) == ("release", "libtools", "1.5", "1.6")


def test_packages_that_pin_each_other(shelf):
    shelf.add("front", series(9), lambda version: [f"back=={version}"])
    shelf.add("back", series(9))
    shelf.outcome = lambda versions: BAD if versions["back"].minor >= 3 else GOOD
    answer = search(shelf, "front==1.0 back==1.0", "front==1.8 back==1.8")
    assert verdict(answer) == ("front", "1.2", "1.3") and "back 1.2 to 1.3" in answer.message


def test_a_dependency_that_was_pulled_along_is_still_found(shelf):
    shelf.add("lib", series(9), lambda version: ["base>=1.7" if version >= "1.5" else "base"])
    shelf.add("base", series(9))
    shelf.outcome = lambda versions: BAD if versions["base"].minor >= 2 else GOOD
    answer = search(shelf, "lib==1.0 base==1.0", "lib==1.8 base==1.8")
    assert (answer.cause, *verdict(answer)) == ("release", "base", "1.1", "1.2")


@pytest.mark.parametrize("first_bad", [2, 7])
def test_each_release_gets_a_numpy_that_it_can_import(shelf, first_bad):
    def outcome(versions):
        if (versions["lib"].minor >= 5) != (versions["numpy"].major == 2):
            return NO_IMPORT
        return BAD if versions["lib"].minor >= first_bad else GOOD

    shelf.add("lib", series(9))
    shelf.add("numpy", ["1.26", "2.0"])
    shelf.outcome = outcome
    answer = search(shelf, "lib==1.0 numpy==1.26", "lib==1.8 numpy==2.0")
    assert (answer.cause, *verdict(answer)) == (
        "release",
        "lib",
        f"1.{first_bad - 1}",
        f"1.{first_bad}",
    )
    assert answer.skipped == ()


def test_two_packages_together(shelf):
    for name in ("one", "two", "idle"):
        shelf.add(name, series(9))
    shelf.outcome = lambda v: BAD if v["one"].minor >= 3 and v["two"].minor >= 6 else GOOD
    answer = search(shelf, "one==1.0 idle==1.0 two==1.0", "one==1.8 idle==1.8 two==1.8")
    partner = answer.others[0]
    assert (answer.cause, *verdict(answer)) == ("together", "two", "1.5", "1.6")
    assert (partner.name, partner.before, partner.after) == ("one", "1.2", "1.3")
    assert "together" in answer.message


def test_the_interpreter(shelf):
    shelf.add("lib", series(5))
    shelf.outcome = lambda versions: BAD if versions["python"] == Version("3.99") else GOOD
    another = shelf.root / "python"
    another.symlink_to(sys.executable)
    answer = search(shelf, "lib==1.0", {"python": str(another), "packages": ["lib==1.4"]})
    assert (answer.cause, answer.package, answer.after) == ("interpreter", "python", "3.99")
    assert "interpreter" in answer.message and answer.builds <= 2

    shelf.outcome = lambda v: BAD if v["python"] == Version("3.99") and v["lib"].minor > 2 else GOOD
    answer = search(shelf, "lib==1.0", {"python": str(another), "packages": ["lib==1.4"]})
    assert (answer.cause, answer.package) == ("together", "python")
    assert answer.others[0] == PackageChange("lib", "1.2", "1.3")


def test_a_package_that_only_one_side_has(shelf):
    shelf.add("lib", series(5))
    shelf.add("plugin", ["3.0"])
    shelf.outcome = lambda versions: BAD if "plugin" in versions else GOOD
    answer = search(shelf, "lib==1.0", "lib==1.4 plugin==3.0")
    assert (answer.cause, *verdict(answer)) == ("presence", "plugin", None, "3.0")


def test_no_package_is_blamed_for_a_setting(shelf):
    shelf.add("lib", series(5))
    shelf.outcome = lambda versions: BAD if "FAST_MATH" in versions else GOOD
    answer = search(shelf, "lib==1.0", {"packages": ["lib==1.4"], "env": {"FAST_MATH": "1"}})
    assert (answer.cause, *verdict(answer)) == ("settings", None, None, None)


def test_ends_that_allow_no_search(shelf):
    with pytest.raises(UsageError, match="same outcome"):
        along(shelf, [BAD, GOOD, BAD])
    with pytest.raises(UsageError, match="inconclusive on new"):
        along(shelf, [GOOD, result(status="inconclusive")])
    with pytest.raises(BuildError, match="runtime old could not be built"):
        along(shelf, [NO_INSTALL, BAD])
    with pytest.raises(BuildError, match="did not run on old"):
        along(shelf, [result(status="unavailable"), BAD])


def test_a_flaky_case_is_refused(shelf):
    shelf.add("lib", series(3))
    outcomes = iter([GOOD, BAD])
    shelf.outcome = lambda versions: next(outcomes, GOOD)
    with pytest.raises(UsageError, match="flaky"):
        search(shelf, "lib==1.0", "lib==1.2")


def test_what_a_killed_search_left_is_removed(shelf):
    (shelf.root / ".gradmatrix" / "trials" / "trial-dead" / "runtimes").mkdir(parents=True)
    assert verdict(along(shelf, [GOOD, BAD])) == ("lib", "1.0", "1.1")
