"""`labels`, `fixed` and a partial `init` through a job and through the command."""

import io
import json

import numpy as np
import pandas as pd

from tests.support import forks, jobs
from tests.support.jobs import refusal
from tests.support.processes import environment

SIZES = np.tile([10, 2, 20], 40) + np.random.default_rng(0).normal(size=120)
COLUMNS = {"size": SIZES.tolist(), "kind": ["adult", "young", None] * 3 + [None] * 111}
SPEC = {
    "data": {"columns": COLUMNS},
    "model": {"type": "gaussian", "components": 3},
    "labels": "kind",
    "fixed": {"means": [None, None, [20]]},
    "init": {"weights": [0.3, None, None]},
}
LABELS = ["adult", "young", None] * 40


def test_a_job_gives_the_engines_result_and_predicts_labels(server):
    job = jobs.fitted(server.http, SPEC)
    assert job["result"] == jobs.local_result(SPEC)
    route = f"/v1/jobs/{job['id']}"
    assert server.http.get(f"{route}/predictions?offset=30&limit=50").json()["label"] == LABELS[30:80]
    table = pd.read_csv(io.BytesIO(server.http.get(f"{route}/predictions?format=csv").content))
    assert table["label"].fillna("").tolist() == [own or "" for own in LABELS]
    new = {"data": {"rows": [{"size": 2}, {"size": 9}]}}
    assert server.http.post(f"{route}/predict", json=new).json()["label"] == ["young", "adult"]


def test_a_wrong_entry_is_refused_before_the_job_is_queued(server):
    reply = server.http.post("/v1/jobs", json=SPEC | {"fixed": {"weights": [0.7, 0.7, None]}})
    assert refusal(reply, 422)["errors"][0]["pointer"] == "/fixed/weights"


def test_the_command_takes_labels_and_a_spec_with_fixed(tmp_path):
    pd.DataFrame(COLUMNS).to_csv(tmp_path / "animals.csv", index=False)
    (tmp_path / "spec.json").write_text(json.dumps({"fixed": SPEC["fixed"]}))
    command = "fit animals.csv -k 3 --labels kind --spec spec.json --predictions out.parquet"
    done = forks.run(command.split(), tmp_path, environment())
    assert done.returncode == 0, done.stderr
    assert "20.000 (0)" in done.stdout
    assert pd.read_parquet(tmp_path / "out.parquet")["label"].fillna("").tolist() == [
        own or "" for own in LABELS
    ]
