"""Evaluations, cross-validation and the bootstrap over HTTP equal the engine's."""

import numpy as np
import pytest

import emcore
from tests.support import jobs

LEVELS = np.repeat([0, 5, 0, 5, 0, 5], 20) + np.random.default_rng(0).normal(size=120)
DATA = {"level": LEVELS.tolist()}
MODEL = {"type": "regression", "target": "level", "lags": {"level": 1}, "switching": "markov"}


@pytest.mark.parametrize(
    "options", [{"criterion": "cv", "folds": 2}, {"criterion": "bootstrap", "replicates": 19}]
)
def test_a_job_is_validated_shows_its_progress_and_is_evaluated(server, options):
    spec = {"model": MODEL | {"components": [1, 2]}, "starts": 2, **options}
    job, fit = jobs.fitted(server.http, {"data": {"columns": DATA}, **spec}), emcore.fit(DATA, **spec)
    assert job["result"] == fit.to_dict()

    items = server.http.get(f"/v1/jobs/{job['id']}/progress?limit=10000").json()["items"]
    done = [item["iteration"] for item in items if item["phase"] == options["criterion"]]
    assert done == list(range(1, 1 + options.get("replicates", 4)))

    later = {"level": DATA["level"][:30]}
    reply = server.http.post(
        f"/v1/jobs/{job['id']}/evaluate", json={"data": {"columns": later}, "state": "end"}
    )
    assert reply.json() == fit.evaluate(later, "end")
    reply = server.http.post(f"/v1/jobs/{job['id']}/evaluate", json={"data": {"columns": {"other": [1]}}})
    assert reply.status_code == 422
