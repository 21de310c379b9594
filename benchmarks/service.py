"""The service's speed and memory, with real processes: `python -m benchmarks.service [SECTION ...]`."""

import argparse
import asyncio
import http.client
import json
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

import emcore
from benchmarks.table import duration
from benchmarks.timing import timed
from emcore.threads import available_cores
from tests.support import jobs
from tests.support.processes import Redis, Server, Worker, wait_for

SMALL = json.dumps(jobs.small()).encode()
ONE_START = json.dumps(jobs.small(starts=1)).encode()


def show(what: str, value: str, target: str) -> None:
    print(f"{what:<62}{value:>22}   {target}", flush=True)


def seconds(action: Callable, *arguments) -> float:
    return timed(action, *arguments)[0]


class Caller:
    """One connection, through the standard library: a heavier client would take cores from the service."""

    def __init__(self, server: Server) -> None:
        self._connection = http.client.HTTPConnection("127.0.0.1", server.port)

    def __call__(self, method: str, path: str, body: bytes | None = None, status: int = 200) -> bytes:
        self._connection.request(method, path, body, jobs.WAIT if path == "/v1/jobs" else {})
        reply = self._connection.getresponse()
        content = reply.read()
        assert reply.status == status, content
        return content

    def fit(self, body: bytes) -> str:
        job = json.loads(self("POST", "/v1/jobs", body))
        assert job["status"] == "succeeded", job
        return job["id"]


@contextmanager
def serving(**settings) -> Iterator[Server]:
    with tempfile.TemporaryDirectory() as folder:
        server = Server(Path(folder), **settings)
        try:
            yield server.ready()
        finally:
            server.stop()


def memory(server: Server) -> float:
    """Resident MiB of all the service's processes. Pages that they share count once for each."""
    return sum(process.memory_info().rss for process in server.family()) / 2**20


def large_job(server: Server, iterations: int = 1_000_000) -> tuple[dict, dict]:
    """A spec on a million rows of ten columns, and those columns."""
    columns = jobs.blobs(1_000_000, width=10, gap=0.5)
    data = {"dataset": jobs.upload(server.http, columns)}
    return jobs.lasting(iterations, data=data, model={"type": "gaussian", "components": 8}), columns


def latency() -> None:
    with serving() as server:
        call = Caller(server)
        show(
            "272-row job, POST to result: the first after start-up",
            duration(seconds(call.fit, SMALL)),
            "< 50 ms",
        )
        times = [seconds(call.fit, SMALL) for _ in range(100)]
        show("272-row job, POST to result: median", duration(statistics.median(times)), "< 50 ms")
        path, row = f"/v1/jobs/{call.fit(SMALL)}/predict", b'{"data": {"rows": [[0.5, 1.5]]}}'
        times = [seconds(call, "POST", path, row) for _ in range(1000)]
        show("predict of one row: median", duration(statistics.median(times)), "< 3 ms")


def overhead() -> None:
    with serving() as server:
        spec, columns = large_job(server, iterations=60)
        options = {name: value for name, value in spec.items() if name != "data"}
        emcore.warm_up()
        ratios, local = [], []
        for _ in range(5):
            local.append(seconds(lambda: emcore.fit(columns, **options)))
            ratios.append(seconds(jobs.fitted, server.http, spec) / local[-1])
        what = f"a {statistics.median(local):.1f} s fit of 1M x 10: extra time over HTTP, median"
        show(what, f"{statistics.median(ratios) - 1:+.1%}", "<= 10%")


def in_parallel(server: Server, count: int, action: Callable[[Caller], object], clients: int = 8) -> None:
    def client(_: int) -> None:
        call = Caller(server)
        for _ in range(count // clients):
            action(call)

    with ThreadPoolExecutor(clients) as pool:
        list(pool.map(client, range(clients)))


def throughput() -> None:
    with serving() as server:
        taken = seconds(in_parallel, server, 2000, lambda call: call.fit(ONE_START))
        show("small jobs of one start, end to end, 8 clients", f"{2000 / taken:.0f} a second", ">= 200")


def flat_memory() -> None:
    def cycle(call: Caller) -> None:
        call("DELETE", f"/v1/jobs/{call.fit(ONE_START)}", status=204)

    with serving() as server:
        in_parallel(server, 1000, cycle)
        before = memory(server)
        in_parallel(server, 10_000, cycle)
        show(
            "memory before and after 10,000 jobs, then deleted",
            f"{before:.0f}, {memory(server):.0f} MiB",
            "flat",
        )


async def _follow(server: Server, job_id: str, count: int, meanwhile: Callable[[], None]) -> int:
    """Open `count` event streams, run `meanwhile`, cancel the job, and count the streams that say so."""

    async def opened() -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        reader, writer = await asyncio.open_connection("127.0.0.1", server.port, limit=2**24)
        writer.write(f"GET /v1/jobs/{job_id}/events HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
        await reader.readuntil(b"event: progress")
        return reader, writer

    streams = await asyncio.gather(*(opened() for _ in range(count)))
    endings = [asyncio.create_task(reader.readuntil(b'"status":"canceled"')) for reader, _ in streams]
    await asyncio.to_thread(meanwhile)
    server.http.post(f"/v1/jobs/{job_id}/cancel")
    done, _ = await asyncio.wait(endings, timeout=30)
    return sum(task.exception() is None for task in done)


def under_load() -> None:
    with serving() as server:
        job_id, call = jobs.submit(server.http, large_job(server)[0]), Caller(server)
        jobs.under_way(server.http, job_id)

        def poll(what: str, target: str) -> None:
            times = [time.sleep(0.004) or seconds(call, "GET", f"/v1/jobs/{job_id}") for _ in range(1000)]
            show(what, duration(statistics.quantiles(times, n=100)[98]), target)

        poll("status poll during a fit of 1M x 10: 99th percentile", "< 20 ms")
        show("272-row job during that fit", duration(seconds(call.fit, SMALL)), "")
        followed = asyncio.run(
            _follow(server, job_id, 500, lambda: poll("the poll with 500 streams open", ""))
        )
        show("event streams open at once that saw the job end", str(followed), "500")


def recovery() -> None:
    with tempfile.TemporaryDirectory() as folder, cluster(Path(folder), workers=1) as (api, workers):
        first = jobs.submit(api.http, large_job(api)[0])
        jobs.under_way(api.http, first)
        second = jobs.submit(api.http, jobs.lasting())
        began = time.perf_counter()
        api.http.post(f"/v1/jobs/{first}/cancel")
        wait_for(lambda: jobs.get(api.http, second)["status"] == "running", pause=0.005)
        show(
            "cancel of a fit of 1M x 10, to its worker's next job",
            duration(time.perf_counter() - began),
            "< 1 s",
        )
        jobs.under_way(api.http, second)
        for process in workers[0].pool():
            process.kill()
        taken = seconds(jobs.under_way, api.http, second, 1, 2)
        show("kill -9 of a job's process, to the job running again", f"{taken:.1f} s", "< 20 s")


@contextmanager
def cluster(folder: Path, workers: int, **settings) -> Iterator[tuple[Server, list[Worker]]]:
    with ExitStack() as stack:
        redis = Redis(folder / "redis")
        stack.callback(redis.kill)
        api = Server(folder / "api", role="api", redis_url=redis.url)
        started = [Worker(folder / f"worker-{n}", redis_url=redis.url, **settings) for n in range(workers)]
        for process in (api, *started):
            stack.callback(process.kill)
        api.wait_until(lambda: api.http.get("/readyz").json().get("workers") == workers)
        yield api, started


def scaling() -> None:
    def batch(workers: int) -> float:
        with tempfile.TemporaryDirectory() as folder, cluster(Path(folder), workers, threads=1) as (api, _):
            spec = jobs.lasting(1000, data={"dataset": jobs.upload(api.http, jobs.blobs(200_000, gap=1))})
            return seconds(
                lambda: [jobs.ended(api.http, one) for one in [jobs.submit(api.http, spec) for _ in range(8)]]
            )

    one, two = batch(1), batch(2)
    show(f"8 jobs on two one-thread workers ({two:.1f} s), against one", f"{one / two:.2f}x", ">= 1.8x")


def limits() -> None:
    """Each default limit that a request can pass tenfold, apart from the queue and the quota."""
    lags = {"type": "regression", "components": 2, "target": "x0", "switching": "iid"}
    wide = jobs.inline(jobs.blobs(3, width=3500))
    specs = [
        jobs.small(data={"rows": [[1] * 100_000]}),
        jobs.small(keep=["a"] * 600_000),
        jobs.small(model={"type": "gaussian", "components": 10_000}),
        jobs.small(
            model={
                "type": "gaussian",
                "components": list(range(1, 501)),
                "covariance": ["full", "tied", "diag", "spherical"],
            }
        ),
        jobs.small(model=lags | {"lags": {"x0": 100_000, "x1": 100_000}}),
        jobs.small(data=wide, model={"type": "gaussian", "components": 1000}),
    ]
    with serving() as server:
        call = Caller(server)
        requests = [("/v1/jobs", json.dumps(spec).encode(), 422) for spec in specs]
        requests += [(f"/v1/jobs/{call.fit(SMALL)}/forecast", b'{"steps": 100000}', 422)]
        requests += [("/v1/jobs", bytes(160 * 2**20), 413)]
        before = memory(server)
        times = []
        for path, body, status in requests:
            began = time.perf_counter()
            assert b"EMSERVICE_MAX_" in call("POST", path, body, status)
            times.append(time.perf_counter() - began)
        show(f"slowest refusal of {len(times)} limits, each passed tenfold", duration(max(times)), "< 1 s")
        show("memory before and after those", f"{before:.0f}, {memory(server):.0f} MiB", "no jump")


SECTIONS = (latency, overhead, throughput, under_load, recovery, scaling, limits, flat_memory)


def main() -> None:
    sections = {section.__name__: section for section in SECTIONS}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"of {', '.join(sections)}; default: all")
    chosen = parser.parse_args().sections or list(sections)
    if unknown := set(chosen) - set(sections):
        parser.error(f"unknown sections: {', '.join(unknown)}")
    show(f"{available_cores()} cores", "measured", "target")
    for name in chosen:
        sections[name]()


if __name__ == "__main__":
    main()
