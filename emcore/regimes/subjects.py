"""The subjects of a panel: which rows each has, what must be constant in it, and subsamples of them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from emcore.arrays import Array
from emcore.data.rows import UNKNOWN, Rows
from emcore.data.terms import Factor, Variable
from emcore.errors import InputError
from emcore.kernels.subjects import add_by_subject

FEWEST_SUBJECTS = 200
"""A subsample takes only a stretch of each long series, so as to have this many."""


@dataclass(frozen=True, eq=False)
class Subjects:
    rows: Rows
    predictors: Sequence[Factor] = ()  # of the class

    @classmethod
    def checked(cls, rows: Rows, predictors: Sequence[Factor] = ()) -> "Subjects":
        rows.total(lambda own: cls(own, predictors)._check())
        return cls(rows, predictors)

    @property
    def count(self) -> int:
        return len(self.rows.firsts)

    @cached_property
    def owners(self) -> Array:
        """By slot, the subject; -1 for padding."""
        return self.rows.lay(self.rows.members, -1, np.empty(self.rows.width, np.int32))

    @cached_property
    def in_chunks(self) -> list[slice]:
        """For each chunk, the subjects that have rows in it."""
        members, last = self.rows.members, self.rows.count - 1
        if last < 0:  # a partition whose series are all shorter than their lags
            return [slice(0, 0)]
        edges = ((min(own.start, last), min(own.stop - 1, last)) for own in self.rows.chunks)
        return [slice(int(members[first]), int(members[last]) + 1) for first, last in edges]

    @cached_property
    def counted(self) -> Array:
        """By slot, 1 for a row that has its subject's weight, and 0 for the others."""
        return 1.0 * (self.rows.regime_weights > 0)

    def _first_with(self, wanted: Array) -> Array:
        """Each subject's first such row or, if it has none, its first row."""
        index = np.where(wanted, np.arange(self.rows.count), self.rows.count)
        found = np.minimum.reduceat(index, self.rows.firsts)
        return np.where(found < self.rows.count, found, self.rows.firsts)

    @cached_property
    def heads(self) -> Rows:
        """A row for each subject, which has its weight and, if any row does, its predictors."""
        rows = self.rows
        weights = np.maximum.reduceat(rows.regime_weights[rows.slots], self.rows.firsts)
        lacking = rows.lacking((own.column, own.lag) for own in self.predictors)
        chosen = self.rows.firsts if lacking is None else self._first_with(~lacking)
        bare = Rows(rows.table, rows.series, 1 + len(self.predictors), rows.positions)
        return replace(bare.subset(chosen), row_weights=weights)

    def sums(self, values: Array) -> Array:
        """From lines × the slots of the rows to lines × those of the `heads`."""
        sums = np.zeros((len(values), self.heads.width))
        add_by_subject(np.ascontiguousarray(values), self.owners, 0, sums)
        return sums

    def _check(self) -> None:
        rows = self.rows
        for column, lag in dict.fromkeys((own.column, own.lag) for own in self.predictors):
            what = f"{Variable(column, lag).name!r} predicts the class of a whole series, but it"
            self._require_constant(rows.numbers(column, lag), what, "model", "switching", "predictors")
        if rows.row_weights is not None:
            self._require_constant(
                rows.row_weights, "In a panel the weight is that of a series, but it", "weights"
            )
        if rows.known is not None:
            labels = np.where(rows.known == UNKNOWN, np.nan, rows.known)
            self._require_constant(labels, "In a panel a series has one component, but its label", "labels")

    def _require_constant(self, values: Array, what: str, *place: str) -> None:
        """Missing values aside."""
        rows, present = self.rows, ~np.isnan(values)
        first = self._first_with(present)[rows.members]
        if (differs := present & (values != values[first])).any():
            row, places = differs.argmax(), rows.pick(np.arange(rows.table.rows))
            one, other = (rows.table.layout.place(int(places[own])) for own in (first[row], row))
            raise InputError(f"{what} differs between {one} and {other} of one series.", *place)


def some_subjects(
    rows: Rows, size: int, rng: np.random.Generator, row_terms: Array | None, rare: Callable[[Array], Array]
) -> Rows:
    """About `size` rows. Subjects with the lowest `row_terms` are all taken, with a weight that makes up for
    that. So are those of the rows that `rare` adds to the drawn ones."""
    firsts, members = rows.firsts, rows.members
    lengths = np.diff(firsts, append=rows.count)
    counted = np.bincount(members, rows.weights[rows.slots] > 0)
    order = rng.permutation(np.flatnonzero(counted))
    most = np.ceil(size / min(len(order), FEWEST_SUBJECTS) * lengths / np.maximum(counted, 1))
    kept = np.minimum(lengths, most).astype(np.intp)
    drawn = order[: 1 + np.searchsorted((kept * counted / lengths)[order].cumsum(), size)]
    ages = np.arange(rows.count) - (firsts + rng.integers(lengths - kept + 1))[members]
    inside, emphasis = (ages >= 0) & (ages < kept[members]), np.zeros(len(firsts))
    emphasis[drawn] = 1.0
    if row_terms is not None:
        worst = np.minimum.reduceat(row_terms, firsts).argsort()[: len(drawn) // 20]
        emphasis[worst] = len(drawn) / len(order)
    emphasis[members[rare(np.flatnonzero(inside & (emphasis[members] > 0)))]] = 1.0
    chosen = np.flatnonzero(inside & (emphasis[members] > 0))
    return rows.subset(chosen, None if row_terms is None else emphasis[members[chosen]])
