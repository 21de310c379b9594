"""Tables as CSV or Parquet, in pieces that can be streamed."""

import io
from collections.abc import Iterable, Iterator
from itertools import chain

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from worker.storage.column_types import decoded

CELLS_PER_PIECE = 500_000
FORMULA_START = r"^(\s*[-=+@＝＋－＠]|[\t\r])"
SIGNED_NUMBER = r"^[-+](\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"


def _pieces(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    for table in tables:
        rows = max(CELLS_PER_PIECE // max(table.num_columns, 1), 1)
        for start in range(0, max(table.num_rows, 1), rows):
            yield table.slice(start, rows)


def _inert(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Puts an apostrophe before text that a spreadsheet would run as a formula."""
    column = decoded(column)
    if pa.types.is_timestamp(column.type):
        return pc.replace_substring_regex(column.cast(pa.string()), r"\.0+(Z|[-+]\d+)?$", r"\1")
    if column.type not in (pa.string(), pa.large_string(), pa.string_view()):
        return column
    text = column.cast(pa.string())
    risky = pc.and_not(
        pc.match_substring_regex(text, FORMULA_START), pc.match_substring_regex(text, SIGNED_NUMBER)
    )
    return pc.if_else(risky, pc.binary_join_element_wise("'", text, ""), text)


def csv_chunks(table: pa.Table, rest: Iterable[pa.Table] = ()) -> Iterator[bytes]:
    """`rest` has further rows, with the same schema."""
    names = _inert(pa.chunked_array([table.column_names], pa.string())).to_pylist()
    for position, piece in enumerate(_pieces(chain([table], rest))):
        sink = io.BytesIO()
        piece = pa.table([_inert(column) for column in piece.columns], names=names)
        pyarrow.csv.write_csv(piece, sink, pyarrow.csv.WriteOptions(include_header=position == 0))
        yield sink.getvalue()


def parquet_chunks(table: pa.Table, rest: Iterable[pa.Table] = ()) -> Iterator[bytes]:
    import pyarrow.parquet as pq

    sink = io.BytesIO()

    def written() -> bytes:
        piece = sink.getvalue()
        sink.seek(0)
        sink.truncate()
        return piece

    # Probabilities hardly repeat, so a dictionary of them only costs time.
    repeating = [field.name for field in table.schema if not pa.types.is_floating(field.type)]
    with pq.ParquetWriter(sink, table.schema, use_dictionary=repeating) as writer:
        for piece in _pieces(chain([table], rest)):
            writer.write_table(piece)
            yield written()
    yield written()
