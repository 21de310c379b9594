"""The examples and tables of the service's pages are true."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from worker.jobs.settings import Settings

ROOT = Path(__file__).parents[2]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / "docs" / page).read_text(), re.S | re.M)


def run(code, language, server, folder):
    """What the blocks print, when they run in order against this server."""
    program = {"sh": ["bash", "-euo", "pipefail", "-c"], "python": [sys.executable, "-c"]}[language]
    script = "\n".join(code).replace("http://127.0.0.1:8000", server.url)
    variables = os.environ | {"NO_PROXY": "127.0.0.1", "no_proxy": "127.0.0.1"}
    done = subprocess.run([*program, script], cwd=folder, env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize(
    ("page", "language", "printed"),
    [
        (
            "http.md",
            "sh",
            ['"status":"succeeded"', '"component":[0,1]', "probability_0", '"lower"'],
        ),
        (
            "integration.md",
            "python",
            ["means", "final status: succeeded", "[0, 1] by the refit: True"],
        ),
    ],
)
def test_a_pages_examples_run_in_order(server, tmp_path, page, language, printed):
    output = run(blocks(page, language), language, server, tmp_path)
    assert "about:blank" not in output
    assert [text for text in printed if text not in output] == []


def excerpt(reply, shown):
    """The parts of the reply that are shown, rounded as they are there."""
    if isinstance(shown, dict):
        return {key: excerpt(reply[key], value) for key, value in shown.items()}
    if isinstance(reply, list):
        return [excerpt(item, None) for item in reply]
    return round(reply, 4) if isinstance(reply, float) else reply


def assert_shows_the_real_reply(page, server, folder):
    (shown,) = map(json.loads, blocks(page, "json"))
    reply = json.loads(run(blocks(page, "sh"), "sh", server, folder))
    assert excerpt(reply, shown) == shown


def test_the_readme_shows_its_examples_real_reply(server, tmp_path):
    assert_shows_the_real_reply("../README.md", server, tmp_path)


def test_the_worked_example_of_scoring_runs(server, tmp_path):
    run(blocks("examples/scoring.md", "python"), "python", server, tmp_path)
    assert (tmp_path / "scoring.png").stat().st_size
    assert_shows_the_real_reply("examples/scoring.md", server, tmp_path)


def test_every_setting_is_in_a_table():
    pages = (ROOT / "docs/operations.md").read_text() + (ROOT / "docs/limits.md").read_text()
    listed = set(re.findall(r"^\| `([A-Z_]+)` ", pages, re.M))
    assert listed == {name.upper() for name in Settings.model_fields}


def test_every_route_is_listed(server):
    page = (ROOT / "docs/http.md").read_text()
    paths = server.http.get("/openapi.json").json()["paths"]
    routes = [f"`{method.upper()} {path}`" for path in paths for method in paths[path]]
    assert [route for route in routes if route not in page] == []


def test_the_calling_service_finds_the_api_of_the_compose_file():
    (caller,) = yaml.safe_load(blocks("integration.md", "yaml")[0])["services"].values()
    services = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]
    (api,) = caller["depends_on"]
    assert caller["environment"]["EMSERVICE_URL"] == f"http://{api}:{services[api]['command'][-1]}"
