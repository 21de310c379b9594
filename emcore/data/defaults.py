"""Which columns a model takes when the spec names none. A default never guesses."""

import re
from collections.abc import Collection

import numpy as np

from emcore.data.cells import Kind, is_missing, reads_as_number
from emcore.data.table import Table
from emcore.errors import InputError

NUMERIC: tuple[Kind, ...] = ("number", "bool", "duration")
LABELS: tuple[Kind, ...] = ("text", "category", "bool")

_ID_NAME = re.compile(
    r"(^|[^a-zA-Z])(?i:id|uuid|key|index|idx|row|no|nr|serial)$|[a-z](Id|ID)$|^(?i:id)[_ .]"
)
_CODE = re.compile(r"0\d+$")
_FEWEST_IDS = 5
_MANY_LEVELS = 20
_NEARLY_ALL = 0.75
_FEW_WORDS = 3


def holds_codes(cells: list[object]) -> bool:
    """Whether the cells are text such as 007, which only looks like numbers."""
    return all(isinstance(cell, str) for cell in cells) and any(_CODE.match(str(cell)) for cell in cells)


def _refuse_spoilt_numbers(table: Table, name: str) -> None:
    present = table.some_cells(name)
    if 2 * sum(map(reads_as_number, present)) < len(present) or holds_codes(present):
        return
    table.numbers(name)  # raises for the first cell that is no number
    row, cell = next((row, cell) for row, cell in enumerate(table.cells(name)) if not is_missing(cell))
    message = f"{cell!r:.60} is a number written as text. Name the column to fit it, or `keep` it."
    raise table.cell_error(message, name, row)


def _has_a_level_for_each_row(table: Table, name: str, fewest: int = _MANY_LEVELS) -> bool:
    """Whether nearly every row has its own level. The commonest counts as one row, since it may be a filler
    such as "unknown"."""
    codes, levels = table.labels(name)
    if len(levels) < fewest:
        return False
    counts = np.bincount(codes + 1)[1:]
    return bool(len(levels) >= _NEARLY_ALL * (counts.sum() - counts.max() + 1))


def _looks_like_id(table: Table, name: str, kind: Kind) -> bool:
    named = _ID_NAME.search(name) is not None
    if kind in ("text", "category"):
        return _has_a_level_for_each_row(table, name) or (
            named and _FEWEST_IDS <= table.rows == len(table.labels(name)[1])
        )
    if kind != "number" or table.rows < _FEWEST_IDS:
        return False
    values = table.numbers(name)
    if not (values[0].is_integer() and values[-1].is_integer() and (values == np.floor(values)).all()):
        return False
    if not named and np.ptp(values) != (table.layout.rows_in_all or table.rows) - 1:
        return False
    return len(np.unique(table.cells(name))) == table.rows


def check_labels(table: Table, name: str, weighted: bool) -> None:
    """Refuse as a categorical column one that holds ids, or measurements with a stray word among them.

    In a `weighted` table each level may well have one row, beside its count.
    """
    levels = table.labels(name)[1]
    if len(levels) < _MANY_LEVELS:
        return
    words = len(levels) - sum(map(reads_as_number, levels))
    if 0 < words <= _FEW_WORDS and table.kind(name) != "category" and not holds_codes(list(levels)):
        table.numbers(name)  # raises for the first word
    if not weighted and _has_a_level_for_each_row(table, name):
        raise InputError(
            f"Column {name!r} has {len(levels)} levels in {table.rows} rows, so it looks like an id. List it "
            "under `keep` to carry it into the predictions unfitted. Measurements need a numeric family.",
            *("data", "columns", name),
        )


def default_columns(
    table: Table, taken: Collection[str], wanted: Collection[Kind], strict: bool
) -> dict[str, Kind]:
    """The columns of the wanted kinds that have no other role. `strict` refuses numbers spoilt by text."""
    chosen = {}
    for name in table.names:
        if name in taken:
            continue
        kind = table.kind(name)
        if kind == "text" and strict:
            _refuse_spoilt_numbers(table, name)
        if kind not in wanted:
            continue
        if _looks_like_id(table, name, kind):
            raise InputError(
                f"Column {name!r} looks like a row number or an id. List it under `keep` to carry it into "
                "the predictions unfitted" + (", or name the columns to fit." if kind == "number" else "."),
                *("data", "columns", name),
            )
        chosen[name] = kind
    return chosen
