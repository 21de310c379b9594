"""The form for a new fit, in a real browser."""

import io

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

from emcore.spec import validated
from service.bodies import JobSpec
from service.dashboard.choices import BY_COLUMNS, SPECS, choices
from tests.support import jobs
from tests.support.browsing import choose, field, job_on, skip_plots, submit, upload
from tests.support.samples import tables

TABLES = tables()
GEYSER = TABLES["geyser"].to_csv(index=False)


@pytest.fixture
def form(page, server):
    skip_plots(page)
    page.goto(f"{server.url}/#/new")
    return page


def alert(page):
    return page.locator("main [role=alert]")


def sent_spec(page):
    """What the form would submit, which must be a valid spec."""
    page.route("**/v1/jobs", lambda route: route.fulfill(status=422, json={"detail": "not fitted"}), times=1)
    with page.expect_request("**/v1/jobs") as sent:
        submit(page)
    expect(alert(page)).to_have_text("not fitted")
    validated(JobSpec, sent.value.post_data_json)
    return sent.value.post_data_json


def expect_mistake(page, label, words):
    submit(page)
    expect(alert(page)).to_contain_text(words)
    expect(field(page, label).and_(page.locator("[aria-invalid]"))).to_be_focused()


def expect_sample(page, text):
    expect(page.locator(".sample")).to_contain_text(text)


def test_every_field_of_every_model_is_offered():
    assert list(choices().models) == list(SPECS)
    for name, model in choices().models.items():
        ids = {own.id for own in model.fields}
        wanted = {
            f"model/{own}" for own in SPECS[name].model_fields.keys() - {"type", "switching", *BY_COLUMNS}
        }
        wanted |= JobSpec.model_fields.keys() - {"data", "model", *BY_COLUMNS}
        assert wanted - ids == (set() if SPECS[name].has_solvers else {"inner_steps"})
    solver = next(own for own in choices().models["regression"].fields if own.id == "solver")
    assert [name for name, _ in solver.choices] == ["auto", "em", "gd-em", "do-em", "aa-do-em"]


def test_an_edited_file_is_read_anew_and_the_choices_stay(form, server, tmp_path):
    file = tmp_path / "edited.csv"

    def choose_file(content):
        file.write_text(content)
        field(form, "Upload a file").set_input_files(file)
        expect(field(form, "Upload a file")).to_have_value("")  # else the same file again fires no event

    choose_file("x,y\n1,2\n3,4,5\n6,7\n8,9\n")
    expect(alert(form)).to_contain_text("Line 3 has 3 cells")
    choose_file("x,y\n1.5,2\n2.5,7\n4,1\n7,3\n")
    expect(alert(form)).to_have_count(0)
    choose(form, {"Components": "1", "Use of y": "keep", "Seed": "7"})
    choose_file("x,y\n101.5,2\n102.5,7\n104,1\n107,3\n")
    expect_sample(form, "101.5")
    choose(form, {"Family": "lognormal"})
    form.reload()
    expect(form.get_by_text("set: Seed")).to_be_visible()
    choose(form, {"Family": "gaussian"})
    submit(form)
    job = job_on(form, server.http)
    assert job["result"]["parameters"]["means"] == [[pytest.approx(103.75)]]
    assert (job["spec"]["keep"], job["spec"]["seed"], job["name"]) == (["y"], 7, "edited.csv")
    form.go_back()
    assert sent_spec(form) == job["spec"]


def test_it_shows_how_a_file_was_read_and_reads_it_otherwise(form):
    upload(
        form,
        "<b>Gäste</b>\n\nDatum;Besucher;Ort\n"
        + "".join(f"{day}.01.2024;1.9{day};NA\n" for day in range(13, 31, 2)),
    )
    expect(form.get_by_role("list", name="How the file was read")).to_contain_text("'<b>Gäste</b>'")
    expect(field(form, "Use of Datum")).to_have_value("keep")
    choose(form, {"Switching": "markov"})
    for mark, first in ((".", "2024-01-131.913missing"), (",", "2024-01-131913missing")):
        choose(form, {"Decimal mark": mark})
        expect_sample(form, first)
    choose(form, {"Missing": "n/a"})
    form.keyboard.press("Tab")
    expect_sample(form, "1913NA")
    spec = sent_spec(form)
    assert (spec["time"], spec["model"]["columns"]) == ("Datum", ["Besucher"])


def test_nothing_that_the_form_shows_is_ignored(form):
    numbers = np.random.default_rng(0).choice(90_000, 400, replace=False) + 10_000
    table = TABLES["plant"].assign(**{"Customer Number": numbers, "w": [*numbers[1:] / 7, "about 60"]})
    upload(form, table.to_csv(index_label="n"))
    expect(form.locator(".columns")).to_contain_text("line 401: expected a number, not 'about 60'")
    choose(form, {"Use of u": ""})
    spec = sent_spec(form)
    assert (spec["model"]["columns"], spec["keep"]) == (["y"], ["n", "Customer Number"])
    choose(form, {"Use of w": "fit"})
    expect_mistake(form, "Use of w", "about 60")

    choose(form, {"Use of w": "", "Family": "nonlinear"})
    expect_mistake(form, "Formula", "Fill this in")
    choose(form, {"Formula": "a * exp(u[-1])", "Parameters": "a"})
    expect_mistake(form, "Formula", "“u”, which is left out")

    choose(form, {"Family": "regression", "Use of u": "lagged"})
    expect_mistake(form, "Lags of u", "Say which lags")
    choose(form, {"Lags of u": "1", "Lags of n": "2"})
    expect_mistake(form, "Lags of n", "Only a target or a predictor")
    choose(form, {"Lags of n": "", "Components": "900"})
    expect_mistake(form, "Components", "components")
    expect(alert(form)).not_to_contain_text("/model")
    choose(form, {"Components": "2", "Degree": "two", "Seed": "-1"})
    expect_mistake(form, "Degree", "Write a number")
    choose(form, {"Degree": "1"})
    form.get_by_text("More options").click()
    expect_mistake(form, "Seed", "greater than or equal to 0")
    choose(form, {"Seed": "", "Switching": "panel", "Use of Customer Number": "keep"})
    submit(form)
    expect(alert(form)).to_contain_text("A panel needs the use “sequence”")

    form.set_viewport_size({"width": 390, "height": 800})
    use, lags = (field(form, f"{what} of u").bounding_box() for what in ("Use", "Lags"))
    assert use["width"] > 180
    assert lags["x"] + lags["width"] < 390


def test_the_controls_make_the_spec_that_they_name(form):
    upload(
        form,
        TABLES["customers"]
        .assign(shop=["a", "b", "c"] * 100)[["shop", "visits", "returns", "spend"]]
        .to_csv(index=False),
    )
    choose(form, {"Switching": "panel", "Subcomponents": "2", "Covariance": "factor", "Factors": "1-2"})
    choose(form, {"Use of returns": "switching", "Criterion": "cv", "Folds": "3"})
    spec = sent_spec(form)
    assert (spec["sequence"], spec["criterion"], spec["folds"]) == ("shop", "cv", 3)
    assert spec["model"] == {
        **{
            "type": "gaussian",
            "components": [1, 2, 3, 4],
            "columns": ["visits", "spend"],
            "subcomponents": 2,
        },
        **{
            "switching": {"type": "panel", "predictors": ["returns"]},
            "covariance": "factor",
            "factors": [1, 2],
        },
    }
    choose(form, {"Family": "regression", "Switching": "markov", "Subcomponents": "", "Components": "2"})
    choose(form, {"Use of returns": "", "Lags of spend": "1-2, 4", "Form": "mean", "Shared terms": "lags"})
    choose(form, {"Solver": "do-em", "Criterion": "bootstrap", "Replicates": "19"})
    spec = sent_spec(form)
    assert (spec["solver"], spec["replicates"], "folds" in spec) == ("do-em", 19, False)
    assert spec["model"] == {
        **{"type": "regression", "components": 2, "target": "spend", "predictors": ["visits"]},
        **{"switching": {"type": "markov"}, "lags": {"spend": [1, 2, 4]}, "form": "mean", "shared": "lags"},
    }


def test_a_state_space_goes_from_the_form_to_its_forecast(form, server):
    upload(form, TABLES["plant"][:100].to_csv(index=False))
    choose(
        form, {"Family": "state_space", "States": "1", "Use of u": "lagged", "Lags of u": "1", "Starts": "1"}
    )
    expect(field(form, "Components")).to_have_count(0)
    expect(field(form, "Covariance")).to_have_value("diag")
    submit(form)
    assert job_on(form, server.http)["result"]["inputs"] == ["u[-1]"]
    expect(form.get_by_role("row", name="effect of u[-1]")).to_be_visible()
    expect(field(form, "Future u")).to_be_visible()
    expect(field(form, "Forecast of y").locator("polygon")).to_be_visible()


SHOPS = TABLES["customers"][:90].assign(week=range(90), tried=30)
REGRESSION = {"type": "regression", "components": 1, "target": "visits", "switching": {"type": "iid"}}
MIXED = {"type": "mixed", "components": 1, "switching": {"type": "iid"}}
REFITTED = [
    {
        "model": REGRESSION
        | {"predictors": ["week"], "lags": {"spend": [2]}, "family": "poisson", "offset": "returns"}
        | {"zero_inflated": {"predictors": ["price"]}},
        "time": "week",
        "keep": ["customer_id"],
        "tolerance": 0.5,
    },
    {
        "model": MIXED
        | {
            "parts": [
                {"type": "poisson", "columns": ["returns"], "zero_inflated": True},
                {"type": "binomial", "columns": ["visits"], "trials": "tried"},
            ]
        }
    },
    {
        "model": MIXED
        | {"parts": [{"type": "gaussian", "columns": ["spend", "visits"], "covariance": "diag"}]}
    },
    {
        "model": MIXED | {"type": "gaussian", "columns": ["spend"], "covariance": ["full", "tied"]},
        "fixed": {"means": [[60]]},
        "weights": "tried",
    },
]


def test_a_job_is_fitted_again_with_one_change_and_no_other(form, server):
    for spec in REFITTED:
        job = jobs.fitted(server.http, {"data": {"columns": SHOPS.to_dict("list")}, "name": "first", **spec})
        form.evaluate("id => location.hash = `#/new?from=${id}`", job["id"])
        expect(form).to_have_url(f"{server.url}/#/new")
        choose(form, {"Components": "2"})
        sent = sent_spec(form)
        assert server.http.get(f"/v1/datasets/{sent.pop('data')['dataset']}").json()["rows"] == 90
        assert sent == spec | {"name": "first", "model": spec["model"] | {"components": 2}}


def test_uploads_and_sheets_can_all_be_found_and_the_later_choice_stands(form, server):
    first = server.http.post("/v1/datasets?name=oldest", content="x\n1.25\n2\n").json()["id"]
    for number in range(50):
        server.http.post("/v1/datasets", content=f"x\n{number}.5\n2\n")
    form.reload()
    with pd.ExcelWriter(book := io.BytesIO()) as writer:
        for name in ("north", "south"):
            pd.DataFrame({f"{name}ern": [1.5, 2.5, 4]}).to_excel(writer, sheet_name=name, index=False)
    upload(form, book.getvalue(), "one.xlsx")
    expect(field(form, "Sheet").locator("option")).to_have_text(["tell from the file", "north", "south"])
    choose(form, {"Sheet": "south"})
    expect_sample(form, "southern")
    upload(form, book.getvalue(), "another.xlsx")
    expect_sample(form, "northern")

    form.route("**/v1/datasets?name=slow*", lambda route: None)
    with form.expect_request("**/v1/datasets?name=slow*"):
        upload(form, GEYSER, "slow.csv")
    with form.expect_event("requestfailed"):
        choose(form, {"Or use an earlier upload": first})
    assert sent_spec(form)["data"] == {"dataset": first}
    expect(field(form, "Decimal mark")).to_be_disabled()
    form.get_by_role("button", name="Delete this upload").click()
    expect(form.locator(f"option[value='{first}']")).to_have_count(0)
    assert server.http.get(f"/v1/datasets/{first}").status_code == 404
