"""What is known before the first step: where the series stands, and the inputs to come."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from emcore.arrays import Array
from emcore.data.table import Table, as_table, cell_error, label
from emcore.data.terms import Variable
from emcore.errors import InputError, suggestion
from emcore.forecast.process import Process
from emcore.predict import Predictor
from emcore.state import SeriesState, State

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
        for line, (name, lag) in zip(out, self.process.variables, strict=True):
            past, start, stop = self.past[name], span.start - lag, span.stop - lag
            before = past[len(past) + start :][: len(line)] if start < 0 else past[:0]
            after = self.future.get(name, past[:0])[max(start, 0) : max(stop, 0)]
            line[: len(before)], line[len(before) : len(before) + len(after)] = before, after
        return out

    def recent(self, depth: int) -> Array:
        """outcomes × their last `depth` values, with 0 for those that nothing reads."""
        out = np.zeros((len(self.process.outcomes), depth))
        for line, name in zip(out, self.process.outcomes, strict=True):
            past = self.past.get(name, line[:0])
            line[depth - len(past) :] = past
        return out


def blocks(steps: int, cells: int) -> Iterator[slice]:
    """Stretches of the steps that are small enough to hold at once, at so many `cells` a step."""
    size = max(1, _BLOCK_CELLS // cells)
    return (slice(first, min(first + size, steps)) for first in range(0, steps, size))


def chosen_series(state: State, series: Any, place: str = "series") -> SeriesState | None:
    known = {str(own.name): own for own in state.series if own.name is not None}
    if series is None:
        if len(state.series) > 1:
            message = f"The state has {len(state.series)} series, so choose one. {suggestion('', known)}"
            raise InputError(message, place)
        return next(iter(state.series), None)
    if state.series and label(series) not in known:
        hint = suggestion(label(series), known) if known else "Its one series has no name."
        raise InputError(f"The state has no series {label(series)!r:.60}. {hint}", "series")
    return known.get(label(series)) or SeriesState(name=label(series), rows=0)


def _lags(process: Process) -> dict[str, list[int]]:
    lags: dict[str, list[int]] = {}
    for name, lag in process.variables:
        lags.setdefault(name, []).append(lag)
    return lags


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


def _rows_of_series(table: Table, sequence: str | None, name: str | None) -> Array | None:
    if sequence is None or sequence not in table:
        return None
    codes, levels = table.labels(sequence)
    if name is None and len(levels) > 1:
        raise InputError(f"The data has {len(levels)} series. Give the rows of one.", "data")
    if name is not None and name not in levels:
        raise InputError(f"The data has no row of the series {name!r:.60}.", "data")
    return None if name is None else np.flatnonzero(codes == levels.index(name))


def _future(
    needed: Mapping[str, int], data: Any, sequence: str | None, series: str | None
) -> dict[str, Array]:
    if not needed:
        return {}
    if data is None:
        wanted = ", ".join(f"{count} of {name!r}" for name, count in list(needed.items())[:12])
        raise InputError(f"The model needs future values of its inputs in `data`: {wanted}.", "data")
    table, future = as_table(data).spelled({*needed, sequence or ""}), {}
    rows = _rows_of_series(table, sequence, series)
    for name, count in needed.items():
        table.require(name, "data")
        values = table.numbers(name)[slice(count) if rows is None else rows[:count]]
        if len(values) < count:
            message = f"The model needs {count} future values of {name!r}, and the data has {len(values)}."
            raise InputError(message, "data")
        if (gaps := np.isnan(values)).any():
            row = gaps.argmax() if rows is None else rows[gaps.argmax()]
            raise cell_error("a future input cannot be missing.", name, row)
        future[name] = values
    return future


def origin_of(predictor: Predictor, start: str, own: SeriesState | None, data: Any, steps: int) -> Origin:
    process, reading = Process.of(predictor, start), predictor.reading
    sources = np.append(np.zeros(process.components), 1.0)
    if own and reading.chain and own.rows > reading.presample:
        sources = np.append(np.array(own.probabilities), 0.0)
    lags, remembered = _lags(process), own.lagged if own else {}
    past = {name: _past(name, lags[name], remembered.get(name, []), steps) for name in lags}
    needed = {name: steps - min(lags[name]) for name in lags if name not in process.outcomes}
    needed = {name: count for name, count in needed.items() if count > 0}
    sequence = predictor.options.sequence if reading.ordered else None
    future = _future(needed, data, sequence, own.name if own else None)
    return Origin(process, sources / sources.sum(), past, future)
