"""Jobs as their owners see them: submit, read, list, cancel, delete."""

import logging
import secrets
from dataclasses import dataclass
from typing import Any, NamedTuple

from pydantic_core import from_json

from emcore.errors import InputError
from worker.jobs import broker
from worker.jobs.connection import Connection, digest, encoded
from worker.jobs.datasets import Datasets
from worker.jobs.errors import Conflict, NotFound
from worker.jobs.files import Files
from worker.jobs.models import Models
from worker.jobs.records import FORMAT_VERSION, LANES, ClusterWork, Job, Lane, Status, Ticket
from worker.jobs.settings import Settings
from worker.storage.loaded import Inline
from worker.storage.place import Place
from worker.storage.source import Source
from worker.storage.table import StoredTable

log = logging.getLogger(__name__)


class Retry(NamedTuple):
    """Hashes of an Idempotency-Key, and of the request that came with it."""

    key_hash: str
    fingerprint: str


@dataclass(frozen=True)
class Submission:
    """`spec` is shown to the owner and `options` go to the engine. The data is in one of three fields."""

    owner: str
    spec: dict[str, Any]
    options: dict[str, Any]
    lane: Lane
    columns: dict[str, list[Any]] | None = None
    dataset: str | None = None
    source: dict[str, Any] | None = None
    name: str | None = None
    timeout_seconds: float | None = None
    retry: Retry | None = None
    memory_bytes: int = 0
    cluster: ClusterWork | None = None
    receiver: str | None = None  # the entry of the allowed list that its webhook lies under

    def packed(self) -> dict[str, Any]:
        """The arguments of `steps/submit.lua`. Encoding them takes a while if the data is large."""
        return {
            "id": secrets.token_hex(12),
            "owner": self.owner,
            "name": encoded(self.name),
            "name_hash": None if self.name is None else digest(self.name),
            "spec": encoded(self.spec),
            "options": encoded(self.options),
            "data": None if self.columns is None else encoded(self.columns),
            "dataset": self.dataset,
            "source": self.source and encoded(self.source),
            "cluster": self.cluster,
            "receiver": self.receiver and digest(self.receiver),
            "told": self.receiver and encoded([*Job.model_fields, "receiver"]),  # fields for its webhook
            "lane": self.lane,
            "timeout_seconds": self.timeout_seconds,
            "memory_bytes": self.memory_bytes,
            "idempotency_key": self.retry and self.retry.key_hash,
            "fingerprint": self.retry and self.retry.fingerprint,
        }


class Census(NamedTuple):
    workers: int
    queued: dict[Lane, int]
    stored_bytes: int
    counters: dict[str, int]


class Store(Connection):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.celery = broker.celery_app(self)
        self.files = Files(self)
        self.datasets = Datasets(self, self.files)
        self.models = Models(self, self.datasets)

    def check(self, alone: bool = False) -> None:
        super().check()
        self.files.check(alone)

    def submit(self, new: Submission) -> str:
        """Queue a job and return its id. A retry returns the id of the first."""
        return self.submit_packed(new.packed())

    def submit_packed(self, new: dict[str, Any]) -> str:
        job_id, owner, lane = new["id"], new["owner"], new["lane"]
        outcome, *rest = self.step(
            "submit",
            version=FORMAT_VERSION,
            max_queued_jobs=self.settings.max_queued_jobs,
            **self.settings.quotas,
            **new,
        )
        match outcome:
            case b"retry":
                retry = Retry(new["idempotency_key"], new["fingerprint"])
                return self.first_try(owner, retry) or self.submit_packed(new)
            case b"no_dataset":
                raise InputError("The dataset has been deleted.", "data", "dataset")
            case b"queue_full":
                raise self.settings.limit_error("max_queued_jobs", "Too many queued jobs", status=429)
            case b"over_quota" | b"over_redis_quota":
                raise self.datasets.quota_error(outcome)
        broker.send(self.celery, Ticket(job_id, lane, rest[0]))
        log.debug("queued", extra={"job": job_id, "owner": owner, "lane": lane})
        return job_id

    def first_try(self, owner: str, retry: Retry) -> str | None:
        """The job that this Idempotency-Key made, if it still exists."""
        job_id = self.redis.hget(self.key("idempotency", owner), retry.key_hash)
        fingerprint = job_id and self.redis.hget(self.key("job", job_id.decode()), "fingerprint")
        if not fingerprint:
            return None
        if from_json(fingerprint) != retry.fingerprint:
            raise InputError(
                f"This Idempotency-Key made job {job_id.decode()} from a different request. Use a new key."
            )
        return job_id.decode()

    def get(self, owner: str, job_id: str) -> Job:
        values = self.redis.hmget(self.key("job", job_id), list(Job.model_fields))
        if values[0] and (job := Job.decode(values)).owner == owner:
            return job
        raise _no_job(job_id)

    def page(
        self,
        owner: str,
        status: Status | None,
        name: str | None,
        limit: int,
        cursor: int | None,
        search: str = "",
    ) -> tuple[list[Job], int | None]:
        """Up to `limit` jobs, newest first, and the cursor of the next page. `search` is part of a name."""
        narrowed = ["name", digest(name)] if name is not None else [status] if status else []
        index = self.key("jobs", owner, *narrowed)
        jobs: list[Job] = []
        while True:
            found, cursor = self.records(index, "job", Job, limit - len(jobs), cursor)
            named = (job for job in found if search.casefold() in (job.name or "").casefold())
            jobs += [job for job in named if status in (None, job.status)]
            if cursor is None or len(jobs) == limit:
                return jobs, cursor

    def result(self, job: Job) -> bytes:
        """The JSON result of a job that succeeded."""
        return self.files.read(job.file) if job.file else self._field(job, "result")

    def result_bytes(self, job: Job) -> int:
        return job.file_bytes or self.redis.hstrlen(self.key("job", job.id), "result")

    def data(self, job: Job) -> StoredTable:
        """The job's own data."""
        if job.source:
            return self.source(job.owner, **job.source)
        return (
            self.datasets.table(job.dataset) if job.dataset else Inline(from_json(self._field(job, "data")))
        )

    def source(self, owner: str, path: str, columns: list[str] | None = None, version: str = "") -> Source:
        if not (url := self.settings.sources_url):
            message = "This service reads no paths, as EMSERVICE_SOURCES_URL is not set. Upload the file."
            raise InputError(message, "data", "path")
        return Source(Place(url.get_secret_value(), "EMSERVICE_SOURCES_URL"), owner, path, columns, version)

    def _field(self, job: Job, name: str) -> bytes:
        if value := self.redis.hget(self.key("job", job.id), name):
            return value
        raise _no_job(job.id)

    def cancel(self, owner: str, job_id: str) -> None:
        self.step("cancel", id=job_id, owner=owner)

    def delete(self, owner: str, job_id: str) -> None:
        if not (outcome := self.step("delete_job", id=job_id, owner=owner)):
            raise _no_job(job_id)
        if isinstance(outcome, bytes):
            name = outcome.decode()
            raise Conflict(f"The model {name!r} answers with this job. Move or delete that name first.")
        self.files.collect()

    def census(self) -> Census:
        workers, queued, stored_bytes, flat = self.step("census")
        counters = {name.decode(): int(value) for name, value in zip(flat[::2], flat[1::2], strict=True)}
        return Census(workers, dict(zip(LANES, queued, strict=True)), stored_bytes, counters)


def _no_job(job_id: str) -> NotFound:
    return NotFound(f"There is no job {job_id!r:.80}.")
