"""Data drawn from a fitted model, as like the real data as the model allows.

A replicate has the same series, first rows, inputs and missing cells, and is rounded to the same grid.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial

import numpy as np

from emcore.arrays import Array
from emcore.data.cells import LARGEST, positions
from emcore.data.grid import grid_of
from emcore.data.matrix import Matrix
from emcore.data.rows import UNKNOWN, Rows
from emcore.data.series import Series
from emcore.data.table import Table
from emcore.data.terms import plain_terms
from emcore.errors import FitError
from emcore.families.base.distributions import Distribution, Levels, Numeric
from emcore.fitted.forecast.replay import Replay
from emcore.fitted.forecast.simulation import simulate
from emcore.fitted.model import FittedModel
from emcore.fitting.validation.folds import some_rows
from emcore.kernels.simd import STRIP
from emcore.options import Options
from emcore.parameters.groups import sharing_caches

_MOST_BATCHED_CELLS = 4096


def written_out(table: Table, options: Options, ordered: bool) -> Table:
    """The table with each row or series as often as its count says. A fraction is spread over the copies."""
    assert options.weights is not None
    counts = table.numbers(options.weights)
    copies = np.ceil(counts - 1e-9 * np.minimum(counts, 1)).astype(np.intp)
    rows = np.repeat(np.arange(table.rows), copies)
    replaced = {options.weights: counts[rows] / copies[rows]}
    if ordered and options.sequence is not None:
        which = np.arange(len(rows)) - np.repeat(copies.cumsum() - copies, copies)
        names = len(Series.of(table, options.sequence).names)
        replaced[options.sequence] = table.labels(options.sequence)[0][rows] + names * which
    return some_rows(table, options, rows, replaced)


@dataclass(frozen=True, eq=False)
class _Outcome:
    """How the draws of one column become its cells."""

    name: str
    law: Distribution
    real: Array  # the whole column
    present: Array  # for each simulated row
    step: float = 0.0  # of the grid that it is rounded to
    origin: float = 0.0
    levels: Array | None = None  # a real cell of each

    @classmethod
    def of(cls, name: str, law: Distribution, rows: Rows, simulated: Array) -> "_Outcome":
        table = rows.table
        if isinstance(law, Levels):
            (codes, names), cells = table.labels(name), table.cells(name)
            seen, firsts = np.unique(codes, return_index=True)
            row_of, code_of = dict(zip(seen.tolist(), firsts, strict=True)), positions(names)
            levels = cells[[row_of[code_of[own]] if own in code_of else 0 for own in law.levels]]
            return cls(name, law, cells, codes[simulated] >= 0, levels=levels)
        matrix, real = Matrix.standardised(rows, plain_terms([name])), table.numbers(name)
        grid, scale = grid_of(matrix, 0), float(matrix.scales[0])
        step = 0.0 if isinstance(law, Numeric) and law.discrete else grid.step * scale
        return cls(name, law, real, ~np.isnan(real[simulated]), step, grid.origin * scale + matrix.centres[0])

    def rounded(self, drawn: Array) -> Array:
        """A value that would be rounded onto an end of its range, or past it, goes a step the other way."""
        if not self.step or not isinstance(self.law, Numeric):
            return drawn
        values = self.origin + self.step * np.rint((drawn - self.origin) / self.step)
        if (ends := self.law.support) == Numeric.support:
            return values
        slack = 1e-6 * self.step
        values += self.step * (1.0 * (values < ends[0] + slack) - (values > ends[1] - slack))
        return np.where(drawn == 0, 0.0, values) if self.law.has_zero_mass else values

    def column(self, values: Array, simulated: Array) -> Array:
        column, values = self.real.copy(), values[self.present]
        column[simulated[self.present]] = (
            values if self.levels is None else self.levels[values.astype(np.intp)]
        )
        return column


@dataclass(frozen=True, eq=False)
class Replicates:
    rows: Rows  # the real ones, with any counts written out
    replay: Replay
    outcomes: list[_Outcome]
    columns: Mapping[str, object]  # all that the model reads
    tallied: bool  # whether equal rows are to be counted together again
    seed: int

    @classmethod
    def of(cls, fitted: FittedModel, real: Rows, rows: Rows, seed: int) -> "Replicates":
        """`rows` are the `real` ones, or those written out."""
        replay, design = Replay.of(fitted, fitted.decode(rows.table, "initial")), fitted.design
        if rows.known is not None and not design.chain:
            replay = replace(replay, labels=rows.known[replay.places])
        simulated = rows.pick(np.arange(rows.table.rows))[replay.places]
        outcomes = [
            _Outcome.of(name, law, rows, simulated)
            for law in replay.process.distributions
            for name in law.columns
        ]
        columns = {name: rows.table.source(name) for name in design.columns}
        return cls(rows, replay, outcomes, columns, rows is not real and not design.ordered, seed)

    @cached_property
    def _simulated(self) -> Array:
        """The table rows that are simulated."""
        return self.rows.pick(np.arange(self.rows.table.rows))[self.replay.places]

    def _paths(self, batch: int, paths: int) -> tuple[Array, Array]:
        """paths × outcomes × steps, rounded and with inf for a gap, and the states, paths × steps."""
        count = len(self._simulated)
        values, states = np.empty((paths, len(self.outcomes), count)), np.empty((paths, count), np.int64)
        key = np.random.SeedSequence([self.seed, self.replay.process.components, batch]).generate_state(1)
        for span, components, _, drawn in simulate(self.replay, count, paths, int(key[0])):
            values[:, :, span], states[:, span] = drawn.transpose(2, 0, 1), components.T
        if not (np.abs(values) <= LARGEST).all():
            raise FitError(
                "A fit runs away when it is fed its own outputs, so it has no replicates. Try 'cv'."
            )
        for d, own in enumerate(self.outcomes):
            values[:, d] = np.where(own.present, own.rounded(values[:, d]), np.inf)
        return values, states

    @cached_property
    def _batch(self) -> Callable[[int], tuple[Array, Array]]:
        """A small table's replicates are simulated many at a time, which costs hardly more than one."""
        return lru_cache(2)(partial(self._paths, paths=STRIP))

    def draw(self, number: int) -> Rows:
        is_small = len(self._simulated) * len(self.outcomes) <= _MOST_BATCHED_CELLS
        batch, path = divmod(number, STRIP if is_small else 1)
        values, states = (own[path] for own in (self._batch(batch) if is_small else self._paths(batch, 1)))
        real, columns = self.rows, dict(self.columns)
        for own, line in zip(self.outcomes, values, strict=True):
            columns[own.name] = own.column(line, self._simulated)
        table = Table(columns, replace(real.table.layout, index=())).coded(real.table.coding)
        if real.known is None:  # the same rows count, so their weights and slots stand
            rows = sharing_caches(real, table=table)
        else:
            rows = replace(real, table=table, known=self._labels(real.known, states))
        return self._tally(rows, values) if self.tallied else rows

    def _labels(self, real: Array, states: Array) -> Array:
        """A replicate's labels, on the rows that have `real` ones. In a mixture those rows were drawn from
        their own component, and so keep their label."""
        known = np.full_like(real, UNKNOWN)
        places = self.replay.places
        drawn = self.replay.process.states.owners[states]
        known[places] = np.where((real[places] != UNKNOWN) & (drawn < self.rows.levels), drawn, UNKNOWN)
        return known

    def _tally(self, rows: Rows, values: Array) -> Rows:
        """Equal rows counted together, so that a replicate of a table of counts is as quick to fit."""
        places = self.replay.places
        marks = [own[places] for own in (rows.known, rows.skipped) if own is not None]
        key = np.vstack([values, self.replay.variables, *marks])
        order = np.lexsort(key)
        firsts = np.flatnonzero(np.append(True, (key[:, order[1:]] != key[:, order[:-1]]).any(axis=0)))
        assert rows.row_weights is not None
        counts, chosen = np.add.reduceat(rows.row_weights[places[order]], firsts), places[order[firsts]]
        ascending = np.argsort(chosen)
        return replace(rows.subset(chosen[ascending]), row_weights=counts[ascending], sampled=False)
