"""What the form of `data` says is believed over HTTP too."""

import numpy as np
import pytest

Z = np.arange(200) // 50 % 2
Y, X = np.random.default_rng(0).normal([4 * Z, 0 * Z])


def fitted(server, data, **spec):
    spec["model"] = {"type": "gaussian", "components": 2} | spec.get("model", {})
    return server.http.post("/v1/jobs", json={"data": data, **spec}, headers={"Prefer": "wait=60"})


@pytest.fixture(scope="module")
def predict(server):
    job = fitted(server, {"columns": {"y": Y.tolist(), "x": X.tolist()}}).json()
    return lambda data: server.http.post(f"/v1/jobs/{job['id']}/predict", json={"data": data})


def test_rows_without_names_go_by_width_and_order(predict):
    assert predict({"rows": [[4.1, 0.2]]}).json() == predict({"rows": [{"x": 0.2, "y": 4.1}]}).json()
    assert "3 columns without names" in predict({"rows": [[4.1, 0.2, 7]]}).json()["detail"]
    assert predict({"rows": [[4.1, "high"]]}).json()["errors"][0]["pointer"].startswith("/data/rows/0")


def test_a_record_may_omit_a_field_but_not_misspell_it(predict):
    answer = predict({"rows": [{"y": 4.1}]}).json()
    assert (answer["component"], answer["warnings"][0]["code"]) == ([1], "omitted_field")
    assert predict({"rows": [{"y": 4.1, "X1": 0.2}]}).status_code == 422
    assert predict({"columns": {"y": [4.1]}}).status_code == 422


def test_time_orders_the_rows(server):
    days = (np.datetime64("2020-01-01") + np.arange(200)).astype(str)
    newest_first = {"columns": {"day": days[::-1].tolist(), "y": Y[::-1].tolist()}}
    chain = {"switching": "markov"}
    assert "`time`" in fitted(server, newest_first, model=chain).json()["detail"]
    path = "/v1/jobs/" + fitted(server, newest_first, model=chain, time="day").json()["id"]
    assert server.http.post(f"{path}/forecast", json={"steps": 1}).json()["mean"]["y"][0] > 3.5
    assert np.mean(server.http.get(f"{path}/predictions").json()["component"] == Z[::-1]) > 0.98
    assert server.http.get(f"{path}/plot").status_code == 200
