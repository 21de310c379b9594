"""Which columns a model takes when the spec names none. A default never guesses."""

import re
from collections.abc import Collection
from datetime import date
from typing import Literal

import numpy as np

from emcore.data.table import Table, cell_error, is_missing, is_number, reads_as_number
from emcore.errors import InputError

Kind = Literal["number", "text", "date", "empty"]

_ID_NAME = re.compile(
    r"(^|[^a-zA-Z])(?i:id|uuid|key|index|idx|row|no|nr|serial)$|[a-z](Id|ID)$|^(?i:id)[_ .]"
)
_ISO_DATE = re.compile(r"\d{4}-\d\d(-\d\d([T ]\d\d.*)?)?$")
_CODE = re.compile(r"0\d+$")
_FEWEST_IDS = 5


def _present(table: Table, name: str) -> list[object]:
    present = [cell for cell in table.glimpse(name) if not is_missing(cell)]
    return present[:: max(1, len(present) // 2000)]


def kind_of(table: Table, name: str) -> Kind:
    cells = table.glimpse(name)
    if cells.dtype.kind == "f":
        return "empty" if np.isnan(cells[0]) and np.isnan(table.cells(name)).all() else "number"
    if cells.dtype != object:
        return "date" if cells.dtype.kind == "M" else "text" if cells.dtype.kind == "b" else "number"
    present = _present(table, name)
    if not present:
        return "empty"
    if all(is_number(type(cell)) for cell in present):
        return "number"
    if all(isinstance(cell, date) or (isinstance(cell, str) and _ISO_DATE.match(cell)) for cell in present):
        return "date"
    return "text"


def _refuse_spoilt_numbers(table: Table, name: str) -> None:
    present = _present(table, name)
    if 2 * sum(map(reads_as_number, present)) < len(present):
        return
    if all(isinstance(cell, str) for cell in present) and any(_CODE.match(str(cell)) for cell in present):
        return
    table.numbers(name)  # raises for the first cell that is no number
    row, cell = next((row, cell) for row, cell in enumerate(table.cells(name)) if not is_missing(cell))
    raise cell_error(
        f"{cell!r:.60} is a number written as text. Name the column to fit it, or `keep` it.", name, row
    )


def _looks_like_id(table: Table, name: str, kind: Kind) -> bool:
    if table.rows < _FEWEST_IDS:
        return False
    named = _ID_NAME.search(name) is not None
    if kind == "text":
        return (named or table.rows >= 30) and len(table.labels(name)[1]) == table.rows
    values = table.numbers(name)
    if not (values[0].is_integer() and values[-1].is_integer() and (values == np.floor(values)).all()):
        return False
    if not named and np.ptp(values) != table.rows - 1:
        return False
    return len(np.unique(table.cells(name))) == table.rows


def default_columns(
    table: Table, taken: Collection[str], wanted: Collection[Kind], strict: bool
) -> dict[str, Kind]:
    """The columns of the wanted kinds that have no other role. `strict` refuses numbers spoilt by text."""
    chosen = {}
    for name in table.names:
        if name in taken:
            continue
        kind = kind_of(table, name)
        if kind == "text" and strict:
            _refuse_spoilt_numbers(table, name)
        if kind not in wanted:
            continue
        if _looks_like_id(table, name, kind):
            raise InputError(
                f"Column {name!r} looks like a row number or an id. List it under `keep` to carry it into "
                "the predictions unfitted, or name the columns to fit.",
                *("data", "columns", name),
            )
        chosen[name] = kind
    return chosen
