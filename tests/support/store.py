"""Playing a worker's part against a store."""

from worker.jobs.lease import Lease
from worker.jobs.store import Store


def claim(store: Store, job_id: str, lane: str = "short", worker: str = "worker") -> Lease | None:
    """Answer the message that was sent for this job."""
    sent_at = store.redis.zscore(store.key("queued", lane), job_id) or 0
    return Lease.claim(store, lane, worker, int(sent_at))


def end_grace(store: Store) -> None:
    """Sweeps spare all leases for their first seconds. Have them count as long under way."""
    store.redis.hset(store.key("sweeps"), mapping={"resumed": 0, "last": store.redis.time()[0] * 1000})
