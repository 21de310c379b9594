"""Workbooks: xlsx, xls and ods."""

import io
import re
import zipfile
import zlib
from datetime import date, datetime
from typing import Any

import numpy as np
import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook, PasswordError, SheetVisibleEnum

from emcore.errors import InputError, suggestion
from service.files.grid import Cells, data_rows, report_header, typed_table
from service.files.layout import HEAD_ROWS, VALUE, find_layout
from service.files.limits import check_size
from service.files.options import ReadOptions
from service.files.report import Report

Grid = list[list[Any]]
CELL_ADDRESS = re.compile(rb"""\sr=["']([A-Z]{1,3})(\d+)["']""")
ODS_ROW_OR_CELL = re.compile(rb"<table:(?:covered-)?table(-row|-cell|)(\s[^<>]*)?>")
ODS_REPEATS = re.compile(rb"""number-(?:rows|columns)-repeated\s*=\s*["']\+?(\d{1,20})""")
DAMAGE = (CalamineError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError)


def read_workbook(data: bytes, max_bytes: int, options: ReadOptions, report: Report) -> pa.Table:
    report.unit = "sheet row"
    try:
        if data.startswith(b"PK"):
            _check_unpacked_size(data, max_bytes)
        rows = _chosen_sheet(
            CalamineWorkbook.from_filelike(io.BytesIO(data)), options.sheet, max_bytes, report
        )
    except PasswordError:
        raise InputError("The workbook has a password. Save it without one.") from None
    except BaseException as error:
        if not isinstance(error, DAMAGE) and type(error).__name__ != "PanicException":  # from calamine's Rust
            raise
        raise InputError(
            f"The file is damaged, has a password, or is no xlsx, xls or ods workbook: {error}."
        ) from None
    head = _as_text(rows[: HEAD_ROWS + (options.header.stop if options.header else 0)])
    lines = range(1, len(rows) + 1)
    layout = find_layout(head, lines, options)
    report_header(head, lines, layout, report)
    columns = [pa.chunked_array([_column(column)]) for column in zip(*rows[layout.start :], strict=True)]
    cells = data_rows(Cells(columns, np.array(lines[layout.start :])), layout, options, report)
    return typed_table(cells, layout, "", options, report)


def _check_unpacked_size(data: bytes, max_bytes: int) -> None:
    """A sheet is read as a full grid, so one far-off cell counts for all the empty ones before it."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        check_size(sum(member.file_size for member in archive.infolist()), max_bytes, unpacked=True)
        for member in archive.infolist():
            with archive.open(member) as stream:
                xml = stream.read(member.file_size + 1)
            cells = _ods_cells(xml) if member.filename.lower() == "content.xml" else _xlsx_cells(xml)
            check_size(8 * cells, max_bytes, unpacked=True)


def _xlsx_cells(xml: bytes) -> int:
    height, last = 0, (0, b"")
    for address in CELL_ADDRESS.finditer(xml):
        height, last = max(height, int(address[2])), max(last, (len(address[1]), address[1]))
    return height * sum((letter - 64) * 26**place for place, letter in enumerate(reversed(last[1])))


def _ods_cells(xml: bytes) -> int:
    """Of all sheets, which are loaded together. One tag can stand for a million rows or columns."""
    cells = height = width = row = column = 0
    for tag in ODS_ROW_OR_CELL.finditer(xml):
        attributes = tag[2] or b""
        count = int(repeats[1]) if (repeats := ODS_REPEATS.search(attributes)) else 1
        if not tag[1]:
            cells, height, width, row = cells + height * width, 0, 0, 0
        elif tag[1] == b"-row":
            row, column = row + count, 0
        else:
            column += count
            if b"value" in attributes or b"formula" in attributes:
                height, width = row, max(width, column)
    return cells + height * width


def _chosen_sheet(book: CalamineWorkbook, name: str | None, max_bytes: int, report: Report) -> Grid:
    """The sheet called `name`; or else the first with rows of numbers, or failing that the largest."""
    if name is not None and name not in book.sheet_names:
        raise InputError(f"The workbook has no sheet {name!r}. {suggestion(name, book.sheet_names)}")
    visible = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
    grids: dict[str, Grid] = {}
    for each in visible if name is None else [name]:
        sheet = book.get_sheet_by_name(each, load_merged_cells=False)
        check_size(8 * sheet.total_height * sheet.total_width, max_bytes, unpacked=True)
        rows = grids[each] = sheet.to_python(skip_empty_area=False)
        filled = [row for row in _as_text(rows[:HEAD_ROWS]) if any(row)]
        if sum(any(map(VALUE.fullmatch, row)) for row in filled) >= max(5, 0.75 * len(filled)):
            chosen = each
            break
    else:
        chosen = max(
            grids, key=lambda each: sum(cell != "" for row in grids[each] for cell in row), default=""
        )
    report.choices |= {"sheet": chosen, "sheets": visible}
    if name is None and (others := [f"{each!r:.60}" for each in visible if each != chosen][:20]):
        message = f"Sheet {chosen!r:.60} was read, and not {', '.join(others)}. `sheet` picks another."
        report.notice("sheet", message)
    return grids.get(chosen, [])


def _as_text(rows: Grid) -> list[list[str]]:
    return [[_cell_text(cell) for cell in row] for row in rows]


def _cell_text(cell: Any) -> str:
    if isinstance(cell, bool):
        return str(cell).upper()
    if not isinstance(cell, float):
        return str(cell)
    if cell.is_integer() and abs(cell) < 2**53:
        return str(int(cell))
    text = repr(cell)
    return text + "0" if text[-4:-3] == "." and "e" not in text else text  # 1.2340 cannot be read as 1234


def _column(cells: tuple[Any, ...]) -> pa.Array:
    """Numbers and dates as the sheet stores them. Anything else is read as a CSV file's text would be."""
    values = [None if cell == "" else cell for cell in cells]
    kinds = set(map(type, values)) - {type(None)}
    if kinds and kinds <= {float, int}:
        numbers = pa.array(values, pa.float64())
        whole = all(value is None or (value % 1 == 0 and abs(value) < 2**53) for value in values)
        return numbers.cast(pa.int64()) if whole else numbers
    if kinds in ({date}, {datetime}):
        return pa.array(values)
    return pa.array([None if value is None else _cell_text(value) for value in values], pa.string())
