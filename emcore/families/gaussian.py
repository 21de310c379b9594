"""The multivariate normal family."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from emcore.arrays import Array, Parameters, summed
from emcore.covariance.structure import Covariance
from emcore.data import redundancy
from emcore.data.matrix import Matrix
from emcore.data.rows import Rows
from emcore.data.terms import plain_terms
from emcore.errors import InputError
from emcore.families.base.emission import Pieces
from emcore.families.base.normal import Linear
from emcore.kernels.matrices import move_means
from emcore.notes import listing
from emcore.options import Options, as_list
from emcore.parameters.coordinates import Coordinates, Free
from emcore.parameters.given import Given


def rows_for_noise(kind: str, components: int, outcomes: int) -> int:
    """Rows needed, beyond those that fix the means, for covariances that are not singular."""
    return {"full": components * outcomes, "tied": outcomes}.get(kind, components)


@dataclass(frozen=True, eq=False)
class Gaussian(Linear):
    matrices_key: ClassVar[str] = "covariances"

    @classmethod
    def rows_needed(cls, spec: Any, components: int) -> int:
        return components + rows_for_noise(spec.covariance, components, len(spec.columns))

    @classmethod
    def for_fitting(cls, spec: Any, rows: Rows, options: Options) -> Self:
        matrix, size = Matrix.standardised(rows, plain_terms(spec.columns)), len(spec.columns)
        if {"full", "tied"}.isdisjoint(as_list(spec.covariance)):
            dropped = redundancy.constants(matrix, size)
        else:
            dropped = redundancy.dependents(matrix, range(size), intercept=True)
        if len(dropped) == size:
            raise InputError(f"There is nothing to fit: {listing(spec.columns)} never varies.", "data")
        notes = redundancy.redundancy_notes([spec.columns[j] for j in dropped])
        matrix = matrix.without(dropped)
        covariance = Covariance.measured(matrix, size - len(dropped)).of_kind(as_list(spec.covariance)[0])
        return cls(spec.model_copy(update={"columns": matrix.names}), rows, matrix, covariance, notes=notes)

    @classmethod
    def for_predicting(cls, spec: Any, rows: Rows, given: Given) -> Self:
        covariance = Covariance.unbounded(len(spec.columns)).of_kind(spec.covariance)
        return cls(spec, rows, Matrix.raw(rows, plain_terms(spec.columns)), covariance)

    @property
    def own_terms(self) -> int:
        return 1

    def _moved_means(self, moments: Array, means: Array) -> tuple[Array, Array, Array]:
        """The weighted means, the scatter about them, and the masses, from moments about `means`."""
        if not self._diagonal_moments:
            return move_means(moments, means)
        steps = moments[:, 1:, :1] / np.maximum(moments[:, :1, :1], 1e-50)
        return means + steps, moments[:, 1:, 1:] - steps * moments[:, 1:, :1], moments[:, 0, 0]

    def maximize(self, pieces: Pieces, parameters: Parameters) -> Parameters:
        means, scatter, masses = self._moved_means(summed(pieces), parameters["coefficients"])
        covariances = self.covariance.estimate(scatter, masses, parameters["covariances"])
        return {"coefficients": means, "covariances": covariances}

    def coordinates(self, components: int) -> dict[str, Coordinates]:
        return {
            "coefficients": Free.where(np.ones((components, self.outcomes, 1), bool)),
            "covariances": self.covariance.coordinates(components),
        }

    def gradients(self, pieces: Pieces, parameters: Parameters) -> Parameters:
        moments = summed(pieces)
        return self._gradients(moments, moments[:, 0, 0], parameters["covariances"])

    def _gradients(self, moments: Array, masses: Array, covariances: Array) -> Parameters:
        return {
            "coefficients": self.covariance.solve(covariances, moments[:, 1:, :1]),
            "covariances": self.covariance.gradient(moments[:, 1:, 1:], masses, covariances),
        }

    def describe(self, parameters: Parameters) -> dict[str, Any]:
        means = parameters["coefficients"][:, :, 0] * self.matrix.scales + self.matrix.centres
        return {
            "means": means.tolist(),
            self.matrices_key: self.covariance.describe(parameters["covariances"]),
        }

    def parse(self, given: Given, components: int) -> Parameters:
        means = (given["means"].array(components, self.outcomes) - self.matrix.centres) / self.matrix.scales
        covariances = self.covariance.parse(given[self.matrices_key], components)
        return {"coefficients": means.reshape(components, -1, 1), "covariances": covariances}

    def sort_key(self, parameters: Parameters, shares: Array) -> Array:
        """The first column's mean or, where the means barely differ, as with returns, its variance."""
        means, variances = parameters["coefficients"][:, 0, 0], parameters["covariances"][:, 0, 0]
        alike = np.ptp(means) < 0.5 * np.sqrt(shares @ variances)
        return variances if alike and np.ptp(variances) > 0 else means

    def blank(self, components: int, rng: np.random.Generator) -> Parameters:
        means = np.zeros((components, self.outcomes, 1))
        return {"coefficients": means, "covariances": self.covariance.blank(components)}
