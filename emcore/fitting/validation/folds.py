"""Which rows each fold holds out, and which it trains on."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from emcore.arrays import Array
from emcore.data.cells import declared_kind, is_arrow
from emcore.data.order import in_time_order
from emcore.data.series import Series
from emcore.data.table import Table
from emcore.data.terms import Variable
from emcore.data.weights import WeightKind, scaled, weight_kind
from emcore.errors import InputError
from emcore.options import Options

FOLDS = 5
"""By default. With at least so many series, a fold holds whole ones."""
_NEVER = -1
"""The fold of a row that is always trained on."""


class Split(NamedTuple):
    """One fold's use of the table. Each field has an entry for every row."""

    training: Array  # its weight in the fit
    held_out: Array  # its weight in the score
    read: Array  # whether the prediction that gives the score reads it


@dataclass(frozen=True, eq=False)
class Folds:
    """Rows, or whole series, are the units that are dealt out at random."""

    count: int
    places: Array  # each row's fold
    units: Array  # each row's unit
    weights: Array  # each row's
    kind: WeightKind | None
    seed: int
    repeats: Array | None = None
    """Where a weight is that of a whole series: the rows that only repeat it."""
    forward: bool = False
    """Whether the folds are instead stretches of time, each trained on all that comes before it."""

    @classmethod
    def of(cls, table: Table, options: Options, ordered: bool) -> "Folds":
        count, kind, weights = options.folds or FOLDS, None, np.ones(table.rows)
        if options.weights is not None:
            kind = weight_kind(table, options.weights, options.weight_kind)
            weights = table.numbers(options.weights)
        series = Series.of(table, options.sequence)
        if len(series.names) >= min(count, FOLDS):
            units, noun = table.labels(str(options.sequence))[0], "series"
        elif ordered:
            places = _forward(in_time_order(table, options.sequence, options.time)[0], count)
            return cls(count, places, np.arange(table.rows), weights, kind, options.seed, forward=True)
        else:
            units, noun = np.arange(table.rows), "rows"
        sizes = np.bincount(units, weights > 0)
        if not (kind == "counts" and weights.max() > 1):
            _require(count, int(np.count_nonzero(sizes)), noun)
        places = _dealt(sizes, count, np.random.default_rng([options.seed, 0]))[units]
        if options.labels is not None:
            places = _keeping_labels(
                places, units, np.where(weights > 0, table.labels(options.labels)[0], -1)
            )
        repeats = None
        if ordered and kind:
            repeats = np.ones(table.rows, bool)
            repeats[series.table_rows(series.bounds[:-1])] = False
        return cls(count, places, units, weights, kind, options.seed, repeats)

    def split(self, fold: int) -> Split:
        own = self.places == fold
        if self.forward:
            return Split(self.weights * (self.places < fold), self.weights * own, self.places <= fold)
        held_out = self._held_out_counts(fold) if self.kind == "counts" else self.weights * own
        training = self.weights - held_out
        if self.kind == "relative":
            held_out = scaled(self.weights, self.kind, self.repeats) * own
        return Split(training, held_out, held_out > 0)

    def _held_out_counts(self, fold: int) -> Array:
        """The part of each count that this fold holds out. Of the units that a count stands for, the first
        has the row's fold, and the others draw theirs."""
        extra = np.where(self.places == _NEVER, 0.0, np.maximum(np.floor(self.weights) - 1, 0))
        left, rng = np.zeros(self.units.max() + 1, np.int64), np.random.default_rng([self.seed, 1])
        np.maximum.at(left, self.units, extra.astype(np.int64))
        for earlier in range(fold + 1):
            drawn = rng.binomial(left, 1 / (self.count - earlier))
            left -= drawn
        return (self.weights - extra) * (self.places == fold) + np.minimum(drawn[self.units], extra)


def _require(count: int, units: int, noun: str) -> None:
    if count > units:
        raise InputError(f"{count} folds need as many {noun}, and there are {units}.", "folds")


def _dealt(sizes: Array, count: int, rng: np.random.Generator) -> Array:
    """Each unit's fold. The largest are dealt first, so that folds are of about one size."""
    order, places = rng.permutation(len(sizes)), np.empty(len(sizes), np.intp)
    places[order[np.argsort(-sizes[order], kind="stable")]] = np.arange(len(sizes)) % count
    return places


def _keeping_labels(places: Array, units: Array, labels: Array) -> Array:
    """The folds, but a label that lies in one alone is never held out: its component would go missing."""
    known, places = labels >= 0, places.copy()
    first, last = np.full(labels.max() + 1, np.inf), np.full(labels.max() + 1, -np.inf)
    np.minimum.at(first, labels[known], places[known])
    np.maximum.at(last, labels[known], places[known])
    places[np.isin(units, units[known & (first == last)[labels]])] = _NEVER
    return places


def _forward(series: Series, count: int) -> Array:
    """Each row's fold in time. The first half of a series is always trained on, and the second is cut up."""
    lengths = np.diff(series.bounds)
    _require(count, int(lengths.max()) // 2, "rows in the second half of a series")
    later = np.repeat(lengths // 2, lengths)
    ages = series.ages() - np.repeat(lengths, lengths) + later
    places = np.empty(len(ages), np.intp)
    places[series.table_rows(np.arange(len(ages)))] = np.where(
        ages < 0, _NEVER, ages * count // np.maximum(later, 1)
    )
    return places


def some_rows(table: Table, options: Options, rows: Array, replaced: dict[str, Array]) -> Table:
    """These rows of the columns that the options name, but for the `replaced` ones. Levels keep an order that
    was declared."""
    names = sorted({Variable.parse(name, table).column for name in options.named_columns})

    def taken(name: str) -> object:
        source = table.source(name)
        if is_arrow(source):
            return source.take(rows)
        is_category = declared_kind(source) == "category"
        return getattr(source, "iloc", source)[rows] if is_category else table.cells(name)[rows]

    columns = {name: taken(name) for name in names if name not in replaced} | replaced
    index = tuple(name for name in table.layout.index if name in columns)
    return Table(columns, replace(table.layout, unnamed=False, omitted=None, index=index))
