"""Parquet, with what pandas records of a frame that it saves: categories, periods and the index."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from emcore.errors import InputError
from service.files.limits import check_size
from service.files.options import ReadOptions
from service.files.report import Report
from service.files.typed import Named, standard_table
from worker.storage.column_types import declared_columns


@contextmanager
def parquet_errors() -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"The Parquet file is damaged or cut short: {error}") from None


def read_parquet(source: pa.NativeFile, max_bytes: int, options: ReadOptions, report: Report) -> pa.Table:
    with parquet_errors():
        meta = pq.read_metadata(source)
        stored = sum(meta.row_group(group).total_byte_size for group in range(meta.num_row_groups))
        check_size(max(stored, 8 * meta.num_rows * meta.num_columns), max_bytes, unpacked=True)
        # Text is read as dictionaries, so that its size is known before repeats are spelled out.
        leaves = [meta.schema.column(position) for position in range(meta.num_columns)]
        text = [leaf.path for leaf in leaves if leaf.physical_type == "BYTE_ARRAY"]
        schema = meta.schema.to_arrow_schema()
        # Spark's timestamps reach the year 9999, and nanoseconds only 2262.
        file = pq.ParquetFile(
            source, read_dictionary=text, coerce_int96_timestamp_unit="us", pre_buffer=False
        )
        table = file.read(flat_columns(schema, report))
    size = sum(_full_size(chunk) for column in table.columns for chunk in column.chunks)
    check_size(size, max_bytes, unpacked=True)
    return standard_table(*as_declared(table, schema, 0, table.num_rows), options, report)


def flat_columns(schema: pa.Schema, report: Report) -> list[str]:
    for field in schema:
        if pa.types.is_nested(field.type):
            report.notice("left_out", f"left out, as its type is {field.type!s:.80}.", field.name)
    return [field.name for field in schema if not pa.types.is_nested(field.type)]


def as_declared(table: pa.Table, schema: pa.Schema, start: int, rows: int) -> Named:
    """Of a table that begins at row `start` of a file of so many `rows`."""
    try:
        return _with_index(table, schema, start, rows)
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError) as error:
        raise InputError(f"The Parquet file's pandas metadata does not fit its columns: {error}.") from None


def _full_size(chunk: pa.Array) -> int:
    if not pa.types.is_dictionary(chunk.type) or pa.types.is_primitive(chunk.type.value_type):
        return chunk.nbytes
    return pc.sum(pc.take(pc.binary_length(chunk.dictionary), chunk.indices)).as_py() or 0


def _with_index(table: pa.Table, schema: pa.Schema, start: int, rows: int) -> Named:
    """An index that only counts is stored as its range, not as a column."""
    columns, names = declared_columns(table, schema), table.column_names
    for index in (schema.pandas_metadata or {}).get("index_columns", []):
        if isinstance(index, dict) and index["name"] is not None and str(index["name"]) not in names:
            counts = range(index["start"], index["stop"], index["step"])
            if len(counts) == rows:  # other tools keep the metadata when they drop rows
                counts = counts[start : start + table.num_rows]
                columns.append(pa.chunked_array([np.arange(counts.start, counts.stop, counts.step)]))
                names.append(str(index["name"]))
    return columns, names
