"""Each limit refuses what is past it, and names its setting."""

import gzip

import pytest

from tests.support import jobs
from tests.support.jobs import refusal
from tests.support.processes import Redis, Server

LIMITS = {
    "max_body_bytes": 300_000,
    "max_upload_bytes": 300_000,
    "max_stored_bytes": 150_000,
    "max_rows": 20_000,
    "max_columns": 30,
    "max_queued_jobs": 2,
    "max_result_bytes": 300_000,
    "max_spec_bytes": 10_000,
}


@pytest.fixture(scope="module")
def http(launch_shared):
    """An API with low limits, and no worker to empty its queue."""
    return launch_shared(Server, role="api", redis_url=launch_shared(Redis).url, **LIMITS).ready().http


def assert_refused(reply, status, setting):
    assert f"EMSERVICE_{setting}" in refusal(reply, status)["detail"]


@pytest.mark.parametrize(
    ("path", "setting"), [("/v1/jobs", "MAX_BODY_BYTES"), ("/v1/datasets", "MAX_UPLOAD_BYTES")]
)
def test_a_large_body_with_or_without_a_length(http, path, setting):
    assert_refused(http.post(path, content=b"1" * 3_000_000), 413, setting)
    assert_refused(http.post(path, content=iter([b"1" * 100_000] * 30)), 413, setting)


def test_a_file_that_is_large_in_a_form_or_once_unpacked(http):
    text = b"y\n" + b"1.5\n" * 750_000
    assert_refused(http.post("/v1/datasets", files={"file": text}), 413, "MAX_UPLOAD_BYTES")
    assert_refused(http.post("/v1/datasets", content=gzip.compress(text)), 413, "MAX_UPLOAD_BYTES")


def test_rows_columns_and_the_spec(http):
    assert_refused(http.post("/v1/datasets", content=b"y\n" + b"1\n" * 30_000), 422, "MAX_ROWS")
    for data, setting in [
        ({"rows": [[1]] * 30_000}, "MAX_ROWS"),
        ({"rows": [[1] * 300]}, "MAX_COLUMNS"),
        ({"rows": [dict.fromkeys("abcdefghijklmnopqrst", 1), *[{}] * 19_000]}, "MAX_BODY_BYTES"),
    ]:
        assert_refused(http.post("/v1/jobs", json=jobs.small(data=data)), 422, setting)
    assert_refused(http.post("/v1/jobs", json=jobs.small(keep=[1] * 50_000)), 422, "MAX_SPEC_BYTES")


REGRESSION = {"type": "regression", "components": 2, "target": "x0", "switching": "iid"}


@pytest.mark.parametrize(
    ("model", "setting"),
    [
        ({"type": "gaussian", "components": 10_000}, "MAX_COMPONENTS"),
        ({"type": "gaussian", "components": list(range(1, 1000))}, "MAX_CANDIDATES"),
        (REGRESSION | {"lags": {"x0": 100_000, "x1": 100_000}}, "MAX_TERMS"),
        (REGRESSION | {"lags": {"x0": 50, "x1": 50}, "degree": 20}, "MAX_TERMS"),
    ],
)
def test_the_size_of_a_model(http, model, setting):
    assert_refused(http.post("/v1/jobs", json=jobs.small(model=model)), 422, setting)


def test_a_jobs_estimated_memory(server):
    data = {"dataset": jobs.upload(server.http, jobs.blobs(rows=3, width=3000))}
    spec = {"data": data, "model": {"type": "gaussian", "components": 1000}}
    assert_refused(server.http.post("/v1/jobs", json=spec), 422, "MAX_JOB_MEMORY_BYTES")


def test_a_result_too_large_to_store(http):
    spec = {"data": jobs.inline(jobs.blobs(100, width=30)), "model": {"type": "gaussian", "components": 20}}
    assert_refused(http.post("/v1/jobs", json=spec), 422, "MAX_RESULT_BYTES")


def test_a_full_queue_asks_to_come_back(http):
    refusal(http.get("/readyz"), 503)
    ids = [jobs.submit(http, jobs.small()) for _ in range(2)]
    reply = http.post("/v1/jobs", json=jobs.small())
    assert_refused(reply, 429, "MAX_QUEUED_JOBS")
    assert int(reply.headers["Retry-After"]) > 0
    assert jobs.metric(http, "queue_depth", lane="short") == 2
    for job_id in ids:
        http.delete(f"/v1/jobs/{job_id}")
    http.delete(f"/v1/jobs/{jobs.submit(http, jobs.small())}")


def test_stored_bytes_come_back_with_a_deletion(http):
    first = jobs.upload(http, jobs.blobs(9000))
    other = jobs.blobs(9000, seed=1)
    assert_refused(http.post("/v1/datasets", content=jobs.parquet(other)), 413, "MAX_STORED_BYTES")
    assert_refused(http.post("/v1/jobs", json=jobs.small()), 413, "MAX_STORED_BYTES")
    http.delete(f"/v1/datasets/{first}")
    http.delete(f"/v1/datasets/{jobs.upload(http, other)}")
