"""A resolved model's design: the columns and lags that it reads, and so the rows that count."""

from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress

import numpy as np

from emcore.arrays import Array
from emcore.data.cells import positions
from emcore.data.matrix import Matrix
from emcore.data.order import in_time_order
from emcore.data.rows import Rows
from emcore.data.series import Series
from emcore.data.table import Table
from emcore.data.terms import Factor, Levels, Term, Variable
from emcore.families.base.family import Needs
from emcore.model.spec import ModelSpec
from emcore.notes import Note, listing, note
from emcore.parameters.states import States
from emcore.regimes.base import Regime
from emcore.regimes.histories import with_histories


@dataclass(frozen=True)
class Design:
    """It is the same for a fit and for its predictions."""

    spec: ModelSpec
    needs: Needs
    gating: Sequence[Variable]  # the predictors of the switching
    gating_terms: Sequence[Factor]

    @classmethod
    def of(cls, spec: ModelSpec, columns: Container[str]) -> "Design":
        """A predictor such as `y[-1]` is a lag, unless it is among the `columns`."""
        switching = spec.switches
        gating = [Variable.parse(name, columns) for name in switching.predictors]
        terms = [own for name in switching.predictors for own in switching.factors(name, columns)]
        return cls(spec, spec.needs(), gating, terms)

    @classmethod
    def reading(cls, spec: ModelSpec, table: Table) -> "Design":
        """Of a resolved family, whose switching has yet to find the levels of its text predictors."""
        needs = spec.needs()
        numeric = {*needs.numbers, *(name for name, _ in needs.inputs if name not in needs.levels)}
        switching = spec.switches
        shared = switching.with_levels({**needs.levels, **(switching.levels or {})}).levels or {}
        switching = switching.model_copy(update={"levels": shared | (switching.levels or {})})
        return cls.of(spec.model_copy(update={"switching": switching.reading(table, numeric)}), table)

    @cached_property
    def levels(self) -> Levels:
        """Of the inputs that are text."""
        return {**(self.spec.switches.levels or {}), **self.needs.levels}

    def with_levels_in(self, rows: Rows) -> "Design | None":
        """Without the levels that no row that counts has. None if there is no such level."""
        seen: dict[str, set[str]] = {name: set() for name in self.levels}
        for name, lag in (own for own in self.inputs if own.column in seen):
            codes = rows.numbers(name, lag)[rows.weights[rows.slots] > 0].astype(np.intp)
            seen[name].update(compress(self.levels[name], np.bincount(codes)))
        if all(len(seen[name]) == len(own) for name, own in self.levels.items()):
            return None

        def kept(levels: Levels) -> Levels:
            return {name: [level for level in own if level in seen[name]] for name, own in levels.items()}

        switching = self.spec.switches.with_levels(kept(self.spec.switches.levels or {}))
        spec = self.spec.with_levels(kept(self.needs.levels)).model_copy(update={"switching": switching})
        return Design.of(spec, rows.table)

    def unseen_levels(self, table: Table) -> list[Note]:
        """About the predictors of new data."""
        notes = []
        for name, levels in self.levels.items():
            if unseen := sorted(set(table.labels(name)[1]).difference(positions(levels))):
                message = (
                    f"The predictor {name!r} has levels that the fit never saw: {listing(unseen)}. "
                    "They have no coefficient, so they count as missing."
                )
                notes.append(note("unseen_level", message))
        return notes

    @cached_property
    def chain(self) -> bool:
        """A panel is one too: a chain that never moves."""
        return self.spec.switches.regime.sequential

    @cached_property
    def outcomes(self) -> list[str]:
        return [*self.needs.numbers, *self.needs.labels]

    @cached_property
    def targets(self) -> list[str]:
        return self.outcomes if self.needs.has_targets else []

    @cached_property
    def inputs(self) -> list[Variable]:
        return list(dict.fromkeys([*self.needs.inputs, *self.gating]))

    @cached_property
    def columns(self) -> list[str]:
        return list(dict.fromkeys([*self.outcomes, *(variable.column for variable in self.inputs)]))

    @cached_property
    def numeric(self) -> list[str]:
        """The columns that are read as numbers, in the order in which the matrices have them."""
        inputs, gating = ([name for name, _ in own] for own in (self.needs.inputs, self.gating))
        names = dict.fromkeys([*inputs, *self.needs.numbers, *gating])
        return [name for name in names if name not in self.levels]

    @cached_property
    def lagged(self) -> list[str]:
        return list(dict.fromkeys(name for name, lag in self.inputs if lag))

    @cached_property
    def largest_lag(self) -> int:
        return max((variable.lag for variable in self.inputs), default=0)

    @cached_property
    def presample(self) -> int:
        return self.largest_lag if self.needs.presample is None else self.needs.presample

    @cached_property
    def grouped(self) -> bool:
        return self.spec.switches.regime.grouped

    @cached_property
    def ordered(self) -> bool:
        """Whether a row depends on others of its series."""
        return self.chain or self.presample > 0

    @property
    def in_time(self) -> bool:
        """Whether the order of those rows matters."""
        return (self.chain and not self.grouped) or self.presample > 0

    def states(self, components: int) -> States:
        return States.of(components, self.spec.subcomponents or 1, self.needs.depth)

    def series(self, table: Table, sequence: str | None, time: str | None) -> tuple[Series, list[Note]]:
        if time is None and not self.in_time:
            return Series.of(table, sequence), []
        series, notes = in_time_order(table, sequence, time)
        return series, [] if self.grouped and not self.in_time else notes

    def rows(self, table: Table, series: Series) -> Rows:
        table, (positions, opens) = table.coded(self.levels), self._past_the_presample(series)
        fewest = min(self.spec.sizes)
        rows = Rows(table, series, self._breadth, positions, opens, grouped=self.grouped, components=fewest)
        return rows if (skipped := self._skipped(rows)) is None else replace(rows, skipped=skipped)

    @cached_property
    def _breadth(self) -> int:
        indicators = sum(max(len(own) - 2, 0) for own in self.levels.values())
        return len(self.outcomes) + len(self.inputs) + indicators

    def _past_the_presample(self, series: Series) -> tuple[Array | None, Array | None]:
        """The `positions` and `opens` of the rows that count."""
        positions, firsts, count = None, series.bounds[:-1], series.bounds[-1]
        if self.presample:
            lengths = np.maximum(series.bounds[1:] - firsts - self.presample, 0)
            count, before = lengths.sum(), lengths.cumsum() - lengths
            positions = np.arange(count) + (firsts + self.presample - before).repeat(lengths)
            firsts = before[lengths > 0]
        if not self.chain:
            return positions, None
        opens = np.zeros(count, bool)
        opens[firsts if count else []] = True
        return positions, opens

    def _skipped(self, rows: Rows) -> Array | None:
        if rows.table.has_whole(self.columns) and not self.needs.labels:
            return None
        table, skipped = rows.table, rows.lacking(self.inputs)
        gaps = [table.missing(name) for name in self.needs.numbers]
        gaps += [table.labels(name)[0] < 0 for name in self.needs.labels]
        if all(gap is not None for gap in gaps):
            empty = rows.pick(np.logical_and.reduce(gaps))  # type: ignore[arg-type]
            skipped = empty if skipped is None else skipped | empty
        return skipped if skipped is not None and skipped.any() else None

    def regime(self, rows: Rows, matrix: Callable[[Rows, list[Term]], Matrix]) -> Regime:
        regime = self.spec.switches.regime.of(
            rows, lambda: matrix(rows, [(own,) for own in self.gating_terms])
        )
        return with_histories(regime, self.needs.depth) if self.needs.depth else regime
