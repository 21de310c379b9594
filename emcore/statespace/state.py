"""Where each series stands, so that predictions and forecasts can go on from there."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from pydantic import Field

from emcore.errors import InputError
from emcore.fitted.state import Ends, SeriesState, State, StateDocument
from emcore.model.state_space import StateSpace
from emcore.parameters.given import Given
from emcore.spec import validated
from emcore.statespace.parsing import checked_covariance
from emcore.statespace.rows import SeriesRows
from emcore.statespace.smoother import Entries
from emcore.statespace.system import System, square_root


class SeriesEnd(SeriesState):
    probabilities: None = Field(None, exclude=True)
    mean: list[float] | None = None
    covariance: list[list[float]] | None = None
    """Of the state, filtered at the last row. None while the series is within its presample."""


class _Document(StateDocument):
    series: list[SeriesEnd] = Field(default_factory=list)  # type: ignore[assignment]


class SystemState(State):
    def find(self, name: str | None) -> Any:
        """A `SeriesEnd`, or None."""
        if name in self.listed or name not in self.fitted:
            return self.listed.get(name)
        return SeriesEnd.model_validate(self.fitted[name])


def read_state(given: Any, fit: str, ends: Ends, spec: StateSpace) -> SystemState:
    """Both "new" and "initial" start a series at `initial_state`."""
    if given in ("new", "initial", "end"):
        return SystemState(fitted=ends if given == "end" else {})
    if not isinstance(given, Mapping):
        raise InputError("state must be 'new', 'initial', 'end', or the state of an earlier reply.", "state")
    if given.get("fit") not in (None, fit):
        message = (
            "This state comes from another fit. Start from 'end' or 'new', and feed this fit the recent rows."
        )
        raise InputError(message, "state", "fit")
    try:
        state = validated(_Document, given)
    except InputError as error:
        error.pointer = "/state" + error.pointer
        raise
    for index, own in enumerate(state.series):
        _check(own, spec, ("state", "series", index))
    return SystemState("new", {own.name: own for own in state.series}, ends if state.continues_fit else {})


def _check(end: SeriesEnd, spec: StateSpace, place: tuple[str | int, ...]) -> None:
    n = spec.sizes[0]
    if end.rows > spec.presample or end.mean is not None:
        Given(end.mean, (*place, "mean")).array(n)
        covariance = Given(end.covariance, (*place, "covariance"))
        checked_covariance(covariance, covariance.array(n, n))
    for name in spec.lags if end.rows else ():
        for cell in Given(end.lagged, (*place, "lagged"))[name].items(min(end.rows, spec.presample)):
            if name not in (spec.levels or ()) and isinstance(cell.value, str):
                cell.array()


def entries_of(system: System, earlier: Sequence[SeriesEnd | None]) -> Entries:
    means = np.tile(system.initial, (len(earlier), 1))
    covariances = np.zeros((len(earlier), system.states, system.states))
    for number, own in enumerate(earlier):
        if own and own.mean is not None:
            means[number], covariances[number] = own.mean, own.covariance
    return Entries(means, covariances)


def series_ends(series_rows: SeriesRows, ends: Entries) -> list[dict[str, Any]]:
    """As JSON. `ends` are those of the series that have begun."""
    roots = square_root(ends.covariances)  # rounding may have left a variance of 0 just below that
    pairs = zip(ends.means.tolist(), (roots @ roots.mT).tolist(), strict=True)
    laws = dict(zip(series_rows.begun.tolist(), pairs, strict=True))
    tails = series_rows.tails()
    return [
        {
            "name": name,
            "rows": rows,
            **dict(zip(("mean", "covariance"), laws.get(number, (None, None)), strict=True)),
            "lagged": {column: values[number] for column, values in tails.items()},
        }
        for number, (name, rows) in enumerate(
            zip(series_rows.series.names, series_rows.lengths.tolist(), strict=True)
        )
    ]
