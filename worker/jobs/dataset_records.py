"""A dataset's record, as it is read from Redis and shown to its owner."""

from datetime import datetime

from pydantic import BaseModel, Field

from worker.jobs.records import Record


class Column(BaseModel):
    name: str
    kind: str
    missing: int


class Dataset(Record):
    name: str | None
    created_at: datetime
    rows: int
    size: int = Field(description="Bytes stored.")
    columns: list[Column]
