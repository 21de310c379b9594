"""From the cells below a header to a table with typed, named columns."""

import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pyarrow.compute as pc

from emcore.errors import InputError
from service.files import numbers
from service.files.dates import written_dates
from service.files.layout import SAVED_INDEX, Layout, column_names

PADDING = " \t\r\n\0\u00a0\u3000\ufeff\u200b"


def typed_table(
    cells: Sequence[pa.ChunkedArray], layout: Layout, *, decimal: str | None, separator: str, first_line: int
) -> pa.Table:
    """`cells` has one entry for each line from `first_line` on, null where a cell is empty.

    A column that is text gets the type of what is written in it; the others are taken as they are.
    """
    header = [*(layout.header or []), *[""] * len(cells)][: len(cells)]
    mark = decimal or numbers.decimal_mark([column for column in cells if column.type == pa.string()])

    def convert(position: int) -> pa.ChunkedArray:
        column = cells[position]
        try:
            return _typed(column, mark, separator) if column.type == pa.string() else column
        except numbers.AmbiguousNumber as doubt:
            raise InputError(
                f"Line {first_line + doubt.row}: {column[doubt.row].as_py()!r} in column "
                f"{column_names(header)[position]!r} may have a decimal mark or a thousands separator. "
                "Save the numbers without thousands separators, or state the `decimal` mark."
            ) from None

    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        columns = list(pool.map(convert, range(len(cells))))
    if all(column.null_count for column in columns):
        keep = _any_filled(cells)
        columns = [column.filter(keep) for column in columns]
    if _ends_in_sums(columns):
        columns = [column[:-1] for column in columns]
    kept = [n for n, column in enumerate(columns) if header[n].strip() or column.null_count < len(column)]
    return named_table([columns[n] for n in kept], [header[n] for n in kept])


def _any_filled(cells: Sequence[pa.ChunkedArray]) -> pa.ChunkedArray:
    """Which rows have anything in them: a row of `NA` is a row of gaps, and keeps its place."""
    filled = pa.scalar(False)
    for column in cells:
        if column.type == pa.string():
            here = pc.not_equal(pc.utf8_trim(column, PADDING), "").fill_null(False)
        else:
            here = pc.is_valid(column)
        filled = pc.or_(filled, here)
    return filled


def _ends_in_sums(columns: Sequence[pa.ChunkedArray]) -> bool:
    """Whether the last row is a total with no label: each of its numbers sums those above, past chance."""
    numeric = (
        column for column in columns if pa.types.is_integer(column.type) or pa.types.is_floating(column.type)
    )
    telling = False
    for column in numeric:
        if len(column) and (last := column[-1].as_py()) is not None:
            above = column[:-1].cast(pa.float64(), safe=False)
            if not math.isclose(last, pc.sum(above, min_count=0).as_py(), rel_tol=1e-6):
                return False
            many = pc.sum(pc.not_equal(above, 0), min_count=0).as_py() >= 10
            telling |= many and abs(last) > 2 * pc.max(pc.abs(above)).as_py()
    return telling


def _typed(text: pa.ChunkedArray, mark: str | None, separator: str) -> pa.ChunkedArray:
    if text.null_count == len(text):
        return text
    if (column := numbers.plain_numbers(text, mark, separator)) is not None:
        return column
    text = numbers.without_gaps(pc.utf8_trim(text, PADDING))
    if (column := written_dates(text)) is not None:
        return column
    if (column := numbers.written_numbers(text, mark, separator)) is not None:
        return column
    return text if pc.all(pc.string_is_ascii(text)).as_py() else pc.utf8_normalize(text, "NFC")


def named_table(columns: list[pa.ChunkedArray], header: list[str]) -> pa.Table:
    """Leaves out a row index that pandas or R saved; one of dates stays, as `index`, to order the rows."""
    named = any(not SAVED_INDEX.fullmatch(name.strip()) for name in header)
    kept, names = [], []
    for position, (column, name) in enumerate(zip(columns, header, strict=True)):
        if named and SAVED_INDEX.fullmatch(name.strip()) and (position == 0 or name.strip()):
            if not pa.types.is_temporal(column.type):
                continue
            name = "index"
        kept.append(column)
        names.append(name)
    return pa.table(kept, names=column_names(names))
