"""Robust regression: linear, with Student t noise."""

from dataclasses import dataclass, replace

import numpy as np

from emcore.arrays import Array, Parameters, Statistics
from emcore.families.base.emission import Revisit
from emcore.families.base.tails import HeavyTails
from emcore.families.regression.linear import LinearRegression
from emcore.solvers.solver import Solver


@dataclass(frozen=True, eq=False)
class StudentRegression(HeavyTails, LinearRegression):
    matrices_key = "scales"

    def _normal_step(self, moments: Array, masses: Array, parameters: Parameters) -> Parameters:
        return self._weighted_step(moments, masses, parameters)

    def _normal_gradients(self, moments: Array, masses: Array, parameters: Parameters) -> Parameters:
        return self._gradients(*self._sums(moments)[:2], masses, parameters)

    def start(self, responsibilities: Array, near: Parameters) -> Parameters:
        return HeavyTails.start(replace(self, method=Solver(self.method.name)), responsibilities, near)

    def slack(self, statistics: Statistics, parameters: Parameters, revisit: Revisit) -> float:
        return super().slack(statistics[0], parameters, revisit)

    def deviations(self, parameters: Parameters, component: int, weights: Array) -> Array:
        """The normal ones with outliers pulled in, so that they do not decide every split."""
        scores = super().deviations(parameters, component, weights)
        return np.arcsinh(scores / (np.abs(scores) @ weights / weights.sum() + 1e-100)[:, None])
