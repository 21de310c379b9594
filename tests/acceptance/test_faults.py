"""An accepted job ends in exactly one final state, with the result of an undisturbed run."""

import signal
import time

import pytest

from tests.support import jobs
from tests.support.faults import fault_run
from tests.support.jobs import refusal
from tests.support.processes import Redis, Server, Worker, alive, wait_for


def test_a_short_fault_run(tmp_path):
    outcome = fault_run(tmp_path, count=24, rounds=1)
    assert outcome.accepted == 24
    assert (outcome.lost, outcome.stuck, outcome.wrong, outcome.extra_endings) == (0, 0, 0, 0)


def test_serve_can_be_stopped_and_killed_and_its_jobs_go_on(start_server):
    began = time.monotonic()
    server = start_server(lease_seconds=1, checkpoint_seconds=0.05, max_progress_items=10**6, threads=1)
    http, start_up = server.http, time.monotonic() - began
    # The worker may be up before the API, so the job must outlast much of a start-up.
    spec = jobs.lasting_for(min(3 + start_up / 2, 15), data=jobs.inline(jobs.blobs(70_000, gap=1)))
    dataset = jobs.upload(http, jobs.blobs())
    done = jobs.fitted(http, jobs.small(data={"dataset": dataset}))
    job_id = jobs.submit(http, spec)
    for number, code in [(signal.SIGTERM, 0), (signal.SIGKILL, -9)]:
        reached = jobs.under_way(http, job_id)["progress"]["iteration"]
        jobs.under_way(http, job_id, reached + 100)  # a graceful stop costs no attempt
        family = server.family()
        assert server.stop(number) == code
        wait_for(lambda family=family: not any(map(alive, family)), 5)
        server.start()
        server.ready()
    undisturbed = jobs.local_result(spec)
    job = jobs.ended(http, job_id)
    assert (job["attempts"], job["result"]) == (2, undisturbed)
    curve = http.get(f"/v1/jobs/{job_id}/progress?run=best").json()["items"]
    assert [item["log_likelihood"] for item in curve][-spec["max_iterations"] :] == pytest.approx(
        undisturbed["trace"][1:]
    )
    assert jobs.get(http, done["id"]) == done
    assert http.get(f"/v1/jobs/{done['id']}/predictions").json()["total"] == 272
    assert http.get(f"/v1/datasets/{dataset}").json()["rows"] == 272


def test_a_job_resumes_from_its_checkpoints_and_fails_when_three_attempts_die(launch):
    redis = launch(Redis)
    worker = launch(
        Worker, redis_url=redis.url, lease_seconds=0.5, checkpoint_seconds=0.05, log_level="debug"
    )
    http = launch(Server, role="api", redis_url=redis.url).ready().http
    job_id, reached = jobs.submit(http, jobs.lasting()), 0
    for attempt in (1, 2, 3):
        reached = jobs.under_way(http, job_id, reached + 2000, attempt)["progress"]["iteration"]
        for process in worker.pool():
            process.kill()
    job = jobs.ended(http, job_id)
    assert (job["status"], job["attempts"], job["error"]["code"]) == ("failed", 3, "worker_lost")
    assert worker.output.count("resumed after iteration") == 2
    jobs.fitted(http, jobs.small())


def test_an_outage_of_redis_is_a_503_and_a_full_redis_lets_jobs_finish(launch):
    redis = launch(Redis)
    worker = launch(Worker, redis_url=redis.url)
    http = launch(Server, role="api", redis_url=redis.url).ready().http
    spec = jobs.lasting(15_000)  # enough for the long lane
    job_id = jobs.submit(http, spec)
    jobs.under_way(http, job_id)

    redis.kill()
    for reply in (
        http.get(f"/v1/jobs/{job_id}"),
        http.post("/v1/jobs", json=jobs.small()),
        http.get("/readyz"),
    ):
        refusal(reply, 503)
        assert int(reply.headers["Retry-After"]) > 0
    assert http.get("/healthz").status_code == 200
    redis.start()
    job = jobs.ended(http, job_id)
    assert (job["status"], job["attempts"]) == ("succeeded", 1)

    worker.kill()  # the next one must start, claim and finish on a Redis that is full
    wait_for(lambda: not redis.client.info("clients")["blocked_clients"])  # or one might take a message
    queued = [jobs.submit(http, own) for own in (spec, jobs.small())]
    redis.client.config_set("maxmemory", 1)
    assert "full" in refusal(http.post("/v1/jobs", json=jobs.small()), 503)["detail"]
    assert "full" in refusal(http.post("/v1/datasets", content=b"y\n1\n2\n"), 503)["detail"]
    worker.start()
    assert jobs.ended(http, queued[0])["result"] == job["result"]
    assert jobs.ended(http, queued[1])["status"] == "succeeded"
    assert http.get("/v1/jobs?limit=1").json()["items"][0]["id"] == queued[1]
    assert http.get("/readyz").status_code == 200
    assert http.delete(f"/v1/jobs/{job_id}").status_code == 204
