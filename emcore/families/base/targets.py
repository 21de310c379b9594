"""What regressions share, linear or not: targets that are explained by inputs."""

from collections.abc import Iterator, Sequence
from typing import Annotated, ClassVar, Self

import numpy as np
from pydantic import Field

from emcore.arrays import Array
from emcore.covariance.registry import STRUCTURES, Covariances
from emcore.covariance.spread import Spread
from emcore.covariance.structure import Covariance
from emcore.families.base.family import Family
from emcore.families.base.normal_law import Normal
from emcore.parameters.given import Given
from emcore.parameters.quantities import Quantity
from emcore.spec import Lag, SomeNames, as_list, expecting

MOST_FEATURES = 40
"""The search looks at no more of a regression's terms."""


class TargetFamily(Family):
    target: Annotated[
        str | SomeNames,
        expecting("a column name, or a list of them without repeats"),
        Field(description="What a regression explains."),
    ]
    presample: Annotated[
        Lag | None, Field(description="The first rows of a series, which are only conditioned on.")
    ] = None
    covariance: Covariances | None = Field(
        None, description="The covariance structure, or several to choose among."
    )

    has_solvers: ClassVar[bool] = True

    @property
    def targets(self) -> list[str]:
        return as_list(self.target)

    def covariances(self) -> Sequence[str | None]:
        return self._structures()

    def _structures(self) -> list[str]:
        return as_list(self.covariance or "full")

    def with_presample(self, presample: int) -> Self:
        return self.model_copy(update={"presample": presample})

    def name(self, sequential: bool) -> str:
        return f"Markov-switching {self._noun()}" if sequential else f"Mixture of {self._noun()}s"

    def _noun(self) -> str:
        return self.title.lower()

    # Normal noise.

    def _noise(self, spread: Spread | None = None) -> Covariance:
        return STRUCTURES[self._structures()[0]](spread or Spread.unbounded(len(self.targets)))

    def _noise_rows(self, components: int) -> int:
        return STRUCTURES[self._structures()[0]].rows_needed(components, len(self.targets))

    def _noise_quantities(self, given: Given) -> Iterator[Quantity]:
        return self._noise().quantities(given, "covariances", self.targets, "noise sd", "covariance")

    def _noise_distribution(self, given: Given, components: int) -> Normal:
        structure, centres = self._noise(), np.zeros((components, len(self.targets)))
        return Normal.of(self.targets, centres, structure, structure.parse(given, "covariances", components))


def most_varied(coefficients: Array, otherwise: Array) -> Array:
    """The column of K×P standardised coefficients that differs most, if any differs at all."""
    ranges = np.ptp(coefficients, axis=0)
    return coefficients[:, ranges.argmax()] if ranges.max() > 0 else otherwise


def row_scores(residuals: Array, terms: Array, weights: Array) -> Array:
    """Each row's gradient in the coefficients, residual × term, with the terms made orthonormal.

    Where one component holds the rows of two curves, the gradients of the two point in opposite directions.
    """
    design = np.concatenate([np.ones((1, terms.shape[1])), terms])
    values, vectors = np.linalg.eigh((design * weights) @ design.T)
    kept = values > 1e-10 * values[-1]
    basis = (vectors[:, kept] / np.sqrt(values[kept])).T @ design
    return (residuals[:, None] * basis).reshape(-1, terms.shape[1])
