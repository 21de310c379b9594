"""The dashboard in a real browser."""

import json
import re
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from shutil import which
from threading import Thread

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect, sync_playwright

from emcore.options import Options
from emcore.spec import validated
from tests.support.samples import SLOW_OPTIONS, slow_table, tables

CHROMIUM = next(filter(None, map(which, ("chromium", "chromium-browser", "google-chrome"))), None)
pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="There is no Chromium on PATH.")
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def page(browser):
    """A tab in which no script may fail, break the page's security policy or call another host."""
    page, faults = browser.new_page(), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on(
        "console", lambda message: "Content Security Policy" in message.text and faults.append(message.text)
    )
    page.on("request", lambda request: "//127.0.0.1:" not in request.url and faults.append(request.url))
    yield page
    page.close()
    assert faults == []


def upload(page, content, name="data.csv"):
    page.get_by_role("link", name="New fit").click()
    page.get_by_label("Upload a file").set_input_files(
        {"name": name, "mimeType": "", "buffer": content.encode()}
    )


def submit(page):
    page.get_by_role("button", name="Fit", exact=True).click()


def job_on(page, http):
    expect(page.locator("h1 .status")).to_have_text("succeeded")
    return http.get(f"/v1/jobs/{page.url.rpartition('/')[2]}").json()


def expect_plot(page):
    expect(page.get_by_alt_text("Plot of the fit")).to_be_visible()
    expect(page.get_by_alt_text("Plot of the fit")).not_to_have_js_property("naturalWidth", 0)


def download(page, button):
    with page.expect_download() as started:
        page.get_by_role("button", name=button).click()
    return started.value.path()


def test_from_a_file_to_its_fit(page, server):
    page.goto(server.url)
    upload(page, tables()["geyser"].to_csv(sep=";", decimal=","), "geyser.csv")
    expect(page.get_by_text("272 rows, 2 columns")).to_be_visible()
    submit(page)
    result = job_on(page, server.http)["result"]
    expect(page.locator(".figures")).to_contain_text(f"{result['log_likelihood']:,.3f}")
    mean, error = result["parameters"]["means"][0][1], result["standard_errors"]["means"][0][1]
    expect(page.get_by_role("row", name="mean wait")).to_contain_text(f"{mean:#.4g} ± {error:#.2g}")
    expect(page.locator("tr.chosen")).to_contain_text(f"{result['bic']:,.2f}")
    expect_plot(page)
    assert json.loads(download(page, "Result JSON").read_text()) == result
    assert len(pd.read_csv(download(page, "Predictions CSV"))) == 272

    address = page.url
    page.on("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Delete").click()
    expect(page.get_by_role("heading", name="Jobs")).to_be_visible()
    page.goto(address)
    expect(page.get_by_role("alert")).to_contain_text("no job")


def test_the_form_builds_a_switching_regression(page, server):
    page.goto(server.url)
    upload(page, tables()["plant"].to_csv(index=False))
    page.get_by_label("Family").select_option("regression")
    page.get_by_label("Components").fill("2")
    page.get_by_label("Switching").select_option("markov")
    page.get_by_label("Use of u").select_option("lagged")
    page.get_by_label("Lags of u").fill("1")
    page.get_by_label("Lags of y").fill("1")
    submit(page)
    parameters = job_on(page, server.http)["result"]["parameters"]
    assert sorted(terms["y"]["u[-1]"] for terms in parameters["coefficients"]) == pytest.approx(
        [1, 2], abs=0.1
    )
    assert set(parameters["coefficients"][0]["y"]) == {"intercept", "y[-1]", "u[-1]"}
    expect_plot(page)


def test_the_form_offers_the_services_families(page, server):
    page.goto(server.url)
    upload(page, tables()["geyser"].to_csv(index=False))
    page.get_by_label("Family").select_option("gamma")
    expect(page.get_by_label("Covariance")).to_be_hidden()
    page.get_by_label("Components").fill("2")
    submit(page)
    assert np.shape(job_on(page, server.http)["result"]["parameters"]["shapes"]) == (2, 2)
    expect_plot(page)


def sent_model(page):
    """What the form would submit."""
    page.route("**/v1/jobs", lambda route: route.fulfill(status=422, json={"detail": "not fitted"}), times=1)
    with page.expect_request("**/v1/jobs") as sent:
        submit(page)
    return validated(Options, {"model": sent.value.post_data_json["model"]}).model.model_dump(
        exclude_none=True
    )


def test_the_form_has_each_familys_own_fields(page, server):
    rng = np.random.default_rng(0)
    tried, step = rng.integers(3, 9, 80), rng.gamma(2, size=80) * (rng.random(80) > 0.2)
    table = {"step": step, "angle": rng.vonmises(0, 2, 80), "tried": tried, "hit": rng.binomial(tried, 0.4)}
    page.goto(server.url)
    upload(page, pd.DataFrame(table).to_csv(index=False))
    family, covariance = page.get_by_label("Family"), page.get_by_label("Covariance")
    for name in ("auto", "VEV", "factor"):
        expect(page.get_by_role("textbox", name="Factors")).to_be_hidden()
        covariance.select_option(name)
        assert sent_model(page)["covariance"] == name
    assert sent_model(page)["factors"] == [1, 2, 3]
    family.select_option("student_t")
    expect(covariance.locator("option")).to_have_count(5)
    family.select_option("binomial")
    page.get_by_role("spinbutton", name="Trials").fill("8")
    assert sent_model(page)["trials"] == 8

    family.select_option("regression")
    expect(page.get_by_label("Zero-inflated", exact=True)).to_be_hidden()
    page.get_by_label("Distribution of the target").select_option("negative_binomial")
    page.get_by_label("Zero-inflated", exact=True).check()
    page.get_by_label("Use of step").select_option("offset")
    model = sent_model(page)
    assert (model["zero_inflated"], model["offset"], "trials" in model) == (True, "step", False)

    family.select_option("mixed")
    page.get_by_label("Components").fill("1")
    for name, use in zip(table, ("gamma+zeros", "von_mises", "trials", "binomial"), strict=True):
        page.get_by_label(f"Use of {name}").select_option(use)
    submit(page)
    assert job_on(page, server.http)["result"]["model"]["parts"] == [
        {"type": "binomial", "columns": ["hit"], "trials": "tried"},
        {"type": "gamma", "columns": ["step"], "zero_inflated": True},
        {"type": "von_mises", "columns": ["angle"]},
    ]
    expect_plot(page)


def test_the_form_builds_a_logistic_regression(page, server):
    page.goto(server.url)
    upload(page, "dose,n,dead\n" + "".join(f"{dose / 2},{20 + dose % 3},{2 * dose}\n" for dose in range(10)))
    page.get_by_label("Family").select_option("regression")
    page.get_by_label("Distribution of the target").select_option("binomial")
    page.get_by_label("Components").fill("1")
    page.get_by_label("Use of n").select_option("trials")
    submit(page)
    model = job_on(page, server.http)["result"]["model"]
    assert (model["family"], model["trials"], model["predictors"]) == ("binomial", "n", ["dose"])
    expect_plot(page)


def test_the_curve_grows_until_the_job_is_canceled(page, server):
    spec = {"data": {"columns": slow_table().to_dict("list")}, "model": {"type": "gaussian", "components": 3}}
    path = server.http.post("/v1/jobs", json=spec | SLOW_OPTIONS | {"name": "a slow job"}).headers["location"]
    try:
        page.goto(server.url)
        page.get_by_role("link", name="a slow job").click()
        curve = page.locator(".curve polyline")
        expect(curve).to_have_attribute("points", re.compile(" "))
        expect(curve).not_to_have_attribute("points", curve.get_attribute("points"))
        expect(page.locator("h1 .status")).to_have_text("running")
        page.get_by_role("button", name="Cancel").click()
        expect(page.locator("h1 .status")).to_have_text("canceled")
        assert server.http.get(path).json()["status"] == "canceled"
    finally:
        server.http.delete(path)


def test_names_full_of_html_show_as_text(page, server):
    column, name = "<img src=x onerror=alert(1)>", "</title><script>alert(2)</script><i>job</i>"
    page.goto(server.url)
    upload(page, tables()["geyser"].rename(columns={"wait": column}).to_csv(index=False), "<i>file<i>.csv")
    expect(page.get_by_role("cell", name=column, exact=True)).to_be_visible()
    page.get_by_label("Job name").fill(name)
    submit(page)
    expect(page.locator("h1")).to_contain_text(name)
    expect(page.get_by_role("cell", name=f"mean {column}")).to_be_visible()
    expect_plot(page)
    assert page.locator("main i, main script, img[src=x]").count() == 0
    page.get_by_role("link", name="Jobs").click()
    expect(page.get_by_role("link", name=name)).to_be_visible()


def test_a_broken_file_and_a_refused_fit_say_why(page, server):
    page.goto(server.url)
    upload(page, "x,y\n1,2\n3,4,5\n6,7\n8,9\n")
    expect(page.get_by_role("alert")).to_contain_text("Line 3 has 3 cells")
    upload(page, "x\n1.5\n2.5\n4\n", "mended.csv")
    page.get_by_label("Components").fill("9")
    submit(page)
    expect(page.get_by_role("alert")).to_contain_text("rows")


def test_the_form_says_how_a_file_was_read_and_can_read_it_otherwise(page, server):
    page.goto(server.url)
    upload(page, "<b>Sales</b> by region\n\nregion,y\nNA,1.5\nEMEA,2.5\nAPAC,4\nNA,3\n")
    notices = page.get_by_role("list", name="How the file was read")
    expect(page.get_by_role("status")).to_contain_text("header 3")
    expect(notices).to_contain_text("line 1 (above the table): '<b>Sales</b> by region'")
    expect(notices).to_contain_text("'NA' in 2 of 4 cells")
    page.get_by_text("Settings for reading").click()
    page.get_by_role("textbox", name="Missing").fill("n/a")
    page.keyboard.press("Tab")
    expect(page.get_by_role("row", name="region text 0")).to_be_visible()
    expect(notices).not_to_contain_text("'NA'")


def test_the_form_does_not_silently_skip_a_faulty_column_or_fit_a_row_number(page, server):
    table = tables()["geyser"].astype({"wait": object})
    table.loc[5, "wait"] = "about 60"
    page.goto(server.url)
    upload(page, table.to_csv(index=False))
    submit(page)
    expect(page.get_by_role("alert")).to_contain_text("about 60")
    upload(page, tables()["geyser"].to_csv(index_label="n"), "numbered.csv")
    expect(page.get_by_label("Use of n")).to_be_visible()
    submit(page)
    expect(page.get_by_role("alert")).to_contain_text("row number")
    page.get_by_label("exactly as listed").check()
    submit(page)
    assert job_on(page, server.http)["result"]["model"]["columns"] == ["n", "duration", "wait"]


@pytest.fixture
def proxied(start_server):
    """A service, and the address of a proxy that serves it under /em/ and nowhere else."""
    server, strays = start_server(root_path="/em"), []

    class Proxy(BaseHTTPRequestHandler):
        def do_GET(self):
            if not self.path.startswith("/em/"):
                strays.append(self.path)
                return self.send_error(404)
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            reply = server.http.request(self.command, self.path[3:], headers=dict(self.headers), content=body)
            self.send_response_only(reply.status_code)
            for name in reply.headers.keys() - {"transfer-encoding"}:
                self.send_header(name, reply.headers[name])
            self.end_headers()
            self.wfile.write(reply.content)

        do_POST = do_GET

    with ThreadingHTTPServer(("127.0.0.1", 0), Proxy) as proxy:
        Thread(target=proxy.serve_forever).start()
        yield server, f"http://127.0.0.1:{proxy.server_port}/em/"
        proxy.shutdown()
    assert strays == []


def test_it_works_under_a_proxys_prefix(proxied, page):
    server, address = proxied
    page.goto(address)
    with page.expect_response(lambda reply: reply.status == 201) as uploaded:
        upload(page, tables()["geyser"].to_csv(index=False))
    assert uploaded.value.headers["location"] == f"/em/v1/datasets/{uploaded.value.json()['id']}"
    submit(page)
    job_on(page, server.http)
    expect_plot(page)
    assert len(pd.read_csv(download(page, "Predictions CSV"))) == 272
    page.get_by_role("link", name="API").click()
    expect(page).to_have_url(f"{address}docs")


def test_with_keys_on_the_page_asks_for_one(page, start_server):
    server = start_server(api_keys="ann:anns-long-secret,bob:bobs-long-secret")
    page.goto(server.url)

    def enter(key):
        page.get_by_label("API key").fill(key)
        page.get_by_role("button", name="Continue").click()

    enter("wrong")
    expect(page.get_by_text("did not accept")).to_be_visible()
    enter("anns-long-secret")
    upload(page, tables()["geyser"].to_csv(index=False))
    submit(page)
    job = job_on(page, server.client("anns-long-secret"))
    expect_plot(page)
    assert download(page, "Plot PNG").read_bytes().startswith(b"\x89PNG")
    for view in ("plot", "estimates"):
        assert server.client().get(f"/v1/jobs/{job['id']}/{view}").status_code == 401
        assert server.client("bobs-long-secret").get(f"/v1/jobs/{job['id']}/{view}").status_code == 404
