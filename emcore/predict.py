"""A fitted model applied to rows. It works in the data's own units, and needs nothing but the result."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from emcore.arrays import Array, Parameters
from emcore.continuation import Continuation, continue_series
from emcore.data.matrix import Matrix
from emcore.data.rows import Chunk, Rows
from emcore.data.series import Series, check_time, refuse_backwards_dates
from emcore.data.table import Table
from emcore.emissions.families import family
from emcore.emissions.normal import Noisy
from emcore.errors import InputError
from emcore.given import Given
from emcore.kernels.kmeans import likeliest
from emcore.model import Model
from emcore.notes import Note
from emcore.options import Options, validated
from emcore.predictions import Predictions
from emcore.reading import Reading, lacking
from emcore.regimes.markov import Chain
from emcore.resolve import named_columns
from emcore.state import State, read_state, series_ends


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
    def _wanted(self) -> set[str]:
        return {*named_columns(self.options), *self.reading.columns}

    def state(self, given: Any) -> State:
        return read_state(given, self.result.get("state"), self.reading)

    def bind(self, rows: Rows) -> tuple[Model, Parameters]:
        """The regime sees every row with weight 1, so that rows without an outcome get posteriors too."""
        spec, given = self.reading.spec, Given(self.result["parameters"], ("parameters",))
        emission = family(spec.type).for_predicting(spec, rows, given)
        regime = self.reading.regime(
            rows if rows.skipped is None else replace(rows, skipped=None), Matrix.raw
        )
        model = Model(regime, emission, spec.components)
        if not self._parsed:
            self._parsed.update(model.parse(given))
        return model, self._parsed

    def _readable(self, table: Table) -> Table:
        """With an empty column for each target that the data leaves out."""
        absent = [name for name in self.reading.columns if name not in table]
        for name in absent:
            if name not in getattr(self.reading.spec, "target", ()) and name != getattr(
                self.reading.spec, "target", 0
            ):
                table.require(name, "data")
            if name in self.reading.lagged:
                message = (
                    f"The model needs earlier values of {name!r}. To run it without them, use `forecast`."
                )
                raise InputError(message, "data")
        if not absent:
            return table
        present = {name: table.source(name) for name in table.names}
        return Table(present | dict.fromkeys(absent, np.full(table.rows, np.nan)))

    def _continuation(self, table: Table, state: State) -> tuple[Continuation, list[Note]]:
        if not self.reading.ordered:
            return Continuation(table, Series.of(table, None), [None], [0]), []
        sequence, time, notes = self.options.sequence, self.options.time, []
        series = Series.of(table, sequence if sequence in table else None)
        if time is not None and time in table:
            notes = check_time(table, series, time)
        else:
            refuse_backwards_dates(table, series)
        return continue_series(table, series, state, self.reading, sequence), notes

    def rows_of(self, table: Table) -> Rows:
        return self._continuation(self._readable(table.spelled(self._wanted)), State())[0].rows(self.reading)

    def component_means(self, table: Table) -> Array:
        rows = self.rows_of(table)
        model, parameters = self.bind(rows)
        if not isinstance(model.emission, Noisy):
            raise InputError(f"A {self.reading.spec.type!r} model has no means by row.", "model", "type")
        unknown = lacking(rows, self.reading.needs.inputs)
        return np.moveaxis(Placing(rows, table.rows)(model.emission.means(parameters), unknown), -1, 0)

    def predict(self, given: Table, given_state: Any) -> Predictions:
        given = given.spelled(self._wanted)
        table, state, reading = self._readable(given), self.state(given_state), self.reading
        joined, notes = self._continuation(table, state)
        rows = joined.rows(reading)
        model, parameters = self.bind(rows)
        place, chain = Placing(rows, table.rows), model.regime if isinstance(model.regime, Chain) else None
        unknown = lacking(rows, reading.needs.inputs)
        if chain is None:
            smoothed, row_terms = model.posterior(parameters)
            blind, filtered = lacking(rows, reading.gating), None
            component = place(likeliest(smoothed), blind, -1).astype(np.int64)
        else:
            blind, entries = None, self._entries(chain, parameters, joined, state)
            smoothed, row_terms, path = _decode(model, chain, parameters, entries)
            component = place.in_order(path, None, -1)
            filtered = place.in_order(chain.filtered(np.asarray(rows.slots))).T
        expected = {}
        if hasattr(reading.spec, "target") and isinstance(model.emission, Noisy):
            priors = model.regime.priors(parameters)
            if chain is not None:
                priors[:, _opening_slots(rows)] = entries
            means = np.einsum("kn,ktn->tn", priors, model.emission.means(parameters))
            expected = dict(zip(reading.outcomes, place(means, lacking(rows, reading.inputs)), strict=True))
        imputed = {
            name: _filled(table, name, place(values, unknown if blind is None else blind, None))
            for name, values in model.emission.imputed(parameters, smoothed).items()
            if name in given and _gaps(table, name, values).any()
        }
        ends = None
        if reading.ordered:
            others = [own.model_dump() for own in state.series if own.name not in set(joined.series.names)]
            ends = {
                "start": state.start,
                "series": others + series_ends(reading, rows, chain, joined.unlisted),
            }
        names = [*self.options.keep, self.options.time, self.options.sequence]
        return Predictions(
            component=component,
            probabilities=place(smoothed, blind).T,
            filtered=filtered,
            log_likelihood=place(row_terms, rows.skipped),
            expected=expected,
            imputed=imputed,
            kept_sources={name: given.source(name) for name in names if name is not None and name in given},
            state=ends,
            warnings=[*notes, *model.emission.notes],
        )

    def _entries(self, chain: Chain, parameters: Parameters, joined: Continuation, state: State) -> Array:
        """components × the series that have rows past their presample: the probabilities of the first."""
        fresh = chain.initial(parameters) if state.start == "initial" else np.array(self.result["shares"])
        begun = np.diff(joined.series.bounds) > self.reading.presample
        entries = np.tile(fresh, (len(begun), 1))
        for line, own in zip(entries, joined.earlier if state.series else [], strict=False):
            if own and own.rows > self.reading.presample:
                line[:] = own.probabilities
        return (entries / entries.sum(axis=1, keepdims=True))[begun].T


def _opening_slots(rows: Rows) -> Array:
    return np.asarray(rows.slots)[rows.opens]


def _decode(model: Model, chain: Chain, parameters: Parameters, entries: Array) -> tuple[Array, Array, Array]:
    """Smoothed probabilities and row terms by slot, and the Viterbi path by row.

    Each series has its own start. That goes into the density of its first row, under a uniform `initial`.
    """
    rows, components, fill = (
        model.rows,
        model.components,
        model.log_density(model.emission.prepare(parameters)),
    )
    densities, smoothed, row_terms = (
        np.empty((components, rows.width)),
        np.empty((components, rows.width)),
        np.empty(rows.width),
    )
    firsts, offsets = _opening_slots(rows), np.log(entries * components)

    def density(chunk: Chunk, out: Array) -> None:
        fill(chunk, out)
        inside = (firsts >= chunk.start) & (firsts < chunk.stop)
        out[:, firsts[inside] - chunk.start] += offsets[:, inside]
        densities[:, chunk.span] = out

    def keep(chunk: Chunk, posterior: Array, terms: Array) -> None:
        smoothed[:, chunk.span], row_terms[chunk.span] = posterior, terms

    uniform = np.full(components, 1 / components)
    chain.infer_from(uniform, parameters, density, keep)
    return smoothed, row_terms, chain.likeliest_path(uniform, parameters, densities)


@dataclass(frozen=True)
class Placing:
    """Puts values back in the order of the table's first `count` rows."""

    rows: Rows
    count: int

    def __call__(self, by_slot: Array, unanswered: Array | None = None, blank: Any = np.nan) -> Array:
        slots = self.rows.slots
        return self.in_order(
            by_slot[..., slots] if isinstance(slots, slice) else by_slot.take(slots, -1), unanswered, blank
        )

    def in_order(self, by_row: Array, unanswered: Array | None = None, blank: Any = np.nan) -> Array:
        rows, blank = self.rows, np.nan if blank is None and by_row.dtype != object else blank
        if unanswered is not None:
            by_row = np.where(unanswered, blank, by_row)
        if rows.positions is None and rows.series.order is None:
            return by_row
        whole = np.full((*by_row.shape[:-1], rows.table.rows), blank, by_row.dtype)
        whole[..., rows.pick(np.arange(rows.table.rows))] = by_row
        return whole[..., : self.count]


def _gaps(table: Table, name: str, like: Array) -> Array:
    return table.labels(name)[0] < 0 if like.dtype == object else np.isnan(table.numbers(name))


def _filled(table: Table, name: str, guesses: Array) -> Array:
    if guesses.dtype != object:
        return np.where(_gaps(table, name, guesses), guesses, table.numbers(name))
    codes, levels = table.labels(name)
    return np.where(codes < 0, guesses, np.array([*levels, None], object)[codes])
