"""From the cells of a text file or a sheet to a table: which rows are data, and what is said of the rest."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from emcore.arrays import Array
from service.files import totals
from service.files.columns import PADDING, ColumnReader
from service.files.layout import TAIL_ROWS, VALUE, Layout, Row, footer_rows
from service.files.names import column_names, named_table
from service.files.numbers import decimal_mark
from service.files.options import ReadOptions
from service.files.report import Report


@dataclass(frozen=True)
class Cells:
    """The rows below the header, by column, null where a cell is empty. `lines` has each row's line."""

    columns: list[pa.ChunkedArray]
    lines: Array

    def __len__(self) -> int:
        return len(self.lines)

    def without_last(self, count: int) -> Self:
        return type(self)(
            [column[: len(self) - count] for column in self.columns], self.lines[: len(self) - count]
        )

    def last_rows(self, count: int) -> list[Row]:
        tails = (column[max(len(self) - count, 0) :].to_pylist() for column in self.columns)
        return [
            ["" if cell is None else str(cell).strip() for cell in row] for row in zip(*tails, strict=True)
        ]

    def filled(self) -> Array:
        """Which rows have anything in them: a row of `NA` is a row of gaps, and keeps its place."""
        filled: Any = pa.chunked_array([pa.repeat(False, len(self))])
        for column in self.columns:
            filled = pc.or_(filled, _is_filled(column))
            if pc.all(filled).as_py():
                break
        return filled.to_numpy()


def report_header(head: Sequence[Row], lines: Sequence[int], layout: Layout, report: Report) -> None:
    """Says where the names come from, and what else stood above the data."""
    names, unit = layout.names_row, report.unit
    report.unnamed = names is None
    report.choices["header"] = None if names is None else lines[names]
    above = [position for position in range(layout.start) if any(cell.strip() for cell in head[position])]
    titles = [position for position in above if names is None or position < names]
    units = [position for position in above if names is not None and position > names]
    if titles:
        remedy = f"`header` says which {unit} has the names."
        report.passed_over([lines[n] for n in titles], "above the table", head[titles[0]], remedy)
    if units:
        remedy = f"If that is data, set `header` to {report.choices['header']}."
        report.passed_over([lines[n] for n in units], "units or notes on the names", head[units[0]], remedy)
    if layout.stated or layout.start >= len(head):
        return
    if names is None:
        line = lines[layout.start]
        message = f"No header was found, so the columns are x0, x1, ... If {unit} {line} has the names, "
        report.notice("header", message + f"set `header` to {line}.", lines=[line])
    elif any(VALUE.fullmatch(head[names][n].strip()) for n in layout.numeric if n < len(head[names])):
        message = f"{unit.capitalize()} {lines[names]} was taken as the header, though it has numbers. "
        report.notice("header", message + "If it is data, set `header` to none.", lines=[lines[names]])


def data_rows(cells: Cells, layout: Layout, options: ReadOptions, report: Report) -> Cells:
    """Without empty rows, and without the notes below the table or the stated `footer`."""
    filled = cells.filled()
    rows = np.flatnonzero(filled)
    end = rows[-1] + 1 if len(rows) else 0
    if options.footer is None:
        end -= footer_rows(cells.without_last(len(cells) - end).last_rows(TAIL_ROWS), layout)
        data, footer = rows[rows < end], rows[rows >= end]
    else:
        data, footer = np.split(rows, [max(len(rows) - options.footer, 0)])
    if len(data):
        report.passed_over(cells.lines[data[0] : data[-1]][~filled[data[0] : data[-1]]], "empty")
    if len(footer):
        first = cells.without_last(len(cells) - footer[0] - 1).last_rows(1)[0]
        report.passed_over(cells.lines[footer], "below the table", first, "`footer` says how many rows.")
    if not len(data) or data[-1] == len(data) - 1:
        return cells.without_last(len(cells) - len(data))
    return Cells([column.take(data) for column in cells.columns], cells.lines[data])


class Typed(NamedTuple):
    """The columns that are `kept`, in the types of what is written in them."""

    kept: list[int]
    columns: list[totals.Column]
    notices: list[dict[str, Any]]


def full_header(layout: Layout, width: int) -> list[str]:
    return [*(layout.header or []), *[""] * width][:width]


def column_reader(first: Cells, separator: str, options: ReadOptions, report: Report) -> ColumnReader:
    mark = options.decimal or decimal_mark([column for column in first.columns if column.type == pa.string()])
    report.choices["decimal"] = mark
    return ColumnReader(options, mark, separator)


def typed_table(
    cells: Cells, layout: Layout, separator: str, options: ReadOptions, report: Report
) -> pa.Table:
    """A column that is text gets the type of what is written in it, and rows of totals are left out."""
    header, reader = full_header(layout, len(cells.columns)), column_reader(cells, separator, options, report)

    def read(count: int) -> Typed:
        body = cells.without_last(count)
        kept = [n for n, column in enumerate(body.columns) if header[n].strip() or not is_blank(column)]
        names, draft = column_names([header[n] for n in kept]), Report(unit=report.unit, lines=body.lines)
        return Typed(
            kept, [[own] for own in reader.read([body.columns[n] for n in kept], names, draft)], draft.notices
        )

    typed, count = without_totals(cells, layout, options, report, read)
    rows, given = len(cells) - count, [header[n] for n in typed.kept]
    report.lines, columns = cells.lines[:rows], [column[:rows] for (column,) in typed.columns]
    return named_table(dict(zip(column_names(given), columns, strict=True)), given, report)


def without_totals(
    cells: Cells, layout: Layout, options: ReadOptions, report: Report, read: Callable[[int], Typed]
) -> tuple[Typed, int]:
    """The table that ends in `cells`, and how many of them are totals. One with no label is still in it.

    `read` gives the table without so many of its last rows.
    """
    tail = cells.last_rows(TAIL_ROWS)
    labelled = totals.labelled_rows(tail) if options.footer is None and layout.numeric else 0
    for count in range(labelled, -1, -1):
        kept, columns, notices = typed = read(count)
        if all(totals.summarises([row[n] for n in kept], columns) for row in tail[len(tail) - count :]):
            break
    if not count and options.footer is None and totals.ends_in_sums(columns):
        count = 1
    if count:
        why, remedy = "totals or averages of the rows above", "If that is data, set `footer` to 0."
        report.passed_over(cells.lines[-count:], why, tail[-count], remedy)
    if labelled > count:
        line = cells.lines[-count - 1]
        message = (
            f"{report.unit.capitalize()} {line} was kept: it is labelled as a total or average, but its "
        )
        report.notice(
            "kept_total", message + "numbers are not. `footer` passes over last rows.", lines=[line]
        )
    report.notices += notices
    return typed, count


def _is_filled(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if column.type != pa.string():
        return pc.is_valid(column)
    return pc.not_equal(pc.utf8_trim(column, PADDING), "").fill_null(False)


def is_blank(column: pa.ChunkedArray) -> bool:
    return not any(pc.any(_is_filled(part)).as_py() for part in (column[:20], column))
