"""The multivariate normal family."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import ClassVar, Literal, Self

import numpy as np
from pydantic import Field

from emcore.arrays import Array, Parameters, Statistics
from emcore.covariance.collapse import excess
from emcore.covariance.registry import (
    MCLUST,
    STRUCTURES,
    Covariances,
    GaussianCovariances,
    Structure,
    applicable,
)
from emcore.covariance.spread import Spread
from emcore.covariance.structure import Covariance
from emcore.data import redundancy
from emcore.data.matrix import Matrix
from emcore.data.rows import Rows
from emcore.data.table import Table
from emcore.data.terms import plain_terms
from emcore.errors import InputError
from emcore.families.base.columns import ColumnFamily
from emcore.families.base.emission import Emission, Review
from emcore.families.base.family import Footprint, Place, Settings, Taken
from emcore.families.base.law import Law
from emcore.families.base.normal import LinearNormal, normal_footprint
from emcore.families.base.normal_law import Normal
from emcore.kernels.matrices import CANCELLED, move_means
from emcore.notes import Note, listing, note
from emcore.parameters.blocks import Block
from emcore.parameters.coordinates import Free
from emcore.parameters.given import Given
from emcore.parameters.groups import Groups
from emcore.parameters.quantities import Quantity, by_column
from emcore.spec import as_list


@dataclass(frozen=True, eq=False)
class GaussianEmission(LinearNormal):
    """A regression with no term but the intercept: the means are its `coefficients`, K×D×1."""

    matrices_key: ClassVar[str] = "covariances"

    def blocks(self, components: int) -> list[Block]:
        centres, scales = self.matrix.centres, self.matrix.scales
        means = Block(
            "means",
            (components, self.outcomes),
            Free.everywhere(components, self.outcomes, 1),
            stored_as="coefficients",
            to_data=lambda value: value[:, :, 0] * scales + centres,
            from_data=lambda array, given: ((array - centres) / scales).reshape(components, -1, 1),
        )
        return [means, self.covariance.block(self.matrices_key, components)]

    @property
    def own_terms(self) -> int:
        return 1

    def _moved_means(self, moments: Array, means: Array) -> tuple[Array, Array, Array]:
        """The weighted means, the scatter about them, and the masses, from moments about `means`."""
        if not self._diagonal_moments:
            return move_means(moments, means)
        steps = moments[:, 1:, :1] / np.maximum(moments[:, :1, :1], 1e-50)
        squares = moments[:, 1:, 1:]
        scatter = np.maximum(squares - steps * moments[:, 1:, :1], CANCELLED * squares)
        return means + steps, scatter, moments[:, 0, 0]

    def maximize(self, statistics: Array, parameters: Parameters) -> Parameters:
        means, scatter, masses = self._moved_means(statistics, parameters["coefficients"])
        covariances = self.covariance.estimate(scatter, masses, parameters["covariances"])
        return {"coefficients": means, "covariances": covariances}

    def gradients(self, statistics: Array, parameters: Parameters) -> Parameters:
        return self._gradients(statistics, statistics[:, 0, 0], parameters["covariances"])

    def _gradients(self, moments: Array, masses: Array, covariances: Array) -> Parameters:
        return {
            "coefficients": self.covariance.solve(covariances, moments[:, 1:, :1]),
            "covariances": self.covariance.gradient(moments[:, 1:, 1:], masses, covariances),
        }

    def sort_key(self, parameters: Parameters, shares: Array) -> Array:
        """The first column's mean or, where the means barely differ, as with returns, its variance."""
        means, variances = parameters["coefficients"][:, 0, 0], parameters["covariances"][:, 0, 0]
        alike = np.ptp(means) < 0.5 * np.sqrt(shares @ variances)
        return variances if alike and np.ptp(variances) > 0 else means

    def review(self, parameters: Parameters, sizes: Array, groups: Groups) -> Review:
        means, variances = (
            parameters["coefficients"][:, :, 0],
            self.covariance.variances(parameters["covariances"]),
        )
        overstated = sizes * excess(self.covariance.spread, means, variances)
        return super().review(parameters, sizes, groups)._replace(excess=overstated)

    def warnings(self, parameters: Parameters, statistics: Callable[[], Statistics]) -> list[Note]:
        spread = self.covariance.spread
        if not (names := list(compress(self.matrix.names, spread.discrete & (spread.steps > 0)))):
            return []
        message = (
            f"Column {listing(names)} has only two or three values, which no bell curve describes. "
            "The type 'mixed' can fit it as a 'categorical' part."
        )
        return [note("discrete_column", message)]

    def blank(self, components: int, rng: np.random.Generator) -> Parameters:
        means = np.zeros((components, self.outcomes, 1))
        return {"coefficients": means, "covariances": self.covariance.identity(components)}


class Elliptical(ColumnFamily):
    """Columns with a centre and a matrix of spreads in each component."""

    covariance: Covariances = Field(
        "full", description="The covariance structure, or several to choose among."
    )

    emission_class: ClassVar[type[GaussianEmission]]

    def covariances(self) -> Sequence[str]:
        return as_list(self.covariance)

    @property
    def _structure(self) -> Structure:
        return STRUCTURES[self.covariances()[0]]

    def footprint(self, table: Table, taken: Taken, settings: Settings) -> Footprint:
        return normal_footprint(table, self.likely_columns(table, taken), 0, self.covariances())

    def rows_needed(self, components: int) -> int:
        return components + self._structure.rows_needed(components, len(self.named_columns()))

    def emission(self, rows: Rows, settings: Settings) -> tuple[Self, Emission]:
        columns = self.named_columns()
        matrix, size = Matrix.standardised(rows, plain_terms(columns)), len(columns)
        if all(STRUCTURES[name].diagonal for name in self.covariances()):
            dropped = redundancy.constants(matrix, size)
        else:
            dropped = redundancy.dependents(matrix, range(size), intercept=True)
        if len(dropped) == size:
            raise InputError(f"There is nothing to fit: {listing(columns)} never varies.", "data")
        notes = redundancy.redundancy_notes([columns[j] for j in dropped])
        matrix = matrix.without(dropped)
        structure = self._structure(Spread.measured(matrix, size - len(dropped)))
        emission = self.emission_class(rows, matrix, structure, notes=notes)
        return self.model_copy(update={"columns": matrix.names}), emission

    def law(self, given: Given, components: int) -> Law:
        columns, key = self.named_columns(), self.emission_class.matrices_key
        structure = self._structure.fitted(len(columns))

        def distributions() -> list[Normal]:
            centres, matrices = (
                given["means"].array(components, len(columns)),
                structure.parse(given, key, components),
            )
            return [self._distribution(given, centres, structure, matrices)]

        return Law(
            lambda rows: self.emission_class(rows, Matrix.raw(rows, plain_terms(columns)), structure),
            lambda: (*by_column("mean", "means", columns), *self._spread_quantities(given, structure)),
            distributions,
        )

    def _distribution(self, given: Given, centres: Array, structure: Covariance, matrices: Array) -> Normal:
        return Normal.of(self.named_columns(), centres, structure, matrices)

    def _spread_quantities(self, given: Given, structure: Covariance) -> Iterator[Quantity]:
        return structure.quantities(given, "covariances", self.named_columns(), "sd", "covariance")


class Gaussian(Elliptical):
    type: Literal["gaussian"]
    covariance: GaussianCovariances = Field(
        "full", description="The covariance structure, several to choose among, or auto for all of mclust's."
    )

    title = "Gaussian"
    purpose = "clusters of numbers"
    emission_class = GaussianEmission
    examples = (
        {"columns": ["y", "u"]},
        {"columns": ["y", "u"], "covariance": "diag"},
        {"columns": ["y", "gappy"]},
        {"columns": ["y", "u"], "covariance": "EVE"},
    )

    def covariances(self) -> Sequence[str]:
        return MCLUST if self.covariance == "auto" else super().covariances()

    def _listed(self, table: Table, taken: Taken) -> Self:
        if self.covariance != "auto":
            return self
        names = applicable(table.rows, len(self.likely_columns(table, taken)))
        return self.model_copy(update={"covariance": names})

    def footprint(self, table: Table, taken: Taken, settings: Settings) -> Footprint:
        return Elliptical.footprint(self._listed(table, taken), table, taken, settings)

    def resolved(self, table: Table, taken: Taken, place: Place) -> Self:
        return super().resolved(table, taken, place)._listed(table, taken)
