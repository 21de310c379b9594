"""An accepted job ends in exactly one final state, with the result of an undisturbed run."""

import signal

import pytest

from tests.support import jobs
from tests.support.faults import fault_run
from tests.support.jobs import refusal
from tests.support.misbehaving import CRAWLS, let_go, misbehaving
from tests.support.processes import Redis, Server, Worker, alive, wait_for

#: It takes minutes until it is let go, and then a second.
CRAWLING = jobs.lasting(8000) | {"seed": CRAWLS}


def test_a_short_fault_run(tmp_path):
    outcome = fault_run(tmp_path, count=24, rounds=1)
    assert outcome.accepted == 24
    assert (outcome.lost, outcome.stuck, outcome.wrong, outcome.extra_endings) == (0, 0, 0, 0)


def test_serve_can_be_stopped_and_killed_and_its_jobs_go_on(start_server):
    server = start_server(program=misbehaving, lease_seconds=3, checkpoint_seconds=0.05, threads=1)
    http, spec = server.http, CRAWLING
    dataset = jobs.upload(http, jobs.blobs())
    done = jobs.fitted(http, jobs.small(data={"dataset": dataset}))
    job_id = jobs.submit(http, spec)
    for number, code in [(signal.SIGTERM, 0), (signal.SIGKILL, -9)]:
        reached = jobs.under_way(http, job_id)["progress"]["iteration"]
        jobs.under_way(http, job_id, reached + 20)  # a graceful stop costs no attempt
        family = server.family()
        assert server.stop(number) == code
        wait_for(lambda family=family: not any(map(alive, family)))
        server.start()
        server.ready()
    let_go(server)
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
    worker = launch(Worker, redis_url=redis.url, checkpoint_seconds=0.05, log_level="debug")
    http = launch(Server, role="api", redis_url=redis.url).ready().http
    job_id = jobs.submit(http, jobs.lasting())

    def checkpoint():
        return int(redis.client.hget(f"emservice:job:{job_id}", "checkpoint_at") or 0)

    for attempt in (1, 2, 3):
        jobs.under_way(http, job_id, attempts=attempt)
        reached = checkpoint()
        wait_for(lambda reached=reached: checkpoint() > reached)  # one that this attempt took
        for process in worker.pool():
            process.kill()
    job = jobs.ended(http, job_id)
    assert (job["status"], job["attempts"], job["error"]["code"]) == ("failed", 3, "worker_lost")
    assert worker.output.count("resumed after iteration") == 2
    jobs.fitted(http, jobs.small())


def test_an_outage_of_redis_is_a_503_and_a_full_redis_lets_jobs_finish(launch):
    redis = launch(Redis, "--appendfsync", "always")
    worker = launch(Worker, program=misbehaving, redis_url=redis.url)
    http = launch(Server, role="api", redis_url=redis.url).ready().http
    spec = CRAWLING | {"max_iterations": 15_000}  # enough for the long lane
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
    let_go(worker)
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
    wait_for(lambda: http.get("/readyz").is_success)
    assert http.delete(f"/v1/jobs/{job_id}").status_code == 204
