"""The Python examples of the manual run as printed, each page from top to bottom."""

import re
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[2] / "docs"
NAMES = ["models", "distributions", "regressions", "known", "solvers", "python", "formulas", "forecasts"]
NAMES += ["migrating", "architecture"]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [
    page for name in NAMES if (page := DOCS / f"{name}.md").exists() and BLOCK.search(page.read_text("utf-8"))
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text, namespace = page.read_text("utf-8"), {"__name__": "__main__"}
    for block in BLOCK.finditer(text):
        lines_above = "\n" * text.count("\n", 0, block.start(1))  # so that a traceback names the page's line
        exec(compile(lines_above + block[1], str(page), "exec"), namespace)
