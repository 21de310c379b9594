"""Any supported file as blocks on disk, with the rows and types that `files.reader` gives it whole."""

import gzip
import shutil
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from emcore.data.sources import split_columns
from emcore.errors import InputError
from service.batch.columns import typed_blocks
from service.batch.spool import LINE, Spool
from service.batch.text import Text, delimited_blocks
from service.files import parquet, reader, typed
from service.files.columns import ColumnReader
from service.files.names import named_table
from service.files.options import ReadOptions
from service.files.report import Report, reading_of

BLOCK_BYTES = 2**21
#: Workbooks, and what the reader refuses by name.
_READ_WHOLE = (*reader.WORKBOOKS, *reader.NOT_READ)


@dataclass(frozen=True)
class Blocks:
    """Each of the `tables` has these columns, and `LINE`, which counts in `unit`s."""

    tables: Spool
    names: list[str]
    unit: str
    unnamed: bool
    reading: dict[str, Any]


def read_blocks(path: Path, block_bytes: int = BLOCK_BYTES, **settings: Any) -> Blocks:
    """A workbook, and JSON that is one list, have no parts that can be read alone, and are read whole."""
    options, report, name = ReadOptions.parse(**settings), Report(unit="row"), path.name
    with _unpacked(path) as path:
        with path.open("rb") as file:
            start = file.read(100_000)
        is_json = reader.JSON_START.match(start)
        if start.startswith(reader.PARQUET):
            format, read = "parquet", _declared(partial(_parquet, path, block_bytes, report), options, report)
        elif (
            path.stat().st_size <= block_bytes
            or start.startswith(_READ_WHOLE)
            or (is_json and typed.ONE_LIST.match(start.removeprefix(b"\xef\xbb\xbf")))
        ):
            return _whole(reader.read_table(path, name=name, max_bytes=sys.maxsize, **settings))
        elif start.startswith(reader.NPY):
            format, read = "npy", _declared(partial(_npy, path, block_bytes, report), options, report)
        elif is_json:
            report.unit, text = "line", Text(path, options.encoding, report)
            blocks = partial(_json, text, block_bytes, options, report)
            format, read = "json", _declared(blocks, options, report)
        else:
            report.unit = "line"
            format, read = "text", delimited_blocks(path, block_bytes, options, report)
    tables, header = read
    first = tables[0].drop_columns(LINE)
    named = named_table(dict(zip(first.column_names, first.columns, strict=True)), header, report)
    report.choices["format"] = format
    return Blocks(tables, named.column_names, report.unit, report.unnamed, reading_of(report.attached(named)))


@contextmanager
def _unpacked(path: Path) -> Iterator[Path]:
    """A file that can be read again: a pipe or a gzip file is copied."""
    with ExitStack() as stack:
        source: Any = stack.enter_context(path.open("rb"))
        if is_packed := source.peek(2).startswith(reader.GZIP):
            source = gzip.open(source)  # noqa: SIM115
        if is_packed or not path.is_file():
            copy = stack.enter_context(tempfile.NamedTemporaryFile())
            with reader.gzip_errors():
                shutil.copyfileobj(source, copy)
            copy.flush()
            path = Path(copy.name)
        yield path


def _whole(table: pa.Table) -> Blocks:
    layout = split_columns(table).layout
    starts, numbers = np.array(layout.runs).T
    lines = np.arange(len(table)) + (numbers - starts).repeat(np.diff(starts, append=len(table)))
    tables = Spool([table.append_column(LINE, [lines])])
    return Blocks(tables, table.column_names, layout.unit, layout.unnamed, reading_of(table))


# Formats that state their types. Each of these gives tables whose last column is `LINE`.


def _numbered(columns: list[pa.ChunkedArray], names: list[str], lines: Any) -> pa.Table:
    return pa.table([*columns, pa.array(lines, pa.int64())], [*names, LINE])


def _parquet(path: Path, block_bytes: int, report: Report) -> Iterator[pa.Table]:
    with parquet.parquet_errors():
        file = pq.ParquetFile(path, coerce_int96_timestamp_unit="us", pre_buffer=False, buffer_size=2**16)
        schema, start = file.schema_arrow, 0
        flat = parquet.flat_columns(schema, report)
        for batch in file.iter_batches(max(block_bytes // (8 * len(schema) or 1), 1), columns=flat):
            columns, names = parquet.as_declared(pa.table(batch), schema, start, file.metadata.num_rows)
            yield _numbered(columns, names, np.arange(start, start := start + len(batch)))


def _npy(path: Path, block_bytes: int, report: Report) -> Iterator[pa.Table]:
    mapped = partial(np.load, path, mmap_mode="r")  # anew for each block, so that its pages are let go
    with typed.npy_errors():
        rows = len(np.atleast_1d(mapped()))
        step = max(rows * block_bytes // path.stat().st_size, 1)
        for start in range(0, rows, step):
            columns, names = typed.array_columns(np.array(mapped()[start : start + step]), report)
            yield _numbered(columns, names, start + np.arange(len(columns[0])))


def _json(text: Text, block_bytes: int, options: ReadOptions, report: Report) -> Iterator[pa.Table]:
    for skipped, data in text.blocks(block_bytes):
        if data.strip():
            columns, names = typed.json_columns(data, sys.maxsize, options, report, skipped)
            lines = np.zeros(len(columns[0]) if columns else 0, int) if report.lines is None else report.lines
            yield _numbered(columns, names, skipped + lines)
    report.lines = None


def _declared(
    blocks: Callable[[], Iterator[pa.Table]], options: ReadOptions, report: Report
) -> tuple[Spool, list[str]]:
    """In JSON a key may first appear in a late block, or have another type there."""
    raw, types = Spool(), dict[tuple[str, int], pa.DataType]()
    for block in filter(len, blocks()):
        raw.append(block)
        for key, column in _keyed(block).items():
            types[key] = _common(types.get(key, pa.null()), column.type)

    def standard(block: pa.Table, report: Report) -> tuple[dict[str, pa.ChunkedArray], list[str]]:
        own, absent = _keyed(block), pa.chunked_array([pa.nulls(len(block))])
        columns = [_cast(own.get(key, absent), kind) for key, kind in types.items()]
        return typed.standard_columns(columns, [name for name, _ in types], report)

    def standardised() -> Iterator[pa.Table]:
        return (pa.table(standard(block, Report())[0] | {LINE: block.columns[-1]}) for block in raw)

    if not (header := len(raw) and standard(raw[0], report)[1]):
        raise InputError("The file has no rows of data.")
    return typed_blocks(standardised, ColumnReader(options, declared=True), report.notices), header


def _keyed(block: pa.Table) -> dict[tuple[str, int], pa.ChunkedArray]:
    """The file's columns, each by its name and by how many before it have that name."""
    seen, columns = Counter[str](), {}
    for name, column in zip(block.column_names[:-1], block.columns, strict=False):
        columns[name, seen[name]] = column
        seen[name] += 1
    return columns


def _common(one: pa.DataType, other: pa.DataType) -> pa.DataType:
    try:
        schemas = [pa.schema({"cell": one}), pa.schema({"cell": other})]
        return pa.unify_schemas(schemas, promote_options="permissive").types[0]
    except pa.ArrowException:
        return pa.string()


def _cast(column: pa.ChunkedArray, kind: pa.DataType) -> pa.ChunkedArray:
    if kind == pa.string() and column.type != kind:  # as cells of mixed kinds are spelled
        return pa.chunked_array([[None if own is None else str(own) for own in column.to_pylist()]], kind)
    return column if column.type == kind else column.cast(kind, safe=False)
