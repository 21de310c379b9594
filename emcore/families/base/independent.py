"""Numeric columns that are independent within a component. Each parameter is components × columns."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, NamedTuple, Self

import numpy as np

from emcore.arrays import Array, Parameters, Statistics
from emcore.data.matrix import Matrix
from emcore.data.rows import Rows
from emcore.data.table import Table
from emcore.data.terms import plain_terms
from emcore.families.base.columns import ColumnFamily
from emcore.families.base.distributions import Numeric
from emcore.families.base.emission import Emission
from emcore.families.base.family import NUMBER_BYTES, Footprint, Settings, Taken
from emcore.families.base.law import Law
from emcore.families.base.skewed_laws import MOST_COUNT
from emcore.notes import listing
from emcore.parameters.given import Given
from emcore.parameters.quantities import Quantity, by_column


def no_count(cells: Array) -> Array:
    return (cells < 0) | (cells > np.floor(cells)) | (cells > MOST_COUNT)


def family_for(cells: Array) -> str:
    """A sentence that names a type that takes all these cells."""
    if (cells < 0).any():
        return "The type 'gaussian' takes any number."
    if not no_count(cells).any():
        return "The types 'poisson' and 'negative_binomial' take any count, and 'gaussian' any number."
    taken = "with `zero_inflated` take 0 and" if (cells == 0).any() else "take"
    return f"The types 'gamma' and 'lognormal' {taken} any number above 0, and 'gaussian' any number."


@dataclass(frozen=True, eq=False)
class IndependentEmission(Emission):
    matrix: Matrix  # in the data's units

    def on(self, rows: Rows) -> Self:
        return replace(self, rows=rows, matrix=self.matrix.on(rows))

    def shape(self, components: int) -> tuple[int, int]:
        return components, len(self.matrix.terms)

    @property
    def margin(self) -> float:
        """A rate or a probability up to this lies on its boundary: it expects next to no rows."""
        return 0.01 / max(self.rows.observations, 1e-300)

    @abstractmethod
    def column_means(self, parameters: Parameters) -> Array: ...

    def zero_chances(self, parameters: Parameters) -> Array | None:
        """The probability of exactly 0. None for a density."""
        return None

    def with_zeros(self, statistics: Statistics, weights: Array, parameters: Parameters) -> Statistics:
        """The statistics with cells of 0 added, of these weights (K×D). Needed only with `zero_chances`."""
        raise NotImplementedError

    @abstractmethod
    def stabilised(self) -> Array:
        """A new array of the values, on a scale where all components have about the same spread."""

    @cached_property
    def _features(self) -> Array:
        features = self.stabilised()
        for line, column in enumerate(features):
            observed = self.matrix.observed(line % len(self.matrix.terms))
            column[:] = np.where(observed, column - column[observed].mean(), 0.0) if observed.any() else 0.0
        return features / max(float(features.std()), 1e-9)

    def features(self) -> Array:
        return self._features

    def sort_key(self, parameters: Parameters, shares: Array) -> Array:
        return self.column_means(parameters)[:, 0]

    def imputed(self, parameters: Parameters, probabilities: Array) -> dict[str, Array]:
        means = self.column_means(parameters)
        return {self.matrix.names[j]: means[:, j] @ probabilities for j in sorted(self.matrix.missing)}

    def in_entries(self, mask: Array) -> str:
        """The start of a warning about some entries of a K×D parameter: "In component 0, column 'a'"."""
        components, columns = (np.unique(own).tolist() for own in np.nonzero(mask))
        names = [self.matrix.names[j] for j in columns]
        return f"In component {listing(components)}, column {listing(names)}"


def updated(best: Parameters, masses: Array, old: Parameters) -> Parameters:
    """The `best` values, but the `old` ones where a component has no cell of a column."""
    return {name: np.where(masses > 1e-50, own, old[name]) for name, own in best.items()}


class FittedColumns(NamedTuple):
    """What a family makes of a result. Its `Law` follows from these."""

    distribution: Numeric
    emission: Callable[[Rows], IndependentEmission]


class IndependentFamily(ColumnFamily):
    labels: ClassVar[Sequence[tuple[str, str]]]
    """Each key of its `parameters`, with its label in a table of estimates."""
    allowed: ClassVar[str]
    """Its range, as an error states it."""
    row_numbers: ClassVar[int] = 12
    """What it holds or makes for each cell."""

    @abstractmethod
    def outside(self, cells: Array) -> Array:
        """Which cells lie outside its range. A missing one does not."""

    @abstractmethod
    def for_fitting(self, rows: Rows) -> IndependentEmission: ...

    @abstractmethod
    def fitted(self, given: Given, shape: tuple[int, int]) -> FittedColumns:
        """The distribution and the emission that a result's `parameters` give. `shape` is K×D."""

    @property
    def names(self) -> list[str]:
        return self.columns or []

    def values(self, rows: Rows) -> Matrix:
        return Matrix.raw(rows, plain_terms(self.names))

    def advice(self, cells: Array) -> str:
        return family_for(cells)

    def _refused(self, cells: Array) -> Array:
        return self.outside(cells)

    def check(self, table: Table) -> None:
        for name in self.names:
            cells = table.numbers(name)
            if (wrong := self._refused(cells)).any():
                message = f"{self.allowed}, not {cells[wrong.argmax()]:.15g}. {self.advice(cells)}"
                raise table.cell_error(message, name, wrong.argmax())

    def _emission(self, rows: Rows) -> IndependentEmission:
        return self.for_fitting(rows)

    def _fitted(self, given: Given, shape: tuple[int, int]) -> FittedColumns:
        return self.fitted(given, shape)

    def _labels(self) -> Sequence[tuple[str, str]]:
        return self.labels

    def footprint(self, table: Table, taken: Taken, settings: Settings) -> Footprint:
        columns = len(self.likely_columns(table, taken))
        size = columns * len(self._labels())
        return Footprint(
            variables=columns,
            row_numbers=columns * (self.row_numbers + 7 * (len(self._labels()) - len(self.labels))) + 3,
            features=size,
            parameters=size,
            statistics=2 * size + columns + 2,
            result_bytes=NUMBER_BYTES * size,
            nanoseconds=0.15 * (size + 2),
        )

    def emission(self, rows: Rows, settings: Settings) -> tuple[Self, Emission]:
        rows.total(lambda own: self.check(own.table))
        return self, self._emission(rows)

    def law(self, given: Given, components: int) -> Law:
        fitted = self._fitted(given, (components, len(self.names)))

        def emission(rows: Rows) -> Emission:
            self.check(rows.table)
            return fitted.emission(rows)

        def quantities() -> Iterator[Quantity]:
            for key, label in self._labels():
                for own in by_column(label, key, self.names):
                    yield own._replace(form="probability") if key.endswith("probabilities") else own

        return Law(emission, quantities, lambda: [fitted.distribution])


def positive(given: Given, key: str, shape: tuple[int, int]) -> Array:
    return given[key].positive(given[key].array(*shape))
