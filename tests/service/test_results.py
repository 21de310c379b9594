"""Predictions and forecasts over HTTP equal the engine's."""

import io
import json

import numpy as np
import pandas as pd
import pytest

import emcore
from tests.support import jobs
from tests.support.jobs import refusal

LEVELS = np.repeat([0, 5, 0, 5, 0, 5], 20) + np.random.default_rng(0).normal(size=120)
SERIES = {"level": LEVELS.tolist(), "code": [f"{row:05}" for row in range(120)]}


@pytest.fixture(scope="module")
def job(server):
    model = {"type": "gaussian", "components": 2, "switching": "markov"}
    return jobs.fitted(server.http, {"data": {"columns": SERIES}, "model": model, "keep": ["code"]})


@pytest.fixture(scope="module")
def fit(job):
    return emcore.Fit.from_dict(job["result"])


@pytest.fixture
def call(server, job):
    return lambda method, route, **more: server.http.request(method, f"/v1/jobs/{job['id']}/{route}", **more)


def as_json(content):
    return json.loads(json.dumps(content))


def test_a_jobs_own_predictions_come_in_pages(call, fit):
    page = call("GET", "predictions?offset=100&limit=50").json()
    assert page == as_json(fit.predict(SERIES, state="initial").to_dict(100, 50)) | {
        "offset": 100,
        "total": 120,
    }
    assert page["kept"]["code"] == SERIES["code"][100:]
    assert call("GET", "predictions?offset=500").json()["component"] == []


@pytest.mark.parametrize("format", ["csv", "parquet"])
def test_predictions_as_a_file(call, format):
    content = io.BytesIO(call("GET", f"predictions?format={format}").content)
    table = pd.read_csv(content, dtype={"code": str}) if format == "csv" else pd.read_parquet(content)
    assert table["component"].tolist() == call("GET", "predictions").json()["component"]
    assert table["code"].tolist() == SERIES["code"]


def test_rows_fed_in_pieces_filter_as_when_fed_whole(call):
    def predict(values, **more):
        return call("POST", "predict", json={"data": {"columns": {"level": values}}} | more).json()

    values = SERIES["level"][10:30]
    first = predict(values[:9])
    second = predict(values[9:], state=first["state"])
    np.testing.assert_allclose(
        first["filtered"] + second["filtered"], predict(values)["filtered"], atol=1e-12
    )


def test_predict_gives_only_the_fields_that_are_asked_for(call):
    body = {"data": {"columns": {"level": SERIES["level"][:9]}}}
    whole, some = (call("POST", "predict", json=body | own).json() for own in ({}, {"fields": ["component"]}))
    assert some == {"component": whole["component"], "state": None, "warnings": []}
    for route, fields in (("predict", ["colour"]), ("evaluate", ["component"])):
        reply = call("POST", route, json=body | {"fields": fields})
        assert refusal(reply, 422)["errors"][0]["pointer"] == "/fields"


def test_predict_takes_a_dataset_and_a_format(server, call):
    data = {"dataset": jobs.upload(server.http, {"level": LEVELS[:7]})}
    reply = call("POST", "predict?format=csv", json={"data": data})
    assert pd.read_csv(io.BytesIO(reply.content))["row"].tolist() == list(range(7))


def test_predict_points_at_a_wrong_cell(call):
    reply = call("POST", "predict", json={"data": {"rows": [{"level": 1}, {"level": "high"}]}})
    assert refusal(reply, 422)["errors"][0]["pointer"] == "/data/rows/1/level"


def test_a_forecast(call, fit):
    reply = call("POST", "forecast", json={"steps": 4, "level": 0.5})
    assert reply.json() == as_json(fit.forecast(4, level=0.5).to_dict())
    too_far = call("POST", "forecast", json={"steps": 100_000})
    assert "EMSERVICE_MAX_FORECAST_STEPS" in refusal(too_far, 422)["detail"]
