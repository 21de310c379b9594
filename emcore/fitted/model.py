"""A fitted model applied to rows. It works in the data's own units, and needs nothing but the result."""

from collections.abc import Callable, Hashable, Mapping
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import compress
from typing import Any, TypeVar

import numpy as np

from emcore import threads
from emcore.arrays import Array, Parameters
from emcore.data.cells import label
from emcore.data.matrix import Matrix
from emcore.data.rows import Rows
from emcore.data.series import Series
from emcore.data.table import Table
from emcore.errors import InputError
from emcore.families.base.law import Law
from emcore.fitted.continuation import Continuation, continue_series
from emcore.fitted.decoded import Decoded
from emcore.fitted.matching import FittedColumns
from emcore.fitted.predictions import Predictions
from emcore.fitted.recent import RecentShapes
from emcore.fitted.state import Ends, State, fit_name, read_state
from emcore.model.design import Design
from emcore.model.model import Model
from emcore.notes import Note, printable
from emcore.options import Options
from emcore.parameters.given import Given
from emcore.parameters.states import States
from emcore.regimes.decoding import Entries
from emcore.spec import validated

_LONGEST_LABEL = 24
Made = TypeVar("Made")


@dataclass(frozen=True)
class FittedModel:
    result: Mapping[str, Any]
    _made: dict[Hashable, Any] = field(default_factory=dict)

    def once(self, key: Hashable, make: Callable[[], Made]) -> Made:
        """What `make` gave when this key was first asked for. It must depend on the result alone."""
        if key not in self._made:
            self._made[key] = make()
        return self._made[key]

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

    @cached_property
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
    def _recent(self) -> RecentShapes:
        return RecentShapes(self.design)

    def state(self, given: Any) -> State:
        return read_state(given, self.name, self._ends, self.design)

    def bind(self, rows: Rows) -> tuple[Model, Parameters]:
        """The regime sees every row with weight 1, so that rows without an outcome get posteriors too."""
        matrix = partial(Matrix.raw, centres=self.result.get("stand_ins"))
        regime = self.design.regime(rows if rows.skipped is None else replace(rows, skipped=None), matrix)
        model = Model(regime, self.law.emission(rows), self.components)
        return model, self.once("parameters", lambda: model.blocks.parse(self.given))

    def named(self, table: Table) -> Table:
        """The table under the names that the fit knows."""
        return self.columns.named(table, inputs_suffice=bool(self.design.targets))

    def _completed(self, table: Table) -> tuple[Table, list[str], list[Note]]:
        """A copy of the model's columns, with an empty one for each that the data may leave out, and does."""
        for name in self.design.targets if table.layout.omitted is None else []:
            if name not in table and name in self.design.lagged:
                message = (
                    f"The model needs earlier values of {name!r}. To run it without them, use `forecast`."
                )
                raise InputError(message, "data")
        optional = [name for name in self.design.targets if name not in self.design.lagged]
        absent, notes = self.columns.absent(table, optional)
        copied = table.for_scoring(absent, self.design.numeric)
        for name in (*self.design.needs.labels, *self.design.levels):
            copied.labels(name)
        return copied, absent, notes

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
        by_row = rows.in_table_order(rows.by_row(steady), rows.lacking(self.design.needs.inputs))
        return np.moveaxis(by_row, -1, 0)

    def decode(self, given: Table, given_state: Any) -> Decoded:
        """It raises every input error, and afterwards reads nothing of the caller's."""
        state, (table, absent, notes) = self.state(given_state), self._completed(self.named(given))
        joined, more = self._continuation(table, state)
        model, parameters = self.bind(joined.rows(self.design))
        roles = (*self.options.keep, self.options.time, self.options.sequence)
        return Decoded(
            result=self.result,
            design=self.design,
            by_state=self.by_state,
            table=table,
            count=table.rows,
            absent=absent,
            joined=joined,
            moved_on=partial(state.moved_on, self.name),
            model=model,
            parameters=parameters,
            prepared=model.emission.prepare(parameters),
            entries=self._entries(joined, state),
            kept={
                own: copy(table.source(own)) for own in roles if own and own in table and own not in absent
            },
            notes=[*notes, *more, *self.design.unseen_levels(table), *model.emission.notes],
        )

    def predict(self, given: Table, state: Any) -> Predictions:
        decoded = self._recent.decode(given, state, self.decode) or self.decode(given, state)
        resumed = threads.resumption()

        def work_out(field: str) -> Any:
            with resumed():
                return getattr(decoded, field)()

        return Predictions.deferred(
            given.rows, work_out, kept_sources={**decoded.kept}, warnings=[*decoded.notes]
        )

    @property
    def component_names(self) -> list[str]:
        """For tables and plots."""
        labels = [printable(label(own))[:_LONGEST_LABEL] for own in self.result.get("labels") or []]
        return [f"{k}: {labels[k]}" if k < len(labels) else f"component {k}" for k in range(self.components)]

    def first_probabilities(self, start: str) -> Array:
        """Of the first row of a series that has not begun."""
        if start == "initial" and "initial" in self.given:
            return self.once("initial", lambda: self.given["initial"].probabilities(self.components))
        return self.once(
            "shares", lambda: Given(self.result["shares"], ("shares",)).probabilities(self.components)
        )

    def _entries(self, joined: Continuation, state: State) -> Entries:
        """Series are numbered among those that have rows past their presample."""
        if not self.design.chain:
            return Entries(np.empty(0), {})
        presample, resumed = self.design.presample, {}
        if any(joined.remembered):
            for number, own in enumerate(compress(joined.earlier, np.diff(joined.series.bounds) > presample)):
                if own and own.rows > presample:
                    resumed[number] = own.shares
        return Entries(self.first_probabilities(state.start), resumed)
