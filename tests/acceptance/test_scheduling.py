"""Who runs what, and when."""

from tests.support import jobs
from tests.support.processes import Redis, Server, Worker, wait_for
from worker.jobs.settings import Settings
from worker.jobs.store import Store, Submission


def test_a_short_job_passes_long_ones_and_cancel_frees_their_workers(server):
    http = server.http
    long_jobs = [jobs.submit(http, jobs.lasting()) for _ in range(9)]  # more than any default concurrency
    jobs.under_way(http, long_jobs[0])
    jobs.fitted(http, jobs.small())
    assert jobs.get(http, long_jobs[-1])["status"] == "queued"
    for job_id in long_jobs[:-1]:
        http.post(f"/v1/jobs/{job_id}/cancel")
    jobs.under_way(http, long_jobs[-1])
    http.delete(f"/v1/jobs/{long_jobs[-1]}")


def test_two_apis_and_two_workers_serve_one_queue(launch):
    redis = launch(Redis)
    settings = {"redis_url": redis.url, "prefix": "team"}
    workers = [launch(Worker, log_level="debug", **settings) for _ in range(2)]
    first, second = (api.ready().http for api in [launch(Server, role="api", **settings) for _ in range(2)])
    wait_for(lambda: first.get("/readyz").json().get("workers") == 2)
    data = {"dataset": jobs.upload(first, jobs.blobs(5000))}
    ids = [jobs.submit(http, jobs.lasting(data=data)) for http in (first, second)]
    for http, job_id in zip((second, first), ids, strict=True):
        jobs.under_way(http, job_id)
    assert [sum(job_id in worker.output for job_id in ids) for worker in workers] == [1, 1]
    assert all(key.startswith(b"team:") for key in redis.client.scan_iter())

    assert workers[0].stop() == 0
    assert sorted(jobs.get(first, job_id)["attempts"] for job_id in ids) == [0, 1]
    assert first.get("/readyz").json()["workers"] == 1
    for job_id in ids:
        second.delete(f"/v1/jobs/{job_id}")

    # A job that was wrongly thought short makes way for one that is.
    store = Store(Settings(**settings))
    spec = jobs.lasting()
    columns = spec.pop("data")["columns"]
    misjudged = store.submit(Submission("default", spec, spec, "short", columns))
    jobs.under_way(first, misjudged)
    jobs.fitted(first, jobs.small())
    jobs.under_way(first, misjudged, store.get("default", misjudged).progress.iteration + 1)
