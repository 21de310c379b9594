"""A Parquet file or folder that is read in place. Others may write there, so every read checks its file."""

import hashlib
import json
import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from itertools import accumulate, groupby
from typing import Any, NamedTuple
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from emcore.errors import InputError
from worker.jobs.errors import SourceChanged
from worker.storage import listing
from worker.storage.column_types import declared_columns, standard_column
from worker.storage.listing import Entry, refusal
from worker.storage.place import Place
from worker.storage.table import Loader, StoredTable, overlaps

PARALLEL_FOOTERS = 8
FEWEST_BATCH_ROWS = 4096
BUFFER_BYTES = 2**18  # for each column; without it a row group is read whole
ROW_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")
WHOLE_NUMBER = re.compile(r"0|-?[1-9][0-9]{0,17}")
HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


class File(NamedTuple):
    """A file as its footer describes it."""

    shown: str  # its path, as its owner would write it
    location: str
    stamp: str
    schema: pa.Schema  # in the types that it is read as
    groups: list[int]  # the rows of each row group
    sizes: dict[str, int]  # each column's bytes, unpacked
    keys: dict[str, Any]  # from folders named `key=value`


class Range(NamedTuple):
    """Consecutive rows of a source: `rows` of them, after the first `offset` of some files' row groups."""

    place: Place
    parts: list[tuple[File, list[int]]]
    schema: pa.Schema
    offset: int
    rows: int

    def read(self) -> pa.Table:
        return pa.concat_tables(self.stream(max(self.rows, FEWEST_BATCH_ROWS)))

    def stream(self, batch_rows: int) -> Iterator[pa.Table]:
        start = -self.offset
        for file, groups in self.parts:
            try:
                for table in _batches(self.place, file, groups, self.schema, batch_rows):
                    if start + len(table) > 0:
                        _require_unchanged(self.place, file)
                        yield table[max(-start, 0) : self.rows - start]
                    if (start := start + len(table)) >= self.rows:
                        return
            except InputError:
                _require_unchanged(self.place, file)  # a change would explain it
                raise
            _require_unchanged(self.place, file)  # or else it may have ended early


class Source(StoredTable):
    """`columns` limits what is read. With `version`, the files must be those that had that version."""

    def __init__(
        self, place: Place, owner: str, path: str, columns: list[str] | None = None, version: str = ""
    ) -> None:
        self._place, self._owner, self._path = place, owner, path
        files, self.version = self._survey(version)
        files = [file for file in files if sum(file.groups)]
        if not files:
            raise refusal(f"{path!r:.200} has no rows of data.")
        self._files, self._schema = files, _with_keys(files, _common_schema(files))
        self._groups = [
            (number, group)
            for number, file in enumerate(files)
            for group, rows in enumerate(file.groups)
            if rows
        ]
        self.blocks = [0, *accumulate(files[number].groups[group] for number, group in self._groups)]
        self.rows, self.layout = self.blocks[-1], {}
        self.select(columns or self._schema.names)

    @property
    def pinned(self) -> dict[str, Any]:
        """The arguments that open this very data again, or else raise `SourceChanged`."""
        return {"path": self._path, "columns": self.names, "version": self.version}

    def select(self, columns: list[str]) -> None:
        self.names = self.gappy = columns  # a footer counts nulls, but not NaN
        stored = (sum(file.sizes.get(name, 0) for file in self._files) for name in columns)
        self.size = sum(max(size, 8 * self.rows) for size in stored)

    def check(self) -> None:
        self._survey(self.version)

    def _survey(self, expected: str) -> tuple[list[File], str]:
        try:
            entries = listing.listed(self._place, self._owner, self._path)
            with ThreadPoolExecutor(PARALLEL_FOOTERS) as pool:
                files = list(pool.map(partial(_described, self._place, self._path), entries))
        except InputError as error:
            raise (_changed(self._path, str(error)) if expected else error) from None
        stamps = json.dumps([(file.shown, file.stamp) for file in files])
        version = hashlib.sha256(stamps.encode()).hexdigest()[:32]
        if expected not in ("", version):
            raise _changed(self._path, "A file was written, added or removed.")
        return files, version

    def _range(self, start: int, stop: int, columns: list[str]) -> Range:
        assert self.blocks
        ranges = list(overlaps(self.blocks, start, stop))
        by_file = groupby((self._groups[block] for block, *_ in ranges), lambda pair: pair[0])
        parts = [(self._files[number], [group for _, group in pairs]) for number, pairs in by_file]
        return Range(
            self._place, parts, pa.schema(map(self._schema.field, columns)), ranges[0][1], stop - start
        )

    def _loader(self, start: int, stop: int, columns: list[str]) -> Loader:
        return self._range(start, stop, columns).read

    def _stream(self, rows: int, start: int, stop: int) -> Iterator[pa.Table]:
        return self._range(start, stop, self.names).stream(rows)


def _changed(path: str, how: str) -> SourceChanged:
    return SourceChanged(f"The source {path!r:.200} has changed since it was first read. {how} Submit again.")


@contextmanager
def _parquet(place: Place, shown: str, location: str) -> Iterator[pa.NativeFile]:
    """The open file. What is the file's own fault is told apart from an outage."""
    with place.reaching():
        try:
            with listing.opened(place, location) as file:
                yield file
        except PermissionError:
            raise refusal(f"The service has no permission to read {shown!r:.200}.") from None
        except InputError:
            raise
        except (OSError, pa.ArrowException, ValueError, LookupError, TypeError) as error:
            code = getattr(error, "errno", None)
            if isinstance(error, FileNotFoundError) or code in listing.ABSENT:
                raise refusal(f"There is no file at {shown!r:.200} in your own folder.") from None
            if code or isinstance(error, MemoryError) or "AWS Error" in str(error):
                raise
            remedy = "Names that start with _ or . are passed over."
            raise refusal(f"{shown!r:.200} cannot be read as Parquet: {error!s:.300} {remedy}") from None


def _reader(file: pa.NativeFile) -> pq.ParquetFile:
    """Spark's timestamps reach the year 9999, and nanoseconds only 2262."""
    return pq.ParquetFile(file, coerce_int96_timestamp_unit="us", pre_buffer=False, buffer_size=BUFFER_BYTES)


def _described(place: Place, path: str, entry: Entry) -> File:
    shown = f"{path.rstrip('/')}/{entry.name}".rstrip("/")
    with _parquet(place, shown, entry.location) as file:
        stamp, reader = listing.stamp(place, file), _reader(file)
        groups = [reader.metadata.row_group(number) for number in range(reader.num_row_groups)]
        sizes = {
            reader.schema.column(leaf).path: sum(own.column(leaf).total_uncompressed_size for own in groups)
            for leaf in range(reader.metadata.num_columns)
        }
        stated = reader.schema_arrow
        if len(set(stated.names)) < len(stated.names):
            raise refusal(f"{shown!r:.200} has two columns with one name.")
        schema = _standard(stated.empty_table(), stated).schema
    pairs = (folder.split("=", 1) for folder in entry.name.split("/")[:-1] if "=" in folder)
    keys = {unquote(key): None if value == HIVE_NULL else unquote(value) for key, value in pairs}
    return File(shown, entry.location, stamp, schema, [own.num_rows for own in groups], sizes, keys)


def _standard(table: pa.Table, stated: pa.Schema) -> pa.Table:
    """With the types of an uploaded file, and like it without lists, records and a saved row number."""
    columns = {}
    for name, column in zip(table.column_names, declared_columns(table, stated), strict=True):
        own = column if pa.types.is_null(column.type) else standard_column(column)
        if own is not None and not (ROW_INDEX.fullmatch(name) and own.type in (pa.int64(), pa.float64())):
            columns[name] = own
    return pa.table(columns)


def _common_schema(files: list[File]) -> pa.Schema:
    """A column may be whole numbers in one file and fractions in another, or have no value in some."""
    first, schema = files[0], files[0].schema
    for file in files:
        which = f"{first.shown!r:.200} and {file.shown!r:.200}"
        if odd := {*first.schema.names, *first.keys} ^ {*file.schema.names, *file.keys}:
            raise refusal(f"Only one of {which} has the column {min(odd)!r:.80}. All files need the same.")
        try:
            schema = pa.unify_schemas([schema, file.schema], promote_options="permissive")
        except pa.ArrowException as error:
            raise refusal(f"{which} differ in a column's type: {error}") from None
    return pa.schema(own.with_type(pa.string()) if pa.types.is_null(own.type) else own for own in schema)


def _with_keys(files: list[File], schema: pa.Schema) -> pa.Schema:
    """The folders' keys as further columns. They are categories, as pandas reads them."""
    for key in files[0].keys:
        values = [file.keys.get(key) for file in files]
        if whole := any(values) and all(own is None or WHOLE_NUMBER.fullmatch(own) for own in values):
            for file, value in zip(files, values, strict=True):
                file.keys[key] = value and int(value)
        if key not in schema.names:
            kind = pa.dictionary(pa.int32(), pa.int64() if whole else pa.string())
            schema = schema.append(pa.field(key, kind))
    return schema


def _batches(place: Place, file: File, groups: list[int], schema: pa.Schema, rows: int) -> Iterator[pa.Table]:
    """The caller must `_require_unchanged` before it uses one."""
    names = [name for name in schema.names if name in file.schema.names]
    with _parquet(place, file.shown, file.location) as opened:
        reader = _reader(opened)
        for batch in reader.iter_batches(rows, groups, names):
            table = _standard(pa.table(batch), reader.schema_arrow)
            columns = [
                table[own.name] if own.name in names else _repeated(file.keys[own.name], own.type, len(batch))
                for own in schema
            ]
            yield pa.table(columns, schema.names).cast(schema)


def _require_unchanged(place: Place, file: File) -> None:
    try:
        with _parquet(place, file.shown, file.location) as opened:
            stamp = listing.stamp(place, opened)
    except InputError as error:
        raise _changed(file.shown, str(error)) from None
    if stamp != file.stamp:
        raise _changed(file.shown, "It was written again.")


def _repeated(value: Any, kind: pa.DataType, rows: int) -> pa.Array:
    if value is None:
        return pa.nulls(rows, kind)
    return pa.DictionaryArray.from_arrays(np.zeros(rows, np.int32), [value])
