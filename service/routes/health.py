"""Liveness, readiness and Prometheus metrics."""

from collections.abc import Iterator
from typing import get_args

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST, Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector

from service.auth import Reader
from service.dependencies import check_disk, store_of
from service.errors import RETRY_SOON
from service.shapes import Alive, Ready
from worker.jobs.records import Status
from worker.jobs.store import Census

router = APIRouter(tags=["health"])

#: The powers of four under which the Lua steps count durations: 4 ms to 4.7 hours.
DURATION_BOUNDS_MS = [4**power for power in range(1, 13)]


@router.get("/healthz")
async def alive() -> Alive:
    """This process answers."""
    return Alive(status="ok")


@router.get("/readyz")
def ready(request: Request) -> Ready:
    """Redis and at least one worker are up, and Redis has room on its disk."""
    check_disk(request)
    store_of(request).redis.ping()  # a Redis that cannot write to its disk refuses this too
    workers = store_of(request).census().workers
    if not workers:
        raise HTTPException(503, "No worker is up. Jobs are accepted, and wait for one.", RETRY_SOON)
    return Ready(status="ok", workers=workers)


@router.get("/metrics", response_class=PlainTextResponse)
def metrics(request: Request, _: Reader) -> Response:
    """Totals for the whole store, so every API process gives the same."""
    return Response(generate_latest(_Metrics(store_of(request).census())), media_type=CONTENT_TYPE_LATEST)


class _Metrics(Collector):
    def __init__(self, census: Census) -> None:
        self._census = census

    def collect(self) -> Iterator[Metric]:
        census = self._census
        yield GaugeMetricFamily("emservice_workers", "Workers that are up.", census.workers)
        yield GaugeMetricFamily("emservice_stored_bytes", "Bytes of jobs and datasets.", census.stored_bytes)
        depth = GaugeMetricFamily("emservice_queue_depth", "Jobs that wait for a worker.", labels=["lane"])
        for lane, length in census.queued.items():
            depth.add_metric([lane], length)
        yield depth
        jobs = GaugeMetricFamily("emservice_jobs", "Jobs in the store.", labels=["status"])
        yield self._filled(jobs, "jobs", get_args(Status))
        ended = CounterMetricFamily("emservice_jobs_finished", "Jobs that have ended.", labels=["status"])
        yield self._filled(ended, "finished", ("succeeded", "failed", "canceled"))
        requeues = CounterMetricFamily("emservice_requeues", "Jobs sent to a queue again.", labels=["reason"])
        yield self._filled(requeues, "requeues", ("lease_expired", "message_lost", "released"))
        webhooks = CounterMetricFamily(
            "emservice_webhooks", "Webhooks that are done with.", labels=["outcome"]
        )
        yield self._filled(webhooks, "webhooks", ("delivered", "abandoned"))
        yield self._durations()

    def _filled(
        self, family: GaugeMetricFamily | CounterMetricFamily, counter: str, labels: tuple[str, ...]
    ) -> Metric:
        for label in labels:
            family.add_metric([label], self._census.counters.get(f"{counter}:{label}", 0))
        return family

    def _durations(self) -> Metric:
        counters = self._census.counters
        counts = {
            int(name.partition(":")[2]): n for name, n in counters.items() if name.startswith("duration:")
        }
        buckets = [
            (str(bound / 1000), sum(n for under, n in counts.items() if under <= bound))
            for bound in DURATION_BOUNDS_MS
        ]
        return HistogramMetricFamily(
            "emservice_job_duration_seconds",
            "From a job's submission to its end.",
            [*buckets, ("+Inf", sum(counts.values()))],
            counters.get("duration_sum", 0) / 1000,
        )
