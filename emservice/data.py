"""The forms in which data goes to the service: an upload, a path, or columns inside the request."""

import os
import re
import shutil
import tempfile
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import emcore
from emservice.connection import Connection

if TYPE_CHECKING:
    import pyarrow as pa

#: New rows with more cells than this are uploaded, as they might not fit in a request.
INLINE_CELLS = 250_000


@dataclass(frozen=True)
class Dataset:
    """An uploaded table. `reading` says how its file was read."""

    id: str
    rows: int
    columns: list[dict[str, Any]]
    reading: dict[str, Any] | None


@dataclass(frozen=True)
class Source:
    """Parquet files that the service reads in place, at this path under its EMSERVICE_SOURCES_URL."""

    path: str


def upload(connection: Connection, data: Any, spec: Any, query: dict[str, Any]) -> Dataset:
    """`spec` tells which levels of a pandas index the fit needs. With None, all are sent."""
    with _as_file(data, spec) as (file, own):
        params = {name: value for name, value in (own | query).items() if value is not None}
        headers = {"Content-Type": "application/octet-stream"}
        reply = connection.call("POST", "/v1/datasets", file=file, params=params, headers=headers)
    return Dataset(reply["id"], reply["rows"], reply["columns"], reply.get("reading"))


def stored(connection: Connection, data: Any, spec: Any = None) -> dict[str, Any]:
    """A request's `data`, uploaded if it is not on the service yet. The reader's notices become warnings."""
    if isinstance(data, Source):
        return {"path": data.path}
    if not isinstance(data, Dataset):
        data = upload(connection, data, spec, {})
        for notice in data.reading["notices"] if data.reading else ():
            warnings.warn(notice["message"], stacklevel=3)
    return {"dataset": data.id}


def new_rows(connection: Connection, data: Any) -> dict[str, Any]:
    """A request's `data`, inside the request if it is small."""
    if isinstance(data, Dataset | Source | str | os.PathLike):
        return stored(connection, data)
    table = emcore.as_table(data)
    if table.rows * len(table.names) > INLINE_CELLS:
        return stored(connection, table)
    from emcore.fitted.predictions import as_json

    columns = {name: as_json(table.cells(name)) for name in (*table.names, *table.layout.index)}
    if table.layout.unnamed:
        return {"rows": list(zip(*(columns[name] for name in table.names), strict=True))}
    return {"columns": columns}


@contextmanager
def _as_file(data: Any, spec: Any) -> Iterator[tuple[IO[bytes], dict[str, Any]]]:
    """A file that can be sent again, and the settings for reading it."""
    with tempfile.TemporaryFile() as copy:
        if not isinstance(data, str | os.PathLike):
            settings = _write(emcore.as_table(data), spec, copy)
            copy.flush()
            yield copy, settings
            return
        with open(data, "rb") as file:
            if not file.seekable():
                shutil.copyfileobj(file, copy)
                copy.flush()
            yield file if file.seekable() else copy, {"name": file_name(Path(data))}


def file_name(path: Path) -> str:
    return path.name.encode(errors="replace").decode()


def _write(table: "emcore.Table", spec: Any, sink: IO[bytes]) -> dict[str, Any]:
    """So that the service reads what the engine would read here."""
    import numpy as np
    import pyarrow as pa
    import pyarrow.parquet as pq

    levels = [name for name in table.layout.index if _is_needed(table, name, spec)]
    if (
        table.layout.unnamed
        and not levels
        and all(table.cells(name).dtype.kind in "fiu" for name in table.names)
    ):
        np.save(sink, np.column_stack([table.cells(name) for name in table.names]))
        return {}
    columns = {name: _column(table, name) for name in (*table.names, *levels)}
    # A dictionary keeps the order of levels. For floats, trying one would take most of the time.
    coded = [name for name, own in columns.items() if not pa.types.is_floating(own.type)]
    pq.write_table(pa.table(columns), sink, use_dictionary=coded)
    # The reader would turn text such as 2024-01 into dates, and so rename its levels.
    texts = [name for name, own in columns.items() if _may_be_dates(own) and name == " ".join(name.split())]
    return {"text": ['"' + name.replace('"', '""') + '"' for name in texts] or None}


def _is_needed(table: "emcore.Table", level: str, spec: Any) -> bool:
    """An index becomes a column, which a model would fit by default. So only some levels are sent.

    They are those that the spec names, and dates out of order, which a model of series must refuse.
    """
    if spec is None or any(re.search(rf"(?<!\w){re.escape(level)}(?!\w)", text) for text in _texts(spec)):
        return True
    return table.kind(level) == "date" and not table.source(level).is_monotonic_increasing


def _texts(spec: Any) -> Iterator[str]:
    if isinstance(spec, str):
        yield spec
    elif isinstance(spec, Mapping | list | tuple):
        for part in spec.values() if isinstance(spec, Mapping) else spec:
            yield from _texts(part)


def _column(table: "emcore.Table", name: str) -> "pa.Array":
    from emcore.data.cells import is_arrow
    from emcore.fitted.predictions import arrow_column

    source, kind = table.source(name), table.kind(name)
    if kind == "category":
        return _categories(source)
    if is_arrow(source):
        return source
    cells: Any = table.cells(name)
    if kind == "date" and cells.dtype == object:  # perhaps pandas periods
        cells = [getattr(cell, "start_time", cell) for cell in cells]
    return arrow_column(cells)


def _categories(source: Any) -> "pa.Array":
    """Parquet keeps only levels that are text. pandas has chosen their order, whether or not it says so."""
    import pyarrow as pa

    from emcore.data.cells import is_arrow, label

    if is_pandas := not is_arrow(source) and not hasattr(source, "to_arrow"):
        codes = pa.array(source.array.codes, mask=source.array.isna())
        levels = source.array.categories.tolist()
    else:
        source = pa.chunked_array(source).unify_dictionaries().combine_chunks()
        codes, levels = source.indices, source.dictionary.to_pylist()
    names = pa.array(map(label, levels), pa.string())
    return pa.DictionaryArray.from_arrays(codes, names, ordered=is_pandas or source.type.ordered)


def _may_be_dates(column: "pa.Array") -> bool:
    first = column.drop_null()[:1].to_pylist() if str(column.type).endswith("string") else []
    return any(re.search(r"\d\d", cell) for cell in first)
