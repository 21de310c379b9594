"""Any supported file as an Arrow table. The format is told from the file's first bytes."""

import gzip
import os
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

from emcore.errors import InputError
from service.files import delimited, typed
from service.files.limits import TooLarge, check_size
from service.files.options import ReadOptions
from service.files.report import Report, reading_of

__all__ = ["TooLarge", "describe", "kind_of", "read_table", "reading_of"]

# How files of each format begin.
PARQUET, NPY, GZIP = b"PAR1", b"\x93NUMPY", b"\x1f\x8b"
WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
JSON_START = re.compile(rb'(\xef\xbb\xbf)?\s*(\{\s*"|\[\s*[{\[]|\[[^\n]*,[^\n]*\]\s*\n\[)')
NOT_READ = {
    b"\x80\x04": "a Python pickle",
    b"\x80\x05": "a Python pickle",
    b"%PDF": "a PDF document",
    GZIP: "gzipped twice",
}


def read_table(
    file: Path | IO[bytes], *, name: str = "", content_type: str = "", max_bytes: int, **settings: Any
) -> pa.Table:
    """The table in a CSV, TSV, xlsx, xls, ods, Parquet, NPY or JSON Lines file, gzipped or not.

    `name` and `content_type` are often wrong, so they only tell the ending and type that a message
    quotes. `settings` are those of `ReadOptions.parse`. `reading_of` the table says how it was read.
    """
    if isinstance(file, Path):
        with file.open("rb") as stream:
            return read_table(stream, name=name, content_type=content_type, max_bytes=max_bytes, **settings)
    options, report = ReadOptions.parse(**settings), Report()
    # Parquet is read a column at a time, so that the file's bytes are not held beside its table.
    in_place = file.seekable() and _is_parquet(file, max_bytes)
    data = b"" if in_place else _unpacked(file.read(), max_bytes)
    if in_place or data.startswith(PARQUET):
        from service.files.parquet import read_parquet

        source = pa.PythonFile(file, "r") if in_place else pa.BufferReader(data)
        format, table = "parquet", read_parquet(source, max_bytes, options, report)
    elif data.startswith(NPY):
        format, table = "npy", typed.read_npy(data, options, report)
    elif data.startswith(WORKBOOKS):
        from service.files.workbook import read_workbook

        format, table = "workbook", read_workbook(data, max_bytes, options, report)
    elif JSON_START.match(data[:100_000]):
        format, table = "json", typed.read_json(data, max_bytes, options, report)
    else:
        _refuse_other_formats(data, name or content_type)
        format, table = "text", delimited.read_delimited(data, options, report)
    if not table.num_rows or not table.num_columns:
        raise InputError("The file has no rows of data.")
    report.choices["format"] = format
    return report.attached(table)


def _is_parquet(file: IO[bytes], max_bytes: int) -> bool:
    start = file.read(4)
    check_size(file.seek(0, os.SEEK_END), max_bytes)
    file.seek(0)
    return start == PARQUET


def _unpacked(data: bytes, max_bytes: int) -> bytes:
    check_size(len(data), max_bytes)
    if not data.startswith(GZIP):
        return data
    pieces, size = [], 0
    with gzip_errors(), gzip.open(pa.BufferReader(data)) as stream:
        while piece := stream.read(1 << 22):
            size += len(piece)
            check_size(size, max_bytes, unpacked=True)
            pieces.append(piece)
    return b"".join(pieces)


@contextmanager
def gzip_errors() -> Iterator[None]:
    try:
        yield
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"The gzip file is damaged or cut short: {error}.") from None


def _refuse_other_formats(data: bytes, label: str) -> None:
    for start, what in NOT_READ.items():
        if data.startswith(start):
            subject = f"The file ({label!r:.80})" if label else "The file"
            raise InputError(f"{subject} is {what}, which is not read. Save it as CSV, xlsx or Parquet.")


def kind_of(column: pa.DataType) -> str:
    if pa.types.is_integer(column):
        return "integer"
    if pa.types.is_floating(column):
        return "number"
    if pa.types.is_date(column) or pa.types.is_timestamp(column):
        return "date"
    return "boolean" if pa.types.is_boolean(column) else "text"


def describe(table: pa.Table) -> list[dict[str, Any]]:
    """Each column's `name`, `kind` (number, integer, boolean, date or text) and count of `missing` cells."""
    return [
        {"name": name, "kind": kind_of(column.type), "missing": column.null_count}
        for name, column in zip(table.column_names, table.columns, strict=True)
    ]
