"""The forms of `data` as one table for the engine, and the engine's pointers back into the form given."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import emcore
from emcore.data.sources import record_columns, unnamed_columns
from emcore.errors import InputError, json_pointer
from service.bodies import Data
from worker.jobs.errors import NotFound
from worker.jobs.settings import Settings
from worker.jobs.store import Store
from worker.storage.loaded import Inline
from worker.storage.source import Source
from worker.storage.table import StoredTable

_COLUMNS = "/data/columns"


@contextmanager
def opened(data: Data, store: Store, owner: str) -> Iterator[StoredTable]:
    """The data, with no file's rows read yet. Input errors raised meanwhile point into `data`."""
    table: StoredTable
    if data.dataset is not None:
        try:
            table = store.datasets.table(store.datasets.get(owner, data.dataset).id)
        except NotFound as error:
            raise InputError(str(error), "data", "dataset") from None
    elif data.path is not None:
        table = store.source(owner, data.path)
    elif data.rows is not None:
        table = Inline(_transposed(data.rows, data.names, store.settings))
    else:
        table = Inline(_columns(data.columns, store.settings))
    check_shape(store.settings, table.rows, len(table.names))
    try:
        yield table
    except InputError as error:
        if error.pointer.startswith(_COLUMNS) and data.columns is None:
            error.pointer = _pointer(error.pointer, data, table.names)
        raise


def whole(table: StoredTable, settings: Settings) -> "emcore.Table":
    """All the rows at once, for the engine."""
    if isinstance(table, Source):  # other data has been in memory before
        settings.enforce("max_request_memory_bytes", table.size, "bytes in these rows at once", "/data")
    return emcore.as_table(table.whole())


def check_shape(settings: Settings, rows: int, columns: int, pointer: str = "/data") -> None:
    settings.enforce("max_columns", columns, "columns", pointer)
    settings.enforce("max_rows", rows, "rows", pointer)


def _columns(columns: Any, settings: Settings) -> dict[str, list[Any]]:
    if not isinstance(columns, dict):
        raise InputError("Expected an object that maps each column's name to a list.", "data", "columns")
    for name, cells in columns.items():
        if not isinstance(cells, list):
            raise InputError(f"Column {name!r:.80} must be a list of values.", "data", "columns", name)
    check_shape(settings, max(map(len, columns.values()), default=0), len(columns))
    return columns


def _transposed(rows: Any, names: Any, settings: Settings) -> dict[str, list[Any]]:
    if not isinstance(rows, list) or not rows:
        raise InputError("Expected a list of one or more rows.", "data", "rows")
    kind = dict if isinstance(rows[0], dict) else list
    for position, row in enumerate(rows):
        if not isinstance(row, kind):
            raise InputError("The rows must be all lists or all objects.", "data", "rows", position)
    if kind is list:
        return _from_lists(rows, names, settings)
    if names is not None:
        raise InputError("Rows that are objects name their own columns.", "data", "names")
    names = list(dict.fromkeys(name for row in rows for name in row))
    check_shape(settings, len(rows), len(names))
    # A name that a row leaves out is a missing cell, so a small body could stand for a huge table.
    settings.enforce("max_body_bytes", len(rows) * len(names), "cells in these rows", "/data/rows")
    return record_columns(rows)


def _from_lists(rows: list[list[Any]], names: Any, settings: Settings) -> dict[str, list[Any]]:
    check_shape(settings, len(rows), len(rows[0]))
    if names is not None and not (isinstance(names, list) and all(isinstance(name, str) for name in names)):
        raise InputError("Expected a list of column names.", "data", "names")
    if names is not None and len(set(names)) < len(names):
        raise InputError("Two columns have the same name.", "data", "names")
    width = len(rows[0] if names is None else names)
    for position, row in enumerate(rows):
        if len(row) != width:
            message = f"Row {position} has {len(row)} values, but there are {width} columns."
            raise InputError(message, "data", "rows", position)
    columns = [[row[position] for row in rows] for position in range(width)]
    return unnamed_columns(columns) if names is None else dict(zip(names, columns, strict=True))


def _pointer(pointer: str, data: Data, names: list[str]) -> str:
    """From `/data/columns[/NAME[/ROW]]` to the same place in the rows, or to the dataset or path."""
    if data.rows is None:
        return "/data/dataset" if data.path is None else "/data/path"
    place = pointer.removeprefix(_COLUMNS).split("/")[1:]
    if len(place) < 2:
        return "/data/rows"
    name, row = place[:2]
    if isinstance(data.rows[0], dict):
        return f"/data/rows/{row}/{name}"
    pointers = [json_pointer([column]) for column in names]
    known = f"/{name}" in pointers  # a fit may have given the column a name of its own
    return f"/data/rows/{row}/{pointers.index(f'/{name}')}" if known else f"/data/rows/{row}"
