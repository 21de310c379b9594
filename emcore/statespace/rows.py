"""From a table to the signals of a model: rows in the order of time, with their lagged inputs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from emcore.arrays import Array
from emcore.data.cells import label, positions
from emcore.data.series import Series
from emcore.data.table import Table
from emcore.data.terms import factor_values
from emcore.errors import InputError, suggestion
from emcore.model.state_space import StateSpace
from emcore.statespace.smoother import Signals

Past = tuple[int, Mapping[str, Sequence[Any]]]
"""Of a series that goes on: how many rows it has had, and the last values of its lagged columns."""


@dataclass(frozen=True)
class SeriesRows:
    """A row *counts* once its series is past the presample. Positions are those of `series`."""

    spec: StateSpace
    table: Table
    series: Series
    pasts: Sequence[Past | None] | None = None  # for each series

    @cached_property
    def _coded(self) -> Table:
        return self.table.coded(self.spec.levels or {})

    @cached_property
    def _earlier(self) -> Array:
        return np.array([own[0] if own else 0 for own in self.pasts or [None] * len(self.series.names)])

    @cached_property
    def lengths(self) -> Array:
        """Of each series, with its past."""
        return self._earlier + np.diff(self.series.bounds)

    @cached_property
    def begun(self) -> Array:
        """The series that have rows that count."""
        return np.flatnonzero(self.lengths > self.spec.presample)

    @cached_property
    def _counted(self) -> Array:
        ages = self.series.ages() + np.repeat(self._earlier, np.diff(self.series.bounds))
        return np.flatnonzero(ages >= self.spec.presample)

    @cached_property
    def rows(self) -> Array:
        """The table's row for each row of the signals."""
        return self.series.table_rows(self._counted)

    def signals(self) -> Signals:
        outputs = np.empty((len(self.rows), len(self.spec.outputs)))
        for column, name in zip(outputs.T, self.spec.outputs, strict=True):
            column[:] = self.table.numbers(name)[self.rows]
        return Signals(outputs, self.inputs(), self._counted.searchsorted(self.series.bounds[self.begun]))

    def inputs(self) -> Array:
        terms, members = self.spec.inputs, self.series.members()[self._counted]
        inputs = np.empty((len(self.rows), len(terms)))
        for column, term in zip(inputs.T, terms, strict=True):
            values = self._histories[term.column][self._slot(self._counted, members) - term.lag]
            if (gaps := np.isnan(values)).any():
                raise self._unusable(
                    term.column, self._counted[gaps.argmax()] - term.lag, members[gaps.argmax()]
                )
            column[:] = factor_values(term, values, self.spec.levels or {})
        return inputs

    def tails(self) -> dict[str, list[list[Any]]]:
        """For each lagged column and each series, its last values as JSON."""
        depth, levels = self.spec.presample, self.spec.levels or {}
        stops = self._slot(self.series.bounds[1:], np.arange(len(self.lengths)))
        spans = list(zip((stops - np.minimum(self.lengths, depth)).tolist(), stops.tolist(), strict=True))

        def cell(name: str, value: float) -> Any:
            return None if np.isnan(value) else levels[name][int(value)] if name in levels else value

        return {
            name: [[cell(name, own) for own in self._histories[name][a:b].tolist()] for a, b in spans]
            for name in self.spec.lags
        }

    def in_table_order(self, values: Array) -> Array:
        """From a value for each row of the signals. The presample gets NaN."""
        whole = np.full((self.table.rows, *values.shape[1:]), np.nan)
        whole[self.rows] = values
        return whole

    def _slot(self, position: Any, series: Any) -> Any:
        return position + self._room[series]

    @cached_property
    def _room(self) -> Array:
        """A history has each series' remembered values before its rows. These are their running totals."""
        return np.minimum(self._earlier, self.spec.presample).cumsum()

    @cached_property
    def _histories(self) -> dict[str, Array]:
        everything, histories = np.arange(self.series.bounds[-1]), {}
        slots = self._slot(everything, self.series.members())
        for name in self.spec.input_columns:
            history = histories[name] = np.full(len(everything) + self._room[-1], np.nan)
            history[slots] = self._coded.numbers(name)[self.series.table_rows(everything)]
            known = positions(self._coded.coding[name]) if name in self._coded.coding else None
            for number, past in enumerate((self.pasts or []) if name in self.spec.lags else []):
                cells = past[1][name] if past and past[0] else []
                cells = cells if known is None else [own and known.get(label(own)) for own in cells]
                stop = self._slot(self.series.bounds[number], number)
                history[stop - len(cells) : stop] = np.array(cells, np.float64)
        return histories

    def _unusable(self, name: str, position: int, series: int) -> InputError:
        if position < self.series.bounds[series]:
            return InputError(f"The state lacks an earlier value of {name!r}, which a lag needs.", "state")
        row = self.series.table_rows(position)
        if name in self._coded.coding and (code := self.table.labels(name)[0][row]) >= 0:
            level = self.table.labels(name)[1][code]
            hint = suggestion(level, self._coded.coding[name])
            return self.table.cell_error(f"the fit never saw the level {level!r:.60}. {hint}", name, row)
        message = (
            "an input of a state-space model cannot be missing, since every later state depends on it. "
            "Fill it in, or fit the column as an output."
        )
        return self.table.cell_error(message, name, row)
