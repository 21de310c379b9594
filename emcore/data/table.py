"""The user's data: named columns, each read as numbers or as labels when a model asks for it."""

from collections import Counter
from collections.abc import Collection, Mapping
from datetime import date
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np

from emcore.arrays import Array
from emcore.data.sources import is_arrow, split_columns, to_array
from emcore.errors import InputError, suggestion

LARGEST = 1e150
"""Squares of larger numbers overflow."""


def is_missing(cell: Any) -> bool:
    return cell is None or (isinstance(cell, float) and cell != cell)


def is_number(kind: type) -> bool:
    return issubclass(kind, Real | Decimal) and kind is not bool


def reads_as_number(cell: Any) -> bool:
    try:
        return not isinstance(cell, bool) and abs(float(cell)) <= LARGEST
    except (TypeError, ValueError, OverflowError):
        return False


def label(cell: Any) -> str:
    """A level's name. Numbers that are equal have one name, so 2 and 2.0 are the same level."""
    if isinstance(cell, bool | np.bool_):
        return str(cell).lower()
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    return cell.isoformat() if isinstance(cell, date) else str(cell)


def cell_error(message: str, name: str, row: int | np.integer) -> InputError:
    return InputError(f"Column {name!r}, row {row}: {message}", "data", "columns", name, int(row))


class Table:
    def __init__(self, columns: Mapping[str, Any]) -> None:
        self._sources = dict(columns)
        self._cells: dict[str, Array] = {}
        self._numbers: dict[str, Array] = {}
        self._complete: set[str] = set()
        self._labels: dict[str, tuple[Array, list[str]]] = {}
        self.names = list(columns)
        self.rows = self._common_length()

    def _common_length(self) -> int:
        lengths = {}
        for name, source in self._sources.items():
            flat = hasattr(source, "__len__") and getattr(source, "ndim", 1) == 1
            if not flat or isinstance(source, str | bytes | Mapping | set):
                raise InputError(f"Column {name!r} must be a flat list of values.", "data", "columns", name)
            lengths[name] = len(source)
            first = self.names[0]
            if lengths[name] != lengths[first]:
                raise InputError(
                    f"Column {name!r} has {lengths[name]} rows, but {first!r} has {lengths[first]}. "
                    "Mark a missing value with null.",
                    *("data", "columns", name),
                )
        if not any(lengths.values()):
            raise InputError("The data has no rows.", "data")
        return lengths[self.names[0]]

    def __contains__(self, name: object) -> bool:
        return name in self._sources

    def require(self, name: str, *place: str | int) -> None:
        if name not in self:
            raise InputError(f"The data has no column {name!r}. {suggestion(name, self.names)}", *place)

    def spelled(self, wanted: Collection[str]) -> "Table":
        """With the wanted spelling for each column whose name differs from it in letter case alone."""
        absent = {name.casefold(): name for name in wanted if name not in self}
        if not absent:
            return self
        spare = [name for name in self.names if name.casefold() in absent and name not in wanted]
        counts = Counter(name.casefold() for name in spare)
        renamed = {name: absent[name.casefold()] for name in spare if counts[name.casefold()] == 1}
        return (
            Table({renamed.get(name, name): source for name, source in self._sources.items()})
            if renamed
            else self
        )

    def slice(self, start: int, stop: int) -> "Table":
        sources = self._sources.items()
        return Table({name: getattr(source, "iloc", source)[start:stop] for name, source in sources})

    def source(self, name: str) -> Any:
        """The column in the form that it came in."""
        return self._sources[name]

    def cells(self, name: str) -> Array:
        """The column unchanged."""
        if name not in self._cells:
            self._cells[name] = to_array(self._sources[name])
        return self._cells[name]

    def glimpse(self, name: str) -> Array:
        """Cells from all over the column: enough to tell its kind without converting all of it."""
        source, step = self._sources[name], max(1, self.rows // 2000)
        if is_arrow(source) and step > 1 and source.null_count < self.rows // 2:
            return to_array(source.take(np.arange(0, self.rows, step)))
        cells = self.cells(name)
        return cells[::step] if cells.dtype != object else cells

    def numbers(self, name: str) -> Array:
        """The column as float64, NaN where a cell is missing."""
        if name not in self._numbers:
            values = self._converted(name)
            if abs(values @ values) < LARGEST**2:
                self._complete.add(name)
            elif (huge := np.abs(values) > LARGEST).any():
                row = huge.argmax()
                raise cell_error(f"{values[row]} is not a finite number below {LARGEST}.", name, row)
            self._numbers[name] = values
        return self._numbers[name]

    def missing(self, name: str) -> Array | None:
        """Which of a numeric column's cells are missing, or None if none is."""
        values = self.numbers(name)
        return None if name in self._complete else np.isnan(values)

    def _converted(self, name: str) -> Array:
        cells = self.cells(name)
        if cells.dtype.kind == "M":
            raise cell_error(
                "expected a number, not a date. Name the column as `time`, or `keep` it.", name, 0
            )
        if cells.dtype != object:
            return cells.astype(np.float64, copy=False)
        kinds = set(map(type, cells)) - {type(None)}
        if kinds <= {str} or kinds <= {bool} or all(map(is_number, kinds)):
            try:
                return cells.astype(np.float64)
            except (ValueError, OverflowError):
                pass
        present = [(row, cell) for row, cell in enumerate(cells) if not is_missing(cell)]
        odd = next((pair for pair in present if not reads_as_number(pair[1])), None)
        row, cell = odd or next(pair for pair in present if not is_number(type(pair[1])))
        raise cell_error(
            f"expected a number, not {cell!r:.60}. Correct it, or mark it as missing.", name, row
        )

    def labels(self, name: str) -> tuple[Array, list[str]]:
        """Each row's position (-1 if missing) among the column's distinct values, and the names of those."""
        if name not in self._labels:
            codes, distinct = self._encoded(name)
            names = [None if is_missing(cell) else label(cell) for cell in distinct]
            levels = list(dict.fromkeys(level for level in names if level is not None))
            position = {level: index for index, level in enumerate(levels)}
            recoding = np.array([-1 if level is None else position[level] for level in names], np.int32)
            self._labels[name] = recoding[codes], levels
        return self._labels[name]

    def _encoded(self, name: str) -> tuple[Array, list[Any]]:
        source = self._sources[name]
        if is_arrow(source) and hasattr(source, "chunks") and str(source.type).endswith("string"):
            encoded = source.dictionary_encode(null_encoding="encode").combine_chunks()
            return encoded.indices.to_numpy(), encoded.dictionary.to_pylist()
        cells = self.cells(name)
        if cells.dtype.kind in "iu" and 0 <= cells.min() <= cells.max() < 1000:
            present = np.bincount(cells.astype(np.intp, copy=False)) > 0
            return (present.cumsum() - 1)[cells], np.flatnonzero(present).tolist()
        if cells.dtype != object:
            distinct, codes = np.unique(cells, return_inverse=True)
            return codes, distinct.tolist()
        try:
            position = {cell: index for index, cell in enumerate(dict.fromkeys(cells))}
        except TypeError:
            row = next(row for row, cell in enumerate(cells) if cell.__hash__ is None)
            raise cell_error(f"expected text or a number, not {cells[row]!r:.60}.", name, row) from None
        return np.fromiter(map(position.__getitem__, cells), np.int32, self.rows), list(position)


def as_table(data: Any) -> Table:
    """A 2-D array, a mapping of columns, a list of records, or a pandas, Polars or Arrow table."""
    return data if isinstance(data, Table) else Table(split_columns(data))
