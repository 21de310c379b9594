"""The order of rows in time. It comes from `time`, and is never assumed where dates say otherwise."""

import warnings

import numpy as np

from emcore.arrays import Array
from emcore.data.cells import is_missing
from emcore.data.series import Series
from emcore.data.table import Table
from emcore.errors import InputError
from emcore.notes import Note, note


def in_time_order(table: Table, sequence: str | None, time: str | None) -> tuple[Series, list[Note]]:
    """The table's series, each from its first row in time to its last."""
    series = Series.of(table, sequence)
    if time is None:
        _refuse_disordered_dates(table, series)
        return series, []
    values = times(table, time)
    if (gaps := np.isnan(values)).any():
        raise table.cell_error("every row needs its time.", time, gaps.argmax())
    before, after = series.neighbours()
    if (values[after] < values[before]).any():
        series = series.sorted_by(values)
        before, after = series.neighbours()
    if (repeats := values[after] == values[before]).any():
        first, second = before[repeats.argmax()], after[repeats.argmax()]
        cell = np.datetime_as_string(values[second], "auto") if values.dtype.kind == "M" else values[second]
        raise table.cell_error(
            f"the time {cell} repeats that of {table.layout.place(first)}. Remove one "
            "of the rows or, if they belong to different series, name the column of series as `sequence`.",
            *(time, second),
        )
    return series, _spacing_notes(table, time, values[before], values[after], after)


def times(table: Table, name: str) -> Array:
    """A column as datetimes, durations or numbers. Integers stay exact."""
    source = table.source(name)
    if getattr(getattr(source, "dtype", None), "tz", None):  # pandas would box each cell of such a column
        return np.asarray(source.array.tz_convert(None))
    kind, cells = table.kind_of_cells(name), table.cells(name)
    if kind not in ("date", "duration", "number"):
        raise InputError(
            f"Column {name!r} must hold numbers or dates, and {cells[0]!r:.60} is neither for certain. "
            "Write dates as 2024-12-31 or, for a file, give its `date_order`.",
            "time",
        )
    if cells.dtype.kind in "iuMm":
        return cells
    if kind == "number":
        return table.numbers(name)
    plain = [None if is_missing(cell) else getattr(cell, "start_time", cell) for cell in cells]  # periods
    with warnings.catch_warnings(action="ignore"):  # NumPy warns that it turns time zones into UTC
        try:
            return np.array(plain, dtype="datetime64[us]")
        except (ValueError, TypeError) as error:
            raise InputError(f"Column {name!r}: {error}.", "data", "columns", name) from None


def _spacing_notes(table: Table, name: str, earlier: Array, later: Array, rows: Array) -> list[Note]:
    steps = (later - earlier).astype(np.float64)
    if len(steps) == 0 or steps.max() <= 1.02 * steps.min():
        return []
    if later.dtype.kind == "M":
        months = (later.astype("datetime64[M]") - earlier.astype("datetime64[M]")).astype(np.int64)
        if months.min() == months.max() > 0 and steps.max() <= 1.15 * steps.min():
            return []
    where = table.layout.place(rows[np.abs(steps - np.median(steps)).argmax()])
    message = f"Column {name!r} is unevenly spaced, most of all at {where}. Each row counts as one step."
    return [note("uneven_time", message)]


def _holds_dates(table: Table, name: str) -> bool:
    """Whether a column is a clock. Durations are one in an index, and elsewhere may be measurements."""
    kind = table.kind(name)
    kind = table.kind_of_cells(name) if kind == "category" else kind
    return kind == "date" or (kind == "duration" and name in table.layout.index)


def _refuse_disordered_dates(table: Table, series: Series) -> None:
    """Raise an error if dates run backwards within a series, unless another column of dates is in order."""
    faults = []
    for name in (*table.layout.index, *table.names):
        if not _holds_dates(table, name):
            continue
        try:
            values = times(table, name)
        except InputError:
            continue  # it only looked like dates, and the model does not use it
        before, after = series.neighbours(~np.isnan(values))
        if (backwards := values[after] < values[before]).any():
            faults.append((name, after[backwards.argmax()]))
        elif (values[after] > values[before]).any():
            return
    for name, row in faults:
        raise InputError(
            f"The dates in {name!r} run backwards at {table.layout.place(row)}, and this model reads rows in "
            f"the order of time. Give {name!r} as `time`, which sorts the rows, and with several series name "
            "their column as `sequence`.",
            *("data", "columns", name),
        )
