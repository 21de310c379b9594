"""Tables stored once, under a hash of their owner and content: in a file, or else in Redis itself."""

import hashlib
import secrets
from collections.abc import Callable
from functools import partial
from typing import Any

import pyarrow as pa
from pydantic_core import from_json

from worker.jobs.cache import Cache
from worker.jobs.connection import Connection, encoded
from worker.jobs.dataset_records import Dataset
from worker.jobs.errors import Conflict, LimitError, NotFound
from worker.jobs.files import Files
from worker.jobs.records import FORMAT_VERSION
from worker.jobs.settings import REDIS_BYTES
from worker.storage import arrow_file
from worker.storage.loaded import Loaded, deserialised, serialised, write_stream
from worker.storage.table import StoredTable

CHUNK_BYTES = 2**20
CACHED_FILE_BYTES = 2**20  # opening a file would be a good part of so small a job
UPLOAD_SECONDS = 600  # chunks left by an API that died expire after this


class _Digest:
    """A stream that keeps only the hash and the size of what is written to it."""

    closed = False

    def __init__(self, start: bytes) -> None:
        self.hash, self.size = hashlib.sha256(start), 0

    def write(self, content: Any) -> None:
        self.hash.update(content)
        self.size += len(content)


class Datasets:
    def __init__(self, connection: Connection, files: Files) -> None:
        self._connection = connection
        self._files = files
        self._redis = connection.redis
        self._key = connection.key
        self._tables: Cache[pa.Table] = Cache(connection.settings.cache_bytes)

    def add(self, owner: str, name: str | None, table: pa.Table, columns: list[dict[str, Any]]) -> Dataset:
        """The id follows the cells alone. Like the name, the metadata is that of the latest upload."""
        metadata = table.schema.metadata or {}
        # As one record batch, each column is read back as one array without a copy.
        table = table.replace_schema_metadata(None).combine_chunks()
        write_stream(table, content := _Digest(owner.encode() + b":"))
        dataset_id = content.hash.hexdigest()[:32]
        record = {
            "version": FORMAT_VERSION,
            "id": dataset_id,
            "owner": owner,
            "name": encoded(name),
            "rows": table.num_rows,
            "columns": encoded(columns),
            "reading": metadata.get(b"reading", b""),
            "layout": metadata.get(b"emcore", b""),
            "size": content.size,
            "in_file": 1 if self._files.in_use else None,
            **self._connection.settings.quotas,
        }
        outcome, *file = self._connection.step("add_dataset", **record)
        if file and not self._files.place.has(file[0].decode()):
            outcome = self._add_with_file(record | {"lost": file[0]}, table)
        elif outcome == b"needs_content" and self._files.in_use:
            outcome = self._add_with_file(record, table)
        elif outcome == b"needs_content":
            outcome = self._add_with_chunks(record, memoryview(serialised(table)).cast("B"))
        if outcome == b"needs_content":
            raise Conflict("A part of the upload was dropped, as storing it stalled. Send it again.")
        if outcome != b"added":
            raise self.quota_error(outcome)
        return self.get(owner, dataset_id)

    def _add_with_file(self, record: dict[str, Any], table: pa.Table) -> bytes:
        write = partial(arrow_file.write, table, place=self._files.place)
        key = self._key("dataset", record["id"])
        with self._files.written("datasets/{}.arrow", record["size"], write, key) as file:
            return self._connection.step("add_dataset", file=file, **record)[0]

    def _add_with_chunks(self, record: dict[str, Any], stream: memoryview) -> bytes:
        upload = self._key("upload", secrets.token_hex(12))
        starts = range(0, len(stream), CHUNK_BYTES)
        try:
            for start in starts:
                pipeline = self._redis.pipeline(transaction=False)
                pipeline.rpush(upload, stream[start : start + CHUNK_BYTES]).expire(upload, UPLOAD_SECONDS)
                pipeline.execute()
            return self._connection.step("add_dataset", upload=upload, chunks=len(starts), **record)[0]
        finally:
            self._redis.unlink(upload)

    def quota_error(self, outcome: bytes) -> LimitError:
        what = "No room for more stored bytes until you delete jobs or datasets"
        if outcome == b"over_redis_quota":
            limit = f"{REDIS_BYTES:,} in Redis, where inline data is kept (EMSERVICE_MAX_STORED_BYTES)"
            return LimitError(f"{what}: the limit is {limit}.", 413, "")
        return self._connection.settings.limit_error("max_stored_bytes", what, status=413)

    def get(self, owner: str, dataset_id: str) -> Dataset:
        listed = self._redis.zscore(self._key("datasets", owner), dataset_id)
        values = self._redis.hmget(self._key("dataset", dataset_id), list(Dataset.model_fields))
        if listed is None or not values[0]:
            raise _no_dataset(dataset_id)
        return Dataset.decode(values)

    def page(self, owner: str, limit: int, cursor: int | None) -> tuple[list[Dataset], int | None]:
        return self._connection.records(self._key("datasets", owner), "dataset", Dataset, limit, cursor)

    def delete(self, owner: str, dataset_id: str) -> None:
        """Hide the dataset at once. Its bytes stay until the last job that uses it is deleted."""
        if not self._connection.step("delete_dataset", id=dataset_id, owner=owner):
            raise _no_dataset(dataset_id)
        self._files.collect()

    def table(self, dataset_id: str) -> StoredTable:
        """The caller has checked whose it is."""
        names = ("rows", "size", "file", "columns", "layout")
        values = self._redis.hmget(self._key("dataset", dataset_id), names)
        rows, size, file, columns, layout = (from_json(value or "null") for value in values)
        if not size:
            raise _no_dataset(dataset_id)
        if not file:
            load = partial(self._load, dataset_id, size)
        else:
            gappy = [column["name"] for column in columns if column["missing"]]
            opened = partial(arrow_file.ArrowFile, self._files.place, file, size, gappy, layout or {})
            if size > CACHED_FILE_BYTES:
                return opened()
            load = partial(_copied, opened)
        return Loaded(partial(self._tables.get, dataset_id, load), rows, size, layout or {})

    def _load(self, dataset_id: str, size: int) -> tuple[pa.Table, int]:
        stream = pa.allocate_buffer(size)
        writer = pa.FixedSizeBufferWriter(stream)
        position = 0
        while writer.tell() < size:
            chunk = self._redis.lindex(self._key("chunks", dataset_id), position)
            if chunk is None:
                raise _no_dataset(dataset_id)
            writer.write(chunk)
            position += 1
        return deserialised(stream), size


def _copied(opened: Callable[[], StoredTable]) -> tuple[pa.Table, int]:
    """A table that stayed mapped in a cache would keep its file on the disk."""
    stream = serialised(opened().whole())
    return deserialised(stream), stream.size


def _no_dataset(dataset_id: str) -> NotFound:
    return NotFound(f"There is no dataset {dataset_id!r:.80}.")
