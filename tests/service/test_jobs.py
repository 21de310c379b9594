"""A job's life over HTTP, through real Redis and worker processes."""

import secrets
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import jobs
from tests.support.jobs import refusal


def test_a_job_gives_what_the_engine_gives(server):
    spec = jobs.small(name="first")
    reply = server.http.post("/v1/jobs", json=spec)
    assert reply.status_code == 202
    job = server.http.get(reply.headers["Location"], headers=jobs.WAIT).json()
    assert job["result"] == jobs.local_result(spec)
    assert job["result"] == server.http.get(reply.headers["Location"] + "/result").json()
    assert job["spec"] == {"model": spec["model"], "name": "first"}
    assert (job["name"], job["status"], job["attempts"], job["error"]) == ("first", "succeeded", 1, None)
    assert job["created_at"] <= job["started_at"] <= job["finished_at"]
    assert job["summary"] == {
        "converged": True,
        "log_likelihood": job["result"]["log_likelihood"],
        "components": 2,
        "warnings": [],
    }


def test_every_form_of_data_gives_the_same_fit(server):
    columns = jobs.small()["data"]["columns"]
    columns["x1"][3] = None
    rows = [list(row) for row in zip(*columns.values(), strict=True)]
    objects = [{name: cell for name, cell in zip(columns, row, strict=True) if cell} for row in rows]
    forms = [
        {"columns": columns},
        {"rows": rows},
        {"rows": rows, "names": list(columns)},
        {"rows": objects},
        {"dataset": jobs.upload(server.http, columns)},
    ]
    results = [jobs.fitted(server.http, jobs.small(data=form))["result"] for form in forms]
    assert all(result == results[0] for result in results)


def test_a_wait_that_runs_out_is_a_202_and_cancel_is_final(server):
    reply = server.http.post("/v1/jobs", json=jobs.lasting(), headers={"Prefer": "respond-async, wait=0.2"})
    assert reply.status_code == 202
    path = reply.headers["Location"]
    jobs.under_way(server.http, reply.json()["id"])
    assert "running" in refusal(server.http.get(f"{path}/result"), 409)["detail"]
    first, again = (server.http.post(f"{path}/cancel").json() for _ in range(2))
    assert first == again and first["status"] == "canceled"
    refusal(server.http.get(f"{path}/predictions"), 409)


def test_delete_stops_a_job_and_is_safe_to_repeat(server):
    job_id = jobs.submit(server.http, jobs.lasting())
    jobs.under_way(server.http, job_id)
    assert [server.http.delete(f"/v1/jobs/{job_id}").status_code for _ in range(2)] == [204, 204]
    for route in ("", "/result", "/progress", "/events", "/predictions"):
        refusal(server.http.get(f"/v1/jobs/{job_id}{route}"), 404)


def test_a_timeout_fails_the_job_and_says_so(server):
    job = jobs.ended(server.http, jobs.submit(server.http, jobs.lasting(timeout_seconds=0.3)))
    assert (job["status"], job["error"]["code"]) == ("failed", "timeout")
    assert "timeout_seconds of 0.3" in job["error"]["message"]


def test_retries_under_one_key_make_one_job(server):
    headers = {"Idempotency-Key": secrets.token_hex()}
    spec = jobs.small()

    def post(body):
        return server.http.post("/v1/jobs", json=body, headers=headers)

    with ThreadPoolExecutor(8) as clients:
        replies = list(clients.map(post, [spec, dict(reversed(spec.items()))] * 4))
    assert len({reply.json()["id"] for reply in replies}) == 1
    assert jobs.ended(server.http, replies[0].json()["id"])["attempts"] == 1
    assert "Idempotency-Key" in refusal(post(jobs.small(seed=5)), 422)["detail"]


def test_a_list_is_newest_first_and_pages_through_its_filters(server):
    name = f"<b>{secrets.token_hex(4)}: * é"
    ids = [jobs.fitted(server.http, jobs.small(name=name))["id"] for _ in range(3)]
    canceled = jobs.submit(server.http, jobs.lasting(name=name))
    server.http.post(f"/v1/jobs/{canceled}/cancel")

    def listed(**query):
        return server.http.get("/v1/jobs", params=query).json()

    first = listed(name=name, status="succeeded", limit=2)
    second = listed(name=name, status="succeeded", limit=2, cursor=first["next"])
    assert [job["id"] for job in first["items"] + second["items"]] == ids[::-1]
    assert second["next"] is None and "result" not in first["items"][0]
    assert listed(limit=1)["items"][0]["id"] == listed(status="canceled")["items"][0]["id"] == canceled


def test_init_from_a_job_starts_where_that_one_ended(server):
    first = jobs.fitted(server.http, jobs.small())
    second = jobs.fitted(server.http, jobs.small(init={"job": first["id"]}))
    assert second["result"]["trace"][0] == pytest.approx(first["result"]["log_likelihood"], abs=1e-8)
    assert second["spec"]["init"] == {"job": first["id"]}


def test_metrics_count_finished_jobs(server):
    def counts():
        succeeded = jobs.metric(server.http, "jobs_finished_total", status="succeeded")
        return succeeded, jobs.metric(server.http, "job_duration_seconds_count")

    before = counts()
    job = jobs.fitted(server.http, jobs.small())
    assert counts() == (before[0] + 1, before[1] + 1)
    assert jobs.metric(server.http, "workers") == 1
    assert jobs.wait_for(lambda: f'"job": "{job["id"]}"' in server.output)
