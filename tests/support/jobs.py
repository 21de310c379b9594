"""Job specs and the calls that tests repeat."""

import io
import json
from collections.abc import Iterator
from time import thread_time

import httpx
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from prometheus_client.parser import text_string_to_metric_families

import emcore
from tests.support.processes import wait_for

WAIT = {"Prefer": "wait=80"}


def blobs(rows: int = 272, seed: int = 0, width: int = 2, gap: float = 4) -> dict[str, np.ndarray]:
    """Columns `x0`, `x1`, ... of two Gaussian clusters that are `gap` deviations apart in each."""
    random = np.random.default_rng(seed)
    values = random.normal(size=(width, rows)) + gap * (random.random(rows) < 0.4)
    return {f"x{position}": column for position, column in enumerate(values)}


def inline(columns: dict) -> dict:
    return {"columns": {name: np.asarray(cells).tolist() for name, cells in columns.items()}}


def small(seed: int = 0, **fields) -> dict:
    return {"data": inline(blobs(seed=seed)), "model": {"type": "gaussian", "components": 2}} | fields


def lasting(iterations: int = 1_000_000, seed: int = 0, **fields) -> dict:
    """A job of this many iterations. With the default it outlasts any test."""
    return {
        "data": inline(blobs(5000, seed, gap=1)),
        "model": {"type": "gaussian", "components": 5},
        "starts": 1,
        "tolerance": 0,
        "acceleration": "none",
        "max_iterations": iterations,
    } | fields


def lasting_for(seconds: float, seed: int = 0, **fields) -> dict:
    """A job that takes one core of this machine about so long."""
    spec, times = lasting(500, seed, **fields), []
    options = {name: value for name, value in spec.items() if name != "data"}
    emcore.fit(
        spec["data"]["columns"], **options, threads=1, on_iteration=lambda _: times.append(thread_time())
    )
    return spec | {"max_iterations": round(seconds * 100 / (times[-1] - times[-101]))}


def local_result(spec: dict) -> dict:
    """What the engine gives in this process, as it would come back in JSON."""
    options = {name: value for name, value in spec.items() if name not in ("data", "name", "timeout_seconds")}
    return json.loads(json.dumps(emcore.fit(spec["data"]["columns"], **options).to_dict()))


def submit(http: httpx.Client, spec: dict) -> str:
    reply = http.post("/v1/jobs", json=spec)
    assert reply.status_code == 202, reply.text
    return reply.json()["id"]


def get(http: httpx.Client, job_id: str) -> dict:
    return http.get(f"/v1/jobs/{job_id}").json()


def ended(http: httpx.Client, job_id: str) -> dict:
    job = http.get(f"/v1/jobs/{job_id}", headers=WAIT).json()
    assert job.get("finished_at"), job
    return job


def fitted(http: httpx.Client, spec: dict) -> dict:
    """The job, which must succeed."""
    reply = http.post("/v1/jobs", json=spec, headers=WAIT)
    assert reply.status_code == 200 and reply.json()["status"] == "succeeded", reply.text
    return reply.json()


def under_way(http: httpx.Client, job_id: str, iteration: int = 1, attempts: int = 1) -> dict:
    """The job, once it is running its attempt number `attempts` and has reached `iteration`."""

    def check():
        job = get(http, job_id)
        assert not job.get("finished_at"), job
        running = job.get("status") == "running" and job["attempts"] == attempts
        return running and job["progress"] and job["progress"]["iteration"] >= iteration and job

    return wait_for(check)


def parquet(columns: dict) -> bytes:
    file = io.BytesIO()
    pq.write_table(pa.table(columns), file)
    return file.getvalue()


def upload(http: httpx.Client, columns: dict) -> str:
    headers = {"Content-Type": "application/vnd.apache.parquet"}
    reply = http.post("/v1/datasets", content=parquet(columns), headers=headers)
    assert reply.status_code == 201, reply.text
    return reply.json()["id"]


def events(reply: httpx.Response) -> Iterator[dict]:
    """The server-sent events of a reply, with `data` parsed."""
    event = {}
    for line in reply.iter_lines():
        name, _, value = line.partition(": ")
        if name:
            event[name] = json.loads(value) if name == "data" else value
        elif event:
            yield event
            event = {}


def metric(http: httpx.Client, name: str, **labels: str) -> float:
    families = text_string_to_metric_families(http.get("/metrics").raise_for_status().text)
    samples = [sample for family in families for sample in family.samples]
    return next(one.value for one in samples if one.name == f"emservice_{name}" and one.labels == labels)


def refusal(reply: httpx.Response, status: int) -> dict:
    """The problem document of a reply that must have this status."""
    assert reply.status_code == status, reply.text
    assert reply.headers["content-type"] == "application/problem+json"
    assert reply.json()["status"] == status
    return reply.json()
