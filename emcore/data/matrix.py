"""Terms evaluated on rows, standardised, and laid out for the kernels."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from emcore import threads
from emcore.arrays import Array, Statistics
from emcore.data.cells import LARGEST
from emcore.data.rows import Rows
from emcore.data.slots import new_slots
from emcore.data.terms import Term, evaluate, term_name
from emcore.errors import InputError
from emcore.kernels.columns import rescale, summarise
from emcore.kernels.simd import aligned

_CELLS_A_TASK = 2**19


def _cells(rows: Rows, term: Term, less: Mapping[str, str]) -> Array:
    cells = evaluate(term, rows.numbers, rows.table.coding)
    return cells - rows.numbers(less[name]) if less and (name := term_name(term)) in less else cells


def _as_they_are(rows: Rows, terms: Sequence[Term]) -> Array | None:
    """By slot, if the terms are whole columns that the table has side by side. It may not be a copy."""
    if type(rows) is not Rows:  # a subclass may read its numbers differently
        return None
    names = [term[0].column for term in terms if len(term) == 1 and term[0][1:] == (0,)]
    if len(names) < len(terms) or rows.positions is not None or rows.series.order is not None:
        return None
    if (stacked := rows.table.stacked(names)) is None or rows.opens is None:
        return stacked
    return rows.lay(stacked, out=new_slots(len(names), rows.width))


def _summaries(terms: Sequence[Term], less: Mapping[str, str], rows: Rows) -> list[Array]:
    """One terms×5 array: the weight of each term's cells, and what `summarise` gives."""
    lines = (rows.lay(_cells(rows, term, less), np.nan) for term in terms)
    return [np.array([(rows.weights @ (own == own), *summarise(own, rows.weights)) for own in lines])]


def _pooled(summaries: Sequence[Array]) -> Array:
    """terms×4: what `summarise` would give for all the partitions together."""
    masses, means, deviations, least, greatest = np.transpose(summaries)
    shares = masses / masses.sum(axis=1, keepdims=True)
    mean = (shares * np.nan_to_num(means)).sum(axis=1)
    squares = np.nan_to_num(deviations**2 + (means - mean[:, None]) ** 2)
    return np.transpose(
        [mean, np.sqrt((shares * squares).sum(axis=1)), least.min(axis=1), greatest.max(axis=1)]
    )


@dataclass(frozen=True, eq=False)
class Matrix:
    """values[j] = (terms[j] - centres[j]) / scales[j], by slot, with 0 for a missing cell."""

    rows: Rows
    terms: Sequence[Term]
    centres: Array
    scales: Array
    values: Array
    missing: dict[int, Array]  # for each line that has missing cells, which slots
    constant: Array
    less: Mapping[str, str]  # for a term's name, a column that is subtracted from it: a target's offset

    @classmethod
    def standardised(
        cls,
        rows: Rows,
        terms: Sequence[Term],
        centred: Sequence[bool] | bool = True,
        less: Mapping[str, str] | None = None,
    ) -> "Matrix":
        """Lines of mean 0 and variance 1 or, where not `centred`, of mean square 1."""
        unknown = np.full(len(terms), np.nan)
        return cls._load(rows, terms, np.where(centred, unknown, 0.0), unknown, less or {})

    @classmethod
    def raw(
        cls,
        rows: Rows,
        terms: Sequence[Term],
        centres: Mapping[str, float] | None = None,
        less: Mapping[str, str] | None = None,
    ) -> "Matrix":
        """In the data's units, less any `centres` by name."""
        size = len(terms)
        if not (centres or less) and (values := _as_they_are(rows, terms)) is not None:
            return cls(rows, terms, np.zeros(size), np.ones(size), values, {}, np.zeros(size, bool), {})
        given = np.array([centres.get(term_name(own), 0.0) for own in terms]) if centres else np.zeros(size)
        return cls._load(rows, terms, given, np.ones(size), less or {})

    def on(self, rows: Rows) -> "Matrix":
        """The same terms in the same units, on other rows."""
        return self._load(rows, self.terms, self.centres, self.scales, self.less)

    def total(self, function: Callable[["Matrix"], Statistics]) -> Statistics:
        """`function(self)` or, on an excerpt, its sum over the partitions of the whole."""
        if self.rows.whole is None:
            return function(self)
        units = self.terms, self.centres, self.scales, self.less
        return self.rows.total(lambda rows: function(Matrix._load(rows, *units)))

    @classmethod
    def _load(
        cls, rows: Rows, terms: Sequence[Term], centres: Array, scales: Array, less: Mapping[str, str]
    ) -> "Matrix":
        """Centres and scales that are NaN are taken from the data."""
        matrix = cls(
            rows,
            terms,
            centres,
            scales,
            aligned(len(terms), rows.width),
            {},
            np.zeros(len(terms), bool),
            less,
        )
        size = max(1, _CELLS_A_TASK // rows.width)
        groups = [range(first, min(first + size, len(terms))) for first in range(0, len(terms), size)]
        if rows.whole and np.isnan(scales).any():
            for j, summary in enumerate(_pooled(rows.total(partial(_summaries, terms, less)))):
                matrix._measure(j, *summary)

        def load(group: range) -> None:
            for j in group:
                matrix._load_line(j)

        threads.each(load, groups)
        return matrix

    def _load_line(self, j: int) -> None:
        cells = _cells(self.rows, self.terms[j], self.less)
        line = self.rows.lay(cells, np.nan, self.values[j])
        if np.isnan(self.scales[j]):
            self._measure(j, *summarise(line, self.rows.weights))
        has_gaps = rescale(line, self.centres[j], self.scales[j]) > self.rows.width - self.rows.count
        if has_gaps or (self.rows.gappy and self.names[j] in self.rows.gappy):
            self.missing[j] = self.rows.lay(np.isnan(cells), False, np.empty(self.rows.width, bool))

    def _measure(self, j: int, mean: float, deviation: float, least: float, greatest: float) -> None:
        size = max(abs(least), abs(greatest))
        if least <= greatest and size > 0 and not 1 / LARGEST < size <= LARGEST:
            name = term_name(self.terms[j])
            raise InputError(
                f"The values of {name!r} reach {size:.3g}, which cannot be squared. Rescale it.", "data"
            )
        self.constant[j] = not greatest - least > 1e-15 * size
        if np.isnan(self.centres[j]):
            self.centres[j] = 0.0 if np.isnan(mean) else mean
        scale = np.hypot(0.0 if self.constant[j] else deviation, mean - self.centres[j])
        self.scales[j] = scale if scale > 0 else 1.0

    @threads.cached
    def names(self) -> list[str]:
        return [term_name(term) for term in self.terms]

    def without(self, dropped: Sequence[int]) -> "Matrix":
        """Leaves lines out by moving the others up, so this matrix may not be used afterwards."""
        if not len(dropped):
            return self
        kept = sorted(set(range(len(self.terms))).difference(dropped))
        for new, old in enumerate(kept):
            self.values[new] = self.values[old]
        return replace(
            self,
            terms=[self.terms[j] for j in kept],
            centres=self.centres[kept],
            scales=self.scales[kept],
            values=self.values[: len(kept)],
            missing={new: self.missing[old] for new, old in enumerate(kept) if old in self.missing},
            constant=self.constant[kept],
        )

    def leading(self, size: int) -> "Matrix":
        """A view of the first lines."""
        parts = {
            name: vars(self)[name][:size] for name in ("terms", "centres", "scales", "values", "constant")
        }
        return replace(self, missing={j: own for j, own in self.missing.items() if j < size}, **parts)

    def with_gaps(self) -> Array:
        """A copy of the values, with NaN for a missing cell."""
        values = self.values.copy()
        for j, slots in self.missing.items():
            values[j, slots] = np.nan
        return values

    def observed(self, j: int) -> Array:
        """By slot, whether line j has a value in a row that counts."""
        counts = self.rows.weights > 0
        return counts & ~self.missing[j] if j in self.missing else counts

    def coefficients_in_data_units(self, coefficients: Array) -> Array:
        """For coefficients (…×(1+P), the intercept first) of the first P lines."""
        terms = coefficients.shape[-1] - 1
        slopes = coefficients[..., 1:] / self.scales[:terms]
        return np.concatenate([coefficients[..., :1] - slopes @ self.centres[:terms, None], slopes], axis=-1)

    def coefficients_in_standard_units(self, coefficients: Array) -> Array:
        terms, slopes = coefficients.shape[-1] - 1, coefficients[..., 1:]
        intercepts = coefficients[..., :1] + slopes @ self.centres[:terms, None]
        return np.concatenate([intercepts, slopes * self.scales[:terms]], axis=-1)
