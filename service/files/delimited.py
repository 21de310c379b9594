"""CSV, TSV and other delimited text."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import pyarrow as pa
import pyarrow.csv

from emcore.errors import InputError
from service.files.columns import typed_table
from service.files.layout import HEAD_ROWS, TAIL_ROWS, VALUE, Layout, find_layout, footer_rows, is_comment
from service.files.limits import check_width

ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"]
SEPARATORS = ",;\t|"
NO_SEPARATOR = "\x1f"
EXCEL_HINT = re.compile(r'"?sep=([,;:|\t])"?\s*', re.IGNORECASE)
COMMA_NUMBER = re.compile(r"[-+]?\d+([. ]\d{3})*(,\d+)?([eE][-+]?\d+)?|NA|")
QUOTED = re.compile(r'"[^"]*"')
NO_TABLE = "The file is not a table: expected CSV, TSV, xlsx, Parquet, NPY or JSON Lines."

csv.field_size_limit(1 << 24)


def utf8(data: bytes) -> bytes:
    if data.isascii() and b"\0" not in data[:2]:
        return data
    import chardet

    found = chardet.detect(data, max_bytes=len(data), include_encodings=ENCODINGS)
    if not found["encoding"]:
        raise InputError(NO_TABLE)
    return data.decode(found["encoding"], errors="replace").encode()


def read_delimited(data: bytes, decimal: str | None) -> pa.Table:
    data = utf8(data)
    lines = list(islice(_lines(data), HEAD_ROWS))
    if not any(line.strip() for line in lines):
        raise InputError("The file is empty.")
    if re.search(r"[\x01-\x08\x0e-\x19]", "".join(lines[:5])):
        raise InputError(NO_TABLE)
    separator = _separator(lines)
    head = list(islice(_records(data, separator), HEAD_ROWS))
    check_width(max(len(row) for _, row in head))
    layout = find_layout([row for _, row in head])
    if layout.start >= len(head):
        raise InputError("The file has no rows of data.")
    first_line = head[layout.start][0]
    layout = _reconciled(layout, head[layout.start :])
    offset = sum(len(line.encode()) for line in islice(_lines(data), first_line - 1))
    padded_quotes = any(f'{separator} "' in line for line in lines)
    cells = None if separator == " " or padded_quotes else _regular_cells(data, offset, separator, layout)
    if cells is None:
        cells = _irregular_cells(data, first_line, separator, layout)
    tail = zip(*(column[-TAIL_ROWS:].fill_null("").to_pylist() for column in cells.columns), strict=True)
    cells = cells.slice(0, cells.num_rows - footer_rows(list(tail), layout))
    return typed_table(cells.columns, layout, decimal=decimal, separator=separator, first_line=first_line)


def _lines(data: bytes) -> Iterator[str]:
    return io.TextIOWrapper(io.BytesIO(data), encoding="utf-8", newline="")


def _records(data: bytes, separator: str) -> Iterator[tuple[int, list[str]]]:
    """Each row, with the number of the line on which it starts."""
    ended = False

    def lines() -> Iterator[str]:
        nonlocal ended
        for text in _lines(data):
            yield text.strip() + "\n" if separator == " " else text
        ended = True

    reader, line = csv.reader(lines(), delimiter=separator, skipinitialspace=True), 1
    try:
        for row in reader:
            if ended:
                raise csv.Error
            if separator == " " and row[:1] == ["#"]:
                row = [" ".join(row[:2]), *row[2:]]
            yield line, [] if line == 1 and EXCEL_HINT.fullmatch(separator.join(row)) else row
            line = reader.line_num + 1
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


def _regular_cells(data: bytes, offset: int, separator: str, layout: Layout) -> pa.Table | None:
    """The cells of a file whose rows all have one width, parsed on all cores; otherwise None."""
    quoted = data.find(b'"', offset) >= 0
    if quoted and data.count(b'"', offset) % 2:
        return None  # Arrow would take the rest of the file for one cell
    if layout.width == 1 and data.find(b"#", offset) >= 0:
        return None
    names = [str(position) for position in range(layout.width)]
    try:
        return pyarrow.csv.read_csv(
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


def _irregular_cells(data: bytes, first_line: int, separator: str, layout: Layout) -> pa.Table:
    """Row by row: passes over comments, stray separators and closing notes, and names a ragged line."""
    width = layout.width

    def rows() -> Iterator[list[str]]:
        records = (record for record in _records(data, separator) if record[0] >= first_line)
        for line, row in records:
            if len(row) == width and (width > 1 or not is_comment(row)):
                yield row
            elif is_comment(row) or not any(cell.strip() for cell in row):
                yield [""] * width
            elif len(row) > width and not any(cell.strip() for cell in row[width:]):
                yield row[:width]
            elif layout.header and len(row) < width and not any(layout.header[len(row) :]) and len(row) > 1:
                yield row + [""] * (width - len(row))
            else:
                rest = [row, *(later for _, later in islice(records, TAIL_ROWS))]
                if footer_rows([[], *rest], layout) <= len(rest) or next(records, None):
                    raise _ragged(line, len(row), width)

    names, batches, remaining = [str(position) for position in range(width)], [], rows()
    while batch := list(islice(remaining, 20_000)):
        columns = [
            pa.array([cell or None for cell in column], pa.string()) for column in zip(*batch, strict=True)
        ]
        batches.append(pa.record_batch(columns, names=names))
    return pa.Table.from_batches(batches, pa.schema(dict.fromkeys(names, pa.string())))
