"""Formats that state their columns' types: Parquet, NPY and JSON Lines."""

import io
import json
import math
import re
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from emcore.errors import InputError
from service.files.columns import named_table
from service.files.dates import written_dates
from service.files.delimited import utf8
from service.files.limits import check_size, check_width


def read_parquet(data: bytes, max_bytes: int) -> pa.Table:
    import pyarrow.parquet as pq

    try:
        meta = pq.read_metadata(pa.BufferReader(data))
        stored = sum(meta.row_group(group).total_byte_size for group in range(meta.num_row_groups))
        check_size(max(stored, 8 * meta.num_rows * meta.num_columns), max_bytes, unpacked=True)
        # Text is read as dictionaries, so that its size is known before repeats are spelled out.
        leaves = [meta.schema.column(position) for position in range(meta.num_columns)]
        text = [leaf.path for leaf in leaves if leaf.physical_type == "BYTE_ARRAY"]
        flat = [field.name for field in meta.schema.to_arrow_schema() if not pa.types.is_nested(field.type)]
        table = pq.ParquetFile(pa.BufferReader(data), read_dictionary=text).read(flat)
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"The Parquet file is damaged or cut short: {error}") from None
    check_size(
        sum(_full_size(chunk) for column in table.columns for chunk in column.chunks),
        max_bytes,
        unpacked=True,
    )
    return _standard_table(table.columns, table.column_names)


def _full_size(chunk: pa.Array) -> int:
    if not pa.types.is_dictionary(chunk.type) or pa.types.is_primitive(chunk.type.value_type):
        return chunk.nbytes
    return pc.sum(pc.take(pc.binary_length(chunk.dictionary), chunk.indices)).as_py() or 0


def read_npy(data: bytes) -> pa.Table:
    stream, npy = io.BytesIO(data), np.lib.format
    try:
        read_header = (
            npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
        )
        shape, fortran, dtype = read_header(stream)
        if dtype.hasobject:
            raise ValueError("it holds pickled objects, which are never loaded")
        array = np.frombuffer(data, dtype, math.prod(shape), stream.tell())
        array = array.reshape(shape, order="F" if fortran else "C").astype(
            dtype.newbyteorder("="), copy=False
        )
        if array.ndim not in ((1,) if dtype.names else (1, 2)) or not array.size:
            raise ValueError(f"its shape is {shape}, not rows by columns")
        check_width(array.size // len(array))
        columns = [array[name] for name in dtype.names] if dtype.names else array.reshape(len(array), -1).T
        arrays = [pa.chunked_array([pa.array(column)]) for column in columns]
    except (ValueError, OverflowError, pa.ArrowException) as error:
        raise InputError(f"The NPY file cannot be read: {error}.") from None
    return _standard_table(arrays, list(dtype.names or [""] * len(arrays)))


def read_json(data: bytes, max_bytes: int) -> pa.Table:
    """One object or list a line, or one JSON list of them."""
    data = utf8(data)
    whole = re.match(rb"\s*\[\s*[{\[]", data)
    if not whole and (table := _regular_json(data, max_bytes)) is not None:
        if table.num_rows == 1 and all(pa.types.is_nested(kind) for kind in table.schema.types):
            raise InputError('Line 1: expected one object for each row, such as {"x": 1.5, "y": 2}.')
        return _standard_table(table.columns, table.column_names)
    pieces = [data] if whole else data.splitlines()
    rows = [_json_value(piece, line) for line, piece in enumerate(pieces, 1) if piece.strip()]
    records = [_record(row, number) for number, row in enumerate(rows[0] if whole else rows, 1)]
    names = list(dict.fromkeys(name for record in records for name in record))
    check_width(len(names))
    check_size(8 * len(names) * len(records), max_bytes, unpacked=True)
    return _standard_table([_json_column([record.get(name) for record in records]) for name in names], names)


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


def _standard_table(columns: list[pa.ChunkedArray], names: list[str]) -> pa.Table:
    """Lists, records and raw bytes have no place in a table of observations, and are left out."""
    pairs = [(_standard(column), name) for column, name in zip(columns, names, strict=True)]
    pairs = [(column, name) for column, name in pairs if column is not None]
    return named_table([column for column, _ in pairs], [name for _, name in pairs])


def _standard(column: pa.ChunkedArray) -> pa.ChunkedArray | None:
    """As int64, float64, dates, timestamps or text."""
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    kind = column.type
    if pa.types.is_date(kind) or pa.types.is_timestamp(kind):
        return column
    if pa.types.is_duration(kind):
        return pc.divide(column.cast(pa.duration("ns")).cast(pa.int64()).cast(pa.float64(), safe=False), 1e9)
    if pa.types.is_floating(kind) or (pa.types.is_decimal(kind) and kind.scale > 0):
        column = column.cast(pa.float64())
        is_nan = pc.is_nan(column)
        return pc.if_else(is_nan, pa.scalar(None, column.type), column) if pc.any(is_nan).as_py() else column
    for target in [pa.int64()] * (pa.types.is_integer(kind) or pa.types.is_decimal(kind)) + [pa.string()]:
        try:
            column = column.cast(target)
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
            continue
        dates = written_dates(column) if target == pa.string() else None
        return column if dates is None else dates
    return None
