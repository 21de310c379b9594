"""A service with a folder of sources, small workers and a real Dask cluster on loopback."""

import io

import numpy as np
import pandas as pd
import pytest
from distributed import LocalCluster

import emcore
from tests.support import jobs
from tests.support.jobs import refusal
from tests.support.processes import Server, wait_for
from worker.jobs.settings import Settings
from worker.jobs.store import Store, Submission

ROWS = 600_000
MODEL = {"type": "gaussian", "components": 2}
CHAIN = MODEL | {"switching": "markov", "columns": ["x0", "x1"]}
ENDLESS = {"tolerance": 0, "acceleration": "none", "max_iterations": 10**6, "starts": 1}


@pytest.fixture(scope="module")
def dask():
    """Its workers are threads of this process, but the service reaches them over TCP."""
    options = {"protocol": "tcp://", "host": "127.0.0.1", "dashboard_address": None, "memory_limit": None}
    options["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, threads_per_worker=1, processes=False, **options) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    (own := tmp_path_factory.mktemp("sources") / "default").mkdir()
    return own


@pytest.fixture(scope="module")
def service(dask, folder, launch_shared):
    settings = {"sources_url": folder.parent, "dask_address": dask.scheduler_address}
    limits = {"max_job_memory_bytes": "80MB", "max_request_memory_bytes": "200MB", "checkpoint_seconds": 0.05}
    return launch_shared(Server, "--workers", 1, **settings, **limits).ready()


@pytest.fixture(scope="module")
def large(folder):
    """Six files, sorted by cluster, that are too large for a worker."""
    frame = pd.DataFrame(jobs.blobs(ROWS, width=4)).sort_values("x0", ignore_index=True)
    frame["series"] = np.arange(ROWS) // 20_000
    (folder / "large").mkdir()
    for part in range(6):
        frame[part * ROWS // 6 : (part + 1) * ROWS // 6].to_parquet(folder / f"large/{part}.parquet")
    return frame


def tasks_run(dask):
    return dask.scheduler.n_tasks


def test_a_source_gives_what_its_upload_gives_until_it_changes(service, folder):
    http, columns = service.http, jobs.blobs()
    (folder / "small.parquet").write_bytes(jobs.parquet(columns))
    job = jobs.fitted(http, jobs.small(data={"path": "small.parquet"}))
    uploaded = jobs.fitted(http, jobs.small(data={"dataset": jobs.upload(http, columns)}))
    assert (job["result"], job["cluster"]) == (uploaded["result"], None)
    path = f"/v1/jobs/{job['id']}"
    page = http.get(f"{path}/predictions").json()
    assert http.post(f"{path}/predict", json={"data": job["spec"]["data"]}).json().items() <= page.items()
    outside = http.post("/v1/jobs", json=jobs.small(data={"path": "../default/small.parquet"}))
    assert refusal(outside, 422)["errors"][0]["pointer"] == "/data/path"

    running = jobs.submit(http, jobs.lasting(data={"path": "small.parquet"}))
    jobs.under_way(http, running)
    (folder / "small.parquet").write_bytes(jobs.parquet(jobs.blobs(300)))
    error = jobs.ended(http, running)["error"]
    assert error["code"] == "invalid_input" and "'small.parquet' has changed" in error["message"]
    for route in ("predictions", "predictions?format=csv", "plot"):
        assert "has changed" in refusal(http.get(f"{path}/{route}"), 409)["detail"]
    assert jobs.get(http, job["id"]) == job


@pytest.mark.parametrize("form", ["path", "dataset"])
def test_a_job_too_large_for_a_worker_runs_on_the_cluster(service, dask, large, form):
    http, before = service.http, tasks_run(dask)
    data = {"path": "large"} if form == "path" else {"dataset": jobs.upload(http, large)}
    spec = {"model": MODEL, "keep": ["series"]} if form == "path" else {"model": CHAIN, "sequence": "series"}
    job = jobs.fitted(http, spec | {"data": data, "starts": 2})
    assert job["cluster"] == "rows" and tasks_run(dask) > before
    local = emcore.fit(large, **spec, starts=2)
    assert job["result"]["log_likelihood"] == pytest.approx(local.log_likelihood, abs=0.05)

    path, right = f"/v1/jobs/{job['id']}", emcore.Fit.from_dict(job["result"]).predict(large, "initial")
    table = pd.read_parquet(io.BytesIO(http.get(f"{path}/predictions?format=parquet").content))
    pd.testing.assert_frame_equal(table, right.to_arrow().to_pandas(), atol=1e-9)
    page = http.get(f"{path}/predictions?offset=399000&limit=2000").json()
    assert (page["component"], page["total"]) == (right.component[399_000:401_000].tolist(), ROWS)


def test_what_a_cluster_cannot_fit_is_refused_at_once(service, large):
    for model, cause in ((CHAIN, "sequence"), (MODEL | {"columns": ["x0", "x9"]}, "'x9'")):
        reply = service.http.post("/v1/jobs", json={"data": {"path": "large"}, "model": model})
        assert cause in refusal(reply, 422)["detail"]


def test_a_clusters_job_shows_progress_resumes_and_cancels(service, dask, large):
    http = service.http
    job_id = jobs.submit(http, {"data": {"path": "large"}, "model": MODEL, "keep": ["series"]} | ENDLESS)
    with service.redis() as store:
        key = f"emservice:job:{job_id}"
        reached = int(wait_for(lambda: store.hget(key, "checkpoint_at")))
        for lane in service.child("worker").children():
            for process in lane.children():
                process.kill()
        wait_for(
            lambda: int(store.hget(key, "checkpoint_at")) > reached and store.hget(key, "attempts") == b"2"
        )
    items = http.get(f"/v1/jobs/{job_id}/progress").json()["items"]
    assert len({(item["phase"], item["run"], item["iteration"]) for item in items}) == len(items) > 0
    assert http.post(f"/v1/jobs/{job_id}/cancel").json()["status"] == "canceled"
    wait_for(lambda: not dask.scheduler.tasks)


def test_a_long_selection_is_spread_until_it_is_canceled(service, dask):
    job_id = jobs.submit(service.http, jobs.lasting(model=MODEL | {"components": [2, 3]}))
    wait_for(lambda: any(worker.state.executing for worker in dask.workers.values()))
    assert service.http.post(f"/v1/jobs/{job_id}/cancel").json()["cluster"] == "selection"
    wait_for(lambda: not any(worker.state.executing for worker in dask.workers.values()))


def test_a_selection_gives_the_same_result_on_the_cluster_and_once_that_is_gone(service, dask):
    """It is queued directly, since one that the API would spread takes long."""
    store = Store(Settings(redis_url=f"unix://{(service.folder / 'data/redis.sock').resolve()}"))
    options = {"model": MODEL | {"components": [1, 2, 3]}, "starts": 2}
    spec = jobs.small(**options)
    new = Submission("default", {}, options, "long", spec["data"]["columns"], cluster="selection")
    before, right = tasks_run(dask), jobs.local_result(spec)
    assert jobs.ended(service.http, store.submit(new))["result"] == right
    assert tasks_run(dask) > before
    dask.close()
    assert jobs.ended(service.http, store.submit(new))["result"] == right
