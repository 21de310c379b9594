"""Where each series ended, so that predictions and forecasts can go on from there."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from hashlib import sha256
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from emcore.arrays import Array, Parameters
from emcore.data.cells import LARGEST
from emcore.data.rows import Rows
from emcore.data.table import Table
from emcore.errors import InputError
from emcore.model.design import Design
from emcore.model.model import Model
from emcore.parameters.given import Given
from emcore.spec import Spec, expecting, validated

Start = Literal["new", "initial"]
Ends = Mapping[str | None, Mapping[str, Any]]
"""The fit's own state: the JSON of each series, by name."""
_Cell = Annotated[
    Annotated[float, Field(ge=-LARGEST, le=LARGEST)] | str | None,
    expecting(f"a number below {LARGEST}, a level or null"),
]


class SeriesState(Spec):
    name: str | None = None
    rows: Annotated[int, Field(ge=0)]
    probabilities: list[float] | None = None
    """Filtered at the last row: of the components or, in Hamilton's form, of their histories.
    None without a chain, and before it starts."""
    lagged: dict[str, list[_Cell]] = Field(default_factory=dict)
    """The last values of each column that has lags, oldest first. Those of a text column are its levels."""

    @property
    def shares(self) -> Array:
        """The `probabilities`, which a client may have rounded, with a sum of 1."""
        return np.divide(self.probabilities or [], sum(self.probabilities or []))


class StateDocument(Spec):
    """A state as JSON."""

    fit: str | None = None
    """The fit that it belongs to. States of the first release name none."""
    start: Start = "new"
    """What the chain of a series that has not begun will start from."""
    continues_fit: bool = False
    """Whether a series that is not listed stands where the fitted data left it."""
    series: list[SeriesState] = Field(default_factory=list)


@dataclass(frozen=True)
class State:
    """The series that a state lists, and behind them those of the fitted data, if it continues these."""

    start: Start = "new"
    listed: Mapping[str | None, SeriesState] = field(default_factory=dict)
    fitted: Ends = field(default_factory=dict)

    @property
    def names(self) -> Collection[str | None]:
        more = [name for name in self.listed if name not in self.fitted]
        return [*self.fitted, *more] if more else self.fitted.keys()

    def find(self, name: str | None) -> SeriesState | None:
        if name in self.listed or name not in self.fitted:
            return self.listed.get(name)
        return SeriesState.model_validate(self.fitted[name])

    def moved_on(self, fit: str, ends: list[dict[str, Any]]) -> dict[str, Any]:
        """As JSON, once some series have reached these `ends`."""
        moved = {own["name"] for own in ends}
        others = [own.model_dump() for name, own in self.listed.items() if name not in moved]
        rest = len(self.fitted) > sum(name in self.fitted for name in {*moved, *self.listed})
        return {"fit": fit, "start": self.start, "continues_fit": rest, "series": others + ends}


def fit_name(log_likelihood: float, shares: Sequence[float]) -> str:
    """Two fits that agree in all these digits have the same components, in the same order."""
    return sha256(np.array([log_likelihood, *shares], "<f8").tobytes()).hexdigest()[:16]


def read_state(given: Any, fit: str, ends: Ends, design: Design) -> State:
    """`given` is "new", "initial", "end", or a state from an earlier reply."""
    if given in ("new", "initial"):
        return State(given)
    if given == "end":
        return State(fitted=ends)
    if not isinstance(given, Mapping):
        raise InputError("state must be 'new', 'initial', 'end', or the state of an earlier reply.", "state")
    try:
        state = validated(StateDocument, given)
    except InputError as error:
        error.pointer = "/state" + error.pointer
        raise
    if state.fit not in (None, fit):
        raise InputError(
            "This state comes from another fit, whose components may differ or be in another order. "
            "Start from 'end' or 'new', and feed this fit the recent rows.",
            *("state", "fit"),
        )
    for index, own in enumerate(state.series):
        place = ("state", "series", index)
        if design.chain and own.rows > design.presample:
            count = design.spec.sizes[0] ** (1 + design.needs.depth)
            Given(own.probabilities, (*place, "probabilities")).probabilities(count)
        for name in design.lagged:
            for cell in Given(own.lagged, (*place, "lagged"))[name].items(min(own.rows, design.presample)):
                if name not in design.levels and isinstance(cell.value, str):
                    cell.array()
    return State(state.start, {own.name: own for own in state.series}, ends if state.continues_fit else {})


def series_ends(
    design: Design, rows: Rows, last: Array | None, unlisted: Sequence[int] | None = None
) -> list[dict[str, Any]]:
    """Each series' state, given a chain's filtered probabilities at the `last` rows, states × series.

    `unlisted` counts each series' earlier rows that are not among these.
    """
    series, presample = rows.series, design.presample
    stops, lengths = series.bounds[1:], np.diff(series.bounds)
    begun = lengths > presample
    latest: list[Any] = [None] * len(lengths)
    if last is not None:
        for index, own in zip(np.flatnonzero(begun).tolist(), last.T.tolist(), strict=True):
            latest[index] = own
    positions = np.maximum(stops[:, None] - np.arange(presample, 0, -1), 0)
    tails = {name: _cells(rows.table, name, series.table_rows(positions)) for name in design.lagged}
    return [
        {
            "name": series.names[index],
            "rows": length + (unlisted[index] if unlisted else 0),
            "probabilities": latest[index],
            "lagged": {name: values[index][max(presample - length, 0) :] for name, values in tails.items()},
        }
        for index, length in enumerate(lengths.tolist())
    ]


def _cells(table: Table, name: str, rows: Array) -> list[Any]:
    """As JSON."""
    values = table.numbers(name)[rows]
    if name in table.coding:
        return np.array([*table.coding[name], None], object)[
            np.nan_to_num(values, nan=-1).astype(int)
        ].tolist()
    return np.where(np.isnan(values), None, values).tolist()  # type: ignore[call-overload]


def state_after(design: Design, model: Model, parameters: Parameters, fit: str) -> dict[str, Any] | None:
    if not design.ordered:
        return None
    return {"fit": fit, "start": "new", "series": model.total(partial(_fitted_ends, design, parameters))}


def _fitted_ends(design: Design, parameters: Parameters, model: Model) -> list[dict[str, Any]]:
    density = model.log_density(model.emission.prepare(parameters))
    return series_ends(design, model.rows, model.regime.last_filtered(parameters, model.components, density))
