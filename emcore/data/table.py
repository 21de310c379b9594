"""The user's data: named columns, each read as numbers or as labels when a model asks for it."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np

from emcore.arrays import Array
from emcore.data.cells import (
    LARGEST,
    Kind,
    declared_kind,
    is_arrow,
    is_date,
    is_missing,
    is_number,
    label,
    positions,
    reads_as_number,
    to_array,
)
from emcore.data.slots import FEW_CELLS, FEW_SLOTS, is_whole, side_by_side
from emcore.data.sources import Columns, Layout, split_columns
from emcore.errors import InputError, suggestion

_SAMPLED_CELLS = 2000


class Table:
    """`names` lists the columns. The levels of an index are not among them, but can be read by name too.

    Whoever knows that all the columns are flat and have so many `rows` may say so, and spare the check.
    """

    def __init__(self, columns: Mapping[str, Any], layout: Layout, rows: int = 0) -> None:
        self._sources = dict(columns)
        self._lines = columns.lines if isinstance(columns, Columns) else None
        self._saturates = False
        self._stacked: list[str] = []
        self._stack = np.empty(0)
        self._cells: dict[str, Array] = {}
        self._numbers: dict[str, Array] = {}
        self._complete: set[str] = set()
        self._labels: dict[str, tuple[Array, list[str]]] = {}
        self._codes: dict[str, Array] = {}
        self.coding: Mapping[str, Sequence[str]] = {}
        self.layout = layout
        self.names = [name for name in columns if name not in layout.index] if layout.index else [*columns]
        self.rows = rows or self._common_length()

    def _common_length(self) -> int:
        if self._lines is not None and self._lines.size:
            return int(self._lines.shape[1])
        lengths = {}
        for name in self.names:
            source, first = self._sources[name], self.names[0]
            flat = hasattr(source, "__len__") and getattr(source, "ndim", 1) == 1
            if not flat or isinstance(source, str | bytes | Mapping | set):
                raise InputError(f"Column {name!r} must be a flat list of values.", "data", "columns", name)
            lengths[name] = len(source)
            if lengths[name] != lengths[first]:
                raise InputError(
                    f"Column {name!r} has {lengths[name]} rows, but {first!r} has {lengths[first]}. "
                    "Mark a missing value with null.",
                    *("data", "columns", name),
                )
        if not any(lengths.values()):
            raise InputError("The data has no rows.", "data")
        return lengths[self.names[0]]

    @property
    def is_small(self) -> bool:
        return self.rows <= FEW_SLOTS and self.rows * len(self.names) <= FEW_CELLS

    def __contains__(self, name: object) -> bool:
        return name in self._sources

    def require(self, name: str, *place: str | int) -> None:
        if name not in self:
            raise InputError(f"The data has no column {name!r}. {suggestion(name, self._sources)}", *place)

    def cell_error(self, message: str, name: str, row: int | np.integer) -> InputError:
        layout, row = self.layout, int(row)
        index = row if layout.rows_in_all is None else layout.number(row)
        return InputError(f"Column {name!r}, {layout.place(row)}: {message}", "data", "columns", name, index)

    # Other tables of the same rows.

    def renamed(self, new_names: Mapping[str, str]) -> "Table":
        def name_of(name: str) -> str:
            return new_names.get(name, name)

        omitted = self.layout.omitted and frozenset(map(name_of, self.layout.omitted))
        index = tuple(map(name_of, self.layout.index))
        layout = replace(self.layout, unnamed=False, omitted=omitted, index=index)
        return Table({name_of(name): own for name, own in self._sources.items()}, layout, self.rows)

    def spelled(self, wanted: Collection[str]) -> "Table":
        """With the wanted spelling for each column whose name differs from it in letter case alone."""
        absent = {name.casefold(): name for name in wanted if name not in self._sources}
        if not absent:
            return self
        spare = [name for name in self._sources if name.casefold() in absent and name not in wanted]
        counts = Counter(name.casefold() for name in spare)
        new_names = {name: absent[name.casefold()] for name in spare if counts[name.casefold()] == 1}
        return self.renamed(new_names) if new_names else self

    def for_scoring(self, empty_columns: Collection[str], numeric: Sequence[str] = ()) -> "Table":
        """With these columns added, all missing. A finite number past `LARGEST` is read as that bound, so
        that a wild value costs one row.

        The `numeric` columns are copied at once, so nothing that the caller does later can change them.
        """
        added = {name: np.full(self.rows, np.nan) for name in empty_columns}
        table = Table(self._sources | added, self.layout, self.rows)
        table._saturates = True
        if numeric:
            table._copy_numbers(numeric)
        return table

    def _copy_numbers(self, names: Sequence[str]) -> None:
        stack, rows = side_by_side([self._converted(name) for name in names]), self.rows
        if is_whole(stack):
            self._complete.update(names)
        else:
            for name, line in zip(names, stack[:, :rows], strict=True):
                line[:] = self._checked(name, line)
        self._numbers.update(zip(names, stack[:, :rows], strict=True))
        self._stack, self._stacked = stack, [*names]
        self._cells.clear()

    def plain_columns(self) -> Sequence[Array] | Array | None:
        """All the columns unchanged, or None unless they are floats, integers or booleans."""
        if self._lines is not None:
            return self._lines if self._lines.dtype.kind in "fiub" else None
        columns = [self.cells(name) for name in self.names]
        return columns if all(own.dtype.kind in "fiub" for own in columns) else None

    def stacked(self, names: list[str]) -> Array | None:
        """Columns × slots, without a copy, if `for_scoring` read them in this order and found no gap."""
        if not names or names[0] not in self._stacked or not self.has_whole(names):
            return None
        span = slice(first := self._stacked.index(names[0]), first + len(names))
        return self._stack[span] if self._stacked[span] == names else None

    def has_whole(self, names: Collection[str]) -> bool:
        """Whether these columns have been read as numbers, and found to have no gap."""
        return self._complete.issuperset(names) and self.coding.keys().isdisjoint(names)

    def coded(self, levels: Mapping[str, Sequence[str]]) -> "Table":
        """With these columns' `numbers` being positions among their levels. Any other level is missing."""
        if not (levels or self.coding):
            return self
        table = copy(self)
        table.coding, table._codes = levels, {}
        return table

    def slice(self, start: int, stop: int) -> "Table":
        sources = {name: getattr(own, "iloc", own)[start:stop] for name, own in self._sources.items()}
        runs = [(row - start, number) for row, number in self.layout.runs]
        return Table(sources, replace(self.layout, runs=runs))

    # One column.

    def source(self, name: str) -> Any:
        """The column in the form that it came in."""
        return self._sources[name]

    def cells(self, name: str) -> Array:
        """The column unchanged."""
        if name not in self._cells:
            self._cells[name] = to_array(self._sources[name])
        return self._cells[name]

    def _glimpse(self, name: str) -> Array:
        """Cells from all over the column, without converting all of it where that is costly."""
        source, step = self._sources[name], max(1, self.rows // _SAMPLED_CELLS)
        if is_arrow(source) and step > 1 and source.null_count < self.rows // 2:
            return to_array(source.take(np.arange(0, self.rows, step)))
        cells = self.cells(name)
        return cells[::step] if cells.dtype != object else cells

    def some_cells(self, name: str) -> list[Any]:
        """A few thousand cells that are not missing, from all over the column."""
        present = [cell for cell in self._glimpse(name) if not is_missing(cell)]
        return present[:: max(1, len(present) // _SAMPLED_CELLS)]

    def kind(self, name: str) -> Kind:
        """What the column's type declares, or else what its cells are."""
        source = self._sources[name]
        if name in self._complete and type(source) is np.ndarray and source.dtype.kind == "f":
            return "number"
        return declared_kind(source) or self.kind_of_cells(name)

    def kind_of_cells(self, name: str) -> Kind:
        cells = self._glimpse(name)
        if cells.dtype.kind == "f" and np.isnan(cells[0]) and np.isnan(self.cells(name)).all():
            return "empty"
        if cells.dtype != object:
            return declared_kind(cells) or "number"
        if not (present := self.some_cells(name)):
            return "empty"
        if all(is_number(type(cell)) for cell in present):
            return "number"
        if all(isinstance(cell, bool) for cell in present):
            return "bool"
        return "date" if all(map(is_date, present)) else "text"

    def numbers(self, name: str) -> Array:
        """The column as float64, NaN where a cell is missing. Bools are 0 and 1, and durations seconds."""
        if name in self.coding:
            return self._coded(name)
        if name not in self._numbers:
            values = self._converted(name).astype(np.float64, copy=False)
            self._numbers[name] = self._checked(name, values)
        return self._numbers[name]

    def _checked(self, name: str, values: Array) -> Array:
        if abs(values @ values) < LARGEST**2:
            self._complete.add(name)
            return values
        if (wrong := np.isinf(values) if self._saturates else np.abs(values) > LARGEST).any():
            row = wrong.argmax()
            raise self.cell_error(f"{values[row]} is not a finite number below {LARGEST}.", name, row)
        return np.clip(values, -LARGEST, LARGEST) if self._saturates else values

    def _coded(self, name: str) -> Array:
        if name not in self._codes:
            (codes, levels), known = self.labels(name), positions(self.coding[name])
            self._codes[name] = np.array([*(known.get(level, np.nan) for level in levels), np.nan])[codes]
        return self._codes[name]

    def missing(self, name: str) -> Array | None:
        """Which of a numeric column's cells are missing, or None if none is."""
        values = self.numbers(name)
        if name in self.coding:
            return gaps if (gaps := np.isnan(values)).any() else None
        return None if name in self._complete else np.isnan(values)

    def may_lack(self, name: str) -> bool:
        """Whether the column may have missing cells. This converts nothing that is large."""
        source = self._sources[name]
        if is_arrow(source) and (source.null_count or "int" in str(source.type)):
            return bool(source.null_count)
        cells = self.cells(name)
        return cells.dtype == object or (cells.dtype.kind in "fm" and bool(np.isnan(cells.min())))

    def _converted(self, name: str) -> Array:
        """As floats, integers or booleans."""
        cells = self.cells(name)
        if cells.dtype.kind in "fiub":
            return cells
        if cells.dtype.kind == "M":
            message = "expected a number, not a date. Name the column as `time`, or `keep` it."
            raise self.cell_error(message, name, 0)
        if cells.dtype.kind == "m":
            return cells / np.timedelta64(1, "s")
        kinds = set(map(type, cells)) - {type(None)}
        if kinds <= {str} or all(map(is_number, kinds)) or self.kind_of_cells(name) == "bool":
            try:
                return cells.astype(np.float64)
            except (ValueError, TypeError, OverflowError):
                pass
        present = [(row, cell) for row, cell in enumerate(cells) if not is_missing(cell)]
        odd = next((pair for pair in present if not reads_as_number(pair[1])), None)
        row, cell = odd or next(pair for pair in present if not is_number(type(pair[1])))
        message = f"expected a number, not {cell!r:.60}. Correct it, or mark it as missing."
        raise self.cell_error(message, name, row)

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
        if hasattr(source, "factorize") and str(source.dtype) in ("str", "string"):  # pandas
            codes, texts = source.factorize()
            return codes, [*texts.tolist(), None]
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
            raise self.cell_error(f"expected text or a number, not {cells[row]!r:.60}.", name, row) from None
        return np.fromiter(map(position.__getitem__, cells), np.int32, self.rows), list(position)


def as_table(data: Any) -> Table:
    """An array, a mapping of columns, a list of records, or a pandas, Polars or Arrow table."""
    if isinstance(data, Table):
        return data
    columns = split_columns(data)
    return Table(columns, columns.layout)
