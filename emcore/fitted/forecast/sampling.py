"""`sample`: one simulated path."""

from typing import Any

import numpy as np

from emcore.arrays import Array
from emcore.fitted.forecast.origin import chosen_series, origin_of
from emcore.fitted.forecast.requests import SampleRequest, checked
from emcore.fitted.forecast.simulation import simulate
from emcore.fitted.model import FittedModel
from emcore.fitted.state import SeriesState


def _fresh_series(fitted: FittedModel) -> SeriesState:
    """Its lags start at the latest values of the fitted data, which unlike 0 are typical of the process."""
    lagged: dict[str, Any] = {}
    for name in fitted.design.lagged:
        ends = fitted.result["state"]["series"]
        seen = [value for own in ends for value in own["lagged"][name] if value is not None] or [0.0]
        lagged[name] = ([seen[0]] * fitted.design.presample + seen)[-fitted.design.presample :]
    return SeriesState.model_construct(rows=0, lagged=lagged)


def sample(fitted: FittedModel, rows: int, seed: int, data: Any, state: Any) -> dict[str, Array]:
    asked, begun = checked(SampleRequest, rows=rows, seed=seed), fitted.state(state)
    own = chosen_series(begun, None, "state") or fitted.once("fresh series", lambda: _fresh_series(fitted))
    origin = origin_of(fitted, begun.start, own, data, asked.rows)
    process = origin.process
    values, components = np.empty((len(process.outcomes), asked.rows)), np.empty(asked.rows, np.int64)
    for stretch in simulate(origin, asked.rows, 1, asked.seed):
        values[:, stretch.span], components[stretch.span] = stretch.values[:, :, 0], stretch.components[:, 0]
    # Counts that have run away are NaN, which no integer can hold.
    parts = (
        values[span] if np.isnan(values[span]).any() else law.cells(values[span])
        for law, span in process.spans()
    )
    cells = [column for part in parts for column in part]
    columns, key = dict(zip(process.outcomes, cells, strict=True)), "component"
    while key in columns:
        key += "_"
    return columns | {key: process.states.owners[components]}
