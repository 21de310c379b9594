"""Whole covariance matrices: one for each component, or one for all."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import ClassVar

import numpy as np

from emcore.arrays import Array
from emcore.covariance.structure import AT_FLOOR, LEAST_VARIANCE, Covariance, CovarianceBlock
from emcore.kernels.evidence import occam_terms
from emcore.kernels.matrices import cholesky_entries, covariances_from, log_determinants, not_above, whiten
from emcore.parameters.blocks import Block
from emcore.parameters.coordinates import Coordinates
from emcore.parameters.given import Given
from emcore.parameters.quantities import COMPONENT, Quantity

_LEAST_EIGENVALUE = 1e-13
"""A matrix must still be inverted, so its floor is higher than that of a single variance."""
_MOST_TABLED_COLUMNS = 6
_NO_BOUNDS, _ONE_GROUP = np.zeros(0, np.int64), np.array([0, 2**62])


@dataclass(frozen=True, eq=False)
class Full(Covariance):
    name = "full"
    description = "each component its own"
    simpler: ClassVar[tuple[str, ...]] = ("tied", "diag")

    @classmethod
    def rows_needed(cls, components: int, outcomes: int) -> int:
        return components * outcomes

    @cached_property
    def floors(self) -> Array:
        return self.spread.floors(LEAST_VARIANCE if len(self.scales) == 1 else _LEAST_EIGENVALUE)

    @property
    def free_for_each(self) -> int:
        return len(self.scales) * (len(self.scales) + 1) // 2

    def whiten(self, covariances: Array) -> tuple[Array, Array]:
        return whiten(covariances, self.offset)

    def roots(self, covariances: Array) -> Array:
        return np.linalg.cholesky(covariances)

    def whole(self, stored: Array) -> Array:
        return stored

    def stored(self, matrices: Array) -> Array:
        return matrices * np.eye(len(self.scales)) if matrices.shape[2] == 1 else matrices

    @property
    def _sharing(self) -> Array:
        """The bounds of the components that share a covariance."""
        return _NO_BOUNDS

    def _estimate(self, scatter: Array, masses: Array, old: Array) -> Array:
        covariances, low = covariances_from(scatter, masses, old, self.floors, self._sharing)
        if len(low):
            covariances[low] = self._clipped(covariances[low])
        return covariances

    def _clipped(self, covariances: Array) -> Array:
        values, vectors = self._in_floors(covariances)
        lifts = vectors * np.sqrt(self.floors)[:, None] * np.sqrt(np.maximum(1 - values, 0))[:, None, :]
        return covariances + lifts @ lifts.transpose(0, 2, 1)

    def gradient(self, scatter: Array, masses: Array, covariances: Array) -> Array:
        precisions = self.precisions(covariances)
        return 0.5 * precisions @ (scatter - masses[:, None, None] * covariances) @ precisions

    def _in_floors(self, covariances: Array) -> tuple[Array, Array]:
        """Eigenvalues and eigenvectors, with each outcome in units of its floor. NaN if there are none."""
        scaled = covariances / np.sqrt(np.outer(self.floors, self.floors))
        if len(self.scales) == 1:
            return scaled[:, 0], np.ones(scaled.shape)
        try:  # by way of the inverse, whose largest eigenvalues are exact however much the floors differ
            inverses = np.linalg.inv(np.where(np.isfinite(scaled), scaled, 0.0) + np.eye(len(self.scales)))
            values, vectors = np.linalg.eigh(inverses)
        except np.linalg.LinAlgError:
            return np.full(scaled.shape[:2], np.nan), np.full(scaled.shape, np.nan)
        return 1 / np.maximum(values, 1e-300) - 1, vectors

    def below(self, stored: Array, share: float) -> Array:
        return not_above(stored, share * self.floors)

    def floor_directions(self, covariance: Array) -> Array:
        (values,), (vectors,) = self._in_floors(covariance[None])
        return vectors.T[~(values >= AT_FLOOR)]

    def variances(self, covariances: Array) -> Array:
        return covariances.diagonal(axis1=1, axis2=2)

    def occam(self, covariances: Array, pooled: Array, sizes: Array) -> Array:
        size = len(self.scales)
        matrices = np.concatenate(
            [covariances, size * pooled, size * pooled + sizes[:, None, None] * covariances]
        )
        return occam_terms(size, sizes, *log_determinants(matrices).reshape(3, -1))

    def rounding_error(self, covariances: Array) -> float:
        """It comes from the residuals of the narrowest component, and from inverting its matrix."""
        variances = np.linalg.eigvalsh(covariances)
        least = np.maximum(variances[:, 0], 1e-300)
        return float(1e-14 * len(self.scales) * (100 + variances[:, -1] / least + least**-0.5).max())

    def block(self, key: str, components: int) -> Block:
        size = len(self.scales)
        return CovarianceBlock(
            key,
            (components, size, size),
            CholeskyCoordinates(self, components),
            stored_as="covariances",
            to_data=lambda value: value * np.outer(self.scales, self.scales),
            structure=self,
        )

    @classmethod
    def quantities(
        cls, given: Given, key: str, columns: Sequence[str], label: str, pair: str
    ) -> Iterator[Quantity]:
        yield from super().quantities(given, key, columns, label, pair)
        if len(columns) > _MOST_TABLED_COLUMNS:
            yield Quantity(pair, (key,), "hidden")
            return
        for (d, first), (e, second) in combinations(enumerate(columns), 2):
            yield Quantity(f"{pair} {first}, {second}", (key, COMPONENT, d, e))


@dataclass(frozen=True, eq=False)
class Tied(Full):
    name = "tied"
    description = "one for all"
    pooled = True
    has_evidence = False
    simpler = ("diag",)

    @classmethod
    def rows_needed(cls, components: int, outcomes: int) -> int:
        return outcomes

    @property
    def _sharing(self) -> Array:
        return _ONE_GROUP if self.groups is None else self.groups.bounds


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
        held = self.structure.at_floor(value)
        entries = np.broadcast_to(held[:, None, None], value.shape)
        return held[: self._matrices].repeat(len(self._entries[0])), entries
