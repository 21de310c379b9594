"""Running a fitted system forward. A forecast is the filter on rows without outputs, so it is exact."""

from dataclasses import replace
from statistics import NormalDist
from typing import Any

import numpy as np

from emcore.arrays import Array
from emcore.data.series import Series
from emcore.data.table import Table, as_table
from emcore.errors import InputError
from emcore.fitted.forecast.intervals import Intervals
from emcore.fitted.forecast.origin import chosen_series
from emcore.fitted.forecast.requests import ForecastRequest, SampleRequest, checked
from emcore.statespace.model import SystemModel
from emcore.statespace.rows import Past, SeriesRows
from emcore.statespace.smoother import Entries, Signals, Smoother, row_numbers
from emcore.statespace.state import entries_of
from emcore.statespace.system import System, square_root

_MOST_NUMBERS = 20_000_000
_BLOCK_NUMBERS = 2**21
"""The filter's tables for one block of steps."""


def _future_rows(model: SystemModel, table: Table, name: str | None) -> Array:
    """The table's rows of one series, in the order of time."""
    series, number = model.series(table)[0], 0
    if name is None and len(series.names) > 1:
        raise InputError(f"The data has {len(series.names)} series. Give the rows of one.", "data")
    if name is not None and series.names != [None]:
        if name not in series.names:
            raise InputError(f"The data has no row of the series {name!r:.60}.", "data")
        number = series.names.index(name)
    return series.table_rows(np.arange(*series.bounds[number : number + 2]))


def _future_inputs(model: SystemModel, data: Any, name: str | None, past: Past, steps: int) -> Array:
    """steps × inputs. A column that enters only by its lags needs so many rows fewer."""
    spec, needed = model.spec, dict[str, int]()
    if not spec.inputs:
        return np.empty((steps, 0))
    if past[0] < spec.presample:
        message = f"The lags need a state that has seen {spec.presample} rows: 'end', or one from `predict`."
        raise InputError(message, "state")
    for term in (term for term in spec.inputs if term.lag < steps):
        needed[term.column] = max(needed.get(term.column, 0), steps - term.lag)
    if needed and data is None:
        wanted = ", ".join(f"{count} of {column!r}" for column, count in list(needed.items())[:12])
        raise InputError(f"The model needs future values of its inputs in `data`: {wanted}.", "data")
    table = model.named(as_table(data)) if needed else as_table({"": [0.0]})
    rows = _future_rows(model, table, name)
    for column, count in needed.items():
        table.require(column, "data")
        if len(rows) < count:
            raise InputError(
                f"The model needs {count} future values of {column!r}, and the data has {len(rows)}.", "data"
            )
    table = table.for_scoring([column for column in spec.input_columns if column not in table])
    return SeriesRows(
        spec, table, Series([name], np.array([0, steps]), np.resize(rows, steps)), [past]
    ).inputs()


def _check_size(model: SystemModel, steps: int, place: str) -> None:
    width = 3 * len(model.spec.outputs) + len(model.spec.inputs) + model.system.states
    if steps > (most := _MOST_NUMBERS // width):
        raise InputError(f"This model can run at most {most} steps at once.", place)


def _run_blind(system: System, inputs: Array, entries: Entries) -> tuple[Array, Array, Array]:
    """The states' means, and the outputs' means and variances."""
    p, parts = len(system.noise), []
    system = replace(system, noise=system.noise_variances)
    size = max(1, _BLOCK_NUMBERS // row_numbers(system.states, inputs.shape[1], p, full=False))
    for block in np.split(inputs, range(size, len(inputs), size)):
        smoother = Smoother(
            Signals(np.full((len(block), p), np.nan), block, np.zeros(1, int)), system.states, False
        )
        smoother.filter(system, entries)
        parts.append((smoother.filtered(), *smoother.one_step(system, entries)))
        entries = smoother.ends()
    states, means, variances = map(np.concatenate, zip(*parts, strict=True))
    return states, means, variances


def forecast(
    model: SystemModel, steps: int, level: float, state: Any, series: Any, data: Any, seed: int
) -> Intervals:
    asked = checked(ForecastRequest, steps=steps, level=level, seed=seed)
    _check_size(model, asked.steps, "steps")
    begun = model.state(state)
    name = chosen.name if (chosen := chosen_series(begun, series)) else None
    end = begun.find(name)
    inputs = _future_inputs(model, data, name, (end.rows, end.lagged) if end else (0, {}), asked.steps)
    _, means, variances = _run_blind(model.system, inputs, entries_of(model.system, [end]))
    reach = -NormalDist().inv_cdf((1 - asked.level) / 2) * np.sqrt(variances)
    fields = (np.where(np.isfinite(own), own, np.nan).T for own in (means, means - reach, means + reach))
    return Intervals(*(dict(zip(model.spec.outputs, own, strict=True)) for own in fields))


def sample(model: SystemModel, rows: int, seed: int, data: Any, state: Any) -> dict[str, Array]:
    """The outputs, and the states as `state_0` and so on. The state's noise enters as further inputs."""
    asked, system, spec = checked(SampleRequest, rows=rows, seed=seed), model.system, model.spec
    _check_size(model, asked.rows, "rows")
    end: Any = chosen_series(model.state(state), None, "state")
    # A fresh series takes its lags from the end of the fitted data, which unlike 0 is typical of the inputs.
    pasts = [(own["rows"], own["lagged"]) for own in model.ends.values() if own["rows"] >= spec.presample]
    past: Past = (end.rows, end.lagged) if end else next(iter(pasts), (0, {}))
    inputs = _future_inputs(model, data, end.name if end else None, past, asked.rows)
    rng, n, (means, covariances) = np.random.default_rng(asked.seed), system.states, entries_of(system, [end])
    start = Entries(means + square_root(covariances[0]) @ rng.normal(size=n), 0 * covariances)
    transition = np.hstack([system.dynamics, square_root(system.state_noise), system.transition[:, n:]])
    driven = replace(system, transition=transition, state_noise=0 * system.state_noise)
    shocks, errors = np.hsplit(rng.normal(size=(asked.rows, n + len(system.noise))), [n])
    states, outputs, _ = _run_blind(driven, np.hstack([shocks, inputs]), start)
    outputs += (
        errors * np.sqrt(system.noise) if system.noise.ndim == 1 else errors @ square_root(system.noise).T
    )
    prefix = "state_"
    while any(f"{prefix}{j}" in spec.outputs for j in range(n)):
        prefix += "_"
    return dict(
        zip([*spec.outputs, *(f"{prefix}{j}" for j in range(n))], [*outputs.T, *states.T], strict=True)
    )
