"""Diagonal and spherical covariances, stored as K×T×1 so that many columns cost no T×T work."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from emcore.arrays import Array
from emcore.covariance.structure import AT_FLOOR, LEAST_VARIANCE, Covariance, CovarianceBlock
from emcore.kernels.evidence import occam_terms
from emcore.parameters.blocks import Block
from emcore.parameters.coordinates import Coordinates

MOST_WHOLE_COLUMNS = 200
"""Above this a result holds only the `variances`, and no whole matrices."""


@dataclass(frozen=True, eq=False)
class Diagonal(Covariance):
    name = "diag"
    description = "no correlations"
    diagonal = True

    @classmethod
    def rows_needed(cls, components: int, outcomes: int) -> int:
        return components

    @cached_property
    def floors(self) -> Array:
        return self.spread.floors(LEAST_VARIANCE)

    @property
    def free_for_each(self) -> int:
        """How many of a component's first variances determine the rest."""
        return len(self.scales)

    def completed(self, first: Array) -> Array:
        """All the variances, from the free ones."""
        return first

    def roots(self, covariances: Array) -> Array:
        return np.sqrt(covariances)

    def whole(self, stored: Array) -> Array:
        return stored * np.eye(len(self.scales))

    def stored(self, matrices: Array) -> Array:
        return matrices if matrices.shape[2] == 1 else np.einsum("kii->ki", matrices)[:, :, None]

    def whiten(self, covariances: Array) -> tuple[Array, Array]:
        whiteners = 1 / np.sqrt(covariances)
        return whiteners, np.log(whiteners).sum(axis=(1, 2)) + self.offset

    def solve(self, covariances: Array, right: Array) -> Array:
        return right / covariances

    def _estimate(self, scatter: Array, masses: Array, old: Array) -> Array:
        masses = masses[:, None, None]
        variances = np.where(masses > 1e-50, self.stored(scatter) / masses, old)
        return np.maximum(self._averaged(variances), self.floors[:, None])

    def _averaged(self, variances: Array) -> Array:
        return variances

    def below(self, stored: Array, share: float) -> Array:
        return np.logical_not((stored[:, :, 0] > share * self.floors).all(axis=1))

    def floor_directions(self, covariance: Array) -> Array:
        low = np.flatnonzero(covariance[:, 0] < AT_FLOOR * self.floors)
        return 1.0 * (low[:, None] == np.arange(len(self.scales)))

    def variances(self, covariances: Array) -> Array:
        return covariances[:, :, 0]

    def occam(self, covariances: Array, pooled: Array, sizes: Array) -> Array:
        """Each free variance is that of a single outcome, to which the rows of all its columns contribute."""
        each = self.free_for_each
        rows = (sizes * (len(self.scales) / each)).repeat(each)
        own, prior = covariances[:, :each].ravel(), pooled[:, :each].ravel()
        terms = occam_terms(1, rows, np.log(own), np.log(prior), np.log(prior + rows * own))
        return terms.reshape(-1, each).sum(axis=1)

    def gradient(self, scatter: Array, masses: Array, covariances: Array) -> Array:
        return 0.5 * (self.stored(scatter) - masses[:, None, None] * covariances) / covariances**2

    def rounding_error(self, covariances: Array) -> float:
        return float(1e-14 * len(self.scales) * (100 + covariances.min() ** -0.5))

    def block(self, key: str, components: int) -> Block:
        return VarianceBlock(
            key,
            (components, len(self.scales)),
            LogVariances(self, components),
            stored_as="covariances",
            to_data=lambda value: value[:, :, 0] * self.scales**2,
            structure=self,
        )


@dataclass(frozen=True, eq=False)
class Spherical(Diagonal):
    name = "spherical"
    description = "one variance each"

    @cached_property
    def _sphere(self) -> Array:
        """T×1: what a sphere in the data's units is in standardised ones."""
        return (self.scales[0] / self.scales[:, None]) ** 2

    @cached_property
    def floors(self) -> Array:
        return self._sphere[:, 0] * (self.spread.floors(LEAST_VARIANCE) / self._sphere[:, 0]).min()

    @property
    def free_for_each(self) -> int:
        return 1

    def completed(self, first: Array) -> Array:
        return first * self._sphere

    def _averaged(self, variances: Array) -> Array:
        return (variances / self._sphere).sum(axis=1, keepdims=True) * (self._sphere / len(self._sphere))


@dataclass(frozen=True, eq=False, kw_only=True)
class VarianceBlock(CovarianceBlock):
    def to_json(self, array: Array) -> dict[str, Any]:
        size, variances = array.shape[1], array.tolist()
        if size > MOST_WHOLE_COLUMNS:
            return {"variances": variances}
        return {self.key: whole_matrices(variances), "variances": variances}


def whole_matrices(variances: list[list[Any]]) -> list[list[list[Any]]]:
    """Their zeros are one shared object, which saves most of their time and memory."""
    return [
        [[0.0] * i + [value] + [0.0] * (len(own) - 1 - i) for i, value in enumerate(own)] for own in variances
    ]


@dataclass(frozen=True, eq=False)
class LogVariances(Coordinates):
    """Half the log of each free variance. The gradient is that in the variances."""

    structure: Diagonal
    components: int

    @property
    def _each(self) -> int:
        return self.structure.free_for_each

    @property
    def size(self) -> int:
        return self.components * self._each

    def pack(self, value: Array) -> Array:
        return 0.5 * np.log(value[:, : self._each]).ravel()

    def unpack(self, vector: Array) -> Array:
        variances = np.exp(2 * np.minimum(vector, 100.0)).reshape(self.components, -1, 1)
        return self.structure.conform(self.structure.completed(variances))

    def score(self, vector: Array, gradient: Array) -> Array:
        return (2 * gradient * self.unpack(vector)).reshape(self.size, -1).sum(axis=1)

    def boundary(self, value: Array, gradient: Array) -> tuple[Array, Array]:
        held = value < AT_FLOOR * self.structure.floors[:, None]
        return held[:, : self._each].ravel(), held
