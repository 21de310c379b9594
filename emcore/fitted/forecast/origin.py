"""What is known before the first step: where the series stands, and the inputs to come."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from emcore.arrays import Array
from emcore.data.cells import label, positions
from emcore.data.table import Table, as_table
from emcore.data.terms import Variable, factor_values
from emcore.errors import InputError, suggestion
from emcore.fitted.forecast.process import Process
from emcore.fitted.model import FittedModel
from emcore.fitted.state import SeriesState, State

_BLOCK_CELLS = 2**18


@dataclass(frozen=True, eq=False)
class Origin:
    process: Process
    sources: Array  # K + 1: the probabilities of the last row's component, or that there was no row
    past: Mapping[str, Array]  # each column as far back as its lags reach, oldest first
    future: Mapping[str, Array]

    def known(self, span: slice) -> Array:
        """variables × steps, with 0 for an outcome that is still to come."""
        out = np.zeros((len(self.process.variables), span.stop - span.start))
        for values, variable in zip(out, self.process.variables, strict=True):
            name, lag = variable.column, variable.lag
            past, start, stop = self.past[name], span.start - lag, span.stop - lag
            before = past[len(past) + start :][: len(values)] if start < 0 else past[:0]
            after = self.future.get(name, past[:0])[max(start, 0) : max(stop, 0)]
            values[: len(before)], values[len(before) : len(before) + len(after)] = before, after
            values[:] = factor_values(variable, values, self.process.levels)
        return out

    def ages(self, span: slice) -> Array:
        return np.arange(span.start, span.stop)

    def given(self, span: slice, uniforms: Array) -> Array:
        return np.full(uniforms.shape, -1)

    def recent(self, depth: int) -> Array:
        """outcomes × their last `depth` values, with 0 for those that nothing reads."""
        out = np.zeros((len(self.process.outcomes), depth))
        for values, name in zip(out, self.process.outcomes, strict=True):
            past = self.past.get(name, values[:0])
            values[depth - len(past) :] = past
        return out


def blocks(steps: int, cells: int) -> Iterator[slice]:
    """Stretches of the steps that are small enough to hold at once, at so many `cells` a step."""
    size = max(1, _BLOCK_CELLS // cells)
    return (slice(first, min(first + size, steps)) for first in range(0, steps, size))


def chosen_series(state: State, series: Any, place: str = "series") -> SeriesState | None:
    names = state.names
    if series is None and len(names) <= 1:
        return state.find(next(iter(names), None))
    if series is not None and (not names or label(series) in names):
        return state.find(label(series)) or SeriesState(name=label(series), rows=0)
    known = [name for name in islice(names, 1000) if name is not None]
    if series is None:
        how = "name one as `series`" if place == "series" else "give a state that lists only one"
        raise InputError(f"The state has {len(names)} series, so {how}. {suggestion('', known)}", place)
    hint = suggestion(label(series), known) if known else "Its one series has no name."
    raise InputError(f"The state has no series {label(series)!r:.60}. {hint}", "series")


def _lags(process: Process) -> dict[str, list[int]]:
    lags: dict[str, list[int]] = {}
    for name, lag in dict.fromkeys((own.column, own.lag) for own in process.variables):
        lags.setdefault(name, []).append(lag)
    return lags


def _remembered(process: Process, own: SeriesState | None) -> dict[str, list[Any]]:
    """The state's last values, with levels as their positions."""
    remembered: dict[str, list[Any]] = dict(own.lagged) if own else {}
    for name in remembered.keys() & process.levels.keys():
        known = positions(process.levels[name])
        remembered[name] = [None if cell is None else known.get(label(cell)) for cell in remembered[name]]
    return remembered


def _past(name: str, lags: list[int], remembered: list[float | None], steps: int) -> Array:
    depth = max(lags)
    past = np.array([*[None] * depth, *remembered][len(remembered) :], np.float64)
    for lag in lags:
        if (gaps := np.isnan(past[depth - lag :][:steps])).any():
            raise InputError(
                f"The state has no value for {Variable(name, lag - int(gaps.argmax())).name!r}. Use a state "
                "whose last rows are complete: 'end', one from `predict`, or one with `lagged` filled in.",
                "state",
            )
    return np.nan_to_num(past)


def _rows_of_series(fitted: FittedModel, table: Table, name: str | None) -> Array:
    """The table's rows of one series, in the order of time."""
    sequence, time = (
        role if role in table else None for role in (fitted.options.sequence, fitted.options.time)
    )
    if not fitted.design.ordered and time is None:
        return np.arange(table.rows)
    series = fitted.design.series(table, sequence if fitted.design.ordered else None, time)[0]
    if name is None and len(series.names) > 1:
        raise InputError(f"The data has {len(series.names)} series. Give the rows of one.", "data")
    if name is None or series.names == [None]:
        return series.table_rows(np.arange(table.rows))
    if name not in series.names:
        raise InputError(f"The data has no row of the series {name!r:.60}.", "data")
    number = series.names.index(name)
    return series.table_rows(np.arange(*series.bounds[number : number + 2]))


def _unusable(table: Table, name: str, row: int) -> InputError:
    if name in table.coding and (code := table.labels(name)[0][row]) >= 0:
        level = table.labels(name)[1][code]
        hint = suggestion(level, table.coding[name])
        return table.cell_error(f"the fit never saw the level {level!r:.60}. {hint}", name, row)
    return table.cell_error("a future input cannot be missing.", name, row)


def _future(
    fitted: FittedModel, needed: Mapping[str, int], data: Any, series: str | None
) -> dict[str, Array]:
    if not needed:
        return {}
    if data is None:
        wanted = ", ".join(f"{count} of {name!r}" for name, count in list(needed.items())[:12])
        raise InputError(f"The model needs future values of its inputs in `data`: {wanted}.", "data")
    table, future = fitted.columns.named(as_table(data), inputs_suffice=True), {}
    rows, table = _rows_of_series(fitted, table, series), table.coded(fitted.design.levels)
    for name, count in needed.items():
        table.require(name, "data")
        values = table.numbers(name)[rows[:count]]
        if len(values) < count:
            message = f"The model needs {count} future values of {name!r}, and the data has {len(values)}."
            raise InputError(message, "data")
        if (gaps := np.isnan(values)).any():
            raise _unusable(table, name, rows[gaps.argmax()])
        future[name] = values
    return future


def origin_of(fitted: FittedModel, start: str, own: SeriesState | None, data: Any, steps: int) -> Origin:
    process, design = Process.of(fitted, start), fitted.design
    sources = process.unbegun
    if own and design.chain and own.rows > design.presample:
        sources = np.append(fitted.by_state(own.shares), 0.0)
    lags, remembered = _lags(process), _remembered(process, own)
    past = {name: _past(name, lags[name], remembered.get(name, []), steps) for name in lags}
    needed = {name: steps - min(lags[name]) for name in lags if name not in process.outcomes}
    needed = {name: count for name, count in needed.items() if count > 0}
    future = _future(fitted, needed, data, own.name if own else None)
    return Origin(process, sources, past, future)
