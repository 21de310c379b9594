"""A fitted model applied to rows. It works in the data's own units, and needs nothing but the result."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from emcore.arrays import Array, Parameters
from emcore.data.matrix import Matrix
from emcore.data.order import in_time_order
from emcore.data.rows import Rows
from emcore.data.series import Series
from emcore.data.table import Table
from emcore.errors import InputError
from emcore.families.base.normal import Noisy
from emcore.families.registry import family
from emcore.fitted.continuation import Continuation, continue_series
from emcore.fitted.decoding import decode_chain, decode_mixture
from emcore.fitted.matching import FittedColumns
from emcore.fitted.predictions import Predictions
from emcore.fitted.row_order import Placing
from emcore.fitted.state import Ends, State, fit_name, read_state, series_ends
from emcore.fitting.resolve import named_columns
from emcore.model.design import Reading, lacking
from emcore.model.model import Model
from emcore.notes import Note
from emcore.options import Options, as_list, validated
from emcore.parameters.given import Given
from emcore.regimes.markov import Chain


@dataclass(frozen=True)
class Predictor:
    result: Mapping[str, Any]
    _parsed: Parameters = field(default_factory=dict)

    @cached_property
    def options(self) -> Options:
        return validated(Options, {"model": self.result["model"], **self.result.get("roles", {})})

    @cached_property
    def reading(self) -> Reading:
        return Reading.of(self.options.model, self._literal_names)

    @cached_property
    def _literal_names(self) -> set[str]:
        """Predictors of the switching that look like lags, but that the fit did not treat as such."""
        ends = (self.result.get("state") or {}).get("series") or [{"lagged": {}}]
        predictors = self.result["model"]["switching"]["predictors"]
        return {name for name in predictors if name.rpartition("[-")[0] not in ends[0]["lagged"]}

    @cached_property
    def columns(self) -> FittedColumns:
        inputs = [variable.column for variable in self.reading.inputs]
        listed = "columns" in self.result["model"]
        roles = named_columns(self.options)
        return FittedColumns(self.result.get("data_columns"), self.reading.outcomes, inputs, roles, listed)

    @cached_property
    def name(self) -> str:
        return fit_name(self.result.get("log_likelihood", 0.0), self.result["shares"])

    @cached_property
    def _ends(self) -> Ends:
        return {own["name"]: own for own in (self.result.get("state") or {}).get("series", [])}

    @cached_property
    def _targets(self) -> list[str]:
        return as_list(getattr(self.reading.spec, "target", []))

    def state(self, given: Any) -> State:
        return read_state(given, self.name, self._ends, self.reading)

    def bind(self, rows: Rows) -> tuple[Model, Parameters]:
        """The regime sees every row with weight 1, so that rows without an outcome get posteriors too."""
        spec, given = self.reading.spec, Given(self.result["parameters"], ("parameters",))
        emission = family(spec.type).for_predicting(spec, rows, given)
        matrix = partial(Matrix.raw, centres=self.result.get("stand_ins"))
        regime = self.reading.regime(rows if rows.skipped is None else replace(rows, skipped=None), matrix)
        model = Model(regime, emission, spec.components)
        if not self._parsed:
            self._parsed.update(model.parse(given))
        return model, self._parsed

    def named(self, table: Table) -> Table:
        """The table under the names that the fit knows."""
        return self.columns.named(table, inputs_suffice=bool(self._targets))

    def _completed(self, table: Table) -> tuple[Table, list[Note]]:
        """With an empty column for each one that the data may leave out, and does."""
        for name in self._targets if table.layout.omitted is None else []:
            if name not in table and name in self.reading.lagged:
                message = (
                    f"The model needs earlier values of {name!r}. To run it without them, use `forecast`."
                )
                raise InputError(message, "data")
        optional = [name for name in self._targets if name not in self.reading.lagged]
        absent, notes = self.columns.absent(table, optional)
        return table.for_scoring(absent), notes

    def _continuation(self, table: Table, state: State) -> tuple[Continuation, list[Note]]:
        if not self.reading.ordered:
            return Continuation(table, Series.of(table, None), [None], [0]), []
        sequence, time = self.options.sequence, self.options.time
        series, notes = in_time_order(table, *(role if role in table else None for role in (sequence, time)))
        return continue_series(table, series, state, self.reading, sequence), notes

    def rows_of(self, table: Table) -> Rows:
        return self._continuation(self._completed(self.named(table))[0], State())[0].rows(self.reading)

    def component_means(self, table: Table) -> Array:
        rows = self.rows_of(table)
        model, parameters = self.bind(rows)
        if not isinstance(model.emission, Noisy):
            raise InputError(f"A {self.reading.spec.type!r} model has no means by row.", "model", "type")
        unknown = lacking(rows, self.reading.needs.inputs)
        return np.moveaxis(Placing(rows, table.rows)(model.emission.means(parameters), unknown), -1, 0)

    def predict(self, given: Table, given_state: Any) -> Predictions:
        given, state, reading = self.named(given), self.state(given_state), self.reading
        table, field_notes = self._completed(given)
        joined, notes = self._continuation(table, state)
        rows = joined.rows(reading)
        model, parameters = self.bind(rows)
        place, blind = Placing(rows, table.rows), None
        if isinstance(model.regime, Chain):
            entries = self._entries(model.regime, parameters, joined, state)
            decoded = decode_chain(model, model.regime, parameters, entries)
        else:
            decoded, blind = decode_mixture(model, parameters), lacking(rows, reading.gating)
        expected, unknown = {}, lacking(rows, reading.inputs)
        if self._targets and isinstance(model.emission, Noisy):
            means = np.einsum("kn,ktn->tn", decoded.priors(), model.emission.means(parameters))
            expected = dict(zip(self._targets, place(means, unknown), strict=True))
        imputed = {
            name: _filled(table, name, place(values, unknown))
            for name, values in model.emission.imputed(parameters, decoded.posterior).items()
            if (name in given or name not in self._targets) and _gaps(table, name, values).any()
        }
        ends = None
        if reading.ordered:
            ends = state.moved_on(self.name, series_ends(reading, rows, decoded.filtered, joined.unlisted))
        row_terms = decoded.row_terms
        if (unseen := model.emission.unseen()) is not None:
            row_terms = row_terms + unseen * np.log(0.5 / max(self.result["observations"], 1))
        names = [*self.options.keep, self.options.time, self.options.sequence]
        return Predictions(
            component=place.in_order(decoded.path, blind),
            probabilities=place(decoded.posterior, blind).T,
            filtered=None if decoded.filtered is None else place(decoded.filtered).T,
            log_likelihood=place(row_terms, rows.skipped),
            expected=expected,
            imputed=imputed,
            kept_sources={name: given.source(name) for name in names if name is not None and name in given},
            state=ends,
            warnings=[*field_notes, *notes, *model.emission.notes],
        )

    def _entries(self, chain: Chain, parameters: Parameters, joined: Continuation, state: State) -> Array:
        """components × the series that have rows past their presample: the probabilities of the first."""
        fresh = chain.initial(parameters) if state.start == "initial" else np.array(self.result["shares"])
        begun = np.diff(joined.series.bounds) > self.reading.presample
        entries = np.tile(fresh, (len(begun), 1))
        for line, own in zip(entries, joined.earlier, strict=True):
            if own and own.rows > self.reading.presample:
                line[:] = own.probabilities
        return (entries / entries.sum(axis=1, keepdims=True))[begun].T


def _gaps(table: Table, name: str, like: Array) -> Array:
    return table.labels(name)[0] < 0 if like.dtype == object else np.isnan(table.numbers(name))


def _filled(table: Table, name: str, guesses: Array) -> Array:
    if guesses.dtype != object:
        return np.where(_gaps(table, name, guesses), guesses, table.numbers(name))
    codes, levels = table.labels(name)
    return np.where(codes < 0, guesses, np.array([*levels, None], object)[codes])
