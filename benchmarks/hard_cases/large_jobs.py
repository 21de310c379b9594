"""Jobs that every limit on the input allows, and that are large in some other way."""

import time

import numpy as np
import redis

import emcore
from benchmarks.hard_cases.measure import Figure, Peak, equal, under
from benchmarks.service import serving
from tests.support import jobs
from tests.support.processes import Server
from worker.jobs.settings import Settings

ESTIMATE_SECONDS = 60


def spec_of(server: Server, columns: dict, model: dict, **fields) -> dict:
    return {"data": {"dataset": jobs.upload(server.http, columns)}, "model": model} | fields


def levels(rows: int, width: int, count: int, length: int = 8) -> dict[str, list[str]]:
    """Text columns in which each of `count` levels, of `length` characters, occurs."""
    random = np.random.default_rng(0)
    return {
        f"c{column}": [f"{code:x<{length}}" for code in random.permutation(rows) % count]
        for column in range(width)
    }


def wide_diag():
    """diag, 300 x 3,000, K=15, one start"""
    with serving() as server:
        model = {"type": "gaussian", "components": 15, "covariance": "diag"}
        spec = spec_of(server, jobs.blobs(300, width=3000), model, starts=1)
        began = time.perf_counter()
        with Peak(server) as peak:
            job = jobs.ended(server.http, jobs.submit(server.http, spec))
        yield equal("status and attempts", (job["status"], job["attempts"]), ("succeeded", 1))
        yield under("time", time.perf_counter() - began, 10, "s")
        yield under("memory", peak.growth, 1e9, "MB")


def huge_result():
    """categorical, K=120, two columns of 8,000 long levels: a result of over 512 MB"""
    with serving() as server:
        model = {"type": "categorical", "components": 120}
        reply = server.http.post("/v1/jobs", json=spec_of(server, levels(24_000, 2, 8000, 300), model))
        yield equal("submission", reply.status_code, 422)
        yield equal("the error names a limit", "EMSERVICE_MAX_" in reply.text, True)
        yield equal("a 300-row job after it", jobs.fitted(server.http, jobs.small())["status"], "succeeded")


def many_levels():
    """categorical, K=40, four columns of 8,000 levels, 20,000 rows, watched for a minute"""
    columns, model = levels(20_000, 4, 8000), {"type": "categorical", "components": 40}
    estimate = emcore.measure(columns, emcore.Options(model=model)).memory_bytes
    with serving(log_level="debug") as server:
        spec = spec_of(server, columns, model)
        with Peak(server) as peak:
            reply = server.http.post("/v1/jobs", json=spec, headers={"Prefer": f"wait={ESTIMATE_SECONDS}"})
        if estimate > Settings().max_job_memory_bytes:
            yield equal(f"submission, at an estimate of {estimate / 1e6:,.0f} MB", reply.status_code, 422)
            return
        yield equal("error", reply.raise_for_status().json()["error"], None)
        yield under("memory, against the estimate", peak.growth, estimate, "MB")
        yield equal("queued in the long lane", '"lane": "long"' in server.output, True)


def _restarted(columns: dict, components: int | list[int], seconds: float):
    with serving() as server:
        model = {"type": "gaussian", "components": components}
        job_id = jobs.submit(server.http, spec_of(server, columns, model, tolerance=0, max_iterations=10**6))
        jobs.under_way(server.http, job_id)
        client = redis.Redis(unix_socket_path=str((server.folder / "data/redis.sock").resolve()))
        deadline, largest = time.monotonic() + seconds, 0
        while time.monotonic() < deadline:
            largest = max(largest, client.hstrlen(f"emservice:job:{job_id}", "checkpoint"))
            time.sleep(0.2)
        one_model = 8 * np.max(components) * (len(columns) + 1) ** 2
        yield under("largest checkpoint, against 20 models' numbers", largest, 20 * one_model, "MB")
        yield equal("a checkpoint was stored", largest > 0, True)
        server.stop()
        server.start()
        http = server.ready().http
        job = jobs.wait_for(lambda: (found := jobs.get(http, job_id))["status"] != "queued" and found)
        yield equal("attempts after SIGTERM and a restart", job["attempts"], 1)
        yield equal("leases lost", jobs.metric(http, "requeues_total", reason="lease_expired"), 0)


def checkpoints_of_a_search():
    """10,000 x 128, K=20, and SIGTERM after a minute"""
    return _restarted(jobs.blobs(10_000, width=128, gap=0.3), 20, 60)


def checkpoints_of_a_selection():
    """6,000 x 100, components 1 to 30, and SIGTERM after a minute"""

    return _restarted(jobs.blobs(6000, width=100, gap=0.3), list(range(1, 31)), 60)


def many_series():
    """300,000 series; predict one row, and read one page"""
    series, chain = 300_000, {"type": "gaussian", "components": 2, "switching": "markov"}
    columns = jobs.blobs(3 * series, width=1) | {"id": np.arange(3 * series) // 3}
    with serving() as server:
        job_id = jobs.submit(server.http, spec_of(server, columns, chain, sequence="id", starts=1))
        yield equal("status", jobs.ended(server.http, job_id)["status"], "succeeded")

        def predict(name: int, state: object):
            body = {"data": {"rows": [{"id": name, "x0": 2.0}]}, "state": state}
            return server.http.post(f"/v1/jobs/{job_id}/predict", json=body).raise_for_status()

        first, page = predict(7, "end"), server.http.get(f"/v1/jobs/{job_id}/predictions?limit=10")
        yield under("reply to one row", len(first.content), 1e4, "kB")
        yield under("a page of ten rows", len(page.content), 1e4, "kB")
        right = predict(299_000, "end").json()["filtered"]
        for what, reply in [("that reply's", first), ("that page's", page)]:
            continued = predict(299_000, reply.json()["state"]).json()["filtered"]
            yield Figure(
                f"{what} state continues another series",
                f"{continued[0][0]:.6f}",
                f"{right[0][0]:.6f}",
                continued == right,
            )


CASES = (
    wide_diag,
    huge_result,
    many_levels,
    checkpoints_of_a_search,
    checkpoints_of_a_selection,
    many_series,
)
