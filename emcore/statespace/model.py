"""A fitted system applied to rows. It works in the data's own units, and needs nothing but the result."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from emcore.arrays import Array
from emcore.data.order import in_time_order
from emcore.data.series import Series
from emcore.data.table import Table
from emcore.errors import InputError
from emcore.fitted.matching import FittedColumns
from emcore.fitted.predictions import RowAnswers, numbered_columns
from emcore.fitted.state import Ends, fit_name
from emcore.model.state_space import StateSpace
from emcore.notes import Note
from emcore.options import Options
from emcore.spec import validated
from emcore.statespace.parsing import read_system
from emcore.statespace.rows import SeriesRows
from emcore.statespace.smoother import Entries, Signals, Smoother
from emcore.statespace.state import SystemState, entries_of, read_state, series_ends
from emcore.statespace.system import System

_STATE_FIELDS = ("smoothed_state", "smoothed_variance", "filtered_state", "filtered_variance")


@dataclass(frozen=True, eq=False)
class StatePredictions(RowAnswers):
    """Each of these is rows × states. Smoothed is given the whole series, and filtered the rows so far."""

    smoothed_state: Array
    smoothed_variance: Array
    filtered_state: Array
    filtered_variance: Array

    def _hidden_columns(self) -> dict[str, Any]:
        return {name: own for key in _STATE_FIELDS for name, own in numbered_columns(key, self[key]).items()}


def system_name(log_likelihood: float, system: System) -> str:
    """Fits of equal likelihood may differ in their basis, so the parameters are part of it."""
    return fit_name(log_likelihood, [*system.transition.ravel(), *system.measurement.ravel()])


@dataclass(frozen=True)
class FilterPass:
    """The filter, run over a table."""

    system: System
    series_rows: SeriesRows
    signals: Signals
    entries: Entries
    notes: list[Note]

    @cached_property
    def smoother(self) -> Smoother:
        smoother = Smoother(self.signals, self.system.states, self.system.noise.ndim == 2)
        smoother.filter(self.system, self.entries)
        return smoother

    def one_step(self) -> tuple[Array, Array]:
        return self.smoother.one_step(self.system, self.entries)

    def blind(self) -> "FilterPass":
        """The free run: with the inputs, but no output."""
        return replace(
            self, signals=replace(self.signals, outputs=np.full(self.signals.outputs.shape, np.nan))
        )


@dataclass(frozen=True)
class SystemModel:
    result: Mapping[str, Any]

    @cached_property
    def options(self) -> Options:
        return validated(Options, {"model": self.result["model"], **self.result.get("roles", {})})

    @property
    def spec(self) -> StateSpace:
        return self.options.state_space

    @cached_property
    def system(self) -> System:
        system = read_system(self.result["parameters"], "parameters", self.spec, self.spec.sizes[0])
        for key in (key for key, own in system.named().items() if np.isnan(own).any()):
            raise InputError(f"parameters.{key}: every entry must be a finite number.", "parameters", key)
        return system

    @cached_property
    def name(self) -> str:
        return system_name(self.result.get("log_likelihood", 0.0), self.system)

    @cached_property
    def columns(self) -> FittedColumns:
        spec, roles = self.spec, self.options.named_columns
        return FittedColumns(self.result.get("data_columns"), spec.outputs, spec.input_columns, roles, True)

    @cached_property
    def ends(self) -> Ends:
        return {own["name"]: own for own in (self.result.get("state") or {}).get("series", [])}

    def state(self, given: Any) -> SystemState:
        return read_state(given, self.name, self.ends, self.spec)

    def named(self, table: Table) -> Table:
        return self.columns.named(table, inputs_suffice=True)

    def series(self, table: Table) -> tuple[Series, list[Note]]:
        roles = self.options.sequence, self.options.time
        return in_time_order(table, *(role if role in table else None for role in roles))

    def run(self, named: Table, state: SystemState) -> FilterPass:
        """A model with inputs may be given none of its outputs."""
        spec = self.spec
        is_blind = spec.inputs and not any(name in named for name in spec.outputs)
        absent, field_notes = self.columns.absent(named, spec.outputs if is_blind else [])
        table = named.for_scoring(absent)
        series, notes = self.series(table)
        if series.names == [None] and (names := list(state.names)):
            if len(names) > 1:
                message = f"The state has {len(names)} series, so the data needs its column"
                raise InputError(f"{message} {self.options.sequence!r}.", "data")
            series = replace(series, names=names)
        earlier = [state.find(name) for name in series.names]
        series_rows = SeriesRows(spec, table, series, [own and (own.rows, own.lagged) for own in earlier])
        entries = entries_of(self.system, [earlier[number] for number in series_rows.begun])
        return FilterPass(self.system, series_rows, series_rows.signals(), entries, field_notes + notes)

    def predict(self, given: Table, given_state: Any) -> StatePredictions:
        given, state = self.named(given), self.state(given_state)
        run, outputs = self.run(given, state), self.spec.outputs
        smoother, place = run.smoother, run.series_rows.in_table_order
        means, variances, guesses = smoother.smoothed()
        values = {name: run.series_rows.table.numbers(name) for name in outputs}
        kept = [*self.options.keep, self.options.time, self.options.sequence]
        return StatePredictions(
            smoothed_state=place(means),
            smoothed_variance=place(variances),
            filtered_state=place(smoother.filtered()),
            filtered_variance=place(smoother.filtered_variances()),
            log_likelihood=place(np.where(run.signals.observed.any(axis=1), smoother.row_terms, np.nan)),
            expected=dict(zip(outputs, map(place, run.one_step()[0].T), strict=True)),
            imputed={
                name: np.where(gaps, place(guess), values[name])
                for name, guess in zip(outputs, guesses.T, strict=True)
                if (gaps := np.isnan(values[name])).any()
            },
            kept_sources={name: given.source(name) for name in kept if name is not None and name in given},
            state=state.moved_on(self.name, series_ends(run.series_rows, smoother.ends())),
            warnings=run.notes,
        )
