"""The multivariate normal family."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated, ClassVar, Literal, Self

import numpy as np
from pydantic import AfterValidator, Field, model_validator

from emcore.arrays import Array, Parameters, Statistics
from emcore.covariance.collapse import excess
from emcore.covariance.registry import (
    MCLUST,
    STRUCTURES,
    Covariances,
    GaussianCovariances,
    Structure,
    applicable,
    factor_kind,
    factors_of,
    spec_fields,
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
from emcore.families.base.fixed_means import with_fixed_means
from emcore.families.base.law import Law
from emcore.families.base.normal import LinearNormal, normal_footprint
from emcore.families.base.normal_columns import discrete_notes, normal_sort_key
from emcore.families.base.normal_law import Normal
from emcore.families.factor.emission import FactorEmission
from emcore.families.factor.law import factor_footprint, factor_law
from emcore.kernels.matrices import CANCELLED, move_means
from emcore.notes import Note, listing
from emcore.parameters.blocks import Block
from emcore.parameters.coordinates import Free
from emcore.parameters.given import Given
from emcore.parameters.groups import Groups, sharing_caches
from emcore.parameters.quantities import Quantity, by_column
from emcore.spec import Count, as_list, distinct, expecting


@dataclass(frozen=True, eq=False)
class GaussianEmission(LinearNormal):
    """A regression with no term but the intercept: the means are its `coefficients`, K×D×1."""

    matrices_key: ClassVar[str] = "covariances"
    holds = frozenset({"coefficients", "covariances"})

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

    def with_values(self, values: Array) -> Self:
        return sharing_caches(self, matrix=sharing_caches(self.matrix, values=values))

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
        means, scatter = with_fixed_means(self, parameters, means, scatter, masses)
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
        return normal_sort_key(
            parameters["coefficients"][:, 0, 0], parameters["covariances"][:, 0, 0], shares
        )

    def review(self, parameters: Parameters, sizes: Array, groups: Groups) -> Review:
        means, variances = (
            parameters["coefficients"][:, :, 0],
            self.covariance.variances(parameters["covariances"]),
        )
        overstated = sizes * excess(self.covariance.spread, means, variances)
        return super().review(parameters, sizes, groups)._replace(excess=overstated)

    def warnings(self, parameters: Parameters, statistics: Callable[[], Statistics]) -> list[Note]:
        return discrete_notes(self.covariance.spread, self.matrix.names)

    def with_covariance(self, name: str) -> Emission:  # type: ignore[override]
        if factors := factors_of(name):
            return FactorEmission(self.rows, self.matrix, self.covariance.spread, factors, notes=self.notes)
        return super().with_covariance(name)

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

    def _loaded(self, rows: Rows, may_depend: bool) -> tuple[Matrix, Spread, list[Note]]:
        """Without the columns that never vary or, unless they `may_depend`, that follow from others."""
        columns = self.named_columns()
        matrix, size = Matrix.standardised(rows, plain_terms(columns)), len(columns)
        if may_depend:
            dropped = redundancy.constants(matrix, size)
        else:
            dropped = redundancy.dependents(matrix, range(size), intercept=True)
        if len(dropped) == size:
            raise InputError(f"There is nothing to fit: {listing(columns)} never varies.", "data")
        notes = redundancy.redundancy_notes([columns[j] for j in dropped])
        matrix = matrix.without(dropped)
        return matrix, Spread.measured(matrix, size - len(dropped)), notes

    def emission(self, rows: Rows, settings: Settings) -> tuple[Self, Emission]:
        matrix, spread, notes = self._loaded(
            rows, all(STRUCTURES[own].diagonal for own in self.covariances())
        )
        emission = self.emission_class(rows, matrix, self._structure(spread), notes=notes)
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
    factors: Annotated[
        Count | Annotated[list[Count], Field(min_length=1), AfterValidator(distinct)] | None,
        expecting("a whole number from 1 up, or a list of them without repeats"),
        Field(description="Of the covariance factor: their number, or several to choose among. Default: 1."),
    ] = None

    title = "Gaussian"
    purpose = "clusters of numbers"
    emission_class = GaussianEmission
    examples = (
        {"columns": ["y", "u"]},
        {"columns": ["y", "u"], "covariance": "diag"},
        {"columns": ["y", "gappy"]},
        {"columns": ["y", "u"], "covariance": "EVE"},
        {"columns": ["y", "u", "gappy"], "covariance": "factor"},
    )

    @model_validator(mode="after")
    def _factors_need_their_covariance(self) -> Self:
        if self.factors is not None and "factor" not in as_list(self.covariance):
            raise InputError("`factors` needs the covariance 'factor'.", "factors")
        return self

    @property
    def _factors(self) -> list[int]:
        return sorted(as_list(self.factors or 1)) if "factor" in as_list(self.covariance) else []

    @property
    def _others(self) -> list[str]:
        """The structures that are held as matrices or as variances."""
        names = MCLUST if self.covariance == "auto" else as_list(self.covariance)
        return [name for name in names if name != "factor"]

    def covariances(self) -> Sequence[str]:
        return [*self._others, *map(factor_kind, self._factors)]

    def with_covariance(self, name: str | None) -> Self:
        return self if name is None else self.model_copy(update={"factors": None} | spec_fields(name))

    def _listed(self, table: Table, taken: Taken) -> Self:
        if self.covariance != "auto":
            return self
        names = applicable(table.rows, len(self.likely_columns(table, taken)))
        return self.model_copy(update={"covariance": names})

    def footprint(self, table: Table, taken: Taken, settings: Settings) -> Footprint:
        columns, others = self.likely_columns(table, taken), self._listed(table, taken)._others
        sizes = [normal_footprint(table, columns, 0, others)] if others else []
        sizes += [factor_footprint(table, columns, factors) for factors in self._factors[-1:]]
        return max(sizes, key=lambda own: own.parameters)

    def resolved(self, table: Table, taken: Taken, place: Place) -> Self:
        spec = super().resolved(table, taken, place)._listed(table, taken)
        spec._check_factors(len(spec.named_columns()), place)
        return spec

    def _check_factors(self, columns: int, place: Place) -> None:
        if self._factors and (most := self._factors[-1]) >= columns:
            message = (
                f"With {most} factor{'s' * (most > 1)} the model needs more than {most} columns that vary."
            )
            raise InputError(message, *place, "factors")

    def rows_needed(self, components: int) -> int:
        return super().rows_needed(components) if self._others else components * (1 + self._factors[0]) + 1

    def emission(self, rows: Rows, settings: Settings) -> tuple[Self, Emission]:
        matrix, spread, notes = self._loaded(rows, all(STRUCTURES[own].diagonal for own in self._others))
        self._check_factors(len(matrix.terms), ("model",))
        spec = self.model_copy(update={"columns": matrix.names})
        if self._others:
            return spec, GaussianEmission(rows, matrix, self._structure(spread), notes=notes)
        return spec, FactorEmission(rows, matrix, spread, self._factors[0], notes=notes)

    def law(self, given: Given, components: int) -> Law:
        if self._others:
            return super().law(given, components)
        return factor_law(given, components, self.named_columns(), self._factors[0])
