"""Clients that ask for too much, too often, or leave."""

import statistics
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import emcore
from benchmarks.hard_cases.large_jobs import spec_of
from benchmarks.hard_cases.measure import Peak, equal, under
from benchmarks.service import seconds, serving
from tests.support import jobs
from tests.support.clients import send_only
from tests.support.processes import Server
from worker.jobs.settings import Settings

MIXTURE = {"type": "gaussian", "components": 2}
MODELS = {
    "mixture": MIXTURE,
    "chain": MIXTURE | {"switching": "markov"},
    "lagged": {"type": "regression", "components": 2, "target": "x0", "lags": {"x0": 2}, "switching": "iid"},
}
BRIEFLY = {"starts": 1, "max_iterations": 3}


def _busy_cores(server: Server) -> float:
    def spent() -> float:
        return sum(sum(process.cpu_times()[:2]) for process in server.family())

    before = spent()
    time.sleep(1)
    return spent() - before


def abandoned_forecasts():
    """a chain with K=1000; 45 forecasts of 10,000 steps whose clients hang up"""
    with serving() as server:
        http, model = server.http, MODELS["chain"] | {"components": 1000}
        spec = spec_of(server, jobs.blobs(5000, width=1), model, starts=1, max_iterations=1)
        costly, small = jobs.fitted(http, spec)["id"], jobs.fitted(http, jobs.small())["id"]
        clients = [send_only(server, f"/v1/jobs/{costly}/forecast", {"steps": 10_000}) for _ in range(45)]

        def slowest(when: str):
            for path in ("/readyz", "/v1/jobs"):
                times = [
                    time.sleep(0.05) or seconds(lambda p: http.get(p).raise_for_status(), path)
                    for _ in range(20)
                ]
                yield under(f"slowest {path} of 20, {when}", max(times), 0.2, "ms")

        yield from slowest("while they wait")
        row = {"data": {"rows": [[0.5, 1.5]]}}
        predict = seconds(lambda: http.post(f"/v1/jobs/{small}/predict", json=row).raise_for_status())
        yield under("a one-row predict meanwhile", predict, 3, "ms")
        yield under("a small job meanwhile", seconds(jobs.fitted, http, jobs.small()), 3, "ms")
        for client in clients:
            client.close()
        yield from slowest("once they have left")
        yield under("CPU time in a second, after that", _busy_cores(server), 0.2, "ms")


def pages():
    """100 predictions from a job of 6M rows, after the first page"""
    rows = 6_000_000
    columns = jobs.blobs(rows, width=1)
    with serving() as server:
        for name, model in MODELS.items():
            job = jobs.fitted(server.http, spec_of(server, columns, model, **BRIEFLY))

            def page(offset: int, job_id: str = job["id"]) -> dict:
                query = {"offset": offset, "limit": 100}
                return server.http.get(f"/v1/jobs/{job_id}/predictions", params=query).json()

            page(0)
            offsets = [0, rows - 100, *np.random.default_rng(0).integers(rows, size=18).tolist()]
            times = [seconds(page, offset) for offset in offsets]
            with Peak(server) as peak:
                found = [page(offset) for offset in offsets]
            yield under(
                f"{name}: slowest of 20 (median {1000 * statistics.median(times):.1f} ms)",
                max(times),
                0.1,
                "ms",
            )
            yield under(f"{name}: memory", peak.growth, 200e6, "MB")
            whole = emcore.Fit.from_dict(job["result"]).predict(columns, state="initial")
            right = [whole.to_dict(offset, 100) | {"offset": offset, "total": rows} for offset in offsets]
            yield equal(f"{name}: equal to those rows of the whole", found == right, True)


def three_first_pages():
    """predictions?limit=10 of a job of 20M rows, three at once"""
    with serving() as server:
        spec = spec_of(server, jobs.blobs(20_000_000, width=1), MODELS["chain"], **BRIEFLY)
        path = f"/v1/jobs/{jobs.fitted(server.http, spec)['id']}/predictions?limit=10"
        with Peak(server) as peak, ThreadPoolExecutor(3) as clients:
            replies = list(clients.map(server.http.get, [path] * 3))
        yield equal("statuses", [reply.status_code for reply in replies], [200] * 3)
        yield under("memory", peak.growth, Settings().max_request_memory_bytes, "MB")
        yield under("the next page", seconds(server.http.get, f"{path}&offset=15000000"), 0.1, "ms")


def turns():
    """one owner queues 1,200 and then 3,000 jobs of a tenth of a second; another submits one"""
    with serving(api_keys="ann:one,bob:two") as server:
        ann, bob = server.client("one"), server.client("two")
        spec = jobs.lasting(600, data={"dataset": jobs.upload(ann, jobs.blobs(5000, gap=1))})
        for count in (1200, 3000):
            while (queued := int(jobs.metric(ann, "jobs", status="queued"))) < count:
                for _ in range(count - queued + 10):
                    jobs.submit(ann, spec)
            yield equal("they are in the short lane", jobs.metric(ann, "queue_depth", lane="long"), 0)
            yield under(f"a small job behind {count:,}", seconds(jobs.fitted, bob, jobs.small()), 3, "ms")


CASES = (abandoned_forecasts, pages, three_first_pages, turns)
