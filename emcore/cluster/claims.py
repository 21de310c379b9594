"""Which of a partition's rows go into an excerpt: some at random, and witnesses of all that is rare."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from emcore.arrays import Array
from emcore.cluster.excerpt import Claims
from emcore.data.rows import UNKNOWN, Rows
from emcore.families.categorical import MOST_LEVELS

_FEW_VALUES = 100
"""A numeric column with no more values than this shows them all, since its rounding is read from them."""
_ROWS_OF_A_LEVEL = 3
"""So that a column with many rare levels does not look like one of ids."""
_LABELS_IN_A_SAMPLE = 40


def _row(reason: str, row: int, rank: float) -> Claims:
    return Claims(reason, np.array([row]), np.array([row + 1]), rank, most=1)


def first_where(reason: str, wanted: Array) -> Claims:
    starts = np.flatnonzero(wanted)[:1]
    return Claims(reason, starts, starts + 1, most=1)


def _firsts_of_each(codes: Array, count: int) -> Array:
    """The positions of the first `count` rows that have each code. Missing cells, coded -1, have none."""
    places = pd.Series(codes).groupby(codes, sort=False).head(count).index.to_numpy()
    return places[codes[places] >= 0]


def number_witnesses(name: str, values: Array, counted: Array | None) -> Iterator[Claims]:
    """Claims on a column's rare rows: its extremes, its least value above 0, a gap, the value farthest from a
    whole number and, if the values are few, each of them."""
    gaps = np.isnan(values)
    yield first_where(f"gap in {name}", gaps)
    if counted is not None:
        yield first_where(f"gap that counts in {name}", gaps & counted)
        gaps |= ~counted
    if not len(places := np.flatnonzero(~gaps)):
        return
    values = values[places] if len(places) < len(values) else values
    low, high = values.argmin(), values.argmax()
    yield _row(f"least {name}", places[low], values[low])
    yield _row(f"greatest {name}", places[high], -values[high])
    if values[high] > 0 and values[low] >= 0:
        low = low if values[low] else np.where(values > 0, values, np.inf).argmin()
        yield _row(f"least positive {name}", places[low], values[low])
    fractions = np.abs(values - np.rint(values))
    yield _row(f"fraction in {name}", places[fractions.argmax()], -fractions.max())
    if len(np.unique(values[:: 1 + len(values) // (20 * _FEW_VALUES)])) <= _FEW_VALUES:
        firsts = np.flatnonzero(~pd.Series(values).duplicated())[: _FEW_VALUES + 1]
        starts, levels = places[firsts], values[firsts].astype(str).astype(object)
        yield Claims(f"value of {name}", starts, starts + 1, 0.0, _FEW_VALUES + 1, levels, 1)


def level_witnesses(
    name: str, codes: Array, levels: Sequence[str], counted: Array | None
) -> Iterator[Claims]:
    """Claims on a gap and on each level. Past `MOST_LEVELS`, on enough to show that there are more."""
    most = _ROWS_OF_A_LEVEL * (MOST_LEVELS + 1)
    yield first_where(f"gap that counts in {name}", codes < 0 if counted is None else (codes < 0) & counted)
    starts = _firsts_of_each(codes if counted is None else np.where(counted, codes, -1), _ROWS_OF_A_LEVEL)[
        :most
    ]
    named = np.array(levels, object)[codes[starts]]
    yield Claims(f"level of {name}", starts, starts + 1, 0.0, most, named, _ROWS_OF_A_LEVEL)


class Spans(NamedTuple):
    """What a sample takes or leaves as one: single rows, stretches of a chain, or series of a panel."""

    edges: Array  # where each begins, among all the rows
    starts: Array  # of the part of it that is taken
    stops: Array

    @classmethod
    def of_length(cls, rows: Rows, length: int) -> "Spans":
        starts = np.arange(0, rows.count, length)
        return cls(starts, starts, np.minimum(starts + length, rows.count))

    @classmethod
    def of_series(cls, rows: Rows, longest: int, rng: np.random.Generator) -> "Spans":
        """A span for each series. Of one longer than `longest`, only a random stretch is taken."""
        assert rows.opens is not None
        edges = np.flatnonzero(rows.opens)
        lengths = np.diff(edges, append=rows.count)
        starts = edges + rng.integers(np.maximum(lengths - longest, 0) + 1)
        return cls(edges, starts, starts + np.minimum(lengths, longest))

    def _reduced(self, operation: np.ufunc, values: Array) -> Array:
        return values if len(self.edges) == len(values) else operation.reduceat(values, self.edges)

    def drawn(self, counted: Array, share: float, rng: np.random.Generator) -> Claims:
        """Claims on this share of the spans that count, spread evenly, since rows are often sorted."""
        usable = np.flatnonzero(self._reduced(np.logical_or, counted))
        if share < 1:
            count = int(share * len(usable) + rng.random())
            usable = usable[((np.arange(count) + rng.random(count)) / count * len(usable)).astype(np.intp)]
        return Claims("drawn", self.starts[usable], self.stops[usable])

    def worst(self, row_terms: Array, most: int) -> Claims:
        terms = self._reduced(np.minimum, row_terms)
        lowest = np.argpartition(terms, most)[:most] if most < len(terms) else np.arange(len(terms))
        lowest = lowest[terms[lowest] < np.inf]
        return Claims("worst", self.starts[lowest], self.stops[lowest], terms[lowest], most)

    def labelled(self, known: Array, counted: Array) -> Claims:
        """Claims on enough spans of each label to tell its component from the others."""
        labels = self._reduced(np.maximum, np.where(counted, known, UNKNOWN))
        firsts = _firsts_of_each(labels, _LABELS_IN_A_SAMPLE)
        return Claims("label", self.starts[firsts], self.stops[firsts])._replace(
            levels=labels[firsts].astype(str).astype(object), most_of_a_level=_LABELS_IN_A_SAMPLE
        )
