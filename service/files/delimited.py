"""CSV, TSV and other delimited text."""

import csv
import io
import re
from array import array
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from emcore.arrays import Array
from emcore.errors import InputError
from service.files.encoding import NO_TABLE, utf8
from service.files.grid import Cells, data_rows, report_header, typed_table
from service.files.layout import HEAD_ROWS, TAIL_ROWS, VALUE, Layout, find_layout, is_comment
from service.files.limits import check_width
from service.files.options import NO_SEPARATOR, SEPARATOR_NAMES, ReadOptions
from service.files.report import Report

SEPARATORS = ",;\t|"
EXCEL_HINT = re.compile(r'"?sep=([,;:|\t])"?\s*', re.IGNORECASE)
COMMA_NUMBER = re.compile(r"[-+]?\d+([. ]\d{3})*(,\d+)?([eE][-+]?\d+)?|NA|")
QUOTED = re.compile(r'"[^"]*"')
LONGEST_CELL = 1 << 24

csv.field_size_limit(LONGEST_CELL)

#: The line and the width of a row that does not have the table's width.
Misfit = tuple[int, int]


class Dialect(NamedTuple):
    separator: str
    layout: Layout
    first_line: int  # of the data
    suits_arrow: bool


def read_delimited(data: bytes, options: ReadOptions, report: Report) -> pa.Table:
    data = utf8(data, options.encoding, report)
    separator, layout, *_ = dialect = dialect_of(data, options, report)
    cells, misfit = cells_of(data, dialect, options, report)
    table = typed_table(data_rows(cells, layout, options, report), layout, separator, options, report)
    refuse_misfit(misfit, report.lines, layout)
    return table


def dialect_of(data: bytes, options: ReadOptions, report: Report) -> Dialect:
    """From the file's first rows alone."""
    stated = options.header or range(1, 1)
    lines = list(islice(_lines(data), stated.stop + HEAD_ROWS))
    if not any(line.strip() for line in lines):
        raise InputError("The file is empty.")
    if re.search(r"[\x01-\x08\x0e-\x19]", "".join(lines[:5])):
        raise InputError(NO_TABLE)
    separator = options.separator or _separator(lines[stated.start - 1 :] or lines)
    report.choices["separator"] = {mark: name for name, mark in SEPARATOR_NAMES.items()}.get(
        separator, separator
    )
    head = list(islice(_records(data, separator), stated.stop + HEAD_ROWS))
    starts, rows = [line for line, _ in head], [row for _, row in head]
    check_width(max(map(len, rows)))
    layout = find_layout(rows, starts, options)
    if layout.start >= len(head):
        raise InputError("The file has no rows of data.")
    report_header(rows, starts, layout, report)
    layout = _reconciled(layout, head[layout.start :])
    padded_quotes = any(f'{separator} "' in line for line in lines)
    return Dialect(separator, layout, starts[layout.start], separator != " " and not padded_quotes)


def cells_of(
    data: bytes, dialect: Dialect, options: ReadOptions, report: Report, skipped: int = 0
) -> tuple[Cells, Misfit | None]:
    """The rows in `data`, which is the file without its first `skipped` lines."""
    if dialect.suits_arrow and (cells := _regular_cells(data, dialect, skipped)) is not None:
        return cells, None
    return _irregular_cells(data, dialect, options, report, skipped)


def refuse_misfit(misfit: Misfit | None, data_lines: Array | None, layout: Layout) -> None:
    if misfit and data_lines is not None and misfit[0] in data_lines:
        raise _ragged(*misfit, layout.width)


def _lines(data: bytes) -> Iterator[str]:
    return io.TextIOWrapper(io.BytesIO(data), encoding="utf-8", newline="")


def _records(data: bytes, separator: str, skipped: int = 0) -> Iterator[tuple[int, list[str]]]:
    """Each row, with the number of the line on which it starts."""
    ended = False

    def lines() -> Iterator[str]:
        nonlocal ended
        for text in _lines(data):
            yield text.strip() + "\n" if separator == " " else text
        ended = True

    reader, line = csv.reader(lines(), delimiter=separator, skipinitialspace=True), skipped + 1
    try:
        for row in reader:
            if ended:
                raise csv.Error
            if separator == " " and row[:1] == ["#"]:
                row = [" ".join(row[:2]), *row[2:]]
            yield line, [] if line == 1 and EXCEL_HINT.fullmatch(separator.join(row)) else row
            line = skipped + reader.line_num + 1
    except csv.Error:
        raise InputError(f"Line {line}: a quoted cell has no closing quote.") from None


def _separator(lines: list[str]) -> str:
    if hint := EXCEL_HINT.fullmatch(lines[0]):
        return hint[1]
    text = QUOTED.sub('"0"', "".join(line for line in lines if not line.startswith(("# ", "```"))))
    filled = [line.strip(" \r\n") for line in re.split("[\r\n]+", text) if line.strip()]
    body = filled[len(filled) // 2 :]  # clear of any title
    found = [mark for mark in SEPARATORS if 2 * sum(mark in line for line in body) >= max(len(body), 1)]
    if len(found) > 1:
        from clevercsv import Sniffer

        dialect = Sniffer().sniff("\n".join(filled[:3] + body[:20]).replace("\0", ""), delimiters=found)
        return dialect.delimiter if dialect and dialect.delimiter else found[-1]
    above = [line for line in filled if not COMMA_NUMBER.fullmatch(line)]
    if above and "," not in above[-1] and filled[: len(above)] == above and not _is_title(above[-1], lines):
        return NO_SEPARATOR if len(above) < len(filled) else found[0] if found else _space_or_none(body)
    return found[0] if found else _space_or_none(body)


def _is_title(text: str, lines: list[str]) -> bool:
    """Above lines like `1,5`, a name means one column with decimal commas, and a title two columns."""
    position = next((n for n, line in enumerate(lines[:-1]) if line.strip() == text), None)
    return position is not None and " " in text and not lines[position + 1].strip()


def _space_or_none(body: list[str]) -> str:
    rows = [line.split() for line in body]
    aligned = [row for row in rows if len(row) > 1 and any(VALUE.fullmatch(cell.strip('"')) for cell in row)]
    return " " if 2 * len(aligned) > len(rows) else NO_SEPARATOR


def _reconciled(layout: Layout, body: list[tuple[int, list[str]]]) -> Layout:
    """Checks the header's width against the rows'. R leaves out the name above its row names."""
    if layout.header is None:
        return layout
    rows = [(line, row) for line, row in body if len(row) == layout.width]
    named = max((n + 1 for n, name in enumerate(layout.header) if name.strip()), default=0)
    overfull = [line for line, row in rows if any(cell.strip() for cell in row[len(layout.header) :])]
    if overfull and len(layout.header) == layout.width - 1:
        labels = [row[0] for _, row in rows]
        counted = all(label.isdecimal() for label in labels) and labels == sorted(labels, key=int)
        if len(set(labels)) == len(labels) and (counted or 0 not in layout.numeric):
            return replace(layout, header=["", *layout.header])
    if overfull:
        raise _ragged(overfull[0], layout.width, len(layout.header))
    if named > layout.width and rows:
        raise _ragged(rows[0][0], layout.width, named)
    return layout


def _ragged(line: int, cells: int, expected: int) -> InputError:
    cause = "Is a separator or decimal comma not in quotes?" if cells > expected else "Is it cut short?"
    return InputError(
        f"Line {line} has {cells} cell{'s' * (cells != 1)}, but the table has {expected}. {cause}"
    )


def _regular_cells(data: bytes, dialect: Dialect, skipped: int) -> Cells | None:
    """The cells of a file whose rows all have one width, parsed on all cores; otherwise None."""
    separator, layout, first_line = dialect.separator, dialect.layout, max(dialect.first_line, skipped + 1)
    offset = sum(len(line.encode()) for line in islice(_lines(data), first_line - 1 - skipped))
    quoted = data.find(b'"', offset) >= 0
    if quoted and data.count(b'"', offset) % 2:
        return None  # Arrow would take the rest of the file for one cell
    if layout.width == 1 and data.find(b"#", offset) >= 0:
        return None
    names = [str(position) for position in range(layout.width)]
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(pa.py_buffer(data)[offset:]),
            pyarrow.csv.ReadOptions(column_names=names, block_size=1 << 22),
            pyarrow.csv.ParseOptions(
                delimiter=separator, newlines_in_values=quoted, ignore_empty_lines=False
            ),
            pyarrow.csv.ConvertOptions(
                check_utf8=False,
                column_types=dict.fromkeys(names, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
            ),
        )
    except pa.ArrowInvalid:
        return None
    lines = first_line + np.arange(table.num_rows)
    if quoted:
        breaks = sum(map(_line_breaks, table.columns))
        lines += np.cumsum(breaks) - breaks
    return Cells(table.columns, lines)


def _line_breaks(column: pa.ChunkedArray) -> Array | int:
    """How many there are within each cell."""
    characters = (chunk.buffers()[2] for chunk in column.chunks)
    if not any(part and np.frombuffer(part, np.uint8).min() <= ord("\r") for part in characters):
        return 0
    return pc.count_substring_regex(column, r"\r\n|\r|\n").fill_null(0).to_numpy()


def _irregular_cells(
    data: bytes, dialect: Dialect, options: ReadOptions, report: Report, skipped: int
) -> tuple[Cells, Misfit | None]:
    """Row by row, passing over comments and stray separators.

    Notes and totals at the end need not have the table's width. So the first row that has another is
    returned, as its line and width, to be refused if it turns out to be data.
    """
    separator, layout, first_line, _ = dialect
    width, lines = layout.width, array("q")
    comments: dict[int, list[str]] = {}
    misfit, rows_left = None, TAIL_ROWS + (options.footer or 0)

    def rows() -> Iterator[list[str]]:
        nonlocal misfit, rows_left
        for line, row in _records(data, separator, skipped):
            if line < first_line:
                continue
            if is_comment(row) and (len(row) != width or width == 1):
                comments[line] = [] if comments else row
                continue
            if (misfit or len(row) != width) and any(cell.strip() for cell in row):
                unnamed_rest = layout.header and len(row) > 1 and not any(layout.header[len(row) :])
                if any(cell.strip() for cell in row[width:]) or (len(row) < width and not unnamed_rest):
                    misfit = misfit or (line, len(row))
                if misfit and (rows_left := rows_left - 1) < 0:
                    raise _ragged(*misfit, width)
            lines.append(line)
            yield row if len(row) == width else (row + [""] * width)[:width]

    chunks: list[list[pa.Array]] = [[] for _ in range(width)]
    remaining = rows()
    while batch := list(islice(remaining, 20_000)):
        for pieces, column in zip(chunks, zip(*batch, strict=True), strict=True):
            pieces.append(pa.array([cell or None for cell in column], pa.string()))
    report.passed_over(list(comments), "comment", next(iter(comments.values()), ()))
    return Cells([pa.chunked_array(pieces, pa.string()) for pieces in chunks], np.array(lines)), misfit
