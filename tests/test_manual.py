"""The manual's examples run, and its links lead somewhere."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page):
    """Blocks marked `py` rather than `python` are fragments."""
    return re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
def test_the_examples_run_and_their_cases_pass(page, tmp_path):
    script = tmp_path / "test_page.py"
    script.write_text("\n\n".join(examples(page)), encoding="utf-8")
    paths = os.pathsep.join(str(ROOT / folder) for folder in ("harness", "library"))
    finished = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-p", "gradmatrix.pytest_plugin", script.name],
        cwd=tmp_path,
        env={**os.environ, "PYTHONPATH": paths, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
        capture_output=True,
        text=True,
    )
    expected = (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED)
    assert finished.returncode in expected, finished.stdout + finished.stderr


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_leads_somewhere_and_the_readme_lists_every_page():
    listed = set()
    for page in PAGES:
        prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text(encoding="utf-8"), flags=re.S)
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
            target = (page.parent / path).resolve() if path else page
            assert target.exists(), f"{page.name} links to {path}"
            assert not anchor or anchor in anchors(target), f"{page.name} links to {path}#{anchor}"
            listed.update([target] if page.name == "README.md" else [])
    assert listed >= set(PAGES[1:])
