"""A count regression with text predictors and their lags, through a job."""

import numpy as np

import emcore
from tests.support import jobs
from tests.support.jobs import refusal

RNG = np.random.default_rng(0)
SKY = RNG.choice(["sun", "rain", "snow"], 150)
CALLS = RNG.poisson(RNG.gamma(3, 2 + 3 * (SKY == "snow"))) * (RNG.random(150) > 0.2)
MODEL = {"type": "regression", "family": "negative_binomial", "target": "calls", "zero_inflated": True}
SPEC = {
    "data": {"columns": {"sky": SKY.tolist(), "calls": CALLS.tolist()}},
    "model": MODEL | {"lags": {"sky": [0, 1]}, "switching": "iid", "components": 1},
}


def test_a_job_gives_the_engines_result_and_continues_from_levels(server):
    job = jobs.fitted(server.http, SPEC)
    assert job["result"] == jobs.local_result(SPEC)
    route, fit = f"/v1/jobs/{job['id']}", emcore.Fit.from_dict(job["result"])
    new = {"sky": ["hail", "snow", "sun"]}
    seen = server.http.post(f"{route}/predict", json={"data": {"columns": new}, "state": "end"}).json()
    assert seen == fit.predict(new, "end").to_dict()
    asked = {"steps": 1, "state": seen["state"], "data": {"columns": {"sky": ["rain"]}}}
    ahead = server.http.post(f"{route}/forecast", json=asked).json()
    assert ahead == fit.forecast(1, state=seen["state"], data={"sky": ["rain"]}).to_dict()
    reply = server.http.post(f"{route}/forecast", json=asked | {"data": {"columns": new}})
    assert "never saw the level 'hail'" in str(refusal(reply, 422))
