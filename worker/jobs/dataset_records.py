"""A dataset's record, as it is read from Redis and shown to its owner."""

from datetime import datetime

from pydantic import BaseModel, Field

from worker.jobs.records import Record


class Column(BaseModel):
    name: str
    kind: str
    missing: int


class Notice(BaseModel):
    """Something that the reader passed over, altered or had to guess."""

    code: str
    message: str
    column: str | None
    lines: list[int] = Field(description="Of the file or sheet, counted from 1. At most 1,000 are listed.")


class FileReading(BaseModel):
    """How the file was read. A choice that its format does not have is null."""

    format: str
    encoding: str | None = None
    separator: str | None = None
    decimal: str | None = None
    sheet: str | None = None
    sheets: list[str] | None = Field(None, description="All of a workbook's that are not hidden.")
    header: int | None = Field(None, description="The line with the names; null if there is none.")
    notices: list[Notice]


class Dataset(Record):
    name: str | None
    created_at: datetime
    rows: int
    size: int = Field(description="Bytes stored.")
    columns: list[Column]
    reading: FileReading | None = Field(
        description="Of the latest upload. Null if the store has no record of it."
    )
