"""The list of jobs and a job's page, in a real browser."""

import json
import re
from datetime import UTC, datetime, timedelta
from urllib.parse import parse_qs, urlsplit

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

from tests.support import jobs
from tests.support.browsing import choose, expect_plot, field, job_on, skip_plots, submit, upload
from tests.support.clients import proxy
from tests.support.processes import Server
from tests.support.samples import tables

TABLES = tables()


@pytest.fixture(scope="module")
def finished(server):
    """Two means that differ in their fifth digit."""
    pressure = np.random.default_rng(0).normal([1013.1] * 300 + [1013.4] * 100, 0.04)
    return jobs.fitted(server.http, jobs.small(data=jobs.inline({"p": pressure}), standard_errors=True))


def download(page, button):
    with page.expect_download() as started:
        page.get_by_role("button", name=button).click()
    return started.value.path()


def answer(page, pattern, content):
    page.route(pattern, lambda route: route.fulfill(json=content))


def test_from_a_file_to_its_fit_with_keys_and_under_a_proxys_prefix(page, server, launch, tmp_path):
    keys = "ann:anns-long-secret,ann:anns-reading-secret:read,bob:bobs-long-secret"
    data = server.folder / "data"  # a second API, for the shared server's workers
    shared = {"redis_url": f"unix://{(data / 'redis.sock').resolve()}", "storage_url": data / "files"}
    (tmp_path / "sources/ann").mkdir(parents=True)
    TABLES["plant"].to_parquet(tmp_path / "sources/ann/plant.parquet")
    server = launch(
        Server, role="api", root_path="/em", api_keys=keys, sources_url=tmp_path / "sources", **shared
    ).ready()
    column, name = "<img src=x onerror=alert(1)>", "</title><script>alert(2)</script><i>job</i>"

    def enter(key):
        page.get_by_label("API key").fill(key)
        page.get_by_role("button", name="Continue").click()

    with proxy(server, "/em", strips=True) as origin:
        page.goto(f"{origin}/em/#/new")
        enter("wrong")
        expect(page.get_by_text("did not accept")).to_be_visible()
        enter("anns-long-secret")
        choose(page, {"Or fit Parquet in place": "plant.parquet"})
        page.keyboard.press("Tab")
        expect(page.get_by_role("status")).to_have_text("400 rows, 2 columns.")
        upload(page, TABLES["geyser"].rename(columns={"wait": column}).to_csv(index=False), "<i>file<i>.csv")
        choose(page, {"Job name": name, "Components": "1-2"})
        assert page.locator("main i, img[src=x]").count() == 0
        submit(page)
        job = job_on(page, server.client("anns-long-secret"))
        result = job["result"]
        expect(page.locator("h1")).to_contain_text(name)
        expect(page.locator(".figures")).to_contain_text(f"{result['log_likelihood']:,.3f}")
        mean, error = result["parameters"]["means"][0][1], result["standard_errors"]["means"][0][1]
        expect(page.get_by_role("row", name=f"mean {column}")).to_contain_text(f"{mean:.2f} ± {error:.2f}")
        expect(field(page, "Candidates").locator("tr.chosen")).to_contain_text(f"{result['bic']:,.2f}")
        expect_plot(page)
        assert page.locator("main i, main script, img[src=x]").count() == 0
        assert json.loads(download(page, "Result JSON").read_text()) == result
        assert len(pd.read_csv(download(page, "Predictions CSV"))) == 272

        skip_plots(page)
        page.get_by_role("button", name="Change key").click()
        enter("anns-reading-secret")
        assert download(page, "Plot PNG").read_bytes().startswith(b"\x89PNG")
        expect(
            page.locator("a:visible, button:visible").filter(
                has_text=re.compile("Delete|Cancel|New fit|again")
            )
        ).to_have_count(0)
        page.get_by_role("link", name="Jobs").click()
        expect(page.get_by_role("link", name=name)).to_be_visible()
        page.get_by_role("link", name="API").click()
        expect(page).to_have_url(f"{origin}/em/docs")

    own = f"jobs/{job['id']}"
    preview = f"dashboard/preview?dataset={job['spec']['data']['dataset']}"
    for path in (f"{own}/plot", f"{own}/estimates", f"dashboard/{own}/recent", preview):
        assert server.client().get(f"/v1/{path}").status_code == 401
        assert server.client("bobs-long-secret").get(f"/v1/{path}").status_code == 404
    for key, status in (("bobs-long-secret", 404), ("anns-reading-secret", 403)):
        assert server.client(key).post(f"/v1/dashboard/{own}/data").status_code == status


def test_digits_follow_the_standard_error_or_the_spread(page, server, finished):
    skip_plots(page)
    page.goto(f"{server.url}/#/jobs/{finished['id']}")
    means, errors = (np.ravel(finished["result"][key]["means"]) for key in ("parameters", "standard_errors"))
    cells = [f"{mean:,.4f} ± {error:.4f}" for mean, error in zip(means, errors, strict=True)]
    expect(page.get_by_role("row", name="mean p").get_by_role("cell")).to_have_text(["mean p", *cells])

    rows = [
        ("mean p", "plain", [5_000_013.1234, 20.5], ["5,000,013.123", "20.50"]),
        ("sd p", "spread", [0.04, 3], ["0.04000", "3.000"]),
        ("rate", "plain", [3e-9, 0], ["3.000e-9", "0"]),
        ("y ~ x", "plain", [1.00001, 1.00004], ["1.000010", "1.000040"]),
        ("transition", "probability", [1.9e-11, 1 - 1.9e-11], ["< 0.0001", "> 0.9999"]),
        ("expected stay", "duration", [7_938_089_432, 12.34], ["longer than the data", "12.3"]),
    ]
    listed = [
        {"label": own[0], "form": own[1], "values": own[2], "standard_errors": [None] * 2} for own in rows
    ]
    answer(page, "**/estimates", {"title": "", "complete": True, "headings": ["a", "b"], "rows": listed})
    page.reload()
    expect(field(page, "Estimates").get_by_role("cell")).to_have_text(
        [text for own in rows for text in (own[0], *own[3])]
    )


def test_a_series_has_a_forecast_and_suits_a_phone(page, server):
    model = {
        "type": "regression",
        "components": 2,
        "target": "y",
        "lags": {"y": 1, "u": 1},
        "switching": "markov",
        "predictors": ["t"],
    }
    table = TABLES["plant"].assign(unit=["a"] * 200 + ["b"] * 200, t=range(0, 800, 2))
    job = jobs.fitted(
        server.http,
        {"data": jobs.inline(table), "model": model, "sequence": "unit", "time": "t", "starts": 2},
    )
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto(f"{server.url}/#/jobs/{job['id']}")
    expect(field(page, "Future u")).to_have_value(str(table["u"][199]))
    choose(page, {"Series": "b", "Steps ahead": "3", "Future u": "1, -2"})
    page.keyboard.press("Enter")
    asked = {"steps": 3, "series": "b", "data": {"columns": {"u": [1, -2, -2], "t": [800, 802, 804]}}}
    mean = server.http.post(f"/v1/jobs/{job['id']}/forecast", json=asked).json()["mean"]["y"]
    page.get_by_text("As numbers").click()
    shown = field(page, "Forecast").locator("td:nth-child(2)")
    expect(shown).to_have_text([re.compile(".")] * 2 + [f"{mean[2]:.2f}"])
    assert list(map(float, shown.all_inner_texts())) == pytest.approx(mean, abs=0.005)
    expect(field(page, "Forecast of y").locator("polyline")).to_have_count(2)

    expect_plot(page)
    assert page.get_by_alt_text("Plot of the fit").evaluate("own => own.width / own.naturalWidth") > 0.85
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    page.set_viewport_size({"width": 300, "height": 800})
    assert (
        field(page, "Estimates").locator(".scroll").evaluate("own => (own.scrollLeft = 999, own.scrollLeft)")
        > 0
    )
    assert page.get_by_role("cell", name="y ~ u[-1]").bounding_box()["x"] > 0


def test_scores_of_tests_and_rival_optima_are_shown(page, server, finished):
    (row,), (winner, *_) = finished["result"]["candidates"], finished["result"]["optima"]
    test = {"components": 1, "chosen": False, "against": 2, "likelihood_ratio": 31.5, "p_value": 0.01}
    rival = {"log_likelihood": winner["log_likelihood"] + 2, "times_found": 3, "agreement": 0.4}
    optima = [winner, rival | {"passed_over": "Set `ranking`."}]
    result = finished["result"] | {
        "criterion": "bootstrap",
        "candidates": [row | test, row],
        "optima": optima,
    }
    skip_plots(page)
    answer(page, f"**/jobs/{finished['id']}", finished | {"result": result})
    page.goto(f"{server.url}/#/jobs/{finished['id']}")
    expect(field(page, "Candidates")).to_contain_text("231.50")
    expect(field(page, "Candidates").locator("td").nth(1)).to_have_text("0.010")
    expect(field(page, "Optima")).to_contain_text("2.00030.40Set “Ranking”.")


def test_the_list_keeps_its_place_and_its_rows_usable(page, server, finished):
    page.clock.install(time=datetime.now(UTC) - timedelta(minutes=5))
    names = ["  ", "x" * 1000, *(f"Batch {number}" for number in range(48))]
    items = [
        finished | {"id": f"j{n}", "name": name, "status": "running", "spent_seconds": 12.5}
        for n, name in enumerate(names)
    ]
    items[-1]["id"] = finished["id"]
    skip_plots(page)
    answer(page, "**/v1/jobs?limit=50", {"items": [], "next": None})
    answer(page, "**/v1/jobs?limit=50&status=running&search=bat", {"items": items[:1], "next": "7"})
    answer(page, "**/v1/jobs?limit=50&status=running&search=bat&cursor=7", {"items": items, "next": None})
    page.goto(server.url)
    choose(page, {"Status": "running", "Search": "bat"})
    page.get_by_role("link", name="Older").click()
    assert page.get_by_role("row", name="xxx").bounding_box()["height"] < 200
    expect(page.get_by_role("row", name="j0")).to_contain_text("12.5 s")

    last = page.get_by_role("link", name="Batch 47")
    last.focus()
    last.evaluate("own => getSelection().selectAllChildren(own)")
    items[-1]["spent_seconds"] = 14
    page.clock.fast_forward(2000)
    expect(page.get_by_role("row", name="Batch 47")).to_contain_text("14.0 s")
    assert page.evaluate("String(getSelection())") == "Batch 47"
    scrolled = page.evaluate("scrollY")
    page.keyboard.press("Enter")
    job_on(page, server.http)
    page.go_back()
    expect(last).to_be_in_viewport()
    expect(field(page, "Search")).to_have_value("bat")
    assert page.evaluate("scrollY") == scrolled > 0


def test_the_curve_is_one_run_fetched_in_increments(page, server, finished):
    steps = [(0, 2, n, -50.0 + n) for n in range(4)] + [(1, 3, n, -90.0 + n) for n in range(3)]
    steps += [(2, 1, n, -99.0) for n in range(2)]
    keys = ("run", "components", "iteration", "log_likelihood")
    items, asked = [{"phase": "search", **dict(zip(keys, own, strict=True))} for own in steps], []

    def progress(route):
        asked.append(after := int(parse_qs(urlsplit(route.request.url).query)["after"][0]))
        route.fulfill(json={"items": items[after:][:5], "next": str(min(after + 5, len(items)))})

    latest = {"phase": "cv", "components": 3, "iteration": 4, "log_likelihood": None}
    running = {"status": "running", "finished_at": None, "result": None, "progress": latest}
    answer(page, f"**/jobs/{finished['id']}", finished | running)
    page.route("**/progress?*", progress)
    page.goto(f"{server.url}/#/jobs/{finished['id']}")
    expect(page.get_by_text("Run 2 of the search, with 3 components")).to_be_visible()
    expect(page.get_by_text("Cross-validating 3 components: 4 fits done")).to_be_visible()
    assert len(page.locator(".curve polyline").get_attribute("points").split()) == 3
    assert asked[:2] == [0, 5]


def test_a_running_job_keeps_focus_and_can_be_canceled(page, server):
    job_id = jobs.submit(server.http, jobs.lasting(name="A Lasting job"))
    try:
        page.goto(f"{server.url}/#/?search=lasting+JOB")
        expect(page.locator("tbody a")).to_have_text(["A Lasting job"])
        page.locator("tbody a").click()
        curve = page.locator(".curve polyline")
        expect(curve).to_have_attribute("points", re.compile(" "))
        page.get_by_role("button", name="Cancel").focus()
        page.locator("dt").evaluate("own => getSelection().selectAllChildren(own)")
        expect(curve).not_to_have_attribute("points", curve.get_attribute("points"))
        assert page.evaluate("String(getSelection())") == "Running for"
        page.keyboard.press("Enter")
        expect(page.locator("h1 .status")).to_have_text("canceled")
        page.get_by_role("button", name="Delete").click()
        expect(page.get_by_text("No jobs here")).to_be_visible()
    finally:
        server.http.delete(f"/v1/jobs/{job_id}")


def test_it_recovers_from_requests_that_hang_or_fail(page, server, finished):
    page.clock.install()
    skip_plots(page)
    held, path = [], f"**/jobs/{finished['id']}"
    page.route(path, lambda route: None)
    for view in ("estimates", "plot?*"):
        page.route(f"**/{view}", lambda route: route.fulfill(status=503, json={"detail": "Busy."}), times=1)
    with page.expect_request(path):
        page.goto(f"{server.url}/#/jobs/{finished['id']}")
    page.clock.fast_forward(6000)
    expect(page.get_by_role("alert")).to_have_text("The service is not answering. Trying again…")
    page.unroute(path)
    page.clock.fast_forward(12_000)
    expect(page.get_by_role("row", name="mean p")).to_be_visible()
    expect_plot(page)
    expect(page.get_by_role("alert")).to_have_count(0)

    page.route("**/result", lambda route: held.append(route))
    with page.expect_request("**/result"):
        page.get_by_role("button", name="Result JSON").click()
    answer(page, "**/jobs/gone", finished | {"status": "queued", "finished_at": None, "result": None})
    page.evaluate("location.hash = '#/jobs/gone'")
    expect(page.get_by_role("alert")).to_contain_text("deleted elsewhere")  # its progress is not found
    expect(page.locator("h1 .status")).to_have_text("deleted")
    with page.expect_download():
        held.pop().continue_()
