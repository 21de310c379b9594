"""A worker's hold on one job. Every write carries its token, so a replaced worker changes nothing."""

import secrets
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Self

from pydantic_core import from_json

import emcore
from worker.jobs import broker
from worker.jobs.connection import digest, encoded
from worker.jobs.errors import NotFound, StorageError
from worker.jobs.records import FORMAT_VERSION, ClusterWork, Failure, Job, Lane, Summary
from worker.jobs.settings import LONG_JOBS_SHARE, MIB
from worker.jobs.store import Store
from worker.storage.table import StoredTable

LARGE_RESULT_BYTES = MIB
#: A checkpoint continues to the same result only under the very code that wrote it.
ENGINE = digest(b"".join(path.read_bytes() for path in sorted(Path(emcore.__file__).parent.rglob("*.py"))))


class NoRoom(Exception):
    """The job whose turn it is does not fit in memory beside those that this worker is running."""


class Claim(NamedTuple):
    """What it takes to keep a lease, and to tell when the attempt must end. It is small whatever the job."""

    token: str
    lane: Lane
    job_id: str
    attempt: int
    timeout_seconds: float  # 0 for none
    spent_seconds: float  # in earlier attempts
    memory_bytes: int  # the estimate; 0 for a job that an earlier release accepted


class Inputs(NamedTuple):
    """What a fit starts from. `checkpoint_at` and `recorded` count iterations."""

    data: StoredTable
    options: dict[str, Any]
    checkpoint: bytes | None
    checkpoint_at: int
    recorded: int
    cluster: ClusterWork | None


class Lease:
    def __init__(self, store: Store, claimed: Claim) -> None:
        self.store = store
        self.claimed = claimed

    @classmethod
    def claim(cls, store: Store, lane: Lane, worker: str, sent_at: int) -> Self | None:
        """Answer the message of time `sent_at`: lease the job whose turn it is, if any is queued."""
        token, settings = secrets.token_hex(12), store.settings
        reply = store.step(
            "claim",
            lane=lane,
            worker=worker,
            sent_at=sent_at,
            token=token,
            lease_ms=round(settings.lease_seconds * 1000),
            version=FORMAT_VERSION,
            engine=ENGINE,
            job_bytes=int(settings.job_memory_bytes),
            long_bytes=round(LONG_JOBS_SHARE * settings.worker_memory_bytes),
            worker_bytes=settings.worker_memory_bytes,
        )
        if reply == b"no_room":
            raise NoRoom
        return (
            cls(store, Claim(token, lane, *(from_json(value or "0") for value in reply))) if reply else None
        )

    def inputs(self) -> Inputs:
        names = ("options", "checkpoint", "checkpoint_at", "recorded", *Job.model_fields)
        options, checkpoint, checkpoint_at, recorded, *record = self.store.redis.hmget(self._key, names)
        if options is None:
            raise NotFound("The job has been deleted.")
        job, counts = Job.decode(record), (int(checkpoint_at or 0), int(recorded or 0))
        data = self.store.data(job)
        data.fetch()
        return Inputs(data, from_json(options), checkpoint, *counts, job.cluster)

    @property
    def _key(self) -> str:
        return self.store.key("job", self.claimed.job_id)

    def _write(self, step: str, **arguments: Any) -> Any:
        return self.store.step(
            step, id=self.claimed.job_id, token=self.claimed.token, engine=ENGINE, **arguments
        )

    def renew(self, seconds: float | None) -> int | None:
        """Let the lease end in `seconds`, or for None just look at it.

        Returns how many short jobs are waiting, or None if the job is no longer ours.
        """
        return self._write("renew", lease_ms=None if seconds is None else round(seconds * 1000))

    def report(self, report: dict[str, Any]) -> bool:
        return bool(self._write("report", **report))

    def release(self, lane: Lane, report: dict[str, Any]) -> bool:
        if reply := self._write("release", lane=lane, **report):
            broker.send(self.store.celery, broker.ticket_from(reply))
        return bool(reply)

    def succeed(self, result: bytes, summary: Summary, report: dict[str, Any]) -> bool:
        """A large result goes to a file. If that fails it goes to Redis, so that no fit is lost."""
        files, size = self.store.files, len(result)
        finish = partial(self._write, "finish", summary=encoded(summary), size=size, **report)
        if files.in_use and size > LARGE_RESULT_BYTES:
            with (
                suppress(StorageError),
                files.written("results/{}.json", size, lambda sink: sink.write(result), self._key) as file,
            ):
                if finish(file=file, version=FORMAT_VERSION):
                    return True
        return bool(finish(result=result))

    def fail(self, failure: Failure, report: dict[str, Any]) -> bool:
        return bool(self._write("finish", error=encoded(failure), **report))
