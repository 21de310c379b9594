"""Parquet, with what pandas records of a frame that it saves: categories, periods and the index."""

import re
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from emcore.errors import InputError
from service.files.limits import check_size
from service.files.options import ReadOptions
from service.files.report import Report
from service.files.typed import standard_table

PERIOD = re.compile(r"period\[\d*([A-Za-z]+)(?:-([A-Z]{3}))?\]")
MONTHS = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")
WEEKDAYS = ("MON", "TUE", "WED", "THU", "FRI", "SAT", "SUN")
MONTHS_IN = {"Y": 12, "A": 12, "Q": 3, "M": 1}
SECONDS_IN = {"h": 3600, "H": 3600, "min": 60, "T": 60, "s": 1, "S": 1}


def read_parquet(data: bytes, max_bytes: int, options: ReadOptions, report: Report) -> pa.Table:
    try:
        meta = pq.read_metadata(pa.BufferReader(data))
        stored = sum(meta.row_group(group).total_byte_size for group in range(meta.num_row_groups))
        check_size(max(stored, 8 * meta.num_rows * meta.num_columns), max_bytes, unpacked=True)
        # Text is read as dictionaries, so that its size is known before repeats are spelled out.
        leaves = [meta.schema.column(position) for position in range(meta.num_columns)]
        text = [leaf.path for leaf in leaves if leaf.physical_type == "BYTE_ARRAY"]
        schema = meta.schema.to_arrow_schema()
        flat = [field.name for field in schema if not pa.types.is_nested(field.type)]
        # Spark's timestamps reach the year 9999, and nanoseconds only 2262.
        file = pq.ParquetFile(pa.BufferReader(data), read_dictionary=text, coerce_int96_timestamp_unit="us")
        table = file.read(flat)
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"The Parquet file is damaged or cut short: {error}") from None
    size = sum(_full_size(chunk) for column in table.columns for chunk in column.chunks)
    check_size(size, max_bytes, unpacked=True)
    for field in schema:
        if pa.types.is_nested(field.type):
            report.notice("left_out", f"left out, as its type is {field.type!s:.80}.", field.name)
    try:
        columns, names = _as_declared(table, schema)
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError) as error:
        raise InputError(f"The Parquet file's pandas metadata does not fit its columns: {error}.") from None
    return standard_table(columns, names, options, report)


def _full_size(chunk: pa.Array) -> int:
    if not pa.types.is_dictionary(chunk.type) or pa.types.is_primitive(chunk.type.value_type):
        return chunk.nbytes
    return pc.sum(pc.take(pc.binary_length(chunk.dictionary), chunk.indices)).as_py() or 0


def _as_declared(table: pa.Table, schema: pa.Schema) -> tuple[list[pa.ChunkedArray], list[str]]:
    """The columns and their names. An index that only counts is stored as its range, not as a column."""
    frame = schema.pandas_metadata or {}
    pandas = {entry.get("field_name"): entry for entry in frame.get("columns", [])}
    types, names = dict(zip(schema.names, schema.types, strict=True)), table.column_names
    columns = [
        _declared(column, types[name], pandas.get(name, {}))
        for name, column in zip(names, table.columns, strict=True)
    ]
    for index in frame.get("index_columns", []):
        if isinstance(index, dict) and index["name"] is not None and str(index["name"]) not in names:
            counts = range(index["start"], index["stop"], index["step"])
            if len(counts) == table.num_rows:  # other tools keep the metadata when they drop rows
                columns.append(pa.chunked_array([np.arange(counts.start, counts.stop, counts.step)]))
                names.append(str(index["name"]))
    return columns, names


def _declared(column: pa.ChunkedArray, kind: pa.DataType, pandas: dict[str, Any]) -> pa.ChunkedArray:
    if period := PERIOD.fullmatch(str(pandas.get("numpy_type"))):
        ordinals = column.cast(pa.int64())
        return column if pa.types.is_temporal(kind) else _period_starts(ordinals, period[1], period[2])
    if pa.types.is_dictionary(column.type):
        if not pa.types.is_dictionary(kind):
            return column.cast(column.type.value_type)
        codes = column.unify_dictionaries().combine_chunks()
        indices, levels, ordered = codes.indices, codes.dictionary, kind.ordered
    elif pandas.get("pandas_type") == "categorical":  # Parquet keeps the order of text levels only
        levels = pc.unique(column).drop_null().sort()
        indices, ordered = pc.index_in(column, levels).combine_chunks(), pandas["metadata"]["ordered"]
    else:
        return column
    return pa.chunked_array([pa.DictionaryArray.from_arrays(indices, levels, ordered=ordered)])


def _period_starts(ordinals: pa.ChunkedArray, unit: str, end: str | None) -> pa.ChunkedArray:
    """pandas numbers periods from 1970. `end` is the last month of their year, or day of their week."""
    counts, gaps = ordinals.fill_null(0).to_numpy(), pc.is_null(ordinals).to_numpy()
    if unit in MONTHS_IN:
        months = MONTHS_IN[unit] * counts + MONTHS.index(end or "DEC") - 11
        starts = months.astype("datetime64[M]").astype("datetime64[D]")
    elif unit == "W":
        starts = (7 * counts - 10 + (WEEKDAYS.index(end or "SUN") + 1) % 7).astype("datetime64[D]")
    elif unit in SECONDS_IN:
        starts = (SECONDS_IN[unit] * counts).astype("datetime64[s]")
    elif unit in ("D", "ms", "us", "ns"):
        starts = counts.astype(f"datetime64[{unit}]")
    else:
        return ordinals  # which still order the rows
    return pa.chunked_array([pa.array(starts, mask=gaps)])
