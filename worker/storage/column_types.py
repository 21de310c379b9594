"""From the types that a file states, and what pandas notes beside them, to the few that the engine reads."""

import re
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

PERIOD = re.compile(r"period\[\d*([A-Za-z]+)(?:-([A-Z]{3}))?\]")
MONTHS = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")
WEEKDAYS = ("MON", "TUE", "WED", "THU", "FRI", "SAT", "SUN")
MONTHS_IN = {"Y": 12, "A": 12, "Q": 3, "M": 1}
SECONDS_IN = {"h": 3600, "H": 3600, "min": 60, "T": 60, "s": 1, "S": 1}
TICKS_PER_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}


def decoded(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """A column of categories as its plain values. Any other column as it is."""
    return column.cast(column.type.value_type) if pa.types.is_dictionary(column.type) else column


def standard_column(column: pa.ChunkedArray) -> pa.ChunkedArray | None:
    """As int64, float64, booleans, dates, timestamps, text or categories."""
    kind = column.type
    if any(test(kind) for test in (pa.types.is_date, pa.types.is_timestamp, pa.types.is_boolean)):
        return column
    if pa.types.is_dictionary(kind):
        codes = column.unify_dictionaries().combine_chunks()
        levels = standard_column(pa.chunked_array([codes.dictionary]))
        if levels is None:
            return None
        indices = codes.indices.cast(pa.int32())
        return pa.chunked_array(
            [pa.DictionaryArray.from_arrays(indices, levels.combine_chunks(), ordered=kind.ordered)]
        )
    if pa.types.is_duration(kind):
        return pc.divide(column.cast(pa.int64()).cast(pa.float64(), safe=False), TICKS_PER_SECOND[kind.unit])
    if pa.types.is_floating(kind) or (pa.types.is_decimal(kind) and kind.scale > 0):
        column = column.cast(pa.float64())
        is_nan = pc.is_nan(column)
        return pc.if_else(is_nan, pa.scalar(None, column.type), column) if pc.any(is_nan).as_py() else column
    for target in [pa.int64()] * (pa.types.is_integer(kind) or pa.types.is_decimal(kind)) + [pa.string()]:
        try:
            return column.cast(target)
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
            continue
    return None


def declared_columns(table: pa.Table, schema: pa.Schema) -> list[pa.ChunkedArray]:
    """The columns that were read from a Parquet file of this schema, with pandas' categories and periods."""
    pandas = {entry.get("field_name"): entry for entry in (schema.pandas_metadata or {}).get("columns", [])}
    types = dict(zip(schema.names, schema.types, strict=True))
    return [
        _declared(column, types[name], pandas.get(name, {}))
        for name, column in zip(table.column_names, table.columns, strict=True)
    ]


def _declared(column: pa.ChunkedArray, kind: pa.DataType, pandas: dict[str, Any]) -> pa.ChunkedArray:
    if period := PERIOD.fullmatch(str(pandas.get("numpy_type"))):
        ordinals = column.cast(pa.int64())
        return column if pa.types.is_temporal(kind) else _period_starts(ordinals, period[1], period[2])
    if pa.types.is_dictionary(column.type):
        if not pa.types.is_dictionary(kind):
            return decoded(column)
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
