"""The manual's examples run as printed, each page from top to bottom, and its links lead somewhere."""

import json
import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from statsmodels.datasets import macrodata
from typer.testing import CliRunner

import emcore
from service.cli.main import app

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"
WITH_A_SERVICE = {"http.md", "integration.md", "clusters.md", "examples/scoring.md"}
"""The pages whose examples other tests run."""
BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = {page.relative_to(DOCS).as_posix(): page.read_text("utf-8") for page in sorted(DOCS.rglob("*.md"))}


@pytest.mark.parametrize("page", [p for p in PAGES if p not in WITH_A_SERVICE and BLOCK.search(PAGES[p])])
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text, namespace = PAGES[page], {"__name__": "__main__"}
    for block in BLOCK.finditer(text):
        lines_above = "\n" * text.count("\n", 0, block.start(1))  # so that a traceback names the page's line
        exec(compile(lines_above + block[1], str(DOCS / page), "exec"), namespace)

    if page.startswith("examples/"):
        # The command repeats a fit of the page on the file that the page wrote, so a short run will do.
        (command,) = re.findall(r"^emservice (fit .*)", text, re.MULTILINE)
        short = ["--starts", "1", "--max-iterations", "2", "--json"]
        done = CliRunner().invoke(app, [*shlex.split(command), *short])
        assert done.exit_code == 0, done.output
        (picture,) = re.findall(r"^!\[.*\]\((.*)\)", text, re.MULTILINE)
        assert (tmp_path / picture).stat().st_size


def test_the_row_for_markov_autoregression_finds_the_business_cycle():
    (spec,) = re.findall(r"^\| `MarkovAutoregression\(.*?\| `(\{.*\})`", PAGES["migrating.md"], re.MULTILINE)
    quarters = macrodata.load_pandas().data
    growth = {"y": 100 * np.diff(np.log(quarters["realgdp"]))}
    fit = emcore.fit(growth, json.loads(spec))

    shrinking = fit.predict(growth, state="initial").component == 0
    assert {1974, 1980, 1982, 2008} <= set(quarters["year"][1:][shrinking])
    assert shrinking.mean() < 0.15


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_leads_to_a_file_and_a_heading():
    broken = []
    for page in [ROOT / "README.md", ROOT / "CHANGELOG.md", *DOCS.rglob("*.md")]:
        prose = re.sub(r"```.*?```", "", page.read_text("utf-8"), flags=re.DOTALL)
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert broken == []


def test_the_readme_links_to_every_page():
    readme = (ROOT / "README.md").read_text("utf-8")
    assert [page for page in PAGES if f"(docs/{page})" not in readme] == []
