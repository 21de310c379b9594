"""Tables stored once, under a hash of their owner and content, so a worker needs nothing but Redis."""

import hashlib
import secrets
from typing import Any

import pyarrow as pa

from worker.jobs.cache import Cache
from worker.jobs.connection import Connection, encoded
from worker.jobs.dataset_records import Dataset
from worker.jobs.errors import Conflict, LimitError, NotFound
from worker.jobs.records import FORMAT_VERSION

CHUNK_BYTES = 2**20
UPLOAD_SECONDS = 600  # chunks left by an API that died expire after this


class Datasets:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._redis = connection.redis
        self._key = connection.key
        self._tables: Cache[pa.Table] = Cache(connection.settings.cache_bytes)

    def add(self, owner: str, name: str | None, table: pa.Table, columns: list[dict[str, Any]]) -> Dataset:
        """The id follows the cells alone. Like the name, the metadata is that of the latest upload."""
        metadata = table.schema.metadata or {}
        stream = _serialised(table.replace_schema_metadata(None))
        content = hashlib.sha256(owner.encode() + b":")
        content.update(stream)
        dataset_id = content.hexdigest()[:32]
        record = {
            "version": FORMAT_VERSION,
            "id": dataset_id,
            "owner": owner,
            "name": encoded(name),
            "rows": table.num_rows,
            "columns": encoded(columns),
            "reading": metadata.get(b"reading", b""),
            "layout": metadata.get(b"emcore", b""),
            "size": stream.size,
            "max_stored_bytes": int(self._connection.settings.max_stored_bytes),
        }
        outcome = self._connection.step("add_dataset", **record)
        if outcome == b"needs_chunks":
            outcome = self._add_with_chunks(record, memoryview(stream).cast("B"))
        if outcome == b"over_quota":
            raise self.quota_error()
        if outcome != b"added":
            raise Conflict("Redis dropped a part of the upload. Send it again.")
        self._tables.get(dataset_id, lambda: (_deserialised(stream), stream.size))
        return self.get(owner, dataset_id)

    def _add_with_chunks(self, record: dict[str, Any], stream: memoryview) -> bytes:
        upload = self._key("upload", secrets.token_hex(12))
        starts = range(0, len(stream), CHUNK_BYTES)
        try:
            for start in starts:
                pipeline = self._redis.pipeline(transaction=False)
                pipeline.rpush(upload, stream[start : start + CHUNK_BYTES]).expire(upload, UPLOAD_SECONDS)
                pipeline.execute()
            return self._connection.step("add_dataset", upload=upload, chunks=len(starts), **record)
        finally:
            self._redis.unlink(upload)

    def quota_error(self) -> LimitError:
        what = "No room for more stored bytes until you delete jobs or datasets"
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

    def table(self, dataset_id: str) -> pa.Table:
        """The table itself, with the file's line of each row. The caller has checked whose it is."""
        table = self._tables.get(dataset_id, lambda: self._load(dataset_id))
        layout = self._redis.hget(self._key("dataset", dataset_id), "layout")
        return table.replace_schema_metadata({"emcore": layout}) if layout else table

    def _load(self, dataset_id: str) -> tuple[pa.Table, int]:
        size = int(self._redis.hget(self._key("dataset", dataset_id), "size") or 0)
        if not size:
            raise _no_dataset(dataset_id)
        stream = pa.allocate_buffer(size)
        writer = pa.FixedSizeBufferWriter(stream)
        position = 0
        while writer.tell() < size:
            chunk = self._redis.lindex(self._key("chunks", dataset_id), position)
            if chunk is None:
                raise _no_dataset(dataset_id)
            writer.write(chunk)
            position += 1
        return _deserialised(stream), size


def _serialised(table: pa.Table) -> pa.Buffer:
    """One record batch, so that each column is read back as one array without a copy."""
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table.combine_chunks())
    return sink.getvalue()


def _deserialised(stream: pa.Buffer) -> pa.Table:
    return pa.ipc.open_stream(stream).read_all()


def _no_dataset(dataset_id: str) -> NotFound:
    return NotFound(f"There is no dataset {dataset_id!r:.80}.")
