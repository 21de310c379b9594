"""Where each series ended, so that predictions and forecasts can go on from there."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from emcore.arrays import Array, Parameters
from emcore.data.rows import Rows
from emcore.data.table import LARGEST
from emcore.errors import InputError
from emcore.given import Given
from emcore.model import Model
from emcore.options import Spec, validated
from emcore.reading import Reading
from emcore.regimes.markov import Chain


class SeriesState(Spec):
    name: str | None = None
    rows: Annotated[int, Field(ge=0)]
    probabilities: list[float] | None = None
    """Filtered at the last row. None without a chain, and before it starts."""
    lagged: dict[str, list[Annotated[float, Field(ge=-LARGEST, le=LARGEST)] | None]] = Field(
        default_factory=dict
    )
    """The last values of each column that has lags, oldest first."""


class State(Spec):
    start: Literal["new", "initial"] = "new"
    """What the chain of a series that has not begun will start from."""
    series: list[SeriesState] = Field(default_factory=list)


def read_state(given: Any, end: Mapping[str, Any] | None, reading: Reading) -> State:
    """`given` is "new", "initial", "end", or a state from an earlier reply."""
    if given in ("new", "initial"):
        return State(start=given)
    if given != "end" and not isinstance(given, Mapping):
        raise InputError("state must be 'new', 'initial', 'end', or the state of an earlier reply.", "state")
    try:
        state = validated(State, (end or {}) if given == "end" else given)
    except InputError as error:
        error.pointer = "/state" + error.pointer
        raise
    for index, own in enumerate(state.series if given != "end" else []):
        place = ("state", "series", index)
        if reading.chain and own.rows > reading.presample:
            Given(own.probabilities, (*place, "probabilities")).probabilities(reading.spec.components)
        for name in reading.lagged:
            Given(own.lagged, (*place, "lagged"))[name].items(min(own.rows, reading.presample))
    return state


def series_ends(
    reading: Reading, rows: Rows, filtered: Array | None, unlisted: Sequence[int] | None = None
) -> list[dict[str, Any]]:
    """Each series' state, given a chain's filtered probabilities by slot.

    `unlisted` counts each series' earlier rows that are not among these.
    """
    series, presample = rows.series, reading.presample
    stops, lengths = series.bounds[1:], np.diff(series.bounds)
    begun = lengths > presample
    latest: list[Any] = [None] * len(lengths)
    if filtered is not None and begun.any():
        last_rows = np.maximum(lengths - presample, 0).cumsum()[begun] - 1
        last = filtered[:, np.asarray(rows.slots)[last_rows]]
        for index, line in zip(np.flatnonzero(begun).tolist(), last.T.tolist(), strict=True):
            latest[index] = line
    positions = np.maximum(stops[:, None] - np.arange(presample, 0, -1), 0)
    tails = {
        name: _with_nulls(rows.table.numbers(name)[series.table_rows(positions)]) for name in reading.lagged
    }
    return [
        {
            "name": series.names[index],
            "rows": length + (unlisted[index] if unlisted else 0),
            "probabilities": latest[index],
            "lagged": {name: values[index][max(presample - length, 0) :] for name, values in tails.items()},
        }
        for index, length in enumerate(lengths.tolist())
    ]


def _with_nulls(values: Array) -> list[Any]:
    return np.where(np.isnan(values), None, values).tolist()  # type: ignore[call-overload]


def state_after(reading: Reading, model: Model, parameters: Parameters) -> dict[str, Any] | None:
    if not reading.ordered:
        return None
    filtered = None
    if isinstance(model.regime, Chain):
        model.row_terms(parameters)
        filtered = model.regime.filtered()
    return {"start": "new", "series": series_ends(reading, model.rows, filtered)}
