"""Data that can only be had whole: a dataset from Redis, or the columns that came inside a request."""

import json
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import pyarrow as pa

from emcore.errors import InputError
from worker.storage.table import Loader, StoredTable


def write_stream(table: pa.Table, sink: Any) -> None:
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)


def serialised(table: pa.Table) -> pa.Buffer:
    write_stream(table, sink := pa.BufferOutputStream())
    return sink.getvalue()


def deserialised(stream: pa.Buffer) -> pa.Table:
    return pa.ipc.open_stream(stream).read_all()


class _Rows:
    """A loader that carries its rows. Pickled as it is, a slice would take its whole table along."""

    def __init__(self, table: pa.Table) -> None:
        self._table = table

    def __call__(self) -> pa.Table:
        return self._table

    def __reduce__(self) -> tuple[Any, ...]:
        return partial, (deserialised, serialised(self._table))


class Loaded(StoredTable):
    is_in_files = False

    def __init__(self, load: Callable[[], pa.Table], rows: int, size: int, layout: dict[str, Any]) -> None:
        self._load, self.rows, self.size, self.layout = load, rows, size, layout

    @cached_property
    def _table(self) -> pa.Table:
        return self._load()

    @cached_property
    def names(self) -> list[str]:  # type: ignore[override]
        return self._table.column_names

    @cached_property
    def gappy(self) -> list[str]:  # type: ignore[override]
        return [name for name in self.names if self._table[name].null_count]

    def fetch(self) -> None:
        self._table = self._load()

    def _loader(self, start: int, stop: int, columns: list[str]) -> Loader:
        return _Rows(self._table.select(columns)[start:stop])

    def whole(self) -> pa.Table:
        return self._table.replace_schema_metadata({"emcore": json.dumps(self.layout)})


class Inline(StoredTable):
    """Lists of cells, as they were given."""

    is_in_files = is_divisible = False

    def __init__(self, columns: dict[str, list[Any]]) -> None:
        self._columns, self.layout = columns, {}
        self.rows, self.names = max(map(len, columns.values()), default=0), list(columns)
        self.size, self.gappy = 8 * self.rows * len(columns), self.names

    @cached_property
    def _table(self) -> pa.Table:
        try:
            return pa.table(self._columns)
        except (pa.ArrowException, OverflowError) as error:
            raise InputError(f"For a cluster, each column must be of one type: {error}", "data") from None

    def _loader(self, start: int, stop: int, columns: list[str]) -> Loader:
        return _Rows(self._table.select(columns)[start:stop])

    def whole(self) -> dict[str, list[Any]]:
        return self._columns
