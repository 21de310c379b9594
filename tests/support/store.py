"""Playing a worker's part against a store."""

from worker.jobs.lease import Lease
from worker.jobs.store import Store


def claim(store: Store, job_id: str, lane: str = "short", worker: str = "worker") -> Lease | None:
    """Answer the message that was sent for this job."""
    sent_at = store.redis.zscore(store.key("queued", lane), job_id) or 0
    return Lease.claim(store, lane, worker, int(sent_at))
