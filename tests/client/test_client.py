"""`emservice.Client` against the real service, and against the engine in this process."""

import subprocess
import sys
from collections import Counter
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler

import numpy as np
import pandas as pd
import polars as pl
import pytest

import emcore
import emservice
from tests.support import jobs
from tests.support.clients import serving
from tests.support.samples import tables

GAUSSIAN = {"type": "gaussian", "components": 2}
CHAIN = GAUSSIAN | {"switching": "markov"}


@pytest.fixture(scope="module")
def client(server):
    with emservice.Client(server.url) as client:
        yield client


def cases():
    geyser, growth, customers = (tables()[name] for name in ("geyser", "growth", "customers"))
    sizes = pd.Categorical(np.resize(["small", "large", "huge"], 300), ["small", "large", "huge"])
    texts = customers.assign(
        size=sizes, cohort=np.resize(["2024-01-01", "2024-02-01", None, "2024-03-01"], 300)
    )
    line = {"type": "regression", "components": 2, "target": "spend", "predictors": ["size", "visits"]}
    levels = {"type": "categorical", "components": 2, "columns": ["cohort", "price", "speed"]}
    periods = growth.set_index(pd.PeriodIndex(growth.pop("month"), freq="M"))
    return {
        "array": (geyser.to_numpy(), GAUSSIAN | {"components": [1, 2]}, {}),
        "records": (geyser.to_dict("records"), GAUSSIAN, {"init": {"weights": np.array([0.4, 0.6])}}),
        "polars": (pl.from_pandas(geyser), GAUSSIAN, {"standard_errors": True}),
        "named index": (geyser.rename_axis("number"), GAUSSIAN, {}),
        "index as time": (periods[::-1], CHAIN, {"time": "month"}),
        "ordered levels": (texts, line, {}),
        "numbers as levels": (texts.astype({"returns": "category"}), line | {"predictors": ["returns"]}, {}),
        "polars levels": (pl.from_pandas(texts), line, {}),
        "levels like dates": (texts, levels, {}),
    }


@pytest.mark.parametrize("name", cases())
def test_a_fit_is_the_engines(client, name):
    data, model, options = cases()[name]
    there, here = client.fit(data, model, **options), emcore.fit(data, model, **options)
    for field in ("model", "parameters", "standard_errors", "log_likelihood", "state", "warnings"):
        assert there.to_dict()[field] == here.to_dict()[field]
    assert there.predict(data).to_dict() == here.predict(data).to_dict()


def test_errors_keep_their_cause(client):
    backwards = tables()["growth"].set_index("month")[::-1]
    with pytest.raises(emservice.InputError, match="run backwards"):
        client.fit(backwards, CHAIN)
    with pytest.raises(emservice.Refused, match="Did you mean 'tolerance'") as caught:
        client.fit(jobs.blobs(), GAUSSIAN, tolerence=1)
    assert (caught.value.status, caught.value.pointer) == (422, "/tolerence")
    for find in (lambda: client.job(".."), client.model("../datasets").job, client.model("?").history):
        with pytest.raises(emservice.NotFound, match="There is no"):
            find()


def test_a_file_is_uploaded_with_its_notices(client, tmp_path):
    path = tmp_path / "geyser.csv"
    path.write_text("Geyser log\n\n" + tables()["geyser"].to_csv(index=False))
    with pytest.warns(UserWarning, match="Passed over line 1"):
        assert client.fit(path, GAUSSIAN).observations == len(tables()["geyser"])
    assert client.upload(path, footer=2).rows == len(tables()["geyser"]) - 2


def test_a_job_is_followed_and_canceled(client):
    spec = jobs.lasting(name="followed")
    job = client.submit(spec.pop("data")["columns"], **spec)
    try:
        assert [step["iteration"] for step, _ in zip(job.follow(), range(3), strict=False)] == [1, 2, 3]
        with pytest.raises(TimeoutError, match="still"):
            job.result(timeout=0)
    finally:
        job.cancel()
    with pytest.raises(emservice.FitError, match="canceled"):
        client.job(job.id).result()
    assert [(own.id, own.status) for own in client.jobs(search="FOLLOW")] == [(job.id, "canceled")]


def test_a_name_scores_new_rows_as_the_fit_does(client, monkeypatch):
    growth, model = tables()["growth"], client.model("team/growth 1.0")
    first, second = (client.submit(growth[:rows], CHAIN, time="month") for rows in (200, 300))
    fit, new = first.result(), growth[200:].set_index("month")[::-1]
    second.result()
    model.promote(first)
    model.promote(second.id)
    model.rollback()
    assert (model.job().id, model.history()) == (first.id, [second.id])
    assert model.name in [own.name for own in client.models()]
    named = {"job": first.id}
    assert model.evaluate(new, "end") == fit.evaluate(new, "end") | named
    assert model.forecast(3) == fit.forecast(3).to_dict() | named
    for cells in (emservice.data.INLINE_CELLS, 1):
        monkeypatch.setattr(emservice.data, "INLINE_CELLS", cells)
        for rows in (new, new.to_numpy()):
            assert model.predict(rows)["probabilities"] == fit.predict(rows).probabilities.tolist()


@contextmanager
def lossy_proxy(server):
    """Passes on every request, but loses the first reply to each, and answers the second with a 502."""
    tries = Counter()

    class Handler(BaseHTTPRequestHandler):
        def forward(self):
            content = self.rfile.read(int(self.headers.get("content-length", 0)))
            reply = server.http.request(self.command, self.path, content=content, headers=dict(self.headers))
            tries[self.path] += 1
            if tries[self.path] > 1:
                self.send_response_only(502 if tries[self.path] == 2 else reply.status_code)
                self.end_headers()
                self.wfile.write(reply.content)

        do_GET = do_POST = forward

    with serving(Handler) as origin:
        yield origin


def test_lost_replies_make_no_second_job(server, client):
    with lossy_proxy(server) as url:
        with pytest.raises(emservice.Unavailable, match="Cannot reach"):
            emservice.Client(url, patience=0).models()
        assert emservice.Client(url).fit(jobs.blobs(), GAUSSIAN, name="once").converged
    assert len(list(client.jobs(name="once"))) == 1
    assert len({client.submit(jobs.blobs(), GAUSSIAN, idempotency_key="mine").id for _ in range(2)}) == 1


def test_the_import_is_light():
    code = "import sys, emservice; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert not loaded & {"numpy", "pyarrow", "numba", "fastapi", "celery", "service", "worker"}
