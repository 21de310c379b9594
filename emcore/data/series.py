"""Rows grouped into series, and the checks on their order in time."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np

from emcore.arrays import Array
from emcore.data.defaults import kind_of
from emcore.data.table import Table, cell_error, is_missing
from emcore.errors import InputError
from emcore.notes import Note, note


@dataclass(frozen=True)
class Series:
    """Series `s` has the positions bounds[s] to bounds[s + 1]; `order` gives each position's table row."""

    names: list[str | None]
    bounds: Array
    order: Array | None = None  # None where the table is in this order already

    @classmethod
    def of(cls, table: Table, sequence: str | None) -> "Series":
        if sequence is None:
            return cls([None], np.array([0, table.rows]))
        codes, levels = table.labels(sequence)
        if codes.min() < 0:
            raise cell_error("every row needs the name of its series.", sequence, codes.argmin())
        order = None if (codes[1:] >= codes[:-1]).all() else np.argsort(codes, kind="stable")
        return cls(list(levels), np.concatenate([[0], np.bincount(codes).cumsum()]), order)

    def table_rows(self, positions: Any) -> Any:
        return positions if self.order is None else self.order[positions]

    def ages(self) -> Array:
        """For each position, how many rows of its series come before it."""
        return np.arange(self.bounds[-1]) - np.repeat(self.bounds[:-1], np.diff(self.bounds))

    def steps(self, values: Array) -> tuple[Array, Array]:
        """The differences within series, and the table row at which each ends."""
        later = np.flatnonzero(self.ages())
        rows = self.table_rows(later)
        return values[rows] - values[self.table_rows(later - 1)], rows


def _dates(table: Table, name: str) -> Array:
    cells = table.cells(name)
    if cells.dtype.kind == "M":
        return cells
    with warnings.catch_warnings(action="ignore"):  # NumPy warns that it turns time zones into UTC
        try:
            return np.array([None if is_missing(cell) else cell for cell in cells], dtype="datetime64[us]")
        except (ValueError, TypeError) as error:
            raise InputError(f"Column {name!r}: {error}.", "data", "columns", name) from None


def check_time(table: Table, series: Series, name: str) -> list[Note]:
    kind = kind_of(table, name)
    if kind not in ("date", "number"):
        raise InputError(
            f"Column {name!r} must hold numbers or dates, and {table.cells(name)[0]!r:.60} is neither for "
            "certain. Write dates as 2024-12-31.",
            "time",
        )
    exact = table.cells(name).dtype.kind == "i"
    times = _dates(table, name) if kind == "date" else table.cells(name) if exact else table.numbers(name)
    if (gaps := np.isnan(times)).any():
        raise cell_error("every row needs its time.", name, gaps.argmax())
    steps, rows = series.steps(times)
    steps = steps.astype(np.float64)
    if (steps <= 0).any():
        row = rows[(steps <= 0).argmax()]
        raise cell_error(
            f"{times[row]} does not come after the row before it. Sort the rows by time, "
            "or name the column of series as `sequence`.",
            *(name, row),
        )
    if len(steps) == 0 or steps.max() <= 1.02 * steps.min():
        return []
    if kind == "date":
        months = series.steps(times.astype("datetime64[M]"))[0].astype(np.int64)
        if months.min() == months.max() > 0 and steps.max() <= 1.15 * steps.min():
            return []
    row = rows[np.abs(steps - np.median(steps)).argmax()]
    message = f"Column {name!r} is unevenly spaced, most of all at row {row}. Each row counts as one step."
    return [note("uneven_time", message)]


def refuse_backwards_dates(table: Table, series: Series) -> None:
    for name in table.names:
        if kind_of(table, name) != "date":
            continue
        try:
            steps = series.steps(_dates(table, name))[0]
        except InputError:
            continue  # it only looked like dates, and the model does not use it
        steps = steps[~np.isnan(steps)].astype(np.float64)
        if (steps < 0).sum() > 9 * (steps > 0).sum():
            raise InputError(
                f"The dates in column {name!r} run backwards, and this model reads rows in the order of "
                "time. Sort the rows oldest first.",
                *("data", "columns", name),
            )
