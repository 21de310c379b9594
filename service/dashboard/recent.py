"""The end of a fitted series, which a job's page shows before its forecast. This runs in the pool."""

from dataclasses import dataclass

import numpy as np

import emcore
from emcore.data.cells import is_missing, label
from emcore.data.order import in_time_order
from emcore.data.terms import Variable
from emcore.errors import InputError
from emcore.fitting.kinds import fitted_of
from emcore.model.spec import ModelSpec
from emcore.model.state_space import StateSpace
from service.tables import whole
from service.workspace import Workspace

ROWS = 60
LISTED_SERIES = 1000


@dataclass(frozen=True)
class Input:
    """A column whose future values a forecast needs."""

    name: str
    next: str  # a first guess
    is_number: bool
    step: float  # by which it goes on after the values given: 0, but for the time


@dataclass(frozen=True)
class Recent:
    series: list[str]  # the first names; none for a single series
    outcomes: list[tuple[str, list[float | None]]]  # the last values of those that are numbers
    inputs: list[Input]


def recent(workspace: Workspace, owner: str, job_id: str, name: str | None) -> Recent:
    """Of the series with this name, or else of the first."""
    job, fit = workspace.fitted(owner, job_id)
    options = fitted_of(fit.to_dict()).options
    table = whole(workspace.store.data(job), workspace.store.settings).spelled(options.named_columns)
    series, _ = in_time_order(table, options.sequence, options.time)
    if name is not None and name not in series.names:
        raise InputError(f"The data has no series {name!r:.60}.", "series")
    number = 0 if name is None else series.names.index(name)
    rows = series.table_rows(np.arange(*series.bounds[number : number + 2]))

    outcomes, inputs, levelled = _columns_of(options.model, table)
    return Recent(
        [own for own in series.names[:LISTED_SERIES] if own is not None],
        [(own, _last_numbers(table, own, rows)) for own in outcomes],
        [_input(table, own, rows, own not in levelled, own == options.time) for own in inputs],
    )


def _columns_of(
    model: ModelSpec | StateSpace, table: "emcore.Table"
) -> tuple[list[str], list[str], set[str]]:
    """Its numeric outcomes, its other inputs, and which of those have levels."""
    if isinstance(model, StateSpace):
        return model.outputs, model.input_columns, set(model.levels or ())
    needs, switching = model.needs(), model.switches
    variables = [*needs.inputs, *(Variable.parse(own, table) for own in switching.predictors)]
    inputs = dict.fromkeys(
        own.column for own in variables if own.column not in (*needs.numbers, *needs.labels)
    )
    return list(needs.numbers), list(inputs), {*needs.levels, *(switching.levels or ())}


def _last_numbers(table: "emcore.Table", name: str, rows: np.ndarray) -> list[float | None]:
    return [None if np.isnan(value) else value for value in table.numbers(name)[rows[-ROWS:]].tolist()]


def _input(table: "emcore.Table", name: str, rows: np.ndarray, is_number: bool, is_time: bool) -> Input:
    cells = (table.numbers(name) if is_number else table.cells(name))[rows[-ROWS:]].tolist()
    seen = [cell for cell in cells if not is_missing(cell)]
    if is_time and is_number:
        step = float(f"{np.median(np.diff(seen)):.12g}") if len(seen) > 1 else 1.0
        return Input(name, f"{seen[-1] + step:.15g}", is_number, step)
    return Input(name, label(seen[-1]) if seen else "", is_number, 0)
