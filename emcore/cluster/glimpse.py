"""The two looks at a Dask frame before a fit: at what its columns hold, and at the rows of a design.

Each brings back rows at random and witnesses of all that is rare, so that the checks and measurements of a
table in memory, run on those rows, come out as they would on all.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from emcore.arrays import Array, added
from emcore.cluster.claims import Spans, first_where, level_witnesses, number_witnesses
from emcore.cluster.excerpt import Claims, Excerpt
from emcore.cluster.partition import Partition
from emcore.cluster.partitions import Partitions
from emcore.cluster.series import check_series, refuse_split_series, series_names
from emcore.cluster.whole import FrameRows, Recipe
from emcore.data.defaults import NUMERIC
from emcore.data.rows import Rows
from emcore.data.series import Series
from emcore.data.terms import Variable
from emcore.data.weights import WeightKind, common_factor, weight_sums
from emcore.data.whole import Census
from emcore.errors import InputError
from emcore.families.categorical import MOST_LEVELS
from emcore.model.arrangement import Glimpse, arranged
from emcore.model.design import Design
from emcore.notes import Note
from emcore.options import Options

MOST_ROWS, _MOST_CELLS = 2**16, 2**22
"""That are drawn for an excerpt. A frame that has no more is fitted in memory."""
_ROWS_FOR_EACH_COLUMN = 10


def _model_columns(options: Options) -> set[str]:
    """The columns that the model names, directly or by a lag."""
    model = options.mixture
    named = {*model.named_columns(), *model.switches.predictors, *(name for name, _ in model.needs().inputs)}
    return named | {Variable.parse(name, ()).column for name in named}


def columns_to_read(frame: Any, options: Options) -> list[Any]:
    """Without `time`, any column that is no number may hold dates, which show a series to be out of order."""
    roles = {options.sequence, options.time, options.weights, options.labels}
    named = {name.casefold() for name in _model_columns(options) | roles if name is not None}
    seeks_dates = options.mixture.switching is not None and options.time is None

    def is_read(name: str, dtype: Any) -> bool:
        by_default = options.mixture.chooses_columns() and name not in options.keep
        return name.casefold() in named or by_default or (seeks_dates and dtype.kind in "OM")

    return [name for name, dtype in frame.dtypes.items() if is_read(str(name), dtype)] or [*frame.columns]


def _first_look(options: Options, share: float, partition: Partition) -> Excerpt:
    table, named = partition.table, _model_columns(options)
    rows = Rows(table, Series.of(table, None), 1)
    rng, everyone = np.random.default_rng(partition.place.number), np.ones(table.rows, bool)
    claims = [Spans.of_length(rows, 1).drawn(everyone, share, rng)]
    with_levels = {*options.mixture.needs().levels, *(options.mixture.switches.levels or ())}
    read = {str(name).casefold() for name in partition.frame.columns}
    for name in (*table.layout.index, *(own for own in table.names if own.casefold() in read)):
        source = table.source(name)
        is_numeric = source.dtype.kind in "fiubm" or (source.dtype == object and table.kind(name) in NUMERIC)
        with suppress(InputError):  # only a column that the model reads must be sound
            if share < 1 and is_numeric and name not in with_levels:
                claims += number_witnesses(name, table.numbers(name), None)
            elif share < 1 and name in named:
                claims += level_witnesses(name, *table.labels(name), None)
        claims.append(first_where(f"cell in {name}", np.asarray(pd.notna(source))))
    return Excerpt.of(partition, rows, claims)


def _witnesses(recipe: Recipe, rows: Rows, counted: Array) -> Iterator[Claims]:
    design, options, table = recipe.design, recipe.options, rows.table
    yield first_where("counted", counted)
    among = None if counted.all() else counted
    numbers = [*design.needs.numbers, *filter(None, [options.weights])]
    for own in dict.fromkeys([*map(Variable, numbers), *design.inputs]):
        if own.column not in design.levels:
            yield from number_witnesses(own.name, rows.numbers(*own), among)
    labels = [*design.needs.labels, *filter(None, [options.labels])]
    for own in [*map(Variable, labels), *(own for own in design.inputs if own.column in design.levels)]:
        codes, levels = table.labels(own.column)
        yield from level_witnesses(own.name, rows.pick(codes, own.lag), levels, among)
        yield first_where(f"gap in {own.name}", rows.pick(codes, own.lag) < 0)


class _Tally(NamedTuple):
    """What one partition holds, with its weights unscaled."""

    census: Census
    weight_sums: tuple[float, float, float]
    gappy: list[str]
    series: pd.Index
    notes: list[Note]


def _second_look(recipe: Recipe, share: float, partition: Partition) -> tuple[Excerpt, list[_Tally]]:
    """A partition's excerpt and tally. It draws `share` times its rows, from among those that count."""
    design, options, table = recipe.design, recipe.options, partition.table
    rows, notes = arranged(table, design, options.sequence, options.time)
    rows, rng = recipe.finished(rows), np.random.default_rng(partition.place.number)
    counted = rows.weights[rows.slots] > 0
    drawn = Spans.of_length(rows, recipe.stretch).drawn(
        counted, share * table.rows / max(rows.effective, 1), rng
    )
    weights = np.empty(0) if rows.row_weights is None else rows.row_weights
    tally = _Tally(
        Census(rows.observations, rows.effective, rows.effective_units, rows.skipped_count),
        weight_sums(weights if rows.repeats is None or not len(weights) else weights[~rows.repeats]),
        [name for name in design.needs.numbers if table.missing(name) is not None],
        series_names(table, options.sequence if design.ordered else None),
        notes,
    )
    return Excerpt.of(partition, rows, [drawn, *_witnesses(recipe, rows, counted)], design.presample), [tally]


def _merged_looks(looks: list[tuple[Excerpt, list[_Tally]]]) -> tuple[Excerpt, list[_Tally]]:
    return Excerpt.merged([own[0] for own in looks]), [tally for own in looks for tally in own[1]]


class FrameGlimpse(Glimpse):
    _partitions: Partitions
    _options: Options
    _share: float  # of the rows, that an excerpt draws

    @classmethod
    def of(cls, partitions: Partitions, options: Options) -> "FrameGlimpse":
        columns = partitions.columns_read
        size = max(min(MOST_ROWS, _MOST_CELLS // columns), _ROWS_FOR_EACH_COLUMN * columns)
        share = size / partitions.schema.rows
        excerpt = partitions.reduce(partial(_first_look, options, share), Excerpt.merged)
        table = excerpt.table(partitions.schema)
        glimpse = cls(
            {name: table.source(name) for name in (*table.names, *table.layout.index)}, table.layout
        )
        glimpse._partitions, glimpse._options, glimpse._share = partitions, options, share
        return glimpse

    def excerpt(self, design: Design, kind: WeightKind | None) -> tuple[Rows, list[Note]] | None:
        partitions, options = self._partitions, self._options
        if self._share >= 1:
            if design.ordered:  # so that a trial on few rows shows what many would meet
                check_series(partitions, options.sequence)
            return None
        self._check_levels(design)
        partitions.keep_within_room(self._row_bytes(design))
        recipe = Recipe(design, options)
        excerpt, tallies = partitions.reduce(partial(_second_look, recipe, self._share), _merged_looks)
        if design.ordered:
            refuse_split_series(partitions, [own.series for own in tallies], options.sequence)
        factor = 1.0 if kind is None else common_factor([own.weight_sums for own in tallies], kind)
        recipe = Recipe(design, options, factor, frozenset(name for own in tallies for name in own.gappy))
        observations, *counts = reduce(added, (own.census for own in tallies))
        census = Census(factor * observations, *counts)
        smallest = excerpt.under(excerpt.claims[excerpt.claims["reason"].isin(["first", "counted"])])
        rows = replace(
            recipe.excerpt_rows(excerpt, partitions.schema),
            whole=FrameRows(partitions, recipe, census, smallest),
        )
        return rows, next((own.notes for own in tallies if own.notes), [])

    def _check_levels(self, design: Design) -> None:
        """Refuse a text predictor with more levels than the witnesses can hold."""
        for name, levels in design.levels.items():
            if len(levels) > MOST_LEVELS:
                message = f"The predictor {name!r} has over {MOST_LEVELS:,} levels. Group them into fewer."
                raise InputError(message, "data", "columns", name)

    def _row_bytes(self, design: Design) -> float:
        """The bytes that a worker holds for each row while it keeps a partition prepared."""
        spec, components = design.spec, design.spec.sizes[-1]
        family = spec.footprint(self, self._options.roles, self._options.settings)
        regime = spec.switches.regime.footprint(components, 1 + len(design.gating_terms))
        return 8 * (family.row_numbers + regime.row_numbers + 1 + 2 * len(self._options.roles))
