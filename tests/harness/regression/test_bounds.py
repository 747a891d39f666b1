import json

import pytest

from gradmatrix.config import UsageError
from gradmatrix.regression.bounds import survey, survey_bounds
from gradmatrix.results import Selection
from support.outcomes import MISMATCH, result
from support.shelf import NO_IMPORT, NO_INSTALL, Shelf, series

GOOD, BAD = result(), result(MISMATCH)


@pytest.fixture
def shelf(tmp_path, monkeypatch):
    shelf = Shelf(tmp_path)
    monkeypatch.setattr(survey, "run_matrix", shelf.run_matrix)
    for name in ("lib", "aux"):
        shelf.add(name, series(9))
    return shelf


def bounds(shelf, *requirements, packages="lib==1.8 aux==1.8"):
    text = f"[project]\nname = 'ours'\ndependencies = {json.dumps(requirements)}"
    (shelf.root / "pyproject.toml").write_text(text)
    return survey_bounds(shelf.matrix(new=packages), Selection(), lambda step: None)


def summary(found):
    return [(b.package, b.oldest_passing, *(f.kind for f in b.faults)) for b in found.bounds]


@pytest.mark.parametrize("broken", [BAD, NO_IMPORT, result(status="skipped")])
@pytest.mark.parametrize(
    ("declared", "expected"),
    [
        ("lib>=1.4", ("lib", "1.4")),
        ("Lib>1.2,!=1.3,<2", ("lib", "1.4")),
        ("lib~=1.1", ("lib", "1.3", "failing-lower-bound")),
        ("lib<2", ("lib", "1.3", "missing-lower-bound")),
    ],
)
def test_a_lower_bound(shelf, broken, declared, expected):
    shelf.outcome = lambda versions: GOOD if versions["lib"].minor >= 3 else broken
    found = bounds(shelf, declared)
    assert summary(found) == [expected] and found.is_sound == (len(expected) == 2)


def test_a_bound_that_does_not_install_fails(shelf):
    shelf.outcome = lambda versions: NO_INSTALL if versions["lib"].minor == 1 else GOOD
    found = bounds(shelf, "lib>=1.1")
    assert summary(found) == [("lib", "1.2", "failing-lower-bound")]
    assert "does not install" in found.bounds[0].faults[0].message


def test_a_missing_upper_bound_is_reported_once_a_new_release_fails(shelf):
    shelf.outcome = lambda versions: BAD if versions["lib"].minor >= 7 else GOOD
    found = bounds(shelf, "lib>=1.1", "aux>=1.1")
    assert summary(found) == [("lib", "1.1", "missing-upper-bound"), ("aux", "1.1")]


def test_bounds_that_hold_one_at_a_time_may_fail_together(shelf):
    shelf.outcome = lambda v: BAD if v["lib"].minor + v["aux"].minor < 5 else GOOD
    found = bounds(shelf, "lib>=1.1", "aux>=1.1")
    assert summary(found) == [("lib", "1.1"), ("aux", "1.1")]
    assert "gradient-mismatch" in found.together and not found.is_sound


def test_a_requirement_that_the_runtime_lacks_is_added_and_one_for_elsewhere_is_not(shelf):
    found = bounds(shelf, "aux>=1.2", "absent ; os_name == 'other'", packages="lib==1.8")
    assert summary(found) == [("aux", "1.2")]


def test_bad_declarations(shelf):
    with pytest.raises(UsageError, match=r"pyproject\.toml: project\.dependencies: missing"):
        survey_bounds(shelf.matrix(new="lib==1.8"), Selection(), print)
    with pytest.raises(UsageError, match="is not a requirement"):
        bounds(shelf, "lib=>1")
