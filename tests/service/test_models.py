"""Named models over HTTP."""

import runpy
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path
from threading import Event
from urllib.parse import quote

import pytest

from tests.support import jobs
from tests.support.jobs import refusal

ROWS = {"data": {"rows": [[0.5, 1.5], [4.0, 3.0]]}}
CHAIN = {"type": "gaussian", "components": 2, "switching": "markov"}


@pytest.fixture(scope="module")
def two(server):
    return [jobs.fitted(server.http, jobs.small(seed, model=CHAIN))["id"] for seed in (1, 2)]


def point(http, name, job_id):
    return http.put(f"/v1/models/{quote(name, safe='')}", json={"job": job_id})


def test_a_name_answers_as_its_job_does_and_rolls_back(server, two):
    http = server.http
    for job_id, history in [(two[0], []), (two[1], [two[0]]), (two[1], [two[0]]), (two[0], [two[1]])]:
        model = point(http, "rolled", job_id).json()
        assert (model["job"], [own["job"] for own in model["history"]]) == (job_id, history)
        assert model == http.get("/v1/models/rolled").json()
        assert model in http.get("/v1/models").json()["items"]
        for route, body in [("predict", ROWS), ("evaluate", ROWS), ("forecast", {"steps": 2})]:
            direct = http.post(f"/v1/jobs/{job_id}/{route}", json=body).raise_for_status().json()
            assert http.post(f"/v1/models/rolled/{route}", json=body).json() == direct | {"job": job_id}
    file = http.post("/v1/models/rolled/predict?format=csv", json=ROWS)
    assert file.headers["Emservice-Job"] == two[0]
    assert file.text == http.post(f"/v1/jobs/{two[0]}/predict?format=csv", json=ROWS).text
    assert '"rolled"' in refusal(http.delete(f"/v1/jobs/{two[0]}"), 409)["detail"].replace("'", '"')
    assert [http.delete("/v1/models/rolled").status_code for _ in range(2)] == [204, 204]
    refusal(http.get("/v1/models/rolled"), 404)
    refusal(http.post("/v1/models/rolled/predict", json=ROWS), 404)


@pytest.mark.parametrize("name", ["a/b", "a/predict", "../jobs", "é 名 %41 ?#&", "{x}:*", '"<b>"'])
def test_any_text_is_a_name(server, two, name):
    path = f"/v1/models/{quote(name, safe='')}"
    assert point(server.http, name, two[0]).json()["name"] == server.http.get(path).json()["name"] == name
    assert server.http.post(f"{path}/predict", json=ROWS).json()["job"] == two[0]


def test_bad_names_and_jobs_are_refused(server, two):
    for name in ("line\n", "\0", " ", "...", "x" * 201):
        assert "printable" in refusal(point(server.http, name, two[0]), 422)["detail"]
    assert refusal(point(server.http, "m", "absent"), 422)["errors"][0]["pointer"] == "/job"
    assert "Did you mean" in refusal(server.http.put("/v1/models/m", json={"jobs": two[0]}), 422)["detail"]


def test_a_fit_starts_from_a_name(server, two):
    point(server.http, "start", two[1])
    by_name, by_job = (
        jobs.fitted(server.http, jobs.small(model=CHAIN, init=init, max_iterations=1))["result"]
        for init in ({"model": "start"}, {"job": two[1]})
    )
    assert by_name == by_job
    reply = server.http.post("/v1/jobs", json=jobs.small(init={"model": "absent"}))
    assert refusal(reply, 422)["errors"][0]["pointer"] == "/init/model"


def test_every_answer_is_one_jobs_while_the_name_moves_and_its_last_job_is_deleted(server):
    http, done = server.http, Event()
    ids = [jobs.fitted(http, jobs.small(seed, starts=1))["id"] for seed in range(6)]
    wanted = {own: http.post(f"/v1/jobs/{own}/predict", json=ROWS).json() | {"job": own} for own in ids}
    point(http, "moving", ids[0])

    def ask():
        while not done.is_set():
            answer = http.post("/v1/models/moving/predict", json=ROWS).raise_for_status().json()
            assert answer == wanted[answer["job"]]

    with ThreadPoolExecutor(3) as pool:
        askers = [pool.submit(ask) for _ in range(3)]
        try:
            for old, new in pairwise(ids):
                point(http, "moving", new)
                assert http.delete(f"/v1/jobs/{old}").status_code == 204
                assert http.post("/v1/models/moving/predict", json=ROWS).json() == wanted[new]
        finally:
            done.set()
    for asker in askers:
        asker.result()


def test_the_example_promotes_only_the_better_refit(server, monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", ["retrain.py", server.url])
    runpy.run_path(str(Path(__file__).parents[2] / "examples/retrain.py"), run_name="__main__")
    second, third, scored = capsys.readouterr().out.splitlines()
    model = server.http.get("/v1/models/plant").json()
    assert (second.split()[-1], third.split()[-1], len(model["history"])) == ("promoted", "kept", 1)
    assert scored == f"job {model['job']} puts the rows in the modes [0, 1]"
