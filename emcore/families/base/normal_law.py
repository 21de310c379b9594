"""The fitted normal distribution: of a Gaussian component, or of a regression's noise."""

from dataclasses import dataclass
from math import log
from typing import Any, Self

import numpy as np
import scipy  # its modules load on first use

from emcore.arrays import Array
from emcore.covariance.structure import Covariance
from emcore.families.base.distributions import NO_INPUTS, Inputs, Numeric, Random
from emcore.kernels.simd import STRIP
from emcore.kernels.simulate import colour, to_normal


@dataclass(frozen=True, eq=False)
class Normal(Numeric):
    roots: Array  # L of each Σ = L·Lᵀ: K×D×D, or K×D×1 if diagonal

    @classmethod
    def of(
        cls, columns: list[str], centres: Array, structure: Covariance, covariances: Array, *more: Any
    ) -> Self:
        roots = structure.roots(covariances)
        return cls(columns, centres, np.linalg.norm(roots, axis=2), roots, *more)

    def covariance(self, component: int, among: list[int]) -> Array:
        if self.roots.shape[2] == 1:
            return np.diag(self.spreads[component, among] ** 2)
        return self.roots[component, among] @ self.roots[component, among].T

    def _white(self, components: Array, rng: Random) -> Array:
        count = len(components) * len(self.columns)
        numbers = rng.random((2, -(-count // (2 * STRIP)) * STRIP))
        to_normal(numbers)
        return numbers.ravel()[:count].reshape(len(components), -1)

    def draw(self, components: Array, rng: Random, inputs: Inputs = NO_INPUTS) -> Array:
        out = np.empty((len(self.columns), len(components)))
        colour(self.centres, self.roots, components, self._white(components, rng), out)
        return out

    def cdf(self, x: Array, inputs: Inputs) -> Array:
        return scipy.special.ndtr((x - (self.centres + inputs.predictor)) / self.spreads)

    def bracket(self, levels: Array, inputs: Inputs) -> tuple[Array, Array]:
        own = self.centres + inputs.predictor + self.spreads * scipy.special.ndtri(levels)
        return own, own

    def _squared_radius(self, component: int, coverage: float) -> float:
        return -2 * log(1 - coverage)

    def ellipse(self, component: int, pair: list[int], coverage: float) -> Array:
        variances, directions = np.linalg.eigh(self.covariance(component, pair))
        return directions * np.sqrt(self._squared_radius(component, coverage) * variances.clip(0))
