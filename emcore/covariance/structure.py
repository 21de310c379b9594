"""Covariance structures, and the floors that bound them from below."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from emcore.arrays import Array
from emcore.data.matrix import Matrix
from emcore.kernels.matrices import cholesky_entries, covariances_from, whiten
from emcore.parameters.coordinates import Coordinates
from emcore.parameters.given import Given

AT_FLOOR = 1.05
"""A variance below this multiple of its floor rests on it."""
_LOG_2PI = float(np.log(2 * np.pi))


def _bulk_variance(matrix: Matrix, j: int) -> float:
    """The variance of line j, but for gross outliers."""
    stride = max(1, matrix.rows.width // 512) | 1
    values = np.sort(matrix.values[j, ::stride][matrix.rows.weights[::stride] > 0])
    spread = values[-1 - len(values) // 10] - values[len(values) // 10] if len(values) else 0.0
    return min(1.0, max(spread**2, 1e-12)) if spread > 0 else 1.0


@dataclass(frozen=True, eq=False)
class Covariance:
    """A structure for covariances of standardised outcomes, with Σ - diag(floors) positive semidefinite."""

    scales: Array
    rounding: Array  # each outcome's variance of rounding, step² / 12
    bulk: Array
    pooled: bool = False
    diagonal: ClassVar[bool] = False
    LEAST_VARIANCE: ClassVar[float] = 1e-20
    """Without rounding, floors are as low as float64 allows: lower for a variance than for a matrix."""

    @classmethod
    def measured(cls, matrix: Matrix, outcomes: int) -> "Covariance":
        """For the matrix's last lines."""
        lines = range(len(matrix.terms) - outcomes, len(matrix.terms))
        rounding = np.array([matrix.rounding_step(j) ** 2 / 12 for j in lines])
        return cls(matrix.scales[-outcomes:], rounding, np.array([_bulk_variance(matrix, j) for j in lines]))

    @classmethod
    def unbounded(cls, outcomes: int) -> "Covariance":
        return cls(np.ones(outcomes), np.zeros(outcomes), np.zeros(outcomes))

    def of_kind(self, kind: str) -> "Covariance":
        from emcore.covariance.diagonal import DiagonalCovariance

        if kind in ("full", "tied") or len(self.scales) == 1:
            return Covariance(self.scales, self.rounding, self.bulk, pooled=kind == "tied")
        return DiagonalCovariance(self.scales, self.rounding, self.bulk, spherical=kind == "spherical")

    @cached_property
    def floors(self) -> Array:
        return self._floors(self.LEAST_VARIANCE if len(self.scales) == 1 else 1e-13)

    def _floors(self, share: float) -> Array:
        """Never so low that a residual's own rounding, about 1e-16, would matter."""
        return np.maximum(self.rounding, np.maximum(share * self.bulk, 1e-26 * (self.bulk > 0)))

    @cached_property
    def column_offsets(self) -> Array:
        """Each outcome's constant in a normal log-density."""
        return -0.5 * _LOG_2PI - np.log(self.scales)

    @cached_property
    def offset(self) -> float:
        return float(self.column_offsets.sum())

    def whole(self, stored: Array) -> Array:
        """As K×T×T, from the form in which this structure stores them."""
        return stored

    def stored(self, matrices: Array) -> Array:
        return matrices

    def whiten(self, covariances: Array) -> tuple[Array, Array]:
        """Each L⁻¹, in the stored form, and each normal log-density's value at its mean."""
        return whiten(covariances, self.offset)

    def solve(self, covariances: Array, right: Array) -> Array:
        return self.precisions(covariances) @ right

    def estimate(self, scatter: Array, masses: Array, old: Array) -> Array:
        """The maximum-likelihood covariances within the structure and above the floors."""
        covariances, above = covariances_from(scatter, masses, old, self.floors, self.pooled)
        return covariances if above else self._clipped(covariances)

    def conform(self, covariances: Array) -> Array:
        return self.estimate(covariances, np.ones(len(covariances)), covariances)

    def _in_floors(self, covariances: Array) -> tuple[Array, Array]:
        """Eigenvalues and eigenvectors, with each outcome in units of its floor."""
        scaled = covariances / np.sqrt(np.outer(self.floors, self.floors))
        if len(self.scales) == 1:
            return scaled[:, 0], np.ones(scaled.shape)
        # By way of the inverse, whose largest eigenvalues are exact however much the floors differ.
        values, vectors = np.linalg.eigh(np.linalg.inv(scaled + np.eye(len(self.scales))))
        return 1 / np.maximum(values, 1e-300) - 1, vectors

    def floor_directions(self, covariances: Array) -> list[Array]:
        """For each component, as lines in units of the floors, the directions in which it rests on them."""
        masses = np.ones(len(covariances))
        if covariances_from(covariances, masses, covariances, AT_FLOOR * self.floors, False)[1]:
            return [np.empty((0, len(self.scales)))] * len(covariances)
        return [
            vectors.T[values < AT_FLOOR]
            for values, vectors in zip(*self._in_floors(covariances), strict=True)
        ]

    def rounding_error(self, covariances: Array) -> float:
        """Of a log-density: from the residuals of the narrowest component, and from inverting its matrix."""
        variances = covariances[:, :, 0] if self.diagonal else np.linalg.eigvalsh(covariances)
        least = np.maximum(variances.min(axis=1), 1e-300)
        condition = 1.0 if self.diagonal else variances.max(axis=1) / least
        return float(1e-14 * len(self.scales) * (100 + condition + least**-0.5).max())

    def narrowest(self, covariances: Array, k: int) -> float:
        """The least ratio of component k's variance to another's, in any direction."""
        whiteners = self.whiten(covariances)[0]
        return float(np.linalg.eigvalsh(whiteners @ covariances[k] @ whiteners.transpose(0, 2, 1)).min())

    def _clipped(self, covariances: Array) -> Array:
        if not np.isfinite(covariances).all():
            return covariances
        try:
            values, vectors = self._in_floors(covariances)
        except np.linalg.LinAlgError:
            return np.full_like(covariances, np.nan)
        lifts = vectors * np.sqrt(self.floors)[:, None] * np.sqrt(np.maximum(1 - values, 0))[:, None, :]
        return covariances + lifts @ lifts.transpose(0, 2, 1)

    def gradient(self, scatter: Array, masses: Array, covariances: Array) -> Array:
        """∂/∂Σ = ½·Σ⁻¹·(scatter - mass·Σ)·Σ⁻¹"""
        precisions = self.precisions(covariances)
        return 0.5 * precisions @ (scatter - masses[:, None, None] * covariances) @ precisions

    def precisions(self, covariances: Array) -> Array:
        whiteners = self.whole(self.whiten(covariances)[0])
        return whiteners.transpose(0, 2, 1) @ whiteners

    def blank(self, components: int) -> Array:
        return self.conform(np.tile(np.eye(len(self.scales)), (components, 1, 1)))

    def describe(self, covariances: Array) -> list[object]:
        return (covariances * np.outer(self.scales, self.scales)).tolist()

    def parse(self, given: Given, components: int) -> Array:
        size = len(self.scales)
        covariances = given.array(components, size, size) / np.outer(self.scales, self.scales)
        lopsided = (
            np.abs(covariances - covariances.transpose(0, 2, 1)).max() > 1e-6 * np.abs(covariances).max()
        )
        if lopsided or np.isnan(whiten(covariances, 0.0)[1]).any():
            raise given.error("each matrix must be symmetric and positive definite.")
        return self.conform(self.stored(covariances))

    def coordinates(self, components: int) -> Coordinates:
        return CholeskyCoordinates(self, components)


@dataclass(frozen=True, eq=False)
class CholeskyCoordinates(Coordinates):
    """The free entries of L, where Σ = L·Lᵀ, with the log of its diagonal. The gradient is that in Σ."""

    structure: Covariance
    components: int

    @cached_property
    def _entries(self) -> tuple[Array, Array]:
        i, j = np.nonzero(np.tri(len(self.structure.scales), dtype=bool))
        return i.copy(), j.copy()

    @property
    def _matrices(self) -> int:
        return 1 if self.structure.pooled else self.components

    @property
    def size(self) -> int:
        return self._matrices * len(self._entries[0])

    def pack(self, value: Array) -> Array:
        return cholesky_entries(value[: self._matrices], *self._entries)

    def _roots(self, vector: Array) -> Array:
        (i, j), entries = self._entries, vector.reshape(self._matrices, -1)
        roots = np.zeros((self._matrices, *2 * [len(self.structure.scales)]))
        roots[:, i, j] = np.where(i == j, np.exp(np.minimum(entries, 50.0)), entries)
        return roots

    def unpack(self, vector: Array) -> Array:
        roots = self._roots(vector)
        matrices = self.structure.conform(roots @ roots.transpose(0, 2, 1))
        return matrices.repeat(self.components // self._matrices, axis=0)

    def score(self, vector: Array, gradient: Array) -> Array:
        (i, j), roots = self._entries, self._roots(vector)
        in_roots = 2 * (gradient.sum(axis=0, keepdims=True) if self.structure.pooled else gradient) @ roots
        return (in_roots[:, i, j] * np.where(i == j, roots[:, i, j], 1.0)).ravel()

    def boundary(self, value: Array, gradient: Array) -> tuple[Array, Array]:
        held = np.array([len(directions) > 0 for directions in self.structure.floor_directions(value)])
        entries = np.broadcast_to(held[:, None, None], value.shape)
        return held[: self._matrices].repeat(len(self._entries[0])), entries
