"""Named models: a stable name that points at a job which succeeded, and remembers the ones before it."""

from datetime import datetime

from pydantic import BaseModel, Field
from pydantic_core import from_json

from emcore.errors import InputError
from worker.jobs.connection import Connection, digest, encoded
from worker.jobs.datasets import Datasets
from worker.jobs.errors import Conflict, NotFound
from worker.jobs.records import FORMAT_VERSION, Record

#: How many jobs a name holds, its current one included.
HELD_JOBS = 10
MAX_NAME_LENGTH = 200
#: What a name counts for in its owner's quota.
NAME_BYTES = 2048


class Earlier(BaseModel):
    job: str
    updated_at: datetime = Field(description="When the name last came to this job.")


class NamedModel(Record):
    id: str = Field(exclude=True)
    name: str
    job: str = Field(description="The job that answers under this name.")
    updated_at: datetime
    history: list[Earlier] = Field(description="The jobs that it pointed at before, the latest first.")


class Models:
    def __init__(self, connection: Connection, datasets: Datasets) -> None:
        self._connection, self._datasets = connection, datasets

    def point(self, owner: str, name: str, job_id: str) -> NamedModel:
        """Make or move the name. Safe to repeat."""
        if len(name) > MAX_NAME_LENGTH or not name.isprintable() or not name.strip(". "):
            raise InputError(
                f"A model's name has up to {MAX_NAME_LENGTH} printable characters, not only dots and spaces."
            )
        outcome, *rest = self._connection.step(
            "point_model",
            id=_id(owner, name),
            owner=owner,
            name=encoded(name),
            job=job_id,
            held=HELD_JOBS,
            size=NAME_BYTES,
            version=FORMAT_VERSION,
            **self._connection.settings.quotas,
        )
        match outcome:
            case b"no_job":
                raise InputError(f"There is no job {job_id!r:.80}.", "job")
            case b"no_result":
                raise Conflict(f"A name needs a job that succeeded, and this one is {rest[0].decode()}.")
            case b"over_quota" | b"over_redis_quota":
                raise self._datasets.quota_error(outcome)
        fields = dict(zip(rest[::2], rest[1::2], strict=True))
        return NamedModel.decode([fields.get(field.encode()) for field in NamedModel.model_fields])

    def get(self, owner: str, name: str) -> NamedModel:
        values = self._connection.redis.hmget(self._key(owner, name), list(NamedModel.model_fields))
        if not values[0]:
            raise _no_model(name)
        return NamedModel.decode(values)

    def current_job(self, owner: str, name: str) -> str:
        if job_id := self._connection.redis.hget(self._key(owner, name), "job"):
            return from_json(job_id)
        raise _no_model(name)

    def page(self, owner: str, limit: int, cursor: int | None) -> tuple[list[NamedModel], int | None]:
        """Newest first. Moving a name does not change its place."""
        index = self._connection.key("models", owner)
        return self._connection.records(index, "model", NamedModel, limit, cursor)

    def delete(self, owner: str, name: str) -> None:
        self._connection.step("delete_model", id=_id(owner, name))

    def _key(self, owner: str, name: str) -> str:
        return self._connection.key("model", _id(owner, name))


def _id(owner: str, name: str) -> str:
    return digest(encoded([owner, name]))


def _no_model(name: str) -> NotFound:
    return NotFound(f"There is no model {name!r:.80}.")
