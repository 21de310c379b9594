"""New rows joined to the series that a state says they continue."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from emcore.arrays import Array
from emcore.data.rows import Rows
from emcore.data.series import Series
from emcore.data.table import Table
from emcore.errors import InputError
from emcore.fitted.state import SeriesState, State
from emcore.model.design import Design


@dataclass(frozen=True)
class Continuation:
    """`table` has the new rows and, after them, the remembered ones, which `series` puts first in time.

    A chain that has begun gets one row more, which stands for the last row seen.
    """

    table: Table
    series: Series
    earlier: list[SeriesState | None]  # for each series
    remembered: list[int]

    def rows(self, design: Design) -> Rows:
        """The remembered rows were counted when they were new."""
        rows = design.rows(self.table, self.series)
        if not any(self.remembered):
            return rows
        old = rows.pick(np.arange(self.table.rows) >= self.table.rows - sum(self.remembered))
        return replace(rows, skipped=old if rows.skipped is None else old | rows.skipped)

    @property
    def unlisted(self) -> list[int]:
        return [
            own.rows - count if own else 0 for own, count in zip(self.earlier, self.remembered, strict=True)
        ]


def _matched(series: Series, state: State, sequence: str | None) -> tuple[Series, list[SeriesState | None]]:
    if series.names == [None] and (names := state.names):
        if len(names) > 1:
            message = f"The state has {len(names)} series, so the data needs its column {sequence!r}."
            raise InputError(message, "data")
        series = replace(series, names=list(names))
    return series, [state.find(name) for name in series.names]


def continue_series(
    table: Table, series: Series, state: State, design: Design, sequence: str | None
) -> Continuation:
    series, earlier = _matched(series, state, sequence)
    remembered = [min(own.rows, design.presample + design.chain) if own else 0 for own in earlier]
    if not any(remembered):
        return Continuation(table, series, earlier, remembered)
    columns: dict[str, Array] = {}
    for name in design.columns:
        past: list[Any] = []
        for own, count in zip(earlier, remembered, strict=True):
            values = own.lagged[name] if own and name in design.lagged else []
            past += [None] * (count - len(values)) + values
        if name in design.levels or (name in design.needs.labels and name not in design.lagged):
            columns[name] = np.concatenate([table.cells(name).astype(object), np.array(past, object)])
        else:
            columns[name] = np.concatenate([table.numbers(name), np.array(past, np.float64)])
    new_rows = series.table_rows(np.arange(table.rows))
    order = np.insert(
        new_rows, np.repeat(series.bounds[:-1], remembered), table.rows + np.arange(sum(remembered))
    )
    bounds = series.bounds + np.append(0, np.cumsum(remembered))
    joined = Table(columns, replace(table.layout, index=()))
    return Continuation(joined, Series(series.names, bounds, order), earlier, remembered)
