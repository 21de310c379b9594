"""A state-space model through a job and through the command."""

import io
import json
import subprocess

import numpy as np
import pandas as pd

import emcore
from tests.emcore.systems import driven_system, model_for, simulate
from tests.support import jobs
from tests.support.jobs import refusal
from tests.support.processes import EMSERVICE, environment

DATA = simulate(driven_system(), 80, missing=0.05)
COLUMNS = {name: np.where(np.isnan(own), None, own).tolist() for name, own in DATA.items()}
SPEC = {"data": {"columns": COLUMNS}, "model": model_for(DATA, [1, 2]), "starts": 1}


def test_a_job_gives_the_engines_result_and_its_answers(server):
    job = jobs.fitted(server.http, SPEC)
    assert job["result"] == jobs.local_result(SPEC)
    assert job["summary"]["components"] == 2
    route, fit = f"/v1/jobs/{job['id']}", emcore.Fit.from_dict(job["result"])
    whole = fit.predict(DATA)
    page = server.http.get(f"{route}/predictions?offset=30&limit=20").json()
    assert page["smoothed_state"] == whole.smoothed_state[30:50].tolist()
    table = pd.read_parquet(io.BytesIO(server.http.get(f"{route}/predictions?format=parquet").content))
    assert table["filtered_variance_1"].tolist() == whole.filtered_variance[:, 1].tolist()
    row, future = {"y0": 3, "y1": None, "u0": 1}, {"u0": [0, 1]}
    state = server.http.post(f"{route}/predict", json={"data": {"rows": [row]}, "state": "end"}).json()[
        "state"
    ]
    ahead = server.http.post(
        f"{route}/forecast", json={"steps": 2, "state": state, "data": {"columns": future}}
    )
    assert ahead.json() == fit.forecast(2, state=fit.predict([row], "end").state, data=future).to_dict()
    assert server.http.get(f"{route}/estimates").json()["headings"] == ["estimate"]


def test_what_has_no_meaning_is_refused_before_the_job_is_queued(server):
    reply = server.http.post("/v1/jobs", json=SPEC | {"criterion": "icl"})
    assert refusal(reply, 422)["errors"][0]["pointer"] == "/criterion"


def test_the_flag_for_states_chooses_the_model(tmp_path):
    pd.DataFrame(DATA).to_csv(tmp_path / "plant.csv", index=False)
    words = ["fit", "plant.csv", "--states", "1-2", "--predictors", "u0", "--starts", "1", "--json"]
    done = subprocess.run(
        [EMSERVICE, *words], cwd=tmp_path, env=environment(), capture_output=True, check=True
    )
    assert json.loads(done.stdout)["model"] == model_for(DATA, 2, lags={}, covariance="diag")
