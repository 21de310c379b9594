"""Excel workbooks (xlsx)."""

import io
import re
import zipfile
import zlib
from datetime import date, datetime
from typing import Any

import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from emcore.errors import InputError, suggestion
from service.files.columns import typed_table
from service.files.layout import HEAD_ROWS, TAIL_ROWS, VALUE, find_layout, footer_rows
from service.files.limits import check_size

Grid = list[list[Any]]
CELL_ADDRESS = re.compile(rb"""\sr=["']([A-Z]{1,3})(\d+)["']""")


def read_workbook(data: bytes, max_bytes: int, decimal: str | None, sheet: str | None) -> pa.Table:
    try:
        _check_unpacked_size(data, max_bytes)
        rows = _chosen_sheet(CalamineWorkbook.from_filelike(io.BytesIO(data)), sheet)
    except (CalamineError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise InputError(f"The file is damaged, or is a zip archive but no xlsx workbook: {error}.") from None
    layout = find_layout(_as_text(rows[:HEAD_ROWS]))
    rows = rows[layout.start :]
    rows = rows[: len(rows) - footer_rows(_as_text(rows[-TAIL_ROWS:]), layout)]
    cells = [pa.chunked_array([_column(column)]) for column in zip(*rows, strict=True)]
    return typed_table(cells, layout, decimal=decimal, separator="", first_line=layout.start + 1)


def _check_unpacked_size(data: bytes, max_bytes: int) -> None:
    """A sheet is read as a full grid, so one far-off cell counts for all the empty ones before it."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        check_size(sum(member.file_size for member in archive.infolist()), max_bytes, unpacked=True)
        for member in archive.infolist():
            with archive.open(member) as stream:
                addresses = CELL_ADDRESS.finditer(stream.read(member.file_size + 1))
            height, last = 0, (0, b"")
            for address in addresses:
                height, last = max(height, int(address[2])), max(last, (len(address[1]), address[1]))
            width = sum((letter - 64) * 26**place for place, letter in enumerate(reversed(last[1])))
            check_size(8 * height * width, max_bytes, unpacked=True)


def _chosen_sheet(book: CalamineWorkbook, name: str | None) -> Grid:
    """The sheet called `name`; or else the first with rows of numbers, or failing that the largest."""
    if name is not None and name not in book.sheet_names:
        raise InputError(f"The workbook has no sheet {name!r}. {suggestion(name, book.sheet_names)}")
    visible = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
    grids = []
    for each in visible if name is None else [name]:
        rows = book.get_sheet_by_name(each, load_merged_cells=False).to_python(skip_empty_area=False)
        filled = [row for row in _as_text(rows[:HEAD_ROWS]) if any(row)]
        with_values = sum(any(map(VALUE.fullmatch, row)) for row in filled)
        if with_values >= max(5, 0.75 * len(filled)):
            return rows
        grids.append(rows)
    return max(grids, key=lambda rows: sum(cell != "" for row in rows for cell in row), default=[])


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
