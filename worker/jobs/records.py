"""The records, as they are read from Redis and shown to their owner."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, Literal, NamedTuple, Self

from pydantic import BaseModel, Field
from pydantic_core import from_json

from worker.jobs.errors import Conflict

#: Written into every record. Raise it when older code could no longer read what this code writes.
FORMAT_VERSION = 2

Status = Literal["queued", "running", "succeeded", "failed", "canceled"]
Lane = Literal["short", "long"]
LANES: tuple[Lane, ...] = ("short", "long")
#: What a job hands to the Dask cluster: its rows, being too many for a worker, or the fits of its selection.
ClusterWork = Literal["rows", "selection"]


class Ticket(NamedTuple):
    """A queued job that needs a message. `time` is when it was queued, in ms on Redis's clock."""

    id: str
    lane: Lane
    time: int


class Record(BaseModel):
    """A Redis hash whose fields are JSON values."""

    version: int = Field(exclude=True)
    id: str
    owner: str = Field(exclude=True)

    @classmethod
    def decode(cls, values: Sequence[bytes | None]) -> Self:
        """The record from the values of its hash, in the order of this class's fields."""
        fields = {
            name: from_json(value) if value else None
            for name, value in zip(cls.model_fields, values, strict=True)
        }
        if (fields["version"] or 0) > FORMAT_VERSION:
            raise Conflict("This record was written by a newer version of emservice. Upgrade to read it.")
        return cls.model_validate(fields)


class ProgressItem(BaseModel):
    """The log-likelihood after one iteration."""

    time: datetime
    phase: Literal["search", "final", "cv", "bootstrap"]
    run: int
    components: int
    iteration: int
    log_likelihood: float | None


class Failure(BaseModel):
    code: Literal["invalid_input", "fit_failed", "timeout", "out_of_memory", "worker_lost", "internal"]
    message: str


class Summary(BaseModel):
    converged: bool
    log_likelihood: float
    components: int
    warnings: list[str]

    @classmethod
    def of(cls, result: dict[str, Any]) -> Self:
        return cls(
            converged=result["converged"],
            log_likelihood=result["log_likelihood"],
            components=result["model"].get("components") or result["model"]["states"],
            warnings=[warning["code"] for warning in result["warnings"]],
        )


class Job(Record):
    """A job without its result."""

    name: str | None
    status: Status
    spec: dict[str, Any]
    dataset: str | None = Field(exclude=True)
    source: dict[str, Any] | None = Field(exclude=True)  # `Source.pinned`
    file: str | None = Field(exclude=True)  # with a large result
    file_bytes: int | None = Field(exclude=True)
    cluster: ClusterWork | None = Field(description="What the job hands to the Dask cluster, if anything.")
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None
    attempts: int
    spent_seconds: float | None = Field(description="How long workers have run it, over all attempts.")
    progress: ProgressItem | None
    error: Failure | None
    summary: Summary | None

    @property
    def finished(self) -> bool:
        return self.finished_at is not None
