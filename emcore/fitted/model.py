"""A fitted model applied to rows. It works in the data's own units, and needs nothing but the result."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from emcore.arrays import Array, Parameters
from emcore.data.cells import label
from emcore.data.matrix import Matrix
from emcore.data.rows import Chunk, Rows
from emcore.data.series import Series
from emcore.data.table import Table
from emcore.errors import InputError
from emcore.families.base.law import Law
from emcore.fitted.continuation import Continuation, continue_series
from emcore.fitted.matching import FittedColumns
from emcore.fitted.predictions import Predictions
from emcore.fitted.row_order import RowOrder
from emcore.fitted.state import Ends, State, fit_name, read_state, series_ends
from emcore.kernels.mixture import subtract_peaks
from emcore.model.design import Design
from emcore.model.model import Model
from emcore.notes import Note, printable
from emcore.options import Options
from emcore.parameters.given import Given
from emcore.parameters.states import States
from emcore.regimes.base import Decoding, Entries
from emcore.spec import validated

_LONGEST_LABEL = 24


class Decoded(NamedTuple):
    """New rows, bound to a fitted model and decoded. Arrays are by slot."""

    given: Table
    table: Table  # with an empty column for each one that is left out
    joined: Continuation
    state: State
    model: Model
    parameters: Parameters
    decoding: Decoding
    row_terms: Array  # with the charge for levels that the fit never saw
    notes: list[Note]
    fitted: "FittedModel"

    @property
    def rows(self) -> Rows:
        return self.model.rows

    def priors(self) -> Array:
        """Each row's probabilities of the fit's `states`, given the rows before it."""
        return self.fitted.by_state(self.decoding.priors())


@dataclass(frozen=True)
class FittedModel:
    result: Mapping[str, Any]
    _parsed: Parameters = field(default_factory=dict)

    @cached_property
    def options(self) -> Options:
        return validated(Options, {"model": self.result["model"], **self.result.get("roles", {})})

    @cached_property
    def design(self) -> Design:
        return Design.of(self.options.mixture, self._literal_names)

    @cached_property
    def given(self) -> Given:
        return Given(self.result["parameters"], ("parameters",))

    @cached_property
    def components(self) -> int:
        return self.options.mixture.sizes[0]

    @property
    def criterion(self) -> str:
        """The one that chose among the candidates. Results of the first release do not name it."""
        rows = [own for own in self.result["candidates"] if own["bic"] is not None and not own["collapsed"]]
        agreeing = (
            name for name in ("bic", "aic", "icl") if all(self.result[name] <= own[name] for own in rows)
        )
        return self.result.get("criterion") or next(agreeing, "bic")

    @cached_property
    def law(self) -> Law:
        return self.options.mixture.law(self.given, self.components)

    @property
    def states(self) -> States:
        """Those of the `law`."""
        return self.design.states(self.components)

    def by_state(self, probabilities: Array) -> Array:
        """From those of the regime's states, which know no subcomponents, along the first axis."""
        return (probabilities.repeat(self.states.subcomponents, axis=0).T * self.law.weights).T

    @cached_property
    def _literal_names(self) -> set[str]:
        """Predictors of the switching that look like lags, but that the fit did not treat as such."""
        ends = (self.result.get("state") or {}).get("series") or [{"lagged": {}}]
        predictors = self.result["model"]["switching"]["predictors"]
        return {name for name in predictors if name.rpartition("[-")[0] not in ends[0]["lagged"]}

    @cached_property
    def columns(self) -> FittedColumns:
        inputs = [variable.column for variable in self.design.inputs]
        listed = "columns" in self.result["model"]
        roles = self.options.named_columns
        return FittedColumns(self.result.get("data_columns"), self.design.outcomes, inputs, roles, listed)

    @cached_property
    def name(self) -> str:
        return fit_name(self.result.get("log_likelihood", 0.0), self.result["shares"])

    @cached_property
    def _ends(self) -> Ends:
        return {own["name"]: own for own in (self.result.get("state") or {}).get("series", [])}

    @cached_property
    def _targets(self) -> list[str]:
        return self.design.outcomes if self.design.needs.has_targets else []

    def state(self, given: Any) -> State:
        return read_state(given, self.name, self._ends, self.design)

    def bind(self, rows: Rows) -> tuple[Model, Parameters]:
        """The regime sees every row with weight 1, so that rows without an outcome get posteriors too."""
        matrix = partial(Matrix.raw, centres=self.result.get("stand_ins"))
        regime = self.design.regime(rows if rows.skipped is None else replace(rows, skipped=None), matrix)
        model = Model(regime, self.law.emission(rows), self.components)
        if not self._parsed:
            self._parsed.update(model.blocks.parse(self.given))
        return model, self._parsed

    def named(self, table: Table) -> Table:
        """The table under the names that the fit knows."""
        return self.columns.named(table, inputs_suffice=bool(self._targets))

    def _completed(self, table: Table) -> tuple[Table, list[Note]]:
        """With an empty column for each one that the data may leave out, and does."""
        for name in self._targets if table.layout.omitted is None else []:
            if name not in table and name in self.design.lagged:
                message = (
                    f"The model needs earlier values of {name!r}. To run it without them, use `forecast`."
                )
                raise InputError(message, "data")
        optional = [name for name in self._targets if name not in self.design.lagged]
        absent, notes = self.columns.absent(table, optional)
        return table.for_scoring(absent), notes

    def _continuation(self, table: Table, state: State) -> tuple[Continuation, list[Note]]:
        if not self.design.ordered:
            return Continuation(table, Series.of(table, None), [None], [0]), []
        sequence, time = self.options.sequence, self.options.time
        if self.design.grouped and sequence not in table and table.rows > 1 and len(state.names) != 1:
            raise InputError(f"A panel has one component for each series, so it needs {sequence!r}.", "data")
        series, notes = self.design.series(
            table, *(own if own in table else None for own in (sequence, time))
        )
        return continue_series(table, series, state, self.design, sequence), notes

    def rows_of(self, table: Table) -> Rows:
        return self._continuation(self._completed(self.named(table))[0], State())[0].rows(self.design)

    def component_means(self, table: Table) -> Array:
        rows = self.rows_of(table)
        model, parameters = self.bind(rows)
        if (means := model.emission.means(parameters)) is None:
            raise InputError(f"A {self.design.spec.type!r} model has no means by row.", "model", "type")
        steady = means[model.states.steady]  # in Hamilton's form, as if the component had always ruled
        return np.moveaxis(RowOrder(rows, table.rows)(steady, rows.lacking(self.design.needs.inputs)), -1, 0)

    def decode(self, given: Table, given_state: Any) -> Decoded:
        given, state = self.named(given), self.state(given_state)
        table, notes = self._completed(given)
        joined, more = self._continuation(table, state)
        model, parameters = self.bind(joined.rows(self.design))
        decoding = _decoding(model, parameters, self._entries(joined, state))
        row_terms = decoding.row_terms
        if (unseen := model.emission.unseen()) is not None:
            row_terms = row_terms + unseen * np.log(0.5 / max(self.result["observations"], 1))
        notes = [*notes, *more, *self.design.unseen_levels(table), *model.emission.notes]
        return Decoded(given, table, joined, state, model, parameters, decoding, row_terms, notes, self)

    def predict(self, given: Table, given_state: Any) -> Predictions:
        given, table, joined, state, model, parameters, decoded, row_terms, notes, _ = self.decode(
            given, given_state
        )
        design, rows, summed = self.design, model.rows, model.states.by_component
        # A chain stands in for the predictors of its switching. Without them a mixture has no answer.
        place, blind = RowOrder(rows, table.rows), None if design.chain else rows.lacking(design.gating)
        expected, unknown = {}, rows.lacking(design.inputs)
        if self._targets and (means := model.emission.means(parameters)) is not None:
            mixed = np.einsum("kn,ktn->tn", decoded.priors(), means)
            expected = dict(zip(self._targets, place(mixed, unknown), strict=True))
        imputed = {
            name: _filled(table, name, place(values, unknown))
            for name, values in model.emission.imputed(parameters, decoded.posterior).items()
            if (name in given or name not in self._targets) and _gaps(table, name, values).any()
        }
        ends = None
        if design.ordered:
            last = (
                None if decoded.filtered is None or not rows.count else decoded.filtered[:, rows.last_slots]
            )
            ends = state.moved_on(self.name, series_ends(design, rows, last, joined.unlisted))
        names = [*self.options.keep, self.options.time, self.options.sequence]
        component = place.in_order(decoded.path, blind)
        return Predictions(
            component=component,
            label=self._label_of(component),
            probabilities=place(summed(decoded.posterior), blind).T,
            filtered=None if decoded.filtered is None else place(summed(decoded.filtered)).T,
            log_likelihood=place(row_terms, rows.skipped),
            expected=expected,
            imputed=imputed,
            kept_sources={name: given.source(name) for name in names if name is not None and name in given},
            state=ends,
            warnings=notes,
        )

    @property
    def component_names(self) -> list[str]:
        """For tables and plots."""
        labels = [printable(label(own))[:_LONGEST_LABEL] for own in self.result.get("labels") or []]
        return [f"{k}: {labels[k]}" if k < len(labels) else f"component {k}" for k in range(self.components)]

    def _label_of(self, components: Array) -> Array | None:
        if not (labels := self.result.get("labels")):
            return None
        return np.array([*labels, *[None] * (1 + self.components - len(labels))], object)[components]

    def first_probabilities(self, start: str) -> Array:
        """Of the first row of a series that has not begun."""
        from_initial = start == "initial" and "initial" in self.given
        first = self.given["initial"] if from_initial else Given(self.result["shares"], ("shares",))
        return first.probabilities(self.components)

    def _entries(self, joined: Continuation, state: State) -> Entries:
        """Series are numbered among those that have rows past their presample."""
        if not self.design.chain:
            return Entries(np.empty(0), {})
        presample, resumed = self.design.presample, {}
        for number, own in enumerate(compress(joined.earlier, np.diff(joined.series.bounds) > presample)):
            if own and own.rows > presample:
                resumed[number] = np.divide(own.probabilities or [], sum(own.probabilities or []))
        return Entries(self.first_probabilities(state.start), resumed)


def _decoding(model: Model, parameters: Parameters, entries: Entries) -> Decoding:
    """The regime sees each row's log-densities less their largest, so a wild value spoils no other row."""
    rows, prepared, peaks = model.rows, model.emission.prepare(parameters), np.empty(model.rows.width)

    def log_density(chunk: Chunk, out: Array) -> None:
        model.emission.log_density(prepared, chunk, out)
        if rows.counted is not None:
            out[:, rows.counted[chunk.span] == 0] = 0.0
        subtract_peaks(out, peaks[chunk.span])

    decoded = model.regime.decode(parameters, model.components, log_density, entries)
    return decoded._replace(row_terms=np.add(decoded.row_terms, peaks, out=peaks))


def _gaps(table: Table, name: str, like: Array) -> Array:
    return table.labels(name)[0] < 0 if like.dtype == object else np.isnan(table.numbers(name))


def _filled(table: Table, name: str, guesses: Array) -> Array:
    if guesses.dtype != object:
        return np.where(_gaps(table, name, guesses), guesses, table.numbers(name))
    codes, levels = table.labels(name)
    return np.where(codes < 0, guesses, np.array([*levels, None], object)[codes])
