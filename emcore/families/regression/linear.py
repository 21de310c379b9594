"""Linear regression with normal noise: mixtures of regressions, switching ARX, and polynomial NARX."""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from emcore.arrays import Array, Parameters, Statistics
from emcore.families.base.emission import Revisit
from emcore.families.base.normal import LinearNormal
from emcore.families.base.targets import MOST_FEATURES, most_varied, row_scores
from emcore.families.regression.coefficients import Coefficients
from emcore.kernels.matrices import residual_scatter
from emcore.parameters.blocks import Block
from emcore.parameters.groups import Groups
from emcore.solvers.directions import directions_of
from emcore.solvers.problem import OWN, LeastSquares
from emcore.solvers.solver import Solver


@dataclass(frozen=True, eq=False)
class LinearRegression(LinearNormal):
    """The statistics are the moments of (1, terms, residuals)."""

    coefficients: Coefficients
    method: Solver

    matrices_key: ClassVar[str] = "covariances"
    holds = frozenset({"coefficients", "covariances"})

    def blocks(self, components: int) -> list[Block]:
        centres = self.matrix.centres[-self.outcomes :]
        return [
            self.coefficients.block(components, self.matrix, centres, self.covariance.scales),
            self.covariance.block(self.matrices_key, components),
        ]

    @property
    def solver(self) -> str:
        return self.method.name

    @property
    def roles(self) -> Array:
        return self.coefficients.roles

    @property
    def own_terms(self) -> int:
        return int((self.roles == OWN).sum())

    def stacked(self, groups: Groups, prior_rows: float = 0.0) -> Self | None:
        return (
            super().stacked(groups, prior_rows)
            if self.method.keeps_apart(self.roles, self.outcomes)
            else None
        )

    def _problem(self, moments: Array, parameters: Parameters) -> LeastSquares:
        precisions = self.covariance.precisions(parameters["covariances"])
        directions = directions_of(self.held.get("coefficients"))
        return LeastSquares.from_moments(moments, precisions, self.roles, directions, self.covariance.groups)

    def maximize(self, statistics: Statistics, parameters: Parameters) -> Parameters:
        return self._weighted_step(statistics, statistics[:, 0, 0].copy(), parameters)

    def _weighted_step(self, moments: Array, masses: Array, parameters: Parameters) -> Parameters:
        step = self.method.step(self._problem(moments, parameters))
        return self._moved(parameters, step, residual_scatter(moments, step), masses)

    def _moved(self, parameters: Parameters, step: Array, scatter: Array, masses: Array) -> Parameters:
        covariances = self.covariance.estimate(scatter, masses, parameters["covariances"])
        return {"coefficients": parameters["coefficients"] + step, "covariances": covariances}

    def start(self, responsibilities: Array, near: Parameters) -> Parameters:
        statistics = self.gather(responsibilities, near)
        return replace(self, method=Solver(self.method.name)).maximize(statistics, near)

    def slack(self, statistics: Statistics, parameters: Parameters, revisit: Revisit) -> float:
        return self.method.slack(self._problem(statistics, parameters))

    def _sums(self, statistics: Statistics) -> tuple[Array, Array, Array]:
        """XᵀW·r, the residuals' scatter, and the masses."""
        terms = len(self.roles)
        return statistics[:, terms:, :terms], statistics[:, terms:, terms:], statistics[:, 0, 0]

    def gradients(self, statistics: Statistics, parameters: Parameters) -> Parameters:
        return self._gradients(*self._sums(statistics), parameters)

    def _gradients(
        self, gradient: Array, scatter: Array, masses: Array, parameters: Parameters
    ) -> Parameters:
        return {
            "coefficients": self.covariance.precisions(parameters["covariances"]) @ gradient,
            "covariances": self.covariance.gradient(scatter, masses, parameters["covariances"]),
        }

    def means(self, parameters: Parameters) -> Array:
        means = super().means(parameters)
        for t, target in enumerate(self.coefficients.targets):
            if target in self.matrix.less:
                means[:, t] += self.rows.lay(np.nan_to_num(self.rows.numbers(self.matrix.less[target])))
        return means

    def sort_key(self, parameters: Parameters, shares: Array) -> Array:
        return most_varied(
            parameters["coefficients"].reshape(len(shares), -1), parameters["covariances"][:, 0, 0]
        )

    def blank(self, components: int, rng: np.random.Generator) -> Parameters:
        return {
            "coefficients": self.coefficients.zeros(components),
            "covariances": self.covariance.identity(components),
        }

    def features(self) -> Array:
        return self.matrix.values[-MOST_FEATURES:]

    def deviations(self, parameters: Parameters, component: int, weights: Array) -> Array:
        terms = self.matrix.values[: -self.outcomes][: MOST_FEATURES // self.outcomes]
        return row_scores(np.nan_to_num(self.residuals(parameters, component)), terms, weights)
