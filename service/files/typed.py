"""NPY and JSON Lines, and what they share with Parquet: the types that a file states are believed."""

import io
import json
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa

from emcore.arrays import Array
from emcore.errors import InputError
from service.files.columns import ColumnReader
from service.files.encoding import utf8
from service.files.limits import check_size, check_width
from service.files.names import column_names, named_table
from service.files.options import ReadOptions
from service.files.report import Report
from worker.storage.column_types import standard_column

ONE_LIST = re.compile(rb"\s*\[\s*[{\[]")

#: Columns, and the file's own name of each.
Named = tuple[list[pa.ChunkedArray], list[str]]


def read_npy(data: bytes, options: ReadOptions, report: Report) -> pa.Table:
    stream, npy = io.BytesIO(data), np.lib.format
    with npy_errors():
        read_header = (
            npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
        )
        shape, fortran, dtype = read_header(stream)
        if dtype.hasobject:
            raise ValueError("it holds pickled objects, which are never loaded")
        array = np.frombuffer(data, dtype, math.prod(shape), stream.tell())
        named = array_columns(array.reshape(shape, order="F" if fortran else "C"), report)
    return standard_table(*named, options, report)


@contextmanager
def npy_errors() -> Iterator[None]:
    try:
        yield
    except (ValueError, OverflowError, pa.ArrowException) as error:
        raise InputError(f"The NPY file cannot be read: {error}.") from None


def array_columns(array: Array, report: Report) -> Named:
    array, names = array.astype(array.dtype.newbyteorder("="), copy=False), array.dtype.names
    if array.ndim not in ((1,) if names else (1, 2)) or not array.size:
        raise ValueError(f"its shape is {array.shape}, not rows by columns")
    check_width(array.size // len(array))
    columns = [array[name] for name in names] if names else array.reshape(len(array), -1).T
    report.unnamed = not names
    return [pa.chunked_array([pa.array(column)]) for column in columns], list(names or [""] * len(columns))


def read_json(data: bytes, max_bytes: int, options: ReadOptions, report: Report) -> pa.Table:
    """One object or list a line, or one JSON list of them."""
    data = utf8(data, options.encoding, report)
    return standard_table(*json_columns(data, max_bytes, options, report), options, report)


def json_columns(
    data: bytes, max_bytes: int, options: ReadOptions, report: Report, skipped: int = 0
) -> Named:
    """Errors count the `skipped` lines before `data`."""
    whole = ONE_LIST.match(data)
    if not whole and not options.text and (table := _regular_json(data, max_bytes)) is not None:
        if table.num_rows == 1 and all(pa.types.is_nested(kind) for kind in table.schema.types):
            raise InputError('Line 1: expected one object for each row, such as {"x": 1.5, "y": 2}.')
        report.lines = _record_lines(data, table.num_rows)
        return table.columns, table.column_names
    pieces = [data] if whole else data.splitlines()
    rows = [_json_value(piece, line) for line, piece in enumerate(pieces, skipped + 1) if piece.strip()]
    rows = rows[0] if whole else rows
    records = [_record(row, number) for number, row in enumerate(rows, skipped + 1)]
    report.lines = None if whole else _record_lines(data, len(rows))
    report.unnamed = all(isinstance(row, list) for row in rows)
    names = list(dict.fromkeys(name for record in records for name in record))
    check_width(len(names))
    check_size(8 * len(names) * len(records), max_bytes, unpacked=True)
    return [_json_column([record.get(name) for record in records]) for name in names], names


def _record_lines(data: bytes, records: int) -> Array | None:
    """The line of each record, where each has one of its own."""
    if data.count(b"\n") + (not data.endswith(b"\n")) == records:
        return np.arange(1, records + 1)
    lines = [line for line, piece in enumerate(data.splitlines(), 1) if piece.strip()]
    return np.array(lines) if len(lines) == records else None


def _regular_json(data: bytes, max_bytes: int) -> pa.Table | None:
    """Objects that keep to the keys and types of the first few, parsed on all cores; otherwise None."""
    from pyarrow.json import ParseOptions, read_json

    try:
        schema = read_json(pa.BufferReader(b"".join(islice(io.BytesIO(data), 200)))).schema
        check_width(len(schema))
        check_size(8 * len(schema) * data.count(b"\n"), max_bytes, unpacked=True)
        options = ParseOptions(explicit_schema=schema, unexpected_field_behavior="error")
        return read_json(pa.BufferReader(data), parse_options=options)
    except pa.ArrowException:
        return None


def _json_value(text: bytes, line: int) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        line += getattr(error, "lineno", 1) - 1
        raise InputError(f"Line {line} is not valid JSON: {getattr(error, 'msg', error)}.") from None


def _record(row: Any, number: int) -> dict[str, Any]:
    if isinstance(row, list):
        return {f"x{position}": value for position, value in enumerate(row)}
    if not isinstance(row, dict):
        raise InputError(f"Row {number} is neither a JSON object nor a list.")
    return row


def _json_column(values: list[Any]) -> pa.ChunkedArray:
    try:
        return pa.chunked_array([pa.array(values)])
    except (pa.ArrowException, OverflowError, UnicodeError):
        text = [None if value is None else str(value).encode(errors="replace") for value in values]
        return pa.chunked_array([pa.array(text, pa.string())])


def standard_table(
    columns: list[pa.ChunkedArray], header: list[str], options: ReadOptions, report: Report
) -> pa.Table:
    kept, given = standard_columns(columns, header, report)
    read = ColumnReader(options, declared=True).read(list(kept.values()), list(kept), report)
    return named_table(dict(zip(kept, read, strict=True)), given, report)


def standard_columns(
    columns: list[pa.ChunkedArray], header: list[str], report: Report
) -> tuple[dict[str, pa.ChunkedArray], list[str]]:
    """Lists, records and raw bytes have no place in a table of observations, and are left out."""
    kept, given = {}, []
    for column, name, own in zip(columns, column_names(header), header, strict=True):
        if pa.types.is_duration(column.type):
            report.notice("respelled", "durations were read as seconds.", name)
        if (standard := standard_column(column)) is None:
            report.notice("left_out", f"left out, as its type is {column.type!s:.80}.", name)
        else:
            kept[name] = standard
            given.append(own)
    return kept, given
