"""Puts right what a crash left behind. Any number of sweepers may run at once."""

import logging

from worker.jobs import broker
from worker.jobs.connection import encoded
from worker.jobs.records import Failure
from worker.jobs.store import Store

log = logging.getLogger(__name__)


def sweep(store: Store, worker: str | None = None) -> None:
    """Requeue jobs that lost their worker or message, apply the retention, and note that `worker` lives."""
    settings = store.settings
    failure = Failure(
        code="worker_lost",
        message=f"The worker died or stalled in each of {settings.max_attempts} attempts at this job. "
        "The usual cause is too little memory: try a smaller model or fewer rows, or give the workers more.",
    )
    tickets, expired = store.step(
        "sweep",
        worker=worker,
        lease_ms=round(max(settings.lease_seconds, 3) * 1000),
        max_attempts=settings.max_attempts,
        error=encoded(failure),
        retention_ms=settings.retention_seconds and round(settings.retention_seconds * 1000),
    )
    for job_id in expired:
        log.warning("lease expired", extra={"job": job_id.decode()})
    for reply in tickets:
        broker.send(store.celery, broker.ticket_from(reply))
