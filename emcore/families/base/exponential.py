"""Columns that are independent within a component, each from one exponential family:

    ln p(y) = Σₘ ηₘ·tₘ(y) - A + h(y)

A family gives the sufficient statistics t, the base measure h, and each component's natural parameters η and
log-partition A. Densities, statistics and missing cells then follow from two matrix products.
"""

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from emcore.arrays import Array, Parameters
from emcore.data.rows import Chunk
from emcore.families.base.independent import IndependentEmission
from emcore.kernels.products import affine, cross
from emcore.kernels.simd import aligned


@dataclass(frozen=True, eq=False)
class ExponentialEmission(IndependentEmission):
    @abstractmethod
    def sufficient(self) -> tuple[list[Array], Array]:
        """Each tₘ as columns × slots, and Σ h by slot. Missing cells and padding must add 0 to both."""

    @abstractmethod
    def natural(self, parameters: Parameters) -> tuple[list[Array], Array]:
        """Each ηₘ, and A, as components × columns."""

    @cached_property
    def _gappy(self) -> list[int]:
        return sorted(self.matrix.missing)

    @cached_property
    def _whole(self) -> Array:
        return np.delete(np.arange(len(self.matrix.terms)), self._gappy)

    @cached_property
    def _variables(self) -> Array:
        """The log-density is affine in these: Σ h, each t, whether each gappy column is present, and 1."""
        statistics, base = self.sufficient()
        present = [~self.matrix.missing[j] for j in self._gappy]
        variables = [base, *(own for each in statistics for own in each), *present, np.ones(self.rows.width)]
        return np.stack(variables, out=aligned(len(variables), self.rows.width))

    @cached_property
    def _size(self) -> int:
        """How many sufficient statistics all the columns have."""
        return len(self._variables) - len(self._gappy) - 2

    def prepare(self, parameters: Parameters) -> Array:
        naturals, partition = self.natural(parameters)
        coefficients, size = np.empty((len(partition), len(self._variables))), self._size
        coefficients[:, 0] = -partition.sum(axis=1)
        coefficients[:, 1] = 1.0
        coefficients[:, 2 : 2 + size] = np.concatenate(naturals, axis=1) if naturals[1:] else naturals[0]
        if self._gappy:
            coefficients[:, 2 + size :] = -partition[:, self._gappy]
            coefficients[:, 0] = -partition[:, self._whole].sum(axis=1)
        return coefficients

    def log_density(self, prepared: Array, chunk: Chunk, out: Array) -> None:
        affine(prepared, self._variables, chunk.start, chunk.stop, out)

    def collect(self, prepared: Array, chunk: Chunk, responsibilities: Array) -> Array:
        return cross(responsibilities, self._variables[1:], chunk.start, chunk.stop)

    def totals(self, statistics: Array) -> list[Array]:
        """As components × columns: the weighted sum of each tₘ, and last the weight of the cells present."""
        columns = len(self.matrix.terms)
        masses = statistics[:, -1:].repeat(columns, axis=1)
        if self._gappy:
            masses[:, self._gappy] = statistics[:, self._size : -1]
        return [*(statistics[:, first : first + columns] for first in range(0, self._size, columns)), masses]

    def with_zeros(self, statistics: Array, weights: Array, parameters: Parameters) -> Array:
        """Every tₘ(0) is 0, so a zero adds only to the weight of the cells present."""
        statistics = statistics.copy()
        statistics[:, self._size : -1] += weights[:, self._gappy]
        return statistics

    def start(self, responsibilities: Array, near: Parameters) -> Parameters:
        """An M-step with half an average row added to each component, so that none starts on a bound."""
        statistics = self.gather(responsibilities, near)
        overall = statistics.sum(axis=0)
        return self.maximize(statistics + 0.5 * overall / max(overall[-1], 1e-50), near)

    @property
    def cost(self) -> float:
        return 0.15 * len(self._variables)
