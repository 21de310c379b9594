"""Diagonal and spherical covariances, stored as K×T×1 so that many columns cost no T×T work."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from emcore.arrays import Array
from emcore.covariance.structure import AT_FLOOR, Covariance
from emcore.parameters.coordinates import Coordinates


@dataclass(frozen=True, eq=False)
class DiagonalCovariance(Covariance):
    spherical: bool = False
    diagonal = True

    @cached_property
    def shape(self) -> Array:
        """T×1: what a sphere in the data's units is in standardised ones."""
        return (self.scales[0] / self.scales[:, None]) ** 2

    @cached_property
    def floors(self) -> Array:
        floors = self._floors(self.LEAST_VARIANCE)
        return self.shape[:, 0] * (floors / self.shape[:, 0]).min() if self.spherical else floors

    def whole(self, stored: Array) -> Array:
        return stored * np.eye(len(self.scales))

    def stored(self, matrices: Array) -> Array:
        return matrices if matrices.shape[2] == 1 else np.einsum("kii->ki", matrices)[:, :, None]

    def whiten(self, covariances: Array) -> tuple[Array, Array]:
        whiteners = 1 / np.sqrt(covariances)
        return whiteners, np.log(whiteners).sum(axis=(1, 2)) + self.offset

    def solve(self, covariances: Array, right: Array) -> Array:
        return right / covariances

    def estimate(self, scatter: Array, masses: Array, old: Array) -> Array:
        masses = masses[:, None, None]
        variances = np.where(masses > 1e-50, self.stored(scatter) / masses, old)
        if self.spherical:
            variances = (variances / self.shape).sum(axis=1, keepdims=True) * (self.shape / len(self.shape))
        return np.maximum(variances, self.floors[:, None])

    def floor_directions(self, covariances: Array) -> list[Array]:
        columns = np.arange(len(self.scales))
        return [
            1.0 * (np.flatnonzero(own < AT_FLOOR * self.floors)[:, None] == columns)
            for own in covariances[:, :, 0]
        ]

    def narrowest(self, covariances: Array, k: int) -> float:
        return float((covariances[k] / covariances).min())

    def gradient(self, scatter: Array, masses: Array, covariances: Array) -> Array:
        return 0.5 * (self.stored(scatter) - masses[:, None, None] * covariances) / covariances**2

    def blank(self, components: int) -> Array:
        return self.conform(np.ones((components, len(self.scales), 1)))

    def describe(self, covariances: Array) -> list[object]:
        """The zeros of whole matrices are one shared object, which saves most of their time and memory."""
        size, variances = len(self.scales), (covariances[:, :, 0] * self.scales**2).tolist()
        return [[[0.0] * i + [own[i]] + [0.0] * (size - 1 - i) for i in range(size)] for own in variances]

    def coordinates(self, components: int) -> Coordinates:
        return LogVariances(self, components)


@dataclass(frozen=True, eq=False)
class LogVariances(Coordinates):
    """Half the log of each free variance. The gradient is that in the variances."""

    structure: DiagonalCovariance
    components: int

    @property
    def _each(self) -> int:
        return 1 if self.structure.spherical else len(self.structure.scales)

    @property
    def size(self) -> int:
        return self.components * self._each

    def pack(self, value: Array) -> Array:
        return 0.5 * np.log(value[:, : self._each]).ravel()

    def unpack(self, vector: Array) -> Array:
        variances = np.exp(2 * np.minimum(vector, 100.0)).reshape(self.components, -1, 1)
        return self.structure.conform(
            variances * self.structure.shape if self.structure.spherical else variances
        )

    def score(self, vector: Array, gradient: Array) -> Array:
        return (2 * gradient * self.unpack(vector)).reshape(self.size, -1).sum(axis=1)

    def boundary(self, value: Array, gradient: Array) -> tuple[Array, Array]:
        held = value < AT_FLOOR * self.structure.floors[:, None]
        return held[:, : self._each].ravel(), held
